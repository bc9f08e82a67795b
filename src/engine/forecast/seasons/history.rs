//! Two weeks of counts, written by the real clock and read by the wall clock.

use std::{collections::BTreeMap, sync::OnceLock};

use jiff::{
    Timestamp,
    tz::{AmbiguousOffset, Offset, TimeZone},
};

use super::{DAY, DAYS, HOUR};

/// Whole hours that are kept before the present one.
const HOURS: i64 = 24 * DAYS as i64;

#[derive(Clone, Debug)]
pub struct History {
    zone: TimeZone,
    /// The minute last recorded.
    now: i64,
    /// By Unix hour. NaN is unknown: an `Option` would double the size.
    hours: BTreeMap<i64, Box<[f32; HOUR]>>,
    /// Known minutes in the whole hours before the present one, once counted.
    counted: OnceLock<usize>,
}

impl History {
    pub fn new(zone: TimeZone) -> Self {
        Self { zone, now: 0, hours: BTreeMap::new(), counted: OnceLock::new() }
    }

    pub fn now(&self) -> i64 {
        self.now
    }

    /// Minutes since 1970 began on the wall clock, unless `minute` is beyond the calendar.
    pub fn wall(&self, minute: i64) -> Option<i64> {
        let moment = Timestamp::from_second(minute.checked_mul(60)?).ok()?;
        Some(minute + minutes(self.zone.to_offset(moment)))
    }

    pub fn record(&mut self, minute: i64, arrivals: f32) {
        let hour = minute.div_euclid(60);
        if hour != self.now.div_euclid(60) {
            self.counted.take();
        }
        self.now = minute;
        self.hours.entry(hour).or_insert_with(|| Box::new([f32::NAN; HOUR]))[minute.rem_euclid(60) as usize] = arrivals;
        // Hours go only to make room, so a clock that is briefly years out costs next to nothing.
        if self.hours.len() > HOURS as usize + 1 {
            if self.hours.first_key_value().is_some_and(|(&first, _)| first < hour - HOURS) {
                self.hours.pop_first();
            } else {
                self.hours.pop_last();
            }
        }
    }

    pub fn known_minutes(&self) -> u32 {
        let (hour, past) = (self.now.div_euclid(60), self.now.rem_euclid(60) as usize + 1);
        let known = |counts: &[f32]| counts.iter().filter(|count| !count.is_nan()).count();
        let start_of = |hour| self.hours.get(&hour).map_or(0, |counts| known(&counts[..past]));
        let whole =
            self.counted.get_or_init(|| self.hours.range(hour - HOURS..hour).map(|(_, all)| known(&**all)).sum());
        (whole + start_of(hour) - start_of(hour - HOURS)) as u32
    }

    /// The counts in an hour of the wall clock. An hour that came twice is read the first time.
    pub fn read(&self, wall_hour: i64) -> [f32; HOUR] {
        let mut counts = [f32::NAN; HOUR];
        let Some(start) = self.start_of(wall_hour) else { return counts };
        let (first, past, present) = (start.div_euclid(60), start.rem_euclid(60) as usize, self.now.div_euclid(60));
        let kept = |hour| self.hours.get(&hour).filter(|_| (present - HOURS..=present).contains(&hour));
        if let Some(hour) = kept(first) {
            counts[..HOUR - past].copy_from_slice(&hour[past..]);
        }
        // Some zones are not a whole number of hours from UTC.
        if past > 0
            && let Some(hour) = kept(first + 1)
        {
            counts[HOUR - past..].copy_from_slice(&hour[..past]);
        }
        counts
    }

    fn start_of(&self, wall_hour: i64) -> Option<i64> {
        let wall = Offset::UTC.to_datetime(Timestamp::from_second(wall_hour * 3600).ok()?);
        match self.zone.to_ambiguous_timestamp(wall).offset() {
            AmbiguousOffset::Unambiguous { offset } | AmbiguousOffset::Fold { before: offset, .. } => {
                Some(wall_hour * 60 - minutes(offset))
            }
            AmbiguousOffset::Gap { .. } => None,
        }
    }
}

/// Whether an hour of the wall clock is on a Saturday or a Sunday. 1970 began on a Thursday.
pub fn is_weekend(wall_hour: i64) -> bool {
    matches!((wall_hour * 60).div_euclid(DAY).rem_euclid(7), 2 | 3)
}

fn minutes(offset: Offset) -> i64 {
    i64::from(offset.seconds() / 60)
}
