//! Floors and ceilings that hold between two times.

use jiff::{Timestamp, tz::TimeZone};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Decision, Policy, Reason, Seconds, Warning};
use crate::{
    InvalidSetting,
    calendar::{When, Zone},
};

const STARTS_TRIED: usize = 400;

/// A window of time, with its own `min` or `max`.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    /// When the window opens.
    pub start: When,
    /// When it closes.
    pub end: When,
    /// The clock that `start` and `end` go by. Default: the pool's `timezone`.
    pub timezone: Option<Zone>,
    /// The fewest workers in the window. They are ready when it opens.
    pub min: Option<u32>,
    /// The most workers in the window. It wins over every floor.
    pub max: Option<u32>,
}

impl Schedule {
    fn zone(&self, policy: &Policy) -> TimeZone {
        self.timezone.as_ref().map_or_else(|| policy.zone(), |zone| zone.0.clone())
    }

    fn is_open(&self, now: Timestamp, zone: &TimeZone) -> bool {
        self.start.last(now, zone) > self.end.last(now, zone)
    }

    pub(super) fn validate(&self, policy: &Policy) -> Result<(), InvalidSetting> {
        let (min, max, zone) = (self.min.unwrap_or(0), self.max.unwrap_or(u32::MAX), self.zone(policy));
        InvalidSetting::unless(self.min.or(self.max).is_some(), "start", "give the window a `min`, a `max` or both")?;
        InvalidSetting::unless(min <= max, "min", format_args!("{min} is above the window's `max` ({max})"))?;
        for (key, count) in [("min", self.min), ("max", self.max)] {
            let above = format_args!("is above the pool's `max` ({}), which no window raises", policy.max);
            InvalidSetting::unless(count <= Some(policy.max), key, above)?;
        }
        match (self.start.once(&zone), self.end.once(&zone)) {
            (Some(start), Some(end)) => InvalidSetting::unless(start < end, "end", "must come after `start`"),
            (None, None) => {
                let starts = std::iter::successors(Some(Timestamp::UNIX_EPOCH), |at| self.start.next(*at, &zone));
                let opens = starts.skip(1).take(STARTS_TRIED).any(|at| self.is_open(at, &zone));
                InvalidSetting::unless(opens, "end", "falls on every `start`, so the window would never open")
            }
            _ => InvalidSetting::unless(false, "end", "`start` and `end` must both be cron lines, or both dates"),
        }
    }
}

/// A stretch in which a window stays open, or shut. It follows from the clock alone, so a restart changes nothing.
#[derive(Clone, Debug)]
struct Spell {
    open: bool,
    seen: Timestamp,
    until: Option<Timestamp>,
    until_text: String,
}

impl Spell {
    fn at(now: Timestamp, schedule: &Schedule, zone: TimeZone) -> Self {
        let open = schedule.is_open(now, &zone);
        let until = if open { &schedule.end } else { &schedule.start }.next(now, &zone);
        let text = until.map(|until| until.to_zoned_datetime(zone).strftime("%a %b %-d %H:%M %Z").to_string());
        Self { open, seen: now, until, until_text: text.unwrap_or_default() }
    }

    fn covers(&self, now: Timestamp) -> bool {
        self.seen <= now && self.until.is_none_or(|until| now < until)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Timetable {
    spells: Vec<Spell>,
    /// Windows that were over before the config was read, as with a mistyped year.
    missed: Vec<Timestamp>,
}

impl Timetable {
    pub fn observe(&mut self, clock: Timestamp, policy: &Policy) {
        if self.spells.is_empty() {
            let ends = policy.schedules.iter().filter_map(|schedule| schedule.end.once(&schedule.zone(policy)));
            self.missed = ends.filter(|end| *end <= clock).collect();
        }
        if self.spells.is_empty() || !self.spells.iter().all(|spell| spell.covers(clock)) {
            self.spells =
                policy.schedules.iter().map(|schedule| Spell::at(clock, schedule, schedule.zone(policy))).collect();
        }
    }

    /// Asks for each floor from `lead` before its window opens, and gives the highest.
    pub fn ask(&self, clock: Timestamp, policy: &Policy, lead: Seconds, decision: &mut Decision) -> u32 {
        decision.warnings.extend(self.missed.iter().map(|&end| Warning::WindowOver { end }));
        let mut floor = 0;
        for (schedule, spell) in policy.schedules.iter().zip(&self.spells) {
            let Some(left) = spell.until.map(|until| clock.duration_until(until).as_secs_f64()) else { continue };
            let early = !spell.open && schedule.min.is_some();
            decision.wake_within(if early && left > lead { left - lead } else { left });
            let Some(count) = schedule.min else { continue };
            let at = spell.until_text.clone();
            let reason = if spell.open { Reason::Scheduled { count, until: at } } else { Reason::Opens { count, at } };
            if spell.open || left <= lead {
                floor = floor.max(count);
                decision.ask(count, reason);
            } else {
                decision.mention(0, reason);
            }
        }
        floor
    }

    /// The lowest ceiling in force.
    pub fn ceiling(&self, policy: &Policy) -> Option<(u32, Reason)> {
        let open = policy.schedules.iter().zip(&self.spells).filter(|(_, spell)| spell.open);
        let (count, spell) =
            open.filter_map(|(schedule, spell)| Some((schedule.max?, spell))).min_by_key(|cap| cap.0)?;
        Some((count, Reason::ScheduledMax { count, until: spell.until_text.clone() }))
    }
}
