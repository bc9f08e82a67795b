mod asks;
mod budgets;
mod jobs;
mod metrics;
mod orchestrated;
mod pacing;
mod partitions;
mod properties;
mod schedules;
mod stopping;

use std::time::Duration;

use tidegate_scalers::Reading;

use super::*;
use crate::units::Span;

/// An engine, read every second, whose decisions come true by the next reading.
struct Rig {
    engine: Engine,
    fleet: Fleet,
    second: u64,
    /// The time of day at second 0.
    start: Timestamp,
}

impl Rig {
    fn new(policy: Policy, running: u32) -> Self {
        Self {
            engine: Engine::new(policy),
            fleet: Fleet { running, ..Fleet::default() },
            second: 0,
            start: Timestamp::UNIX_EPOCH,
        }
    }

    /// Decides, and leaves the fleet as it is.
    fn decide(&mut self, queue: Queue<'_>) -> Decision {
        self.see(Sight { queue, ..Sight::default() }, &mut Commons::default())
    }

    fn see(&mut self, sight: Sight<'_>, commons: &mut Commons) -> Decision {
        self.second += 1;
        let now = Duration::from_secs(self.second);
        self.engine.step(&Sight { now, clock: self.start + now, fleet: self.fleet, ..sight }, commons)
    }

    fn step(&mut self, reading: &Reading) -> Decision {
        let decision = self.decide(Queue::Read(reading));
        self.fleet.running = decision.desired;
        decision
    }

    fn counts(&mut self, seconds: usize, reading: &Reading) -> Vec<u32> {
        (0..seconds).map(|_| self.step(reading).desired).collect()
    }
}

fn policy(max: u32, throughput: &str) -> Policy {
    Policy { throughput: Some(throughput.parse().unwrap()), ..Policy::up_to(max) }
}

/// A policy from a pool's keys, or what is wrong with them.
fn written(keys: &str) -> Result<Policy, String> {
    let ends = "source: {type: http, url: 'http://q', pointer: /n}, target: {type: process, command: [w]}";
    let text = format!("budgets: {{db: 100, gpu: 1}}\npools: {{p: {{{ends}, {keys}}}}}");
    let config = crate::config::Config::parse(&text, "".as_ref()).map_err(|error| error.to_string())?;
    Ok(config.pools["p"].policy.clone())
}

fn parsed<T: std::str::FromStr<Err = String>>(text: &str) -> Option<T> {
    Some(text.parse().unwrap())
}

fn queue(waiting: u64, in_flight: u64) -> Reading {
    Reading { waiting, in_flight: Some(in_flight), arrived: Some(0), completed: Some(0), ..Reading::default() }
}

/// Each count with the number of seconds that it lasted.
fn runs(counts: &[u32]) -> Vec<(u32, usize)> {
    counts.chunk_by(|a, b| a == b).map(|run| (run[0], run.len())).collect()
}
