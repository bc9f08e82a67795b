//! Every decision about one pool. There is no I/O and no clock here: time is an argument.

mod asks;
mod backoff;
mod ceilings;
mod commons;
mod decision;
mod fleet;
mod footprint;
mod forecast;
mod grace;
mod jobs;
mod metric;
mod model;
mod pace;
mod policy;
mod reason;
mod retire;
mod schedule;
mod sight;
#[cfg(test)]
mod tests;
mod timers;
mod warning;

use std::collections::HashMap;

use jiff::Timestamp;

use self::{
    backoff::Backoff,
    footprint::Meter,
    forecast::Forecast,
    grace::InHand,
    jobs::{Batch, Jobs},
    metric::Follower,
    model::Model,
    pace::Pace,
    retire::{Retirement, Situation},
    schedule::Timetable,
};
pub use self::{
    commons::{Amounts, Commons},
    decision::{Decision, Figures},
    fleet::{Fleet, Hint, Plan, Worker, WorkerState},
    footprint::{Footprint, Usage},
    forecast::{ForecastMode, Minute, Prediction, Seasons},
    grace::{Pick, Terms},
    metric::{Band, Metric, MetricKind},
    policy::{Fallback, Mode, Pacing, Policy, StopOrder},
    reason::Reason,
    schedule::Schedule,
    sight::{Queue, Reach, Sight},
    warning::Warning,
};

/// Moments and lengths of time inside the engine, where they are mostly multiplied by rates.
type Seconds = f64;

/// The state machine for one pool.
#[derive(Clone, Debug)]
pub struct Engine {
    policy: Policy,
    now: Seconds,
    clock: Timestamp,
    last_staffed: Option<Seconds>,
    model: Model,
    pace: Pace,
    backoff: Backoff,
    retirement: Retirement,
    timetable: Timetable,
    forecast: Option<Forecast>,
    /// One for each of the policy's metrics.
    followers: Vec<Follower>,
    jobs: Jobs,
    meter: Meter,
    /// An orchestrator's terms, and what the queue shows of the jobs that it might kill.
    orchestrated: Option<(Terms, InHand)>,
    /// Why the queue needed a consumer when it was last read.
    needs_consumer: Option<String>,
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
    /// What a worker uses of its host.
    pub footprint: Option<Footprint>,
}

impl Engine {
    /// An engine that has seen nothing yet.
    pub fn new(policy: Policy) -> Self {
        let model = Model::new(&policy);
        let (pace, backoff, retirement, timetable, jobs, meter) = Default::default();
        Self {
            ceiling: policy.max,
            forecast: policy.forecast.map(|mode| Forecast::new(mode, policy.zone(), policy.latency.seconds())),
            followers: vec![Follower::default(); policy.metrics.len()],
            policy,
            now: 0.0,
            clock: Timestamp::UNIX_EPOCH,
            last_staffed: None,
            model,
            pace,
            backoff,
            retirement,
            timetable,
            jobs,
            meter,
            orchestrated: None,
            needs_consumer: None,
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
        self.meter.footprint = learned.footprint.filter(|footprint| plausible(&footprint.memory));
    }

    /// Bases the forecast on these minutes, oldest first, in place of any that it has seen.
    pub fn recall_history(&mut self, minutes: &[Minute]) {
        self.forecast.iter_mut().for_each(|forecast| forecast.recall(minutes));
    }

    /// The forecast from `clock` on, once there is one.
    pub fn prediction(&self, clock: Timestamp) -> Option<Prediction> {
        self.forecast.as_ref()?.prediction(clock)
    }

    /// Fixes the count, up to `max`, whatever the queue calls for.
    pub fn pin(&mut self, count: Option<u32>) {
        self.pinned = count;
    }

    /// What has been measured so far.
    pub fn learned(&self) -> Learned {
        let Model { throughput, readiness, watched, .. } = &self.model;
        let (throughput, startup) = (throughput.known(), readiness.measured_startup());
        Learned { throughput, startup, watched: *watched, footprint: self.meter.footprint }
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
        self.policy.mode == Mode::Service && (hoarded || self.retirement.wants_hints(decision.desired, workers))
    }

    /// Whether a worker was known to be idle when the last plans stopped it.
    pub fn stopped_idle(&self, id: &str) -> bool {
        self.retirement.was_idle(id)
    }

    /// Chooses the workers to stop for the latest `decision`, and adds to its reasons and warnings.
    pub fn plan(&mut self, decision: &mut Decision, workers: &[Worker], hints: &HashMap<String, Hint>) -> Plan {
        if self.policy.mode == Mode::Job {
            return jobs::plan(decision.desired, workers);
        }
        let situation = Situation {
            now: self.now,
            unready: self.model.readiness.pending(),
            waiting: self.readable.then_some(self.model.waiting),
            job_time: self.model.job_time(),
            hints_lag: self.model.flow.holders_lag(self.now),
            ceiling: self.ceiling,
            slowest_start: (2.0 * self.model.readiness.startup()).max(60.0),
            orchestrated: self.orchestrated.as_ref(),
        };
        self.retirement.plan(&self.policy, &situation, workers, hints, decision)
    }

    /// Takes in a look at the pool, and decides.
    pub fn step(&mut self, sight: &Sight<'_>, commons: &mut Commons) -> Decision {
        // A worker that was signalled and goes on taking jobs is still capacity.
        let (seen, lingering) = (sight.fleet, self.retirement.lingering().min(sight.fleet.draining));
        let fleet = Fleet { running: seen.running + lingering, draining: seen.draining - lingering, ..seen };
        let (sight, mut decision) = (&Sight { fleet, ..*sight }, Decision::default());
        self.observe(sight);
        self.ask_for_queue(sight, &mut decision);
        for (index, follower) in self.followers.iter_mut().enumerate() {
            decision.absorb(follower.ask(self.now, &self.policy, index, sight, self.model.readiness.ready()));
        }
        let foreseen = self.ask_for_forecast(sight, &mut decision);
        self.pace.limit(self.now, &self.policy, fleet.active(), &mut decision);
        let scheduled = self.timetable.ask(sight.clock, &self.policy, self.lead(), &mut decision);
        if decision.reasons.is_empty() {
            decision.reasons.push(Reason::Idle);
        }
        let min = self.policy.min;
        decision.raise_to(min, Reason::Min { count: min });
        decision.asks.extend((min > 0).then_some((min, Reason::Min { count: min })));
        if let Some(count) = self.pinned {
            (decision.desired, decision.reasons, decision.wake_in) = (count, vec![Reason::Frozen { count }], None);
        } else {
            self.apply_queue_ceilings(min.max(scheduled).max(foreseen), &mut decision);
            self.apply_scheduled_ceiling(sight, &mut decision);
        }
        self.apply_ceilings(sight, commons, &mut decision);
        if self.policy.mode == Mode::Job {
            self.leave_jobs_alone(sight, &mut decision);
        }
        self.heed_terms(sight, &mut decision);
        self.conclude(decision)
    }

    fn observe(&mut self, sight: &Sight<'_>) {
        let mut fleet = sight.fleet;
        (self.now, self.clock) = (self.now.max(sight.now.as_secs_f64()), sight.clock);
        if fleet.active() + fleet.draining > 0 {
            self.last_staffed = Some(self.now);
        }
        self.readable = matches!(sight.queue, Queue::Read(_));
        self.ceiling = self.policy.max.min(fleet.limit.unwrap_or(u32::MAX));
        match sight.queue {
            Queue::Read(reading) => self.model.observe(self.now, reading, &fleet),
            Queue::Partial(reading) => {
                self.model.lose_sight(self.now, &fleet);
                self.model.observe(self.now, reading, &fleet);
                self.model.lose_sight(self.now, &fleet);
            }
            Queue::Unreadable | Queue::Absent => self.model.lose_sight(self.now, &fleet),
        }
        if self.policy.mode == Mode::Job {
            let (interval, size) = (self.model.interval.as_ref(), self.policy.concurrency.into());
            // Too soon costs a job that finds nothing to do; too late, a late message.
            let taken_by = if self.knows_startup() { self.lead() } else { 0.5 * self.policy.latency.seconds() };
            let progress = self.jobs.observe(self.now, sight.workers, &fleet, &Batch { interval, size, taken_by });
            progress.startup.into_iter().for_each(|time| self.model.readiness.learn_startup(time));
            fleet = progress.fleet;
        }
        self.backoff.observe(self.now, &fleet);
        self.timetable.observe(sight.clock, &self.policy);
        self.meter.observe(self.now, &sight.oldest_first(), self.model.readiness.ready());
    }

    fn conclude(&mut self, mut decision: Decision) -> Decision {
        let figures = &mut decision.figures;
        figures.startup = self.model.readiness.startup();
        let capacity =
            figures.throughput.filter(|_| decision.desired > 0).map(|rate| rate * f64::from(decision.desired));
        figures.expected_wait =
            figures.oldest_age.map(|age| age.max(capacity.map_or(0.0, |rate| self.model.waiting / rate)));
        if self.readable && self.policy.mode == Mode::Service {
            self.informed = Some(decision.desired);
        }
        decision
    }
}
