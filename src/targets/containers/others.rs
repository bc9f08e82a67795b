//! What others, such as Compose, are doing to a pool's containers.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Container, feed::Event};

/// A deploy is taken to be over when it has been quiet for this long.
const QUIET: Duration = Duration::from_secs(3);
/// An event of ours comes within this time of our call.
const ECHO: Duration = Duration::from_secs(150);
/// While some workers are left alone, the stop of the others holds up starts for no longer than this.
const LONGEST_TRIM: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Others {
    /// The events that our own calls will cause, by action and container name.
    expected: HashMap<(String, String), Instant>,
    last_change: Option<Instant>,
    last_stop: Option<Instant>,
    /// When each container that another is stopping was signalled.
    stopping: HashMap<String, Instant>,
}

impl Others {
    pub fn expect(&mut self, action: &str, name: &str) {
        self.expected.retain(|_, at| at.elapsed() < ECHO);
        self.expected.insert((action.to_owned(), name.to_owned()), Instant::now());
    }

    pub fn notice(&mut self, event: &Event) {
        let ours =
            self.expected.remove(&(event.action.clone(), event.name.clone())).is_some_and(|at| at.elapsed() < ECHO);
        match event.action.as_str() {
            "kill" if !ours => drop(self.stopping.entry(event.id.clone()).or_insert(event.seen)),
            "die" if self.stopping.remove(&event.id).is_some() => self.last_stop = Some(event.seen),
            "create" | "rename" | "destroy" if !ours => {}
            _ => return,
        }
        self.last_change = Some(event.seen);
    }

    /// For Podman, which announces no stop: reads others' stops from two listings. `ours` tells our own.
    pub fn infer(&mut self, before: &[Arc<Container>], now: &[Arc<Container>], ours: impl Fn(&Container) -> bool) {
        let serves = |container: &Container| container.worker_state().is_some() && !container.is_stopping();
        let none_serves = !now.iter().any(|container| serves(container));
        for container in now.iter().filter(|container| !serves(container) && !ours(container)) {
            if !before.iter().any(|old| old.id == container.id && serves(old)) {
                continue;
            }
            if container.is_stopping() {
                self.stopping.insert(container.id.clone(), Instant::now());
            }
            // An idle worker is gone too soon to be seen stopping. When all go at once, a `down` may be at work.
            if container.is_stopping() || none_serves {
                self.last_change = Some(Instant::now());
            }
        }
    }

    /// `down` stops containers before it removes them, and a prune does not.
    pub fn stopped_lately(&self) -> bool {
        !self.stopping.is_empty() || self.last_stop.is_some_and(|at| at.elapsed() < 5 * QUIET)
    }

    fn changed_lately(&self) -> bool {
        self.last_change.is_some_and(|at| at.elapsed() < QUIET)
    }

    /// Whether a start now could bring back what is being replaced or removed. `live` gives each container that has
    /// a process: its id, and the grace that it gets if it has had its stop signal.
    pub fn are_at_work<'a>(&mut self, live: impl Iterator<Item = (&'a str, Option<Duration>)>) -> bool {
        let live: HashMap<&str, Option<Duration>> = live.collect();
        self.stopping
            .retain(|id, at| at.elapsed() < live.get(id.as_str()).copied().flatten().unwrap_or_default() + QUIET);
        let everything = live.values().all(Option::is_some);
        self.changed_lately() || self.stopping.values().any(|at| everything || at.elapsed() < LONGEST_TRIM)
    }
}
