//! What one look at the queue and the workers came to.

use std::{collections::HashMap, time::Duration};

use super::{Condition, PoolStatus, sources::Sum, troubles::Troubles};
use crate::{
    engine::{Decision, Hint, Policy, Queue, Reason, Warning, WorkerState},
    store::Freeze,
    targets::{Observation, TargetError},
};

/// What was seen, before anything is made of it.
pub struct Look {
    /// When the queue was read, since the pool began.
    pub at: Duration,
    pub sum: Sum,
    pub observed: Result<Observation, TargetError>,
    pub queries: Vec<Option<f64>>,
    pub query_errors: Vec<String>,
    pub freeze: Option<Freeze>,
}

pub struct Assessment {
    pub look: Look,
    pub decision: Decision,
    pub hints: HashMap<String, Hint>,
}

impl Assessment {
    fn unplaced(&self) -> u32 {
        let workers = self.look.observed.iter().flat_map(|seen| &seen.workers);
        workers.filter(|worker| worker.state == WorkerState::Unplaced).count() as u32
    }

    pub fn conditions(&self, policy: &Policy, troubles: &Troubles) -> Vec<Condition> {
        let Self { look: Look { sum, observed, query_errors, .. }, decision, .. } = self;
        let because = |is_cause: fn(&Reason) -> bool| decision.reasons.iter().any(is_cause);
        let waiting = sum.whole().is_some_and(|reading| reading.waiting > 0);
        let holds = |condition: &Condition| match condition {
            Condition::AtMax => {
                let held = |reason: &Reason| {
                    matches!(reason, Reason::Max { .. } | Reason::Budget { .. } | Reason::HostMemory { .. })
                };
                (waiting || !policy.metrics.is_empty()) && because(held)
            }
            // Messages that a schedule makes wait are no reason to wake anyone.
            Condition::Late => {
                decision.figures.oldest_age > Some(policy.latency.seconds())
                    && !because(|reason| matches!(reason, Reason::ScheduledMax { .. }))
            }
            Condition::SourceUnreadable => !sum.errors.is_empty() || !query_errors.is_empty(),
            Condition::TargetUnreachable => observed.is_err(),
            Condition::StartsFailing => troubles.is_failing() || self.unplaced() > 0,
            Condition::StuckPartition => sum.has_stuck_partition(),
            Condition::WorkerWillNotStop => decision.warnings.iter().any(Warning::is_about_stopping),
        };
        Condition::ALL.iter().map(|known| known.0).filter(holds).collect()
    }

    pub fn status(&self, name: &str, policy: &Policy, troubles: &Troubles) -> PoolStatus {
        let Self { look: Look { sum, observed, query_errors, freeze, .. }, decision, .. } = self;
        let (reading, seen, figures) = (sum.whole(), observed.as_ref().ok(), decision.figures);
        let fleet = seen.map(Observation::fleet);
        let noticed = |errors: bool| {
            decision.warnings.iter().filter(move |warning| warning.is_error() == errors).map(ToString::to_string)
        };
        let mut errors = [&sum.errors[..], query_errors].concat();
        errors.extend(observed.as_ref().err().map(ToString::to_string));
        errors.extend(
            seen.and_then(|seen| seen.limit.clone()).filter(|limit| limit.count < policy.max).map(|limit| limit.why),
        );
        errors.extend(noticed(true).chain(troubles.error()));
        let mut reasons: Vec<String> = decision.reasons.iter().map(ToString::to_string).collect();
        match seen {
            None => reasons.push("nothing can be done until the target is reached".into()),
            Some(seen) if seen.holding_off => reasons.push("waiting while the workers are changed from outside".into()),
            Some(_) => {}
        }
        PoolStatus {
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
            workers: fleet.map(|fleet| fleet.active() - self.unplaced()),
            draining: fleet.map(|fleet| fleet.draining),
            frozen: freeze.is_some(),
            max: Some(policy.max),
            latency: Some(policy.latency.seconds()),
            expected_wait: reading.and(figures.expected_wait),
            has_queue: Some(!matches!(sum.queue(), Queue::Absent)),
            decided_at: Some(jiff::Timestamp::now()),
            reasons,
            warnings: sum
                .warnings()
                .chain(seen.into_iter().flat_map(|seen| seen.warnings.clone()))
                .chain(noticed(false))
                .chain(troubles.warning())
                .collect(),
            error: (!errors.is_empty()).then(|| errors.join("; ")),
        }
    }
}
