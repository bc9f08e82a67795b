//! All that an engine is shown at one moment.

use std::time::Duration;

use jiff::Timestamp;
use tidegate_scalers::Reading;

use super::{Fleet, Terms, Worker, WorkerState};

/// What is known of the queue.
#[derive(Clone, Copy, Debug, Default)]
pub enum Queue<'a> {
    /// Every source was read.
    Read(&'a Reading),
    /// Some sources failed, so there is at least this much.
    Partial(&'a Reading),
    /// Nothing is known.
    #[default]
    Unreadable,
    /// The pool has no queue.
    Absent,
}

impl<'a> Queue<'a> {
    pub(super) fn reading(self) -> Option<&'a Reading> {
        match self {
            Self::Read(reading) | Self::Partial(reading) => Some(reading),
            Self::Unreadable | Self::Absent => None,
        }
    }
}

/// How far the target can be reached.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reach {
    /// Its workers are seen, and can be changed.
    #[default]
    Full,
    /// It cannot be moved, and its workers are as they last were.
    Lost,
    /// Its workers have never been counted.
    Never,
}

/// One look at a pool and its surroundings.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sight<'a> {
    /// The pool's name in the [`Commons`](super::Commons).
    pub pool: &'a str,
    /// Time since any fixed moment. It never jumps.
    pub now: Duration,
    /// The time of day, for schedules and the forecast.
    pub clock: Timestamp,
    /// The queue.
    pub queue: Queue<'a>,
    /// The workers, counted.
    pub fleet: Fleet,
    /// Whether `fleet` is current.
    pub reach: Reach,
    /// The workers one by one. Only jobs and measurements of CPU and memory need them.
    pub workers: &'a [Worker],
    /// How the workers are stopped, where an orchestrator does that.
    pub terms: Option<&'a Terms>,
    /// For each of the policy's metrics, its query's result. `None` if it has no query, or that failed.
    pub queries: &'a [Option<f64>],
    /// The bytes that the workers' host can spare, where that is known.
    pub free_memory: Option<f64>,
}

impl<'a> Sight<'a> {
    /// The workers that have not been asked to stop.
    pub(super) fn oldest_first(&self) -> Vec<&'a Worker> {
        let mut active = Vec::from_iter(self.workers.iter().filter(|worker| worker.state != WorkerState::Draining));
        active.sort_by_key(|worker| std::cmp::Reverse(worker.age));
        active
    }
}
