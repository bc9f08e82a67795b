//! A queue in memory, which shows its counts over HTTP as an application's own queue might.

use std::{
    collections::VecDeque,
    io,
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use axum::{Json, Router, routing::get};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::lock;

#[derive(Clone, Default)]
pub struct Queue(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// When each waiting job arrived, oldest first.
    waiting: VecDeque<Instant>,
    arrived: u64,
    completed: u64,
    longest_wait: Duration,
}

#[derive(Clone, Copy, Serialize)]
pub struct Counts {
    pub waiting: u64,
    pub in_flight: u64,
    pub arrived: u64,
    pub completed: u64,
}

/// The config of the source that reads [`Counts`] at this address.
pub fn source(address: SocketAddr) -> Value {
    json!({
        "type": "http",
        "url": format!("http://{address}/"),
        "pointer": "/waiting",
        "in_flight_pointer": "/in_flight",
        "arrived_pointer": "/arrived",
        "completed_pointer": "/completed",
    })
}

impl Queue {
    /// Adds jobs until this many have arrived in all.
    pub fn fill_to(&self, arrived: u64) {
        let mut state = lock(&self.0);
        while state.arrived < arrived {
            state.waiting.push_back(Instant::now());
            state.arrived += 1;
        }
    }

    pub fn take(&self) -> Option<Job> {
        let mut state = lock(&self.0);
        let arrived = state.waiting.pop_front()?;
        state.longest_wait = state.longest_wait.max(arrived.elapsed());
        Some(Job { queue: self.clone(), arrived, done: false })
    }

    pub fn counts(&self) -> Counts {
        let State { ref waiting, arrived, completed, .. } = *lock(&self.0);
        let waiting = waiting.len() as u64;
        Counts { waiting, in_flight: arrived - completed - waiting, arrived, completed }
    }

    pub fn longest_wait(&self) -> Duration {
        lock(&self.0).longest_wait
    }

    pub async fn publish_counts(self, listener: TcpListener) -> io::Result<()> {
        axum::serve(listener, Router::new().route("/", get(async move || Json(self.counts())))).await
    }
}

/// A job in a worker's hands. Dropped unfinished, it goes back to the head of the queue.
pub struct Job {
    queue: Queue,
    arrived: Instant,
    done: bool,
}

impl Job {
    pub fn finish(mut self) {
        self.done = true;
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let mut state = lock(&self.queue.0);
        if self.done {
            state.completed += 1;
        } else {
            state.waiting.push_front(self.arrived);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_counts_as_done_only_when_its_worker_finishes_it() {
        let queue = Queue::default();
        queue.fill_to(3);
        let (finished, abandoned, _held) = (queue.take().unwrap(), queue.take().unwrap(), queue.take().unwrap());
        finished.finish();
        drop(abandoned);
        let Counts { waiting, in_flight, arrived, completed } = queue.counts();
        assert_eq!((waiting, in_flight, arrived, completed), (1, 1, 3, 1));
    }
}
