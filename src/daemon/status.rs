//! The one shape that `check --json`, `status --json` and `GET /api/pools` share.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::store::Sample;

/// Every pool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// In order of name.
    pub pools: Vec<PoolStatus>,
}

/// One pool at its last reading. What is not known is `None`, never 0.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PoolStatus {
    /// The pool's name.
    pub name: String,
    /// Messages that a worker could take now.
    pub waiting: Option<u64>,
    /// Messages taken and not yet finished.
    pub in_flight: Option<u64>,
    /// Messages not yet due.
    pub delayed: Option<u64>,
    /// Messages arriving each second.
    pub arrival_rate: Option<f64>,
    /// Messages that one worker handles each second.
    pub throughput: Option<f64>,
    /// The most workers that can be given work.
    pub max_useful: Option<u32>,
    /// Waiting ÷ latency ÷ throughput.
    pub by_backlog: Option<u32>,
    /// Arrival rate ÷ throughput.
    pub by_arrivals: Option<u32>,
    /// The count that was decided.
    pub desired: Option<u32>,
    /// Workers running or starting, apart from those that drain.
    pub workers: Option<u32>,
    /// Workers that were signalled and are finishing their jobs.
    pub draining: Option<u32>,
    /// Whether an operator has stopped the scaling.
    pub frozen: bool,
    /// The largest ask, then each rule that changed it.
    pub reasons: Vec<String>,
    /// Things that the operator should know.
    pub warnings: Vec<String>,
    /// What keeps the pool from working as configured.
    pub error: Option<String>,
    /// The pool's `max`.
    pub max: Option<u32>,
    /// The promise, in seconds.
    pub latency: Option<f64>,
    /// Seconds that the oldest message has waited, or that a new one would if that is longer.
    pub expected_wait: Option<f64>,
    /// Whether the pool has a `source`.
    pub has_queue: Option<bool>,
    /// When this was decided.
    pub decided_at: Option<jiff::Timestamp>,
}

impl Report {
    /// Adds what is wrong with pools whose labels were refused.
    pub(super) fn with_refused(mut self, refused: &BTreeMap<String, String>) -> Self {
        for (name, error) in refused {
            let index = self.pools.binary_search_by(|pool| pool.name.cmp(name)).unwrap_or_else(|index| {
                self.pools.insert(index, PoolStatus { name: name.clone(), ..PoolStatus::default() });
                index
            });
            self.pools[index].add_error(error.clone());
        }
        self
    }
}

impl PoolStatus {
    pub(super) fn add_error(&mut self, error: String) {
        self.error = self.error.take().into_iter().chain([error]).reduce(|a, b| format!("{a}; {b}"));
    }

    pub(super) fn sample(&self) -> Sample {
        Sample {
            at: self.decided_at.unwrap_or_default(),
            waiting: self.waiting.map(|waiting| waiting as f64),
            arrival_rate: self.arrival_rate,
            expected_wait: self.expected_wait,
            workers: self.workers.zip(self.draining).map(|(workers, draining)| f64::from(workers + draining)),
        }
    }
}
