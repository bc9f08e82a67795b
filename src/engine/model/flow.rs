//! What changed between two readings.

use tidegate_scalers::Reading;

use super::Seconds;

/// The parts of a reading that are compared with the next.
#[derive(Clone, Copy, Debug)]
struct Mark {
    at: Seconds,
    waiting: f64,
    reported_waiting: u64,
    in_flight: Option<u64>,
    arrived: Option<u64>,
    completed: Option<u64>,
}

/// The time between two readings. A counter that is missing or was reset gives `None`.
#[derive(Clone, Copy, Debug)]
pub struct Interval {
    pub end: Seconds,
    pub length: Seconds,
    pub waiting_before: f64,
    pub waiting_after: f64,
    pub arrived: Option<f64>,
    pub completed: Option<f64>,
    /// The mean of its two ends.
    pub in_flight: Option<f64>,
    pub written: Option<bool>,
    /// How far the counters may trail.
    pub staleness: Seconds,
    /// How far the count of completions may trail.
    pub completion_lag: Seconds,
    /// Whether a worker took anything. `None` where arrivals could hide it.
    pub taken_any: Option<bool>,
    /// The fewest messages that workers can have taken.
    pub taken: f64,
}

impl Interval {
    pub fn growth(&self) -> f64 {
        self.waiting_after - self.waiting_before
    }

    /// Whether workers that take `capacity` messages a second had work throughout.
    /// A backlog at both ends does not show that: a small one may have run out in between.
    pub fn is_saturated(&self, capacity: f64) -> bool {
        let taken = self.fresh_arrivals().map_or(capacity * self.length, |arrived| arrived - self.growth());
        // Judging a deep backlog by its start alone keeps out a bias toward the intervals in which little was done.
        let deep = capacity > 0.0 && self.waiting_before >= 3.0 * capacity * self.length;
        deep || (self.waiting_after > 0.0 && self.waiting_before > 0.0 && self.waiting_before >= taken)
    }

    pub fn takes_are_exact(&self) -> bool {
        self.fresh_arrivals().is_some() || self.written == Some(false)
    }

    pub fn fresh_arrivals(&self) -> Option<f64> {
        self.arrived.filter(|_| self.staleness == 0.0)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Flow {
    last: Option<Mark>,
    last_activity: Option<Seconds>,
    last_take: Option<Seconds>,
    /// Since when no job has been shown in flight.
    empty_since: Option<Seconds>,
    staleness: Seconds,
    /// The longest that work has lately gone uncommitted.
    commit_period: Seconds,
}

impl Flow {
    /// `waiting` is the reading's count, less what is thought to be done and not yet committed.
    pub fn observe(&mut self, now: Seconds, reading: &Reading, waiting: f64) -> Option<Interval> {
        let Reading { in_flight, arrived, completed, written, .. } = *reading;
        let mark = Mark { at: now, waiting, reported_waiting: reading.waiting, in_flight, arrived, completed };
        self.staleness = reading.staleness.as_secs_f64();
        self.empty_since = (in_flight == Some(0)).then(|| self.empty_since.unwrap_or(now));
        let last = self.last.replace(mark);
        let counters_moved = last.is_none_or(|last| (last.arrived, last.completed) != (arrived, completed));
        if counters_moved || reading.waiting > 0 || in_flight > Some(0) || written == Some(true) {
            self.last_activity = Some(now);
        }

        let last = last.filter(|last| now > last.at)?;
        let uncommitted_for = reading.uncommitted_for.map_or(0.0, |age| age.as_secs_f64().max(now - last.at));
        self.commit_period = uncommitted_for.max(self.commit_period * (-(now - last.at) / 300.0).exp());
        let advance = |before: Option<u64>, after: Option<u64>| Some(after?.checked_sub(before?)? as f64);
        let flights = last.in_flight.zip(in_flight).map(|(before, after)| (before as f64, after as f64));
        let growth = reading.waiting as f64 - last.reported_waiting as f64;
        let completed = advance(last.completed, completed);
        let balance = completed.zip(flights).map(|(completed, (before, after))| completed + growth + after - before);
        let arrived = advance(last.arrived, arrived).or(balance.map(|arrived| arrived.max(0.0)));
        let taken_any =
            if growth < 0.0 || completed > Some(0.0) || flights.is_some_and(|(before, after)| after > before) {
                Some(true)
            } else {
                let exact = completed.is_some() && self.staleness == 0.0 && in_flight.is_some();
                (last.reported_waiting > 0 && (exact || growth == 0.0)).then_some(false)
            };
        self.last_take = if taken_any == Some(true) { Some(now) } else { self.last_take };
        let by_counters = [arrived.map(|arrived| arrived - growth), flights.map(|(before, after)| after - before)];
        let taken = by_counters.into_iter().flatten().filter(|_| self.staleness == 0.0).fold(-growth, f64::max);
        Some(Interval {
            taken: taken.max(0.0),
            end: now,
            length: now - last.at,
            waiting_before: last.waiting,
            waiting_after: waiting,
            arrived,
            completed,
            in_flight: flights.map(|(before, after)| (before + after) / 2.0),
            written,
            staleness: self.staleness,
            completion_lag: self.lag(),
            taken_any,
        })
    }

    /// How far the count of completions may trail.
    pub fn lag(&self) -> Seconds {
        self.staleness + self.commit_period
    }

    /// Whether a worker was seen to take a job within `time`, allowing for counts that come late.
    pub fn took_within(&self, now: Seconds, time: Seconds) -> bool {
        self.last_take.is_some_and(|at| now - at <= time + self.lag())
    }

    /// Whether no job is in flight. One reading does not prove it, since a count may be late or approximate.
    pub fn nothing_in_flight(&self, now: Seconds) -> bool {
        self.empty_since.is_some_and(|since| now - since > 2.0 * self.staleness)
    }

    /// How late the broker may show who holds a job. Nothing can be late when nothing has happened.
    pub fn holders_lag(&self, now: Seconds) -> Seconds {
        if self.quiet_for(now) > 0.0 { 0.0 } else { 2.0 * self.staleness }
    }

    /// What happens unseen is not known to be nothing.
    pub fn lose_sight(&mut self, now: Seconds) {
        (self.last, self.empty_since) = (None, None);
        self.last_activity = Some(now);
    }

    /// For how long nothing is known to have happened. A late count can be two of its steps behind.
    pub fn quiet_for(&self, now: Seconds) -> Seconds {
        now - self.last_activity.unwrap_or(now) - 2.0 * self.staleness
    }
}
