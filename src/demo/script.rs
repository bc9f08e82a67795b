//! What happens when, and the pool that has to cope with it.

use std::{path::Path, time::Duration};

use anyhow::Context;
use serde_json::{Value, json};

use crate::config::{Config, PoolConfig};

// Times are seconds and rates are per second, at normal speed.
const BURST_AT: f64 = 2.0;
const BURST_JOBS: u64 = 600;
const STEADY_FROM: f64 = 20.0;
const STEADY_UNTIL: f64 = 42.0;
const STEADY_RATE: f64 = 25.0;
const LENGTH: f64 = 60.0;

const JOB_TIME: f64 = 0.1;
const PROMISE: f64 = 10.0;
const SCALE_IN_WINDOW: f64 = 4.0;
const COOLDOWN: f64 = 6.0;
const POLL: f64 = 0.5;
const MOST_WORKERS: u32 = 12;

/// A burst, a steady spell and silence.
pub struct Script {
    speed: f64,
}

impl Script {
    pub fn at_speed(speed: u32) -> Self {
        Self { speed: speed.into() }
    }

    /// About how long it takes, the return to zero included.
    pub fn length(&self) -> Duration {
        self.time(LENGTH)
    }

    pub fn job_time(&self) -> Duration {
        self.time(JOB_TIME)
    }

    /// The longest that a job should wait.
    pub fn promise(&self) -> Duration {
        self.time(PROMISE)
    }

    pub fn jobs(&self) -> u64 {
        self.arrived_by(self.length())
    }

    pub fn arrived_by(&self, elapsed: Duration) -> u64 {
        let now = elapsed.as_secs_f64() * self.speed;
        let burst = if now < BURST_AT { 0 } else { BURST_JOBS };
        burst + ((now.clamp(STEADY_FROM, STEADY_UNTIL) - STEADY_FROM) * STEADY_RATE) as u64
    }

    /// What is going on, in words.
    pub fn scene(&self, elapsed: Duration) -> String {
        match elapsed.as_secs_f64() * self.speed {
            ..BURST_AT => "Quiet: no jobs, no workers".to_owned(),
            ..STEADY_FROM => format!("A burst: {BURST_JOBS} jobs at once"),
            ..STEADY_UNTIL => format!("A steady spell: {} jobs a second", STEADY_RATE * self.speed),
            _ => "Silence: nothing more arrives".to_owned(),
        }
    }

    /// The pool, read as a user's config would be.
    pub fn pool(&self, source: Value, target: Value) -> anyhow::Result<PoolConfig> {
        let span = |seconds| format!("{}ms", self.time(seconds).as_millis());
        let config = json!({"pools": {"demo": {
            "source": source,
            "target": target,
            "latency": span(PROMISE),
            "throughput": format!("{}/s", self.speed / JOB_TIME),
            "max": MOST_WORKERS,
            "scale_in": {"window": span(SCALE_IN_WINDOW)},
            "cooldown": span(COOLDOWN),
            "poll": span(POLL),
            // A container's first process misses a signal that comes before it has set its handler.
            "drain_timeout": "5s",
        }}});
        // A path may hold a `$`.
        let text = config.to_string().replace('$', "$$");
        Config::parse(&text, Path::new("demo"))?.pools.into_values().next().context("the demo has no pool")
    }

    fn time(&self, seconds: f64) -> Duration {
        Duration::from_secs_f64(seconds / self.speed)
    }
}
