//! The fewest workers with which every part of the backlog is taken in time.

use crate::engine::{
    Seconds,
    model::{Backlog, Readiness},
};

/// The share of the latency that is planned for. The rest is for what the model leaves out.
const AIM: f64 = 0.96;
/// The share of the latency that new workers are given for what they cannot reach in time.
const GRACE: f64 = 0.2;
/// Standard deviations allowed for uneven job times: few where a later decision can still mend a shortfall.
const FAR_SAFETY: f64 = 0.3;
/// The same where none can.
const NEAR_SAFETY: f64 = 2.5;

/// What the rule needs to know about a pool at one moment.
pub struct Outlook<'a> {
    pub now: Seconds,
    pub latency: Seconds,
    /// Time until the next chance to decide.
    pub poll: Seconds,
    /// How far the picture of the backlog may trail.
    pub lag: Seconds,
    pub throughput: f64,
    /// The throughput is only an upper bound from a first look.
    pub rough: bool,
    pub concurrency: f64,
    /// Ready workers that hold a job in every slot, as a fraction where need be.
    pub busy: f64,
    /// The arrival rate just now, and its rise each second.
    pub trend: (f64, f64),
    pub backlog: &'a Backlog,
    pub readiness: &'a Readiness,
}

/// The part that needs the most workers.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Need {
    pub workers: u32,
    pub messages: f64,
    pub within: Seconds,
}

impl Need {
    fn or_greater(self, other: Self) -> Self {
        if other.workers > self.workers { other } else { self }
    }
}

impl Outlook<'_> {
    pub fn need(&self) -> Need {
        let blur = 0.3 * self.lag + 0.04 * self.readiness.startup();
        let aim = self.latency * AIM - 0.5 * self.poll - blur.min(0.2 * self.latency);
        // What a new worker cannot reach in time is cleared briskly, but not at any price.
        let soonest = self.readiness.startup() + self.poll + GRACE * self.latency;
        // Ordering more workers would not bring the first ones any sooner.
        let deadline_of = |arrived: Seconds| arrived + aim + self.readiness.overdue(self.now) - self.now;

        let need = |messages: f64, within: Seconds, safety: f64| {
            let workers = self.workers_for(messages + safety * messages.sqrt(), within);
            Need { workers: workers.min((self.busy + messages / self.concurrency).ceil() as u32), messages, within }
        };
        let existing = self.readiness.ready() + self.readiness.pending();
        let (mut most, mut ahead, mut urgent) = (Need::default(), 0.0, 0.0);
        for part in self.backlog.parts() {
            ahead += part.count;
            let within = deadline_of(part.arrived);
            let mut need = need(ahead, within.max(self.poll), FAR_SAFETY);
            if within <= soonest {
                (urgent, need.workers) = (ahead, need.workers.min(existing));
            }
            most = most.or_greater(need);
        }
        // With a slow start, messages that have yet to arrive are due before a later order could help them.
        let (rate, rise) = self.trend;
        let safety = match self.readiness.ready() {
            // Before any worker has begun, nothing new has been learned that would justify a second order.
            0 => FAR_SAFETY,
            _ if self.rough => 4.0 * NEAR_SAFETY,
            _ => NEAR_SAFETY,
        };
        let unborn = (soonest - aim).max(0.0);
        most.or_greater(need(urgent + unborn * (rate + rise * unborn), soonest, safety))
    }

    /// Uses the workers that exist, soonest first, and then new ones.
    fn workers_for(&self, mut messages: f64, within: Seconds) -> u32 {
        let ready = f64::from(self.readiness.ready());
        let busy = self.busy.min(ready);
        // A worker fills its free slots at once, and then takes a job for each that it finishes.
        let from_free = |wait: Seconds| match within - wait {
            working if working >= 0.0 => self.concurrency.max(working * self.throughput + self.concurrency / 2.0),
            _ => 0.0,
        };
        let existing = [(busy, within * self.throughput), (ready - busy, from_free(0.0))];
        let starting = self.readiness.arriving(self.now).map(|(count, wait)| (f64::from(count), from_free(wait)));
        let mut workers = 0.0;
        for (count, each) in existing.into_iter().chain(starting) {
            if count * each >= messages && each > 0.0 {
                return (workers + messages / each).ceil() as u32;
            }
            (workers, messages) = (workers + count, messages - count * each);
        }
        (workers + messages / from_free(self.readiness.startup())).ceil() as u32
    }
}
