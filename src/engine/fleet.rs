//! What a target observes, and what it is told to do.

use std::time::Duration;

use super::Usage;

/// One worker that exists or is on its way.
#[derive(Clone, Debug, PartialEq)]
pub struct Worker {
    /// Unique within its pool.
    pub id: String,
    /// The name that the operator knows it by.
    pub name: String,
    /// What it is doing.
    pub state: WorkerState,
    /// Time since it started. `None` while it has no process yet.
    pub age: Option<Duration>,
    /// Time since its stop signal is known to have reached it.
    pub signalled: Option<Duration>,
    /// It should be replaced: it runs an older image or config than a new worker would, or among jobs it is none.
    pub outdated: bool,
    /// Why a stop signal might not reach its code, where something suggests that.
    pub signal_trap: Option<&'static str>,
    /// What it uses, where that was measured lately.
    pub usage: Option<Usage>,
}

impl Worker {
    /// An up-to-date worker that has not been signalled.
    pub fn new(id: impl Into<String>, name: impl Into<String>, state: WorkerState, age: Option<Duration>) -> Self {
        let (id, name) = (id.into(), name.into());
        Self { id, name, state, age, signalled: None, outdated: false, signal_trap: None, usage: None }
    }
}

/// A worker's place in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WorkerState {
    /// Being started, or its health check has not passed yet.
    Starting,
    /// Running, with no health check to say more.
    Running,
    /// Its health check passes.
    Healthy,
    /// Its health check fails.
    Unhealthy,
    /// Paused, or waiting to be restarted by its engine.
    Stalled,
    /// Ordered, but its orchestrator has no place for it.
    Unplaced,
    /// Signalled, and finishing its jobs.
    Draining,
}

/// What the broker, or a `busy` check, shows of one worker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Hint {
    /// It holds a job.
    pub holding: bool,
    /// Something shows it holding none.
    pub empty: bool,
    /// Its job slots that are blocked, waiting for a job.
    pub waiting: u32,
    /// Changes when it takes a job.
    pub takes: Option<u64>,
}

/// A pool's workers, counted by state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fleet {
    /// Workers known not to be ready yet.
    pub starting: u32,
    /// Workers that run, with no health check.
    pub running: u32,
    /// Workers whose health check passes.
    pub healthy: u32,
    /// Workers that take a place and do no work.
    pub failing: u32,
    /// Workers that were signalled and have not ended.
    pub draining: u32,
    /// Starts that failed and workers that died since the last observation.
    pub failures: u32,
    /// Jobs that ended well since the last observation.
    pub successes: u32,
    /// The most workers that the target can run, where it has a limit.
    pub limit: Option<u32>,
}

impl Fleet {
    /// Counts `workers`.
    pub fn of(workers: &[Worker]) -> Self {
        let count = |state| workers.iter().filter(|worker| worker.state == state).count() as u32;
        Self {
            starting: count(WorkerState::Starting),
            running: count(WorkerState::Running),
            healthy: count(WorkerState::Healthy),
            failing: count(WorkerState::Unhealthy) + count(WorkerState::Stalled) + count(WorkerState::Unplaced),
            draining: count(WorkerState::Draining),
            ..Self::default()
        }
    }

    /// The count that a decision moves: every worker that has not been asked to stop.
    pub fn active(&self) -> u32 {
        self.starting + self.running + self.healthy + self.failing
    }
}

/// The steps from an observed fleet to a count.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    /// Workers are started until this many are active.
    pub count: u32,
    /// The ids of the workers to signal.
    pub stop: Vec<String>,
    /// The ids of the workers whose `drain_timeout` has passed.
    pub kill: Vec<String>,
}

impl Plan {
    /// Leads straight from `workers` to `count`, stopping the newest. The engine's own plans take more care.
    pub fn toward(count: u32, workers: &[Worker]) -> Self {
        let mut active: Vec<&Worker> = workers.iter().filter(|worker| worker.state != WorkerState::Draining).collect();
        active.sort_by_key(|worker| worker.age);
        active.truncate(active.len().saturating_sub(count as usize));
        Self { count, stop: active.iter().map(|worker| worker.id.clone()).collect(), kill: Vec::new() }
    }
}
