//! Throughput from a counter of completions.

use super::{super::Seconds, Crew, Finding, Interval};

/// Standard deviations by which a tally must differ from the estimate to replace it at once.
const SURPRISE: f64 = 3.0;
/// Jobs after which a tally that holds no surprise is blended in.
const ROUTINE_JOBS: f64 = 200.0;
const FIRST_JOBS: f64 = 10.0;

#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    jobs: f64,
    worker_time: Seconds,
    time: Seconds,
    /// The part of the worker time in which many were warming up.
    warming_time: Seconds,
    /// The most jobs under way at once. So many may be in the time and not in the count, or the other way round.
    unfinished: f64,
}

impl Tally {
    fn add(&mut self, other: Self) {
        self.jobs += other.jobs;
        self.worker_time += other.worker_time;
        self.time += other.time;
        self.warming_time += other.warming_time;
        self.unfinished = self.unfinished.max(other.unfinished);
    }
}

#[derive(Clone, Debug, Default)]
pub struct Counted {
    /// Since a late counter last moved. Its next move is the work of this whole stretch.
    stretch: Tally,
    /// Whether some worker's time in the stretch may not have been spent working.
    stretch_has_slack: bool,
    /// Stretches whose worker time was all work.
    exact: Tally,
    /// The others, which show only what a worker can do at least.
    slack: Tally,
}

impl Counted {
    pub fn observe(&mut self, interval: &Interval, crew: Crew, estimate: Option<f64>) -> Option<Finding> {
        let (jobs, late) = (interval.completed?, interval.completion_lag > 0.0);
        let in_flight = interval.in_flight.map(|jobs| jobs / crew.concurrency);
        // Jobs that span many readings are seen in flight for all their length, so idle workers hide nothing.
        let long =
            crew.rate.is_some_and(|rate| crew.concurrency / rate >= 10.0 * interval.length.max(interval.staleness));
        let (busy, exact) = match in_flight {
            Some(busy) if long && busy <= crew.alive => (busy, true),
            _ if crew.saturated && (crew.steady || late) => (crew.ready, true),
            _ if crew.saturated => return None,
            // Little's law. Prefetched jobs are in flight without being worked on.
            Some(busy) => (busy.min(crew.alive), false),
            None => (crew.alive, false),
        };
        let length = if crew.alive > 0.0 { interval.length } else { 0.0 };
        let worker_time = busy * interval.length;
        let warming_time = if crew.warming && !long { worker_time } else { 0.0 };
        self.stretch.add(Tally { jobs, worker_time, time: length, warming_time, unfinished: busy * crew.concurrency });
        self.stretch_has_slack |= !exact && crew.ready > 0.0;
        if late && jobs == 0.0 && self.stretch.time < 4.0 * interval.completion_lag.max(interval.length) {
            return None;
        }
        let stretch = std::mem::take(&mut self.stretch);
        if std::mem::take(&mut self.stretch_has_slack) || !exact {
            self.slack.add(stretch);
            self.lower_bound(interval, crew, estimate)
        } else {
            self.exact.add(stretch);
            self.measurement(interval, estimate)
        }
    }

    fn measurement(&mut self, interval: &Interval, estimate: Option<f64>) -> Option<Finding> {
        let tally @ Tally { unfinished, .. } = self.exact;
        if tally.time < (0.9 * interval.staleness).max(0.9) || tally.worker_time == 0.0 {
            return None;
        }
        let weight = match estimate.map(|estimate| estimate * tally.worker_time) {
            None => (tally.jobs >= FIRST_JOBS.max(2.0 * unfinished).min(3.0 * unfinished)).then_some(1.0)?,
            Some(expected) => {
                let blur = expected * (0.1 + 0.4 * interval.completion_lag / tally.time);
                if (tally.jobs - expected).abs() > SURPRISE * expected.sqrt() + unfinished + blur {
                    1.0
                } else {
                    let enough = tally.jobs >= ROUTINE_JOBS.max(10.0 * unfinished)
                        && tally.time >= 3.0 * interval.completion_lag;
                    enough.then_some(0.3)?
                }
            }
        };
        self.exact = Tally::default();
        // Workers that finish nothing have a fault, not a rate; the estimate only halves.
        let rate = if tally.jobs > 0.0 { tally.jobs / tally.worker_time } else { estimate? / 2.0 };
        Some(Finding::Measured { rate, weight, warming: tally.warming_time > 0.3 * tally.worker_time })
    }

    fn lower_bound(&mut self, interval: &Interval, crew: Crew, estimate: Option<f64>) -> Option<Finding> {
        let tally = self.slack;
        // Work in hand is sampled, not integrated, so its sum has a sampling error.
        let samples = tally.worker_time * crew.concurrency / interval.length.max(interval.staleness);
        if tally.time < (2.0 * interval.completion_lag).max(3.0) || tally.jobs.min(samples) < FIRST_JOBS {
            return None;
        }
        let error = SURPRISE / samples.sqrt() + SURPRISE / tally.jobs.sqrt() + interval.completion_lag / tally.time;
        let rate = tally.jobs / tally.worker_time / (1.0 + error);
        let telling = estimate.map_or(interval.in_flight.is_some(), |estimate| rate > estimate);
        if telling || (error < 0.2 && tally.time >= 60.0) {
            self.slack = Tally::default();
        }
        telling.then_some(Finding::AtLeast(rate))
    }
}
