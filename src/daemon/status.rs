//! The one shape that `check --json`, `status --json` and `GET /api/pools` share.

use serde::{Deserialize, Serialize};

use super::sources::Sum;
use crate::{
    engine::Decision,
    targets::{Observation, TargetError},
};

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
    /// When this was decided.
    pub decided_at: Option<jiff::Timestamp>,
}

impl PoolStatus {
    pub(super) fn of(
        name: &str,
        sum: &Sum,
        observed: &Result<Observation, TargetError>,
        decision: &Decision,
        max: u32,
    ) -> Self {
        let (reading, seen, figures) = (sum.whole(), observed.as_ref().ok(), decision.figures);
        let fleet = seen.map(Observation::fleet);
        let noticed = |errors: bool| {
            decision.warnings.iter().filter(move |warning| warning.is_error() == errors).map(ToString::to_string)
        };
        let mut errors = sum.errors.clone();
        errors.extend(observed.as_ref().err().map(ToString::to_string));
        errors
            .extend(seen.and_then(|seen| seen.limit.clone()).filter(|limit| limit.count < max).map(|limit| limit.why));
        errors.extend(noticed(true));
        let mut reasons: Vec<String> = decision.reasons.iter().map(ToString::to_string).collect();
        match seen {
            None => reasons.push("nothing can be done until the target is reached".into()),
            Some(seen) if seen.holding_off => reasons.push("waiting while the workers are changed from outside".into()),
            Some(_) => {}
        }
        Self {
            name: name.to_owned(),
            waiting: reading.map(|reading| reading.waiting),
            in_flight: reading.and_then(|reading| reading.in_flight),
            delayed: reading.and_then(|reading| reading.delayed),
            arrival_rate: figures.arrival_rate,
            throughput: figures.throughput,
            max_useful: figures.max_useful,
            by_backlog: figures.by_backlog,
            by_arrivals: figures.by_arrivals,
            desired: (reading.is_some() || seen.is_some()).then_some(decision.desired),
            workers: fleet.map(|fleet| fleet.active()),
            draining: fleet.map(|fleet| fleet.draining),
            frozen: false,
            decided_at: Some(jiff::Timestamp::now()),
            reasons,
            warnings: sum
                .warnings()
                .chain(seen.into_iter().flat_map(|seen| seen.warnings.clone()))
                .chain(noticed(false))
                .collect(),
            error: (!errors.is_empty()).then(|| errors.join("; ")),
        }
    }
}
