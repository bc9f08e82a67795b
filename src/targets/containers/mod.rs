//! What the `compose` and `docker` targets share: a fleet of containers made from one blueprint.

pub mod client;
mod container;
mod drain;
mod launch;
mod roster;

use std::{cmp::Reverse, collections::HashSet, sync::Arc, time::Duration};

use async_trait::async_trait;
use bollard::Docker;

pub use self::{
    container::{Container, SHORTEST_LIFE},
    launch::Recipe,
};
use self::{
    drain::Drains,
    launch::{Launches, Origin},
    roster::Roster,
};
use super::{Observation, Target, TargetError};
use crate::engine::{Plan, Worker, WorkerState};

/// Stopped containers kept for their logs and for a quick start, unless `warm` says otherwise.
pub fn default_warm() -> u32 {
    4
}

/// Says which containers belong to a pool, and how to make another.
#[async_trait]
pub trait Blueprint: Send + Sync {
    /// The `name=value` labels that all of the pool's containers carry.
    async fn labels(&mut self, docker: &Docker) -> Result<Vec<String>, TargetError>;

    /// Drops from `containers` any that are not workers, and learns from the rest what a new one looks like.
    async fn study(&mut self, docker: &Docker, containers: &mut Vec<Arc<Container>>) -> Result<Findings, TargetError>;

    /// Whether a container differs from what a new one would be.
    fn is_outdated(&self, container: &Container) -> bool;

    /// Whether a stopped container may be deleted.
    fn is_disposable(&self, container: &Container) -> bool;

    /// The number in a container's name.
    fn number(&self, container: &Container) -> Option<u32>;

    /// How to make the container with this number. `None` if no more can be made.
    fn recipe(&self, number: u32) -> Option<Recipe>;
}

#[derive(Default)]
pub struct Findings {
    pub only_one: Option<String>,
    pub start_one_at_a_time: bool,
    pub warnings: Vec<String>,
}

pub struct ContainerTarget<B> {
    blueprint: B,
    warm: usize,
    roster: Roster,
    containers: Vec<Arc<Container>>,
    start_one_at_a_time: bool,
    launches: Launches,
    drains: Drains,
    /// Names of containers that should be running; one that is not has died.
    expected: HashSet<String>,
    /// Ids of containers being deleted.
    removing: HashSet<String>,
    failures: Vec<String>,
}

impl<B: Blueprint> ContainerTarget<B> {
    pub fn new(blueprint: B, warm: u32, drain_timeout: Option<Duration>) -> Self {
        Self {
            blueprint,
            warm: warm as usize,
            roster: Roster::default(),
            containers: Vec::new(),
            start_one_at_a_time: false,
            launches: Launches::default(),
            drains: Drains::new(drain_timeout),
            expected: HashSet::new(),
            removing: HashSet::new(),
            failures: Vec::new(),
        }
    }

    /// Must come before the listing, or a start that ends in between would be seen in neither place.
    fn collect_ended_calls(&mut self) {
        for (name, result) in self.launches.take_ended() {
            self.roster.forget(&name);
            match result {
                Ok(()) => drop(self.expected.insert(name)),
                Err(error) => self.failures.push(format!("a worker could not be started: {error}")),
            }
        }
        self.drains.take_ended();
    }

    fn note_deaths(&mut self) {
        for container in &self.containers {
            if self.expected.contains(&container.name) {
                self.failures.extend(container.cause_of_death());
            }
        }
        let alive = |container: &&Arc<Container>| {
            container.worker_state().is_some()
                && container.cause_of_death().is_none()
                && !self.drains.contains(&container.id)
        };
        self.expected = self.containers.iter().filter(alive).map(|container| container.name.clone()).collect();
    }

    fn workers(&self) -> Vec<Worker> {
        let mut launching: HashSet<&str> = self.launches.names().collect();
        let mut workers = Vec::new();
        for container in &self.containers {
            let Some(state) = container.worker_state() else { continue };
            launching.remove(container.name.as_str());
            workers.push(Worker {
                id: container.id.clone(),
                name: container.name.clone(),
                state: if self.drains.contains(&container.id) { WorkerState::Draining } else { state },
                age: container.age(),
                outdated: self.blueprint.is_outdated(container),
            });
        }
        workers.extend(launching.into_iter().map(|name| Worker {
            id: name.to_owned(),
            name: name.to_owned(),
            state: WorkerState::Starting,
            age: Duration::ZERO,
            outdated: false,
        }));
        workers
    }

    /// Stopped containers that nothing is being done to, those most worth keeping first.
    fn parked(&self) -> Vec<Arc<Container>> {
        let launching: HashSet<&str> = self.launches.names().collect();
        let free = |container: &&Arc<Container>| {
            container.is_parked()
                && !launching.contains(container.name.as_str())
                && !self.drains.contains(&container.id)
                && !self.removing.contains(&container.id)
        };
        let mut parked: Vec<_> = self.containers.iter().filter(free).cloned().collect();
        parked.sort_by_key(|container| {
            (self.blueprint.is_outdated(container), self.blueprint.is_disposable(container), Reverse(container.started))
        });
        parked
    }

    fn start(&mut self, docker: &Docker, count: usize) {
        let parked = self.parked().into_iter().filter(|container| !self.blueprint.is_outdated(container));
        let parked = parked.map(|container| Origin::Parked { id: container.id.clone(), name: container.name.clone() });
        let numbers: HashSet<u32> =
            self.containers.iter().filter_map(|container| self.blueprint.number(container)).collect();
        let names: HashSet<&str> =
            self.launches.names().chain(self.containers.iter().map(|c| c.name.as_str())).collect();
        let new = (1..)
            .filter(|number| !numbers.contains(number))
            .map_while(|number| self.blueprint.recipe(number))
            .filter(|recipe| !names.contains(recipe.name.as_str()))
            .map(|recipe| Origin::New(Box::new(recipe)));
        let origins = parked.chain(new).take(count).collect();
        self.launches.begin(docker, origins, self.start_one_at_a_time);
    }

    fn trim_parked(&mut self, docker: &Docker) {
        for (rank, container) in self.parked().into_iter().enumerate() {
            if self.blueprint.is_disposable(&container) && (rank >= self.warm || self.blueprint.is_outdated(&container))
            {
                self.removing.insert(container.id.clone());
                let docker = docker.clone();
                tokio::spawn(async move {
                    if let Err(error) = launch::remove(&docker, &container.id).await {
                        tracing::warn!("cannot remove the stopped container {}: {error}", container.name);
                    }
                });
            }
        }
    }
}

#[async_trait]
impl<B: Blueprint> Target for ContainerTarget<B> {
    async fn observe(&mut self) -> Result<Observation, TargetError> {
        let docker = client::shared().await?;
        self.collect_ended_calls();
        let findings = client::within_timeout(async {
            let labels = self.blueprint.labels(&docker).await?;
            self.containers = self.roster.read(&docker, labels).await?;
            self.blueprint.study(&docker, &mut self.containers).await
        })
        .await?;
        self.start_one_at_a_time = findings.start_one_at_a_time;
        self.removing.retain(|id| self.containers.iter().any(|container| container.id == *id));
        self.note_deaths();
        Ok(Observation {
            workers: self.workers(),
            failures: std::mem::take(&mut self.failures),
            only_one: findings.only_one,
            warnings: findings.warnings,
        })
    }

    async fn apply(&mut self, plan: &Plan) -> Result<(), TargetError> {
        let docker = client::shared().await?;
        let leaving: HashSet<&str> = plan.stop.iter().map(String::as_str).collect();
        self.launches.cancel(|name| leaving.contains(name));
        for container in self.containers.iter().filter(|container| leaving.contains(container.id.as_str())) {
            self.expected.remove(&container.name);
            self.drains.begin(&docker, &container.id);
        }
        let active = self.workers().iter().filter(|worker| worker.state != WorkerState::Draining).count();
        if let missing @ 1.. = (plan.count as usize).saturating_sub(active) {
            self.start(&docker, missing);
        }
        self.trim_parked(&docker);
        Ok(())
    }

    async fn release(&mut self) {
        // An engine that hangs must not keep the daemon from ending.
        let _ = tokio::time::timeout(client::READ_TIMEOUT, self.launches.finish()).await;
    }
}
