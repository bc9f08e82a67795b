//! What the engine believes about a pool, kept up to date from readings.

mod arrivals;
mod backlog;
mod flow;
pub mod parallelism;
mod plateau;
mod probe;
mod readiness;
mod throughput;
mod turnaround;
mod uncommitted;

use tidegate_scalers::Reading;

use self::{
    arrivals::Arrivals,
    flow::Flow,
    parallelism::{Parallelism, Workers},
    plateau::Plateau,
    probe::{Probe, Room},
    readiness::Signs,
    throughput::{Crew, Throughput},
    turnaround::Turnaround,
    uncommitted::Uncommitted,
};
pub use self::{backlog::Backlog, flow::Interval, readiness::Readiness};
use super::{Fleet, Mode, Policy, Seconds, pace};
use crate::units::Span;

/// Workers may be slower for this long after their first job, while caches fill.
const WARM_UP: Seconds = 10.0;

#[derive(Clone, Debug)]
pub struct Model {
    mode: Mode,
    latency: Seconds,
    concurrency: f64,
    /// The usual time between readings.
    pub poll: Seconds,
    /// Messages that no worker has taken, as far as can be told.
    pub waiting: f64,
    /// Messages that workers hold, as far as can be told.
    pub in_hand: Option<u64>,
    /// The backlog outlasts the time between readings, so every ready worker is busy.
    pub saturated: bool,
    /// The most workers that have been watched at work.
    pub watched: u32,
    /// The time since the last reading, if both were whole.
    pub interval: Option<Interval>,
    /// That time's quiet part and the rest: how long ago each ended, its length, and its arrivals.
    pub arrived: Option<[(Seconds, Seconds, f64); 2]>,
    pub flow: Flow,
    pub readiness: Readiness,
    pub throughput: Throughput,
    pub arrivals: Arrivals,
    pub backlog: Backlog,
    pub probe: Probe,
    pub plateau: Plateau,
    pub parallelism: Parallelism,
    /// How long a partition counts as loaded after its work ends.
    load_window: Seconds,
    uncommitted: Uncommitted,
    turnaround: Turnaround,
    /// Workers that became ready lately, each counting for less as it warms up.
    newcomers: f64,
}

impl Model {
    pub fn new(policy: &Policy) -> Self {
        let (latency, poll) = (policy.latency.seconds(), policy.poll.map_or(1.0, Span::seconds));
        Self {
            mode: policy.mode,
            latency,
            concurrency: policy.concurrency.into(),
            poll,
            waiting: 0.0,
            in_hand: None,
            newcomers: 0.0,
            uncommitted: Uncommitted::default(),
            turnaround: Turnaround::default(),
            saturated: false,
            watched: 0,
            interval: None,
            arrived: None,
            flow: Flow::default(),
            readiness: Readiness::new(policy.startup.map(Span::seconds), poll),
            throughput: Throughput::new(policy.throughput.map(|rate| rate.0)),
            arrivals: Arrivals::new(latency, poll),
            backlog: Backlog::new(latency),
            probe: Probe::default(),
            plateau: Plateau::default(),
            parallelism: Parallelism::default(),
            load_window: policy.scale_in.window.map_or(60.0, Span::seconds),
        }
    }

    /// What the ready workers take each second when all are busy.
    pub fn capacity(&self) -> f64 {
        f64::from(self.readiness.ready()) * self.throughput.working().unwrap_or(0.0)
    }

    pub fn job_time(&self) -> Option<Seconds> {
        self.throughput.known().map(|rate| self.concurrency / rate)
    }

    pub fn observe(&mut self, now: Seconds, reading: &Reading, fleet: &Fleet) {
        let fed = parallelism::fed(reading, self.concurrency as u32).unwrap_or(u32::MAX);
        (self.waiting, self.in_hand) =
            (reading.waiting.saturating_sub(parallelism::stuck(reading)) as f64, reading.in_flight);
        if let Some(age) = reading.uncommitted_for {
            let working = f64::from((self.readiness.ready() + fleet.draining).min(fed));
            let capacity = working * self.throughput.known().filter(|_| !reading.rebalancing).unwrap_or(0.0);
            let split =
                self.uncommitted.split(now, self.waiting, age.as_secs_f64(), capacity, working * self.concurrency);
            (self.waiting, self.in_hand) = (split.waiting, Some(split.in_hand.ceil() as u64));
        }
        let interval = self.flow.observe(now, reading, self.waiting);
        (self.interval, self.arrived) = (interval, None);
        let ready_before = self.readiness.ready();
        let signs = Signs { consumers: reading.consumers, taken_any: interval.and_then(|interval| interval.taken_any) };
        // Jobs come and go too quickly for a count of them to say who took what.
        self.readiness.observe(now, fleet, if self.mode == Mode::Job { Signs::default() } else { signs });
        let workers =
            Workers { ready: self.readiness.ready(), active: fleet.active(), concurrency: self.concurrency as u32 };
        self.parallelism.observe(now, reading, &workers, self.load_window);
        self.time_hidden_start(reading, fleet);
        let Some(interval) = interval else {
            self.backlog.update(now, 0.0, self.waiting);
            self.backlog.backdate(now, reading.oldest_age.unwrap_or_default().as_secs_f64());
            return;
        };

        let ready = self.readiness.ready();
        let in_doubt = ready.saturating_sub(ready_before) + self.due(now) + fleet.draining;
        let joined = f64::from(ready.saturating_sub(ready_before));
        self.newcomers = self.newcomers * (-interval.length / WARM_UP).exp() + joined;
        self.saturated = interval.is_saturated(self.capacity());
        let crew = Crew {
            ready: ready.min(fed).into(),
            alive: (fleet.active() + fleet.draining).into(),
            joined,
            concurrency: self.concurrency,
            rate: self.throughput.working(),
            steady: f64::from(in_doubt) <= 0.1 * f64::from(ready),
            warming: self.newcomers > 0.25 * f64::from(ready),
            saturated: self.saturated && !reading.rebalancing,
        };
        self.learn_throughput(&interval, crew);
        self.follow_arrivals(&interval, (f64::from(ready_before + ready) / 2.0).min(fed.into()));
    }

    /// Follows the workers alone, when the queue cannot be read in full.
    pub fn lose_sight(&mut self, now: Seconds, fleet: &Fleet) {
        self.flow.lose_sight(now);
        self.readiness.observe(now, fleet, Signs::default());
        self.turnaround.skip((fleet.active() + fleet.draining).into());
        self.arrivals.forget();
        (self.saturated, self.interval, self.arrived) = (false, None, None);
    }

    fn time_hidden_start(&mut self, reading: &Reading, fleet: &Fleet) {
        let alive = f64::from(fleet.active() + fleet.draining);
        let hidden = reading.consumers.is_none() && fleet.healthy == 0 && self.mode == Mode::Service;
        let Some((interval, rate)) = self.interval.zip(self.throughput.working()).filter(|_| hidden) else {
            return self.turnaround.skip(alive);
        };
        if let Some(startup) = self.turnaround.observe(&interval, alive, rate, self.concurrency) {
            self.readiness.learn_startup(startup);
        }
    }

    /// Starting workers that could have begun to work unseen.
    fn due(&self, now: Seconds) -> u32 {
        let soon = if self.readiness.ready() == 0 { -1.0 } else { 0.2 * self.readiness.startup() };
        self.readiness.arriving(now).filter(|&(_, wait)| wait <= soon).map(|(count, _)| count).sum()
    }

    fn learn_throughput(&mut self, interval: &Interval, crew: Crew) {
        if crew.steady && interval.waiting_after > 0.0 {
            self.watched = self.watched.max(self.readiness.ready());
        }
        if let Some(throughput) = self.throughput.working() {
            let chance = self.readiness.startup() + 3.0;
            // Until a start has been timed, workers that do not help may only be slow to come.
            let awaited = self.readiness.measured_startup().is_none() && self.turnaround.is_awaited(interval);
            let settled =
                self.readiness.pending() == 0 && self.readiness.settled_for(interval.end) >= chance && !awaited;
            self.plateau.observe(interval, crew, throughput, settled);
        }
        // Behind a shared limit each worker only looks slower, and believing that would call for ever more of them.
        match self.plateau.solo() {
            Some(solo) => self.throughput.set(solo),
            None => self.throughput.observe(interval, crew),
        }
    }

    fn follow_arrivals(&mut self, interval: &Interval, working: f64) {
        let from = interval.end - interval.length;
        let room = Room {
            ready: working,
            throughput: self.throughput.working().unwrap_or(0.0),
            concurrency: self.concurrency,
            watch: (self.latency / 2.0).clamp(5.0, 30.0) + self.readiness.startup(),
            safe_cut: 0.5 * self.latency / (self.readiness.startup() + 3.0 * self.poll),
        };
        let assumed = self.probe.assumed();
        let arrived = match interval.arrived {
            Some(arrived) => arrived,
            None => {
                self.probe.arrivals(interval, self.saturated, self.arrivals.estimate().map(|rate| rate.likely), room)
            }
        };
        if assumed.is_some_and(|before| self.probe.assumed().is_some_and(|after| after < before)) {
            self.arrivals.restart(from);
        }
        // A sleeping pool is read seldom only where an arrival brings a reading at once.
        let since =
            if interval.waiting_before == 0.0 && working == 0.0 { from.max(interval.end - self.poll) } else { from };
        self.arrived = Some([(interval.end - since, since - from, 0.0), (0.0, interval.end - since, arrived)]);
        let job_time = self.job_time().unwrap_or(0.0);
        if since > from && arrived > 0.0 {
            self.arrivals.record(from, since, 0.0, job_time);
        }
        self.arrivals.record(if arrived > 0.0 { since } else { from }, interval.end, arrived, job_time);
        // A late counter would date messages wrongly, so their ages go by what the workers must have taken.
        let taken =
            self.throughput.known().and(self.throughput.cautious()).unwrap_or(0.0) * room.ready * interval.length;
        // It errs low, since each take that is imagined makes the backlog look younger.
        let modelled = (interval.growth() + 0.8 * taken).max(0.0);
        self.backlog.update(since, interval.fresh_arrivals().unwrap_or(modelled), self.waiting);
    }
}
