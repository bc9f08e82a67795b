//! Replays a trace of arrivals against the real engine, or against a model of KEDA, with a virtual clock.

mod broker;
mod gauges;
mod keda;
mod outcome;
mod plot;
#[cfg(test)]
mod tests;
mod trace;
mod trace_file;
mod world;

use std::{cell::RefCell, rc::Rc, time::Duration};

use jiff::Timestamp;

use self::{broker::Broker, gauges::Gauges, keda::KedaLoop, world::World};
pub use self::{
    broker::View,
    gauges::Query,
    keda::{Behavior, Keda},
    outcome::{Outcome, START_COST},
    plot::Plot,
    trace::{Bucket, Trace},
    trace_file::TraceError,
    world::WorkerModel,
};
use crate::engine::{Commons, Decision, Engine, Mode, Policy, Queue, Reach, Sight};

/// How long after the trace's end a pool may take to go quiet. What still waits then is counted as late.
const LONGEST_TAIL: f64 = 7.0 * 24.0 * 3600.0;

/// The same for a pool whose queue is drained, and whose schedules or metrics may never let it sleep.
const LONGEST_IDLE_TAIL: f64 = 900.0;

/// What chooses the count.
#[derive(Clone, Debug)]
pub enum Autoscaler {
    /// The engine that the daemon runs.
    Tidegate,
    /// KEDA and the Horizontal Pod Autoscaler. Of the policy they use only `min` and `max`.
    Keda(Keda),
}

/// Everything about a run but its trace.
#[derive(Clone, Debug)]
pub struct Setup {
    /// The pool's settings.
    pub policy: Policy,
    /// What chooses the count.
    pub autoscaler: Autoscaler,
    /// How the workers really behave.
    pub workers: WorkerModel,
    /// What the broker shows the engine.
    pub view: View,
    /// The same seed gives the same run.
    pub seed: u64,
    /// What lies around the pool.
    pub scene: Scene,
}

/// What only some policies look at.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scene {
    /// The time of day at the trace's second 0.
    pub start: Timestamp,
    /// What `prometheus` metrics measure. Without it they cannot be read.
    pub query: Option<Query>,
    /// The bytes that the host has for this pool's workers.
    pub host_memory: Option<f64>,
    /// The engine is not shown the queue, as for a pool with no source.
    pub no_queue: bool,
}

/// One second of a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
pub struct Second {
    /// Its start.
    pub seconds: u64,
    /// Messages that arrived in it.
    pub arrivals: u64,
    /// Messages waiting at its end.
    pub backlog: u64,
    /// Workers alive at its end, starting and draining ones too.
    pub workers: u32,
}

enum Driver {
    Tidegate { engine: Box<Engine>, broker: Box<Broker>, poll: f64 },
    Keda(KedaLoop),
}

/// A run. It yields each second, until the trace has ended and the pool has gone quiet.
pub struct Simulation<'a> {
    world: World<'a>,
    driver: Driver,
    setup: Setup,
    name: String,
    commons: Rc<RefCell<Commons>>,
    gauges: Gauges,
    trace_end: f64,
    second: u64,
    next_turn: f64,
    decision: Decision,
}

impl<'a> Simulation<'a> {
    /// A pool with no workers, at the start of `trace`.
    pub fn new(setup: &Setup, trace: &'a Trace) -> Self {
        let policy = &setup.policy;
        let world = World::new(trace, &setup.workers, policy, setup.seed);
        let driver = match &setup.autoscaler {
            Autoscaler::Tidegate => Driver::Tidegate {
                engine: Box::new(Engine::new(policy.clone())),
                broker: Box::new(Broker::new(setup.view, &world)),
                poll: policy.poll.map_or(1.0, |poll| poll.seconds()),
            },
            Autoscaler::Keda(keda) => Driver::Keda(KedaLoop::new(keda, policy, setup.seed)),
        };
        Self {
            world,
            driver,
            setup: setup.clone(),
            name: String::new(),
            commons: Rc::default(),
            gauges: Gauges::default(),
            trace_end: trace.end(),
            second: 0,
            next_turn: 0.0,
            decision: Decision::default(),
        }
    }

    /// Draws on budgets, as the pool `name`. Runs that share them are advanced by turns, a second at a time.
    pub fn among(self, name: &str, commons: &Rc<RefCell<Commons>>) -> Self {
        commons.borrow_mut().join(name, &self.setup.policy);
        Self { name: name.to_owned(), commons: commons.clone(), ..self }
    }

    /// The figures so far.
    pub fn outcome(&self) -> Outcome {
        self.world.outcome()
    }

    /// Runs to the end.
    pub fn finish(mut self) -> Outcome {
        self.by_ref().for_each(drop);
        self.outcome()
    }

    /// The engine's latest decision.
    pub fn decision(&self) -> &Decision {
        &self.decision
    }

    /// Lets the workers' speed, or what they share, change in the middle of a run.
    pub fn workers_mut(&mut self) -> &mut WorkerModel {
        &mut self.world.model
    }

    fn take_turn(&mut self) {
        let now = self.next_turn;
        self.world.advance(now);
        let (fleet, Setup { policy, scene, .. }) = (self.world.observe(), &self.setup);
        let count = match &mut self.driver {
            Driver::Tidegate { engine, broker, poll } => {
                let (reading, mut workers) = (broker.read(now, &self.world), Vec::new());
                if policy.mode == Mode::Job || !policy.metrics.is_empty() || scene.host_memory.is_some() {
                    self.gauges.sample(now, &self.world);
                    workers = self.gauges.workers(&self.world);
                }
                let used = f64::from(self.world.alive()) * self.world.model.memory;
                let sight = Sight {
                    pool: &self.name,
                    now: Duration::from_secs_f64(now),
                    clock: scene.start.checked_add(Duration::from_secs_f64(now)).unwrap_or(scene.start),
                    queue: if scene.no_queue { Queue::Absent } else { Queue::Read(&reading) },
                    fleet,
                    reach: Reach::Full,
                    workers: &workers,
                    terms: None,
                    queries: &vec![
                        scene.query.map(|query| self.gauges.query(query, &self.world));
                        policy.metrics.len()
                    ],
                    free_memory: scene.host_memory.map(|total| (total - used).max(0.0)),
                };
                self.decision = engine.step(&sight, &mut self.commons.borrow_mut());
                self.next_turn = now + *poll;
                self.decision.desired
            }
            Driver::Keda(keda) => {
                let count = keda.step(now, self.world.waiting(), fleet.active());
                self.next_turn = keda.next_turn();
                count
            }
        };
        self.world.resize(count);
    }
}

impl Iterator for Simulation<'_> {
    type Item = Second;

    fn next(&mut self) -> Option<Second> {
        let (start, arrived) = (self.second as f64, self.world.arrived());
        let (policy, tail) = (&self.setup.policy, start - self.trace_end);
        let restless = (policy.needs_no_queue() || policy.forecast.is_some()) && tail >= LONGEST_IDLE_TAIL;
        let quiet = self.world.is_drained() && (self.world.alive() <= policy.min || restless);
        if tail >= 0.0 && (quiet || tail >= LONGEST_TAIL) {
            self.commons.borrow_mut().leave(&self.name);
            return None;
        }
        while self.next_turn < start + 1.0 {
            self.take_turn();
        }
        self.world.advance(start + 1.0);
        self.second += 1;
        Some(Second {
            seconds: self.second - 1,
            arrivals: self.world.arrived() - arrived,
            backlog: self.world.waiting(),
            workers: self.world.alive(),
        })
    }
}
