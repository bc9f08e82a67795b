//! All that is known of a pool beyond its status: what `explain`, the dashboard, the metrics and the alerts draw on.

use std::{
    collections::{HashMap, VecDeque},
    time::{Duration, Instant},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::PoolStatus;
use crate::{
    engine::{Decision, Footprint, Hint, Policy, Prediction, Reason, Worker, WorkerState},
    store::{Change, Sample},
};

const RECENT_POINTS: usize = 300;
const POINT_EVERY: Duration = Duration::from_secs(2);
/// No turn takes this long, since every call in it has a shorter limit.
const LONGEST_TURN: Duration = Duration::from_secs(90);

/// Something that an operator would want to be woken for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    AtMax,
    Late,
    SourceUnreadable,
    TargetUnreachable,
    StartsFailing,
    StuckPartition,
    WorkerWillNotStop,
}

impl Condition {
    pub const ALL: [(Self, &str, &str); 7] = [
        (Self::AtMax, "at_max", "has work waiting, and is at `max` or out of budget or memory"),
        (Self::Late, "late", "is missing its latency promise"),
        (Self::SourceUnreadable, "source_unreadable", "cannot read its source"),
        (Self::TargetUnreachable, "target_unreachable", "cannot see its workers"),
        (Self::StartsFailing, "starts_failing", "has workers that fail to start, die or cannot be placed"),
        (Self::StuckPartition, "stuck_partition", "has a stuck partition"),
        (Self::WorkerWillNotStop, "worker_will_not_stop", "has a worker that will not stop"),
    ];
}

/// Since the daemon started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    pub seconds: f64,
    pub worker_seconds: f64,
    pub peak_workers: u32,
    pub scale_outs: u64,
    pub scale_ins: u64,
    pub failures: u64,
}

pub struct Detail {
    pub decision: Decision,
    pub policy: Policy,
    pub workers: Vec<Worker>,
    pub hints: HashMap<String, Hint>,
    pub conditions: Vec<Condition>,
    pub totals: Totals,
    pub footprint: Option<Footprint>,
    pub forecast: Option<Prediction>,
    recent: VecDeque<Sample>,
    updated: Instant,
    next_turn_by: Instant,
}

/// The reply of `GET /api/pools/NAME`.
#[derive(Serialize, Deserialize)]
pub struct Explanation {
    #[serde(flatten)]
    pub status: PoolStatus,
    pub min: u32,
    pub startup: f64,
    pub asks: Vec<Term>,
    pub ceilings: Vec<Term>,
    /// Seconds until a running timer may change the count.
    pub next_change: Option<f64>,
    pub fleet: Vec<WorkerStatus>,
    /// Newest first.
    pub decisions: Vec<Change>,
    pub totals: Totals,
    /// About ten minutes, oldest first. A value holds until the next.
    pub recent: Vec<Sample>,
    /// The means of each minute of the last day. Minutes asleep are left out.
    pub history: Vec<Sample>,
    pub forecast: Option<Prediction>,
    /// Limits that would suit the workers, by what they were seen to use.
    pub advice: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Term {
    pub count: u32,
    pub reason: String,
}

#[derive(Serialize, Deserialize)]
pub struct WorkerStatus {
    pub name: String,
    pub state: WorkerState,
    /// Seconds since it started.
    pub age: Option<f64>,
    pub outdated: bool,
    /// Known only around stops.
    pub busy: Option<bool>,
    /// Cores.
    pub cpu: Option<f64>,
    /// Bytes.
    pub memory: Option<f64>,
}

impl Detail {
    pub fn new(policy: Policy) -> Self {
        let ((decision, workers, hints, conditions, totals, recent), now) = (Default::default(), Instant::now());
        Self {
            decision,
            policy,
            workers,
            hints,
            conditions,
            totals,
            footprint: None,
            forecast: None,
            recent,
            updated: now,
            next_turn_by: now + LONGEST_TURN,
        }
    }

    pub fn is_stuck(&self) -> bool {
        Instant::now() > self.next_turn_by
    }

    /// Closes the time since the last turn. The next begins within `rest`.
    pub fn advance(&mut self, status: &PoolStatus, rest: Duration) {
        let elapsed = std::mem::replace(&mut self.updated, Instant::now()).elapsed().as_secs_f64();
        self.next_turn_by = self.updated + rest + LONGEST_TURN;
        self.totals.seconds += elapsed;
        self.totals.worker_seconds += elapsed * self.workers.len() as f64;
        let point = status.sample();
        self.totals.peak_workers = self.totals.peak_workers.max(point.workers.unwrap_or(0.0) as u32);
        let differs = |last: &Sample| *last != Sample { at: last.at, ..point };
        let due = |last: &Sample| last.workers != point.workers || point.at >= last.at + POINT_EVERY;
        if self.recent.back().is_none_or(|last| differs(last) && due(last)) {
            self.recent.drain(..(self.recent.len() + 1).saturating_sub(RECENT_POINTS));
            self.recent.push_back(point);
        }
    }

    pub fn explain(&self, status: PoolStatus, decisions: Vec<Change>, history: Vec<Sample>) -> Explanation {
        let terms = |terms: &[(u32, Reason)]| {
            terms.iter().map(|(count, reason)| Term { count: *count, reason: reason.to_string() }).collect()
        };
        let worker = |worker: &Worker| WorkerStatus {
            name: worker.name.clone(),
            state: worker.state,
            age: worker.age.map(|age| (age + self.updated.elapsed()).as_secs_f64()),
            outdated: worker.outdated,
            busy: self.hints.get(&worker.id).map(|hint| hint.holding),
            cpu: worker.usage.and_then(|usage| usage.cpu),
            memory: worker.usage.map(|usage| usage.memory),
        };
        let mut fleet: Vec<_> = self.workers.iter().map(worker).collect();
        fleet.sort_by(|a, b| (a.name.len(), &a.name).cmp(&(b.name.len(), &b.name)));
        let mut recent = Vec::from(self.recent.clone());
        recent.push(Sample { at: Timestamp::now(), ..status.sample() });
        Explanation {
            status,
            min: self.policy.min,
            startup: self.decision.figures.startup,
            asks: terms(&self.decision.asks),
            ceilings: terms(&self.decision.ceilings),
            next_change: self.decision.wake_in.map(|wake| wake.saturating_sub(self.updated.elapsed()).as_secs_f64()),
            fleet,
            decisions,
            totals: self.totals,
            recent,
            history,
            forecast: self.forecast.clone(),
            advice: self.footprint.as_ref().and_then(Footprint::advice),
        }
    }
}
