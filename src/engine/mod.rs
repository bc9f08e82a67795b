//! Every decision about one pool. There is no I/O and no clock here: time is an argument.

mod arrivals;
mod asks;
mod backlog;
mod backoff;
mod deadline;
mod decision;
mod fleet;
mod flow;
mod model;
mod pace;
mod parallelism;
mod plateau;
mod policy;
mod probe;
mod readiness;
mod reason;
mod retire;
#[cfg(test)]
mod tests;
mod throughput;
mod uncommitted;
mod warning;

use std::{collections::HashMap, time::Duration};

use tidegate_scalers::Reading;

use self::{
    backoff::Backoff,
    model::Model,
    pace::Pace,
    retire::{Retirement, Situation},
};
pub use self::{
    decision::{Decision, Figures},
    fleet::{Fleet, Hint, Plan, Worker, WorkerState},
    policy::{Fallback, Pacing, Policy, StopOrder},
    reason::Reason,
    warning::Warning,
};
use crate::units::Span;

/// Moments and lengths of time inside the engine, where they are mostly multiplied by rates.
type Seconds = f64;

/// A group that rebalances for longer is not waited for.
const LONGEST_REBALANCE: Seconds = 60.0;

/// What is known of the queue.
#[derive(Clone, Copy, Debug)]
pub enum Queue<'a> {
    /// Every source was read.
    Read(&'a Reading),
    /// Some sources failed, so there is at least this much.
    Partial(&'a Reading),
    /// Nothing is known.
    Unreadable,
}

/// The state machine for one pool.
#[derive(Clone, Debug)]
pub struct Engine {
    policy: Policy,
    now: Seconds,
    last_staffed: Option<Seconds>,
    model: Model,
    pace: Pace,
    backoff: Backoff,
    retirement: Retirement,
    /// The last count that was decided on a reading.
    informed: Option<u32>,
    rebalancing_since: Option<Seconds>,
    pinned: Option<u32>,
    readable: bool,
    ceiling: u32,
}

/// What an engine has measured, for the next one to start from.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Learned {
    /// One worker's jobs each second.
    pub throughput: Option<f64>,
    /// Seconds from a start request to a worker being ready.
    pub startup: Option<f64>,
    /// The most workers that have been watched at work.
    pub watched: u32,
}

impl Engine {
    /// An engine that has seen nothing yet.
    pub fn new(policy: Policy) -> Self {
        let model = Model::new(&policy);
        let (pace, backoff, retirement) = Default::default();
        Self {
            ceiling: policy.max,
            policy,
            now: 0.0,
            last_staffed: None,
            model,
            pace,
            backoff,
            retirement,
            informed: None,
            pinned: None,
            rebalancing_since: None,
            readable: false,
        }
    }

    /// Starts from what an earlier engine measured.
    pub fn recall(&mut self, learned: Learned) {
        let plausible = |value: &f64| value.is_finite() && *value > 0.0;
        learned.throughput.filter(plausible).into_iter().for_each(|rate| self.model.throughput.set(rate));
        learned.startup.filter(plausible).into_iter().for_each(|time| self.model.readiness.recall_startup(time));
        self.model.watched = learned.watched;
    }

    /// Fixes the count, up to `max`, whatever the queue calls for.
    pub fn pin(&mut self, count: Option<u32>) {
        self.pinned = count;
    }

    /// What has been measured so far.
    pub fn learned(&self) -> Learned {
        let Model { throughput, readiness, watched, .. } = &self.model;
        Learned { throughput: throughput.known(), startup: readiness.measured_startup(), watched: *watched }
    }

    /// Whether starts have failed or workers died, with none lasting since.
    pub fn is_backing_off(&self) -> bool {
        self.backoff.is_troubled()
    }

    /// Whether [`Self::plan`] would use hints. They cost the broker something, so they are fetched only then.
    pub fn wants_hints(&self, decision: &Decision, workers: &[Worker]) -> bool {
        // More in hand than the workers can be running: a few may have prefetched it all.
        let slots = workers.len() as u64 * u64::from(self.policy.concurrency);
        let hoarded = workers.len() > 1 && self.model.waiting == 0.0 && self.model.in_hand > Some(slots);
        hoarded || self.retirement.wants_hints(decision.desired, workers)
    }

    /// Whether a worker was known to be idle when the last plans stopped it.
    pub fn stopped_idle(&self, id: &str) -> bool {
        self.retirement.was_idle(id)
    }

    /// Chooses the workers to stop for the latest `decision`, and adds to its reasons and warnings.
    pub fn plan(&mut self, decision: &mut Decision, workers: &[Worker], hints: &HashMap<String, Hint>) -> Plan {
        let situation = Situation {
            now: self.now,
            unready: self.model.readiness.pending(),
            waiting: self.readable.then_some(self.model.waiting),
            job_time: self.model.job_time(),
            hints_lag: self.model.flow.holders_lag(self.now),
            ceiling: self.ceiling,
        };
        self.retirement.plan(&self.policy, &situation, workers, hints, decision)
    }

    /// Takes in what was seen at `now`, which counts from any fixed moment, and decides.
    pub fn step(&mut self, now: Duration, queue: Queue<'_>, fleet: &Fleet) -> Decision {
        // A worker that was signalled and goes on taking jobs is still capacity.
        let lingering = self.retirement.lingering().min(fleet.draining);
        let fleet = &Fleet { running: fleet.running + lingering, draining: fleet.draining - lingering, ..*fleet };
        self.observe(now.as_secs_f64(), queue, fleet);
        let mut decision = Decision::default();
        match queue {
            Queue::Read(reading) | Queue::Partial(reading) => {
                self.follow(reading, fleet, &mut decision);
                if let Queue::Partial(_) = queue {
                    decision.raise_to(fleet.active(), Reason::Unreadable);
                }
            }
            Queue::Unreadable => self.do_without(fleet, &mut decision),
        }
        if decision.reasons.is_empty() {
            decision.reasons.push(Reason::Idle);
        }
        self.pace.limit(self.now, &self.policy, fleet.active(), &mut decision);
        decision.raise_to(self.policy.min, Reason::Min { count: self.policy.min });
        decision
            .asks
            .extend((self.policy.min > 0).then_some((self.policy.min, Reason::Min { count: self.policy.min })));
        if let Some(count) = self.pinned {
            (decision.desired, decision.reasons, decision.wake_in) = (count, vec![Reason::Frozen { count }], None);
        } else {
            self.apply_queue_ceilings(&mut decision);
        }
        self.apply_ceilings(fleet, &mut decision);
        let figures = &mut decision.figures;
        figures.startup = self.model.readiness.startup();
        let capacity =
            figures.throughput.filter(|_| decision.desired > 0).map(|rate| rate * f64::from(decision.desired));
        figures.expected_wait =
            figures.oldest_age.map(|age| age.max(capacity.map_or(0.0, |rate| self.model.waiting / rate)));
        if self.readable {
            self.informed = Some(decision.desired);
        }
        decision
    }

    fn observe(&mut self, now: Seconds, queue: Queue<'_>, fleet: &Fleet) {
        self.now = self.now.max(now);
        if fleet.active() + fleet.draining > 0 {
            self.last_staffed = Some(self.now);
        }
        self.readable = matches!(queue, Queue::Read(_));
        self.ceiling = self.policy.max.min(fleet.limit.unwrap_or(u32::MAX));
        self.backoff.observe(self.now, fleet);
        match queue {
            Queue::Read(reading) => self.model.observe(self.now, reading, fleet),
            Queue::Partial(reading) => {
                self.model.lose_sight(self.now, fleet);
                self.model.observe(self.now, reading, fleet);
                self.model.lose_sight(self.now, fleet);
            }
            Queue::Unreadable => self.model.lose_sight(self.now, fleet),
        }
    }

    fn follow(&mut self, reading: &Reading, fleet: &Fleet, decision: &mut Decision) {
        let (active, window, cooldown) = (fleet.active(), self.scale_in_window(), self.cooldown());
        let quiet = self.model.flow.quiet_for(self.now);
        decision.figures = self.figures(reading);
        self.ask_for_messages(reading, fleet, decision);
        self.pace.smooth(self.now, &self.policy, window, active, decision);
        if quiet > 0.0 && quiet >= cooldown.max(self.policy.scale_in.window.map_or(0.0, Span::seconds)) {
            // All that could still ask for workers is the memory of past arrivals.
            *decision = Decision { figures: decision.figures, ..Decision::default() };
        }
        self.ask_to_keep(reading, fleet, decision);
        self.pace.tolerate(&self.policy, active, decision);
        self.rebalancing_since = reading.rebalancing.then(|| self.rebalancing_since.unwrap_or(self.now));
        if active > 0 && self.rebalancing_since.is_some_and(|since| self.now - since < LONGEST_REBALANCE) {
            // Any change would start it again.
            decision.raise_to(active, Reason::Rebalancing);
            decision.lower_to(active, Reason::Rebalancing);
        }
        if quiet < cooldown && active > 0 && decision.desired == 0 {
            decision.raise_to(1, Reason::Cooldown { left: Span::rounded(cooldown - quiet) });
            decision.wake_within(cooldown - quiet);
        }
    }

    fn do_without(&mut self, fleet: &Fleet, decision: &mut Decision) {
        decision.figures.throughput = self.model.throughput.known();
        let (count, reason) = match self.policy.fallback {
            Fallback::Hold => (fleet.active().max(self.informed.unwrap_or(0)), Reason::Unreadable),
            Fallback::Workers(count) => (count, Reason::Fallback { count }),
        };
        (decision.desired, decision.reasons) = (count, vec![reason]);
        self.pace.smooth(self.now, &self.policy, self.scale_in_window(), fleet.active(), decision);
    }

    fn cooldown(&self) -> Seconds {
        self.policy.cooldown.map_or(60f64.max(4.0 * self.model.readiness.startup()), Span::seconds)
    }

    /// A start costs more the longer it takes, and more again where the queue cannot cover for it.
    fn scale_in_window(&self) -> Seconds {
        let startup = self.model.readiness.startup();
        let uncovered = (2.0 * startup - self.policy.latency.seconds()).max(0.0);
        let derived = 3.0 + 0.5 * startup + 2.0 * uncovered;
        // Where work in hand is unseen, a worker that took a job within a job's time may still be in it.
        let unseen = self.model.throughput.working().filter(|_| self.model.in_hand.is_none());
        let job_time = unseen.map_or(0.0, |rate| f64::from(self.policy.concurrency) / rate);
        self.policy.scale_in.window.map_or(derived.min(self.cooldown()).max(job_time.min(3600.0)), Span::seconds)
    }

    fn apply_queue_ceilings(&self, decision: &mut Decision) {
        let min = self.policy.min;
        if let Some(count) = decision.figures.max_useful {
            decision.cap(count.max(min), Reason::Partitions { count });
        }
        if let Some((count, proven)) = self.model.plateau.ceiling() {
            decision.cap(count.max(min), Reason::Plateau { count, proven });
        }
    }

    fn apply_ceilings(&self, fleet: &Fleet, decision: &mut Decision) {
        let max = self.policy.max;
        if let Some(count) = fleet.limit {
            decision.cap(count, Reason::TargetLimit { count });
        }
        decision.cap(max, Reason::Max { count: max });
        let room = self.ceiling.saturating_sub(fleet.draining);
        decision.lower_to(room.max(fleet.active()), Reason::Draining { count: fleet.draining });
        self.backoff.restrain(self.now, fleet, decision);
    }
}
