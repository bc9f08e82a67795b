//! The one shape that `check --json`, `status --json` and `GET /api/pools` share.

use serde::{Deserialize, Serialize};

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
}
