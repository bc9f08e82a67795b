//! Arrivals, gathered into the minutes of the clock.

use crate::engine::Seconds;

const SLICE: Seconds = 5.0;
const SLICES: usize = 12;
/// A minute that was watched for less is unknown.
const WATCHED_ENOUGH: Seconds = 45.0;
/// Readings further apart say too little of the minutes between them.
const LONGEST_GAP: Seconds = 3600.0;

/// One minute of a queue's history.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Minute {
    /// Minutes since 1970.
    pub number: i64,
    /// The messages that arrived. Where they came in a lump, more: what workers must be able to take in a minute for
    /// that lump to be on time.
    pub load: f64,
}

#[derive(Clone, Debug)]
pub struct Minutes {
    latency: Seconds,
    number: i64,
    watched: Seconds,
    slices: [f64; SLICES],
}

impl Minutes {
    pub fn new(latency: Seconds) -> Self {
        Self { latency, number: 0, watched: 0.0, slices: [0.0; SLICES] }
    }

    /// Spreads `count` over the `length` that ends at the Unix time `end`, and gives the minutes that are over.
    pub fn add(&mut self, end: Seconds, length: Seconds, count: f64) -> Vec<Minute> {
        let (mut ended, mut at) = (Vec::new(), end - length);
        while at < end && length <= LONGEST_GAP {
            let slice = (at / SLICE).floor();
            let (number, until) = ((slice as i64).div_euclid(SLICES as i64), end.min((slice + 1.0) * SLICE));
            if number != self.number {
                ended.extend(std::mem::replace(self, Self { number, ..Self::new(self.latency) }).close());
            }
            self.slices[(slice as i64).rem_euclid(SLICES as i64) as usize] += count * (until - at) / length;
            (self.watched, at) = (self.watched + until - at, until);
        }
        ended
    }

    fn close(self) -> Option<Minute> {
        let mut rate = self.slices.iter().sum::<f64>() / self.watched;
        for first in 0..SLICES {
            let mut lump = 0.0;
            for (more, count) in self.slices[first..].iter().enumerate() {
                lump += count;
                rate = rate.max(lump / (more as f64 * SLICE + (0.9 * self.latency).max(SLICE)));
            }
        }
        (self.watched >= WATCHED_ENOUGH).then_some(Minute { number: self.number, load: 60.0 * rate })
    }
}
