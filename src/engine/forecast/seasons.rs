//! The arrivals to expect in a minute, from the same time on earlier days.
//!
//! The [`history`] gives each hour of the wall clock a [`profile`], which is scaled to the [`level`] at which traffic
//! has lately run. A [`score`] of the misses says whether the result deserves to be acted on.

mod history;
mod level;
mod profile;
mod score;
#[cfg(test)]
mod tests;

use std::sync::OnceLock;

use jiff::tz::TimeZone;

use self::{history::History, level::Level, profile::Profile, score::Score};

/// Minutes in an hour.
const HOUR: usize = 60;
/// Minutes in a day.
const DAY: i64 = 1440;
/// Days of history.
const DAYS: usize = 14;
/// Hours whose profiles are kept: this one, the next 48, and one that daylight saving may skip.
const AHEAD: usize = 50;
/// The profiles of this many hours draw on nothing from the present hour.
const SETTLED: usize = 22 - profile::CONTEXT;
/// More arrivals in a minute are a fault, and their squares would overflow.
const MOST_ARRIVALS: f64 = 1e15;

/// A forecast of arrivals from their daily and weekly cycles, and from bursts that recur on the clock.
///
/// Minutes are Unix seconds divided by 60. The answers depend only on what was recorded.
#[derive(Clone, Debug)]
pub struct Seasons {
    history: History,
    /// The hour of the wall clock that was last recorded in.
    hour: i64,
    /// From `hour` on, each worked out when first needed.
    profiles: [OnceLock<Box<Profile>>; AHEAD],
    level: Level,
    score: Score,
}

impl Seasons {
    /// A model that knows nothing yet. Its cycles follow the wall clock of `zone`, across daylight saving.
    pub fn new(zone: TimeZone) -> Self {
        let (level, score) = Default::default();
        Self { history: History::new(zone), hour: 0, profiles: [const { OnceLock::new() }; AHEAD], level, score }
    }

    /// Takes the messages that arrived in `minute`, which becomes the present even if the clock has jumped.
    ///
    /// A minute that is never recorded is unknown, not zero. So is one whose count is negative or not a number.
    pub fn record(&mut self, minute: i64, arrivals: f64) {
        let Some(wall) = self.history.wall(minute).filter(|_| (0.0..=MOST_ARRIVALS).contains(&arrivals)) else {
            return;
        };
        let before = self.history.now();
        self.history.record(minute, arrivals as f32);
        let hour = wall.div_euclid(60);
        let same_hour = hour == self.hour && minute.div_euclid(60) == before.div_euclid(60);
        self.profiles[if same_hour { SETTLED } else { 0 }..].fill_with(OnceLock::new);
        self.hour = hour;
        if minute == before {
            return;
        }
        self.level.age(minute.abs_diff(before) as f64);
        if let Some(usual) = self.usual(wall) {
            // The last hour's level would follow any traffic at all, and hide that the pattern is gone.
            self.score.record(minute, arrivals, self.level.scale(usual, f64::INFINITY));
            self.level.record(arrivals, usual, !self.score.is_poor());
        }
    }

    /// How many minutes were recorded in the 14 days up to the last one.
    pub fn known_minutes(&self) -> u32 {
        self.history.known_minutes()
    }

    /// The messages expected in `minute`, up to 48 hours ahead.
    ///
    /// `None` until 24 hours are known, and where nothing is known of that time of day.
    pub fn expected(&self, minute: i64) -> Option<f64> {
        if i64::from(self.known_minutes()) < DAY {
            return None;
        }
        let usual = self.usual(self.history.wall(minute)?)?;
        Some(self.level.scale(usual, minute.abs_diff(self.history.now()) as f64))
    }

    /// How wrong the forecasts of the last few hours were, from 0 (right) to 1. `None` until one could be checked.
    ///
    /// It is the gap between the forecast and the arrivals of half an hour, as a share of the larger.
    pub fn error(&self) -> Option<f64> {
        self.score.error()
    }

    /// Whether the traffic has strayed so far from the forecast, for so long, that it should not be scaled on.
    pub fn is_poor(&self) -> bool {
        self.score.is_poor()
    }

    /// What earlier days say of a minute of the wall clock.
    fn usual(&self, wall: i64) -> Option<f64> {
        let (hour, minute) = (wall.div_euclid(60), wall.rem_euclid(60) as usize);
        let work_out = || profile::of(&self.history, hour);
        let usual = match usize::try_from(hour - self.hour).ok().and_then(|ahead| self.profiles.get(ahead)) {
            Some(kept) => kept.get_or_init(|| Box::new(work_out()))[minute],
            None => work_out()[minute],
        };
        (!usual.is_nan()).then_some(usual.into())
    }
}
