//! Which workers take jobs yet, and how long a start takes.

use std::collections::VecDeque;

use super::{Fleet, Seconds};

/// Assumed until a start has been seen.
const USUAL_STARTUP: Seconds = 2.0;
/// A worker that runs this long with no sign of life in the broker is taken to be ready after all.
pub const PATIENCE: Seconds = 300.0;

/// Workers that were ordered together and are not ready yet.
#[derive(Clone, Copy, Debug)]
struct Batch {
    ordered: Seconds,
    count: u32,
}

#[derive(Clone, Debug)]
pub struct Readiness {
    poll: Seconds,
    startup: Seconds,
    measured: bool,
    ready: u32,
    /// Oldest first.
    batches: VecDeque<Batch>,
    last_seen: Option<Seconds>,
    last_growth: Seconds,
    consumers_each: Option<u32>,
}

/// What the broker shows of the workers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Signs {
    pub consumers: Option<u32>,
    pub taken_any: Option<bool>,
}

impl Readiness {
    pub fn new(startup: Option<Seconds>, poll: Seconds) -> Self {
        Self {
            poll,
            startup: startup.unwrap_or(USUAL_STARTUP),
            measured: false,
            ready: 0,
            batches: VecDeque::new(),
            last_seen: None,
            last_growth: f64::NEG_INFINITY,
            consumers_each: None,
        }
    }

    pub fn startup(&self) -> Seconds {
        self.startup
    }

    pub fn measured_startup(&self) -> Option<Seconds> {
        self.measured.then_some(self.startup)
    }

    pub fn recall_startup(&mut self, startup: Seconds) {
        (self.startup, self.measured) = (startup, true);
    }

    pub fn ready(&self) -> u32 {
        self.ready
    }

    pub fn pending(&self) -> u32 {
        self.batches.iter().map(|batch| batch.count).sum()
    }

    /// Each batch's size and the time that it still needs, soonest first.
    pub fn arriving(&self, now: Seconds) -> impl Iterator<Item = (u32, Seconds)> {
        self.batches.iter().map(move |batch| (batch.count, (batch.ordered + self.startup - now).max(0.0)))
    }

    /// By how much the first workers of a pool are later than expected.
    pub fn overdue(&self, now: Seconds) -> Seconds {
        let first = self.batches.front().filter(|_| self.ready == 0);
        first.map_or(0.0, |batch| (now - batch.ordered - self.startup).max(0.0))
    }

    /// Time since a worker last became ready.
    pub fn settled_for(&self, now: Seconds) -> Seconds {
        now - self.last_growth
    }

    pub fn observe(&mut self, now: Seconds, fleet: &Fleet, signs: Signs) {
        let up = fleet.running + fleet.healthy;
        let Some(before) = self.last_seen.replace(now) else {
            self.ready = up;
            self.batches.extend((fleet.starting > 0).then_some(Batch { ordered: now, count: fleet.starting }));
            return;
        };
        // A longer gap was a sleep, which the start itself ended.
        let before = before.max(now - 1.5 * self.poll);
        self.match_count(before, up + fleet.starting);

        let by_timer = |wait: Seconds| {
            self.ready
                + self.batches.iter().filter(|batch| now - batch.ordered >= wait).map(|batch| batch.count).sum::<u32>()
        };
        let nobody_else = self.ready + fleet.draining == 0;
        let shown = match signs {
            _ if fleet.healthy > 0 && fleet.running == 0 => Some(fleet.healthy),
            Signs { consumers: Some(consumers @ 1..), .. } => {
                Some((consumers / self.consumers_each.unwrap_or(1)).saturating_sub(fleet.draining))
            }
            Signs { taken_any: Some(true), .. } if nobody_else => self.batches.front().map(|batch| batch.count),
            Signs { taken_any: Some(false), .. } if nobody_else => Some(0),
            _ => None,
        };
        let assumed = by_timer(if shown.is_some() { PATIENCE.max(2.0 * self.startup) } else { self.startup });
        if let (Some(shown), Some(batch)) = (shown, self.batches.front())
            && shown.min(up) > self.ready
        {
            // It happened at some time since the last look.
            self.learn_startup((before + now) / 2.0 - batch.ordered);
        }
        self.promote(now, shown.unwrap_or(0).max(assumed).min(up));

        if self.batches.is_empty() && self.ready > 0 && fleet.draining == 0 && self.settled_for(now) > self.startup {
            self.consumers_each = signs.consumers.map(|consumers| (consumers / self.ready).max(1));
        }
    }

    /// New workers were ordered at the last look; those that left were the newest.
    fn match_count(&mut self, ordered: Seconds, count: u32) {
        let known = self.ready + self.pending();
        if count > known {
            self.batches.push_back(Batch { ordered, count: count - known });
        }
        let mut gone = known.saturating_sub(count);
        while let Some(batch) = self.batches.back_mut().filter(|_| gone > 0) {
            let from_batch = gone.min(batch.count);
            (batch.count, gone) = (batch.count - from_batch, gone - from_batch);
            self.batches.pop_back_if(|batch| batch.count == 0);
        }
        self.ready -= gone;
    }

    fn promote(&mut self, now: Seconds, ready: u32) {
        while let Some(batch) = self.batches.front_mut().filter(|_| self.ready < ready) {
            let count = batch.count.min(ready - self.ready);
            (batch.count, self.ready, self.last_growth) = (batch.count - count, self.ready + count, now);
            self.batches.pop_front_if(|batch| batch.count == 0);
        }
    }

    pub fn learn_startup(&mut self, sample: Seconds) {
        // Slow to forget a slow start, since assuming too little makes messages late.
        let weight = match (self.measured, sample > self.startup) {
            (false, true) => 1.0,
            (true, false) => 0.3,
            _ => 0.8,
        };
        self.startup += weight * (sample - self.startup);
        self.measured = true;
    }
}
