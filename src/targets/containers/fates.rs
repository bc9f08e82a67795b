//! How workers ended, between one listing and the next.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use super::{Container, SHORTEST_LIFE};
use crate::{engine::WorkerState, targets::Observation};

#[derive(Default)]
pub struct Fates {
    /// By name, since a start knows nothing else of its container. `None` for one that has not been seen yet.
    alive: HashMap<String, Option<Arc<Container>>>,
    /// Ids of those that died or were unhealthy. The cause may be in their files, so a fresh one is better.
    unfit: HashSet<String>,
}

impl Fates {
    pub fn started(&mut self, name: String) {
        self.alive.entry(name).or_default();
    }

    pub fn is_unfit(&self, container: &Container) -> bool {
        self.unfit.contains(&container.id)
    }

    pub fn review(
        &mut self,
        containers: &[Arc<Container>],
        was_signalled: impl Fn(&Container) -> bool,
        jobs: bool,
        news: &mut Observation,
    ) {
        let is_well = |container: &Container| {
            matches!(container.worker_state(), Some(WorkerState::Running | WorkerState::Healthy))
        };
        self.unfit.retain(|id| containers.iter().any(|container| container.id == *id && !is_well(container)));
        for container in containers {
            let failures = news.failures.len();
            // One that its engine keeps restarting is failing now, whenever that began.
            let restarting = (container.worker_state() == Some(WorkerState::Stalled)).then_some(&None);
            let Some(before) = self.alive.get(&container.name).or(restarting) else { continue };
            let before = before.as_deref().filter(|before| before.id == container.id);
            let state = container.worker_state();
            if was_signalled(container) {
                let died_of_it =
                    !jobs && state.is_none() && container.exit_code() == i64::from(128 + container.stop_signal());
                news.died_of_signal.extend(died_of_it.then(|| (container.id.clone(), container.name.clone())));
            } else if before.is_some_and(|before| Arc::as_ptr(container) == before) {
                // Nothing new.
            } else if jobs && container.is_parked() && container.exit_code() == 0 {
                news.successes += 1;
            } else if let Some(cause) = container.cause_of_death() {
                news.failures.push(cause);
            } else if state == Some(WorkerState::Unhealthy)
                && before.is_none_or(|before| before.worker_state() != state)
            {
                news.failures.push(format!("{0} is unhealthy (see `docker inspect {0}`)", container.name));
            } else if container.restarts > before.map_or(0, |before| before.restarts)
                && before.is_none_or(|before| before.cause_of_death().is_none() && before.age() < SHORTEST_LIFE)
            {
                news.failures.push(format!(
                    "{0} ended soon after it started, and Docker restarted it (see `docker logs {0}`)",
                    container.name
                ));
            }
            self.unfit.extend((news.failures.len() > failures).then(|| container.id.clone()));
        }
        let alive = containers.iter().filter(|container| container.worker_state().is_some());
        self.alive = alive.map(|container| (container.name.clone(), Some(container.clone()))).collect();
    }
}
