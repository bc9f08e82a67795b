//! What successive readings say about arrivals.

use std::collections::VecDeque;

use tidegate_scalers::Reading;

use super::Seconds;

#[derive(Clone, Debug, Default)]
pub struct Flow {
    /// Recent values of the arrival counter, oldest first.
    arrived: VecDeque<(Seconds, u64)>,
    completed: Option<u64>,
    waiting_since: Option<Seconds>,
    last_activity: Option<Seconds>,
    staleness: Seconds,
}

impl Flow {
    pub fn observe(&mut self, now: Seconds, reading: &Reading, span: Seconds) {
        let before = self.arrived.back().map(|&(_, count)| count);
        let moved = before != reading.arrived || self.completed != reading.completed;
        if moved || reading.waiting > 0 || reading.in_flight > Some(0) || self.last_activity.is_none() {
            self.last_activity = Some(now);
        }
        self.completed = reading.completed;
        self.staleness = reading.staleness.as_secs_f64();
        self.waiting_since = (reading.waiting > 0).then(|| self.waiting_since.unwrap_or(now));
        if reading.arrived < before {
            self.arrived.clear();
        }
        self.arrived.extend(reading.arrived.map(|count| (now, count)));
        while self.arrived.get(1).is_some_and(|&(at, _)| now - at >= span) {
            self.arrived.pop_front();
        }
    }

    /// What happens unseen is not known to be nothing.
    pub fn lose_sight(&mut self, now: Seconds) {
        self.last_activity = Some(now);
    }

    pub fn arrival_rate(&self) -> Option<f64> {
        let (&(from, first), &(to, last)) = self.arrived.front().zip(self.arrived.back())?;
        (to - from >= 2.0).then(|| (last - first) as f64 / (to - from))
    }

    pub fn oldest_age(&self, now: Seconds, reading: &Reading) -> Seconds {
        reading.oldest_age.map_or(now - self.waiting_since.unwrap_or(now), |age| age.as_secs_f64())
    }

    pub fn quiet_for(&self, now: Seconds) -> Seconds {
        now - self.last_activity.unwrap_or(now) - 2.0 * self.staleness
    }
}
