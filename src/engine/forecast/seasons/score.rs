//! Whether the forecast has been coming true.

use std::collections::VecDeque;

/// Minutes that are summed before they are compared, so that noise and a slightly late burst are no miss.
const WINDOW: i64 = 30;
/// The share of the larger sum by which the two may differ.
const TOLERANCE: f64 = 0.4;
/// Standard deviations by which a count may stray before it means something.
const CHANCE: f64 = 2.5;
/// Minutes of misses that stand the forecast down. One stray spike is missed for a window, which is less.
const STAND_DOWN: f64 = 45.0;
/// Misses beyond these are not held against it, which bounds the wait once the pattern is back.
const MOST_MISSES: f64 = 60.0;
/// The misses that a minute on target makes up for. Being right half of the time is not enough.
const AMENDS: f64 = 0.5;
/// The same for a silent minute, unless traffic was lately foretold: the lulls between random dumps prove little.
const IDLE_AMENDS: f64 = 0.05;
/// Minutes for which foretold traffic vouches for the silence after it. They outlast a weekend.
const VOUCHED: u32 = 4 * 1440;
/// Minutes that the error reaches back.
const MEMORY: f64 = 180.0;

#[derive(Clone, Debug, Default)]
pub struct Score {
    /// Minute, arrivals and forecast, oldest first.
    window: VecDeque<(i64, f64, f64)>,
    /// Fading sums of the gap between arrivals and forecast, and of the larger of the two.
    gap: f64,
    size: f64,
    misses: f64,
    /// What is left of `VOUCHED`.
    vouched: u32,
    poor: bool,
}

impl Score {
    pub fn record(&mut self, minute: i64, arrived: f64, forecast: f64) {
        self.window.retain(|&(at, ..)| minute - WINDOW < at && at < minute);
        self.window.push_back((minute, arrived, forecast));
        let (arrived, forecast) = self.window.iter().fold((0.0, 0.0), |sums, one| (sums.0 + one.1, sums.1 + one.2));
        let (gap, size) = (f64::abs(arrived - forecast), f64::max(arrived, forecast).max(1.0));
        self.gap += gap - self.gap / MEMORY;
        self.size += size - self.size / MEMORY;

        let missed = gap > f64::hypot(TOLERANCE * size, CHANCE * size.sqrt());
        let foretold = !missed && arrived.min(forecast) >= 1.0;
        // A hit among many misses is luck.
        self.vouched = if foretold && !self.poor { VOUCHED } else { self.vouched.saturating_sub(1) };
        let amends = if foretold || self.vouched > 0 { AMENDS } else { IDLE_AMENDS };
        self.misses = (self.misses + if missed { 1.0 } else { -amends }).clamp(0.0, MOST_MISSES);
        self.poor = self.misses >= STAND_DOWN || self.poor && self.misses > 0.0;
    }

    pub fn error(&self) -> Option<f64> {
        (self.size > 0.0).then(|| self.gap / self.size)
    }

    pub fn is_poor(&self) -> bool {
        self.poor
    }
}
