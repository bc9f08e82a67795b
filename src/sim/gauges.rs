//! What the workers' stats and a Prometheus query would show of the model.

use super::world::World;
use crate::engine::{Usage, Worker};

/// As often as the daemon samples a worker.
const PERIOD: f64 = 2.0;

/// What the pool's `prometheus` metrics stand for.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Query {
    /// Messages that wait
    Waiting,
    /// Messages that arrive each second
    Arrivals,
    /// The share of the time that a worker is in a job
    Busy,
}

#[derive(Default)]
pub(super) struct Gauges {
    /// The time, the seconds worked and the messages arrived, at the last sample.
    sampled: (f64, f64, u64),
    busy: f64,
    arrivals: f64,
}

impl Gauges {
    pub fn sample(&mut self, now: f64, world: &World<'_>) {
        let (at, worked, arrived) = self.sampled;
        if now - at >= PERIOD {
            self.sampled = (now, world.worked(), world.arrived());
            self.busy = ((self.sampled.1 - worked) / (now - at) / f64::from(world.consumers().max(1))).clamp(0.0, 1.0);
            self.arrivals = (self.sampled.2 - arrived) as f64 / (now - at);
        }
    }

    /// A worker uses its whole CPU limit while it is in a job.
    pub fn workers(&self, world: &World<'_>) -> Vec<Worker> {
        let memory = world.model.memory;
        let usage = Usage { cpu: Some(self.busy), memory, cpu_limit: None, memory_limit: Some(2.0 * memory) };
        world.workers().map(|worker| Worker { usage: Some(usage), ..worker }).collect()
    }

    pub fn query(&self, query: Query, world: &World<'_>) -> f64 {
        match query {
            Query::Waiting => world.waiting() as f64,
            Query::Arrivals => self.arrivals,
            Query::Busy => self.busy,
        }
    }
}
