//! Replays a trace of arrivals against the real engine, or against a model of KEDA, with a virtual clock.

mod broker;
mod keda;
mod outcome;
mod plot;
#[cfg(test)]
mod tests;
mod trace;
mod trace_file;
mod world;

use std::time::Duration;

use self::{broker::Broker, keda::KedaLoop, world::World};
pub use self::{
    broker::View,
    keda::{Behavior, Keda},
    outcome::{Outcome, START_COST},
    plot::Plot,
    trace::{Bucket, Trace},
    trace_file::TraceError,
    world::WorkerModel,
};
use crate::engine::{Decision, Engine, Policy, Queue};

/// How long after the trace's end a pool may take to go quiet. What still waits then is counted as late.
const LONGEST_TAIL: f64 = 7.0 * 24.0 * 3600.0;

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
    min: u32,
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
            min: policy.min,
            trace_end: trace.end(),
            second: 0,
            next_turn: 0.0,
            decision: Decision::default(),
        }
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
        let count = match &mut self.driver {
            Driver::Tidegate { engine, broker, poll } => {
                let reading = broker.read(now, &self.world);
                self.decision = engine.step(Duration::from_secs_f64(now), Queue::Read(&reading), &self.world.fleet());
                self.next_turn = now + *poll;
                self.decision.desired
            }
            Driver::Keda(keda) => {
                let count = keda.step(now, self.world.waiting(), self.world.fleet().active());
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
        let quiet = self.world.is_drained() && self.world.alive() <= self.min;
        if start >= self.trace_end && (quiet || start >= self.trace_end + LONGEST_TAIL) {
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
