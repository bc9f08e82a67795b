//! What a target observes, and what it is told to do.

use std::{cmp::Reverse, time::Duration};

/// One worker that exists or is on its way.
#[derive(Clone, Debug, PartialEq)]
pub struct Worker {
    /// Unique within its pool.
    pub id: String,
    /// The name that the operator knows it by.
    pub name: String,
    /// What it is doing.
    pub state: WorkerState,
    /// Time since it started.
    pub age: Duration,
    /// It runs an older image or config than a new worker would.
    pub outdated: bool,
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
    /// Restarting, paused or unhealthy: it takes a place and does no work.
    Failing,
    /// Signalled, and finishing its jobs.
    Draining,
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
            failing: count(WorkerState::Failing),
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
}

impl Plan {
    /// Leads from `workers` to `count`. Those that do no work go first, then the outdated, then the newest.
    pub fn toward(count: u32, workers: &[Worker]) -> Self {
        let mut active: Vec<&Worker> = workers.iter().filter(|worker| worker.state != WorkerState::Draining).collect();
        active.sort_by_key(|worker| {
            (Reverse(worker.state == WorkerState::Failing), Reverse(worker.outdated), worker.age)
        });
        let surplus = active.len().saturating_sub(count as usize);
        Self { count, stop: active[..surplus].iter().map(|worker| worker.id.clone()).collect() }
    }
}
