//! What the `compose` and `docker` targets share: a fleet of containers made from one blueprint.

mod blueprint;
mod busy;
pub mod client;
pub mod clock;
mod container;
mod drain;
mod fates;
pub mod feed;
mod launch;
mod others;
mod removals;
pub mod rival;
mod roster;
mod stats;
mod stock;
mod survey;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use tidegate_scalers::Consumer;
use tokio::sync::Notify;

pub use self::{
    blueprint::{Blueprint, Findings, Withdrawal},
    busy::BusyCheck,
    container::{Container, SHORTEST_LIFE, USUAL_GRACE, is_generated_id},
    feed::Label,
    launch::{Files, Recipe},
    roster::list,
};
use self::{
    drain::Drains,
    fates::Fates,
    feed::Mailbox,
    launch::{Launches, Origin},
    others::Others,
    roster::Roster,
};
use super::{Observation, Role, Target, TargetError, hints, sampler::Sampler};
use crate::engine::{Hint, Plan, Worker, WorkerState};

/// Marks a container that was made to run once. It keeps that nature when its pool's `mode` changes.
const JOB_LABEL: &str = "tidegate.job";
const BUSY_CHECKS_AT_ONCE: usize = 16;
/// The longest that Compose takes from its listing to its first stop.
const JUST_MADE: Duration = Duration::from_secs(5);

/// Stopped containers kept for their logs and for a quick start, unless `warm` says otherwise.
pub fn default_warm() -> u32 {
    4
}

pub struct ContainerTarget<B> {
    blueprint: B,
    role: Role,
    warm: usize,
    busy: Option<BusyCheck>,
    wake: Arc<Notify>,
    subscription: Option<(Vec<Label>, Arc<Mailbox>)>,
    roster: Roster,
    containers: Vec<Arc<Container>>,
    findings: Findings,
    rival: Option<String>,
    launches: Launches,
    drains: Drains,
    fates: Fates,
    others: Others,
    sampler: Sampler,
    /// The last observation got as far as a listing.
    listed: bool,
    local: bool,
    holding_off: bool,
    spare_made: Option<Instant>,
    /// Ids of containers being deleted.
    removing: HashSet<String>,
    /// What happened since the last observation that was handed over.
    news: Observation,
}

impl<B: Blueprint> ContainerTarget<B> {
    pub fn new(blueprint: B, role: Role, warm: u32, busy: Option<BusyCheck>) -> Self {
        let wake = Arc::new(Notify::new());
        Self {
            blueprint,
            role,
            warm: warm as usize,
            busy,
            launches: Launches::new(wake.clone()),
            wake,
            subscription: None,
            roster: Roster::default(),
            containers: Vec::new(),
            findings: Findings::default(),
            rival: None,
            drains: Drains::default(),
            fates: Fates::default(),
            others: Others::default(),
            sampler: Sampler::default(),
            listed: false,
            local: false,
            holding_off: false,
            spare_made: None,
            removing: HashSet::new(),
            news: Observation::default(),
        }
    }

    fn live(&self) -> impl Iterator<Item = &Arc<Container>> {
        self.containers.iter().filter(|container| container.worker_state().is_some())
    }

    /// The container that Compose made has no mark, and is whatever its pool runs.
    fn is_job(&self, container: &Container) -> bool {
        container.label(JOB_LABEL).is_some() || self.role.jobs && !self.blueprint.is_disposable(container)
    }

    fn workers(&self) -> Vec<Worker> {
        let mut launching: HashSet<&str> = self.launches.names(true).collect();
        let mut workers = Vec::new();
        for container in &self.containers {
            let Some(state) = container.worker_state() else { continue };
            launching.remove(container.name.as_str());
            let ending = self.drains.is_draining(container) || self.is_job(container) && !self.role.jobs;
            let state = if ending { WorkerState::Draining } else { state };
            workers.push(Worker {
                signalled: self.drains.signalled_at(container).map(clock::since),
                outdated: !self.is_job(container) && (self.role.jobs || self.blueprint.is_outdated(container)),
                signal_trap: container.signal_trap(),
                ..Worker::new(&container.id, &container.name, state, Some(container.age()))
            });
        }
        workers.extend(launching.into_iter().map(|name| Worker::new(name, name, WorkerState::Starting, None)));
        workers
    }
}

#[async_trait]
impl<B: Blueprint> Target for ContainerTarget<B> {
    async fn observe(&mut self) -> Result<Observation, TargetError> {
        let docker = client::shared().await?;
        client::within_timeout(self.refresh(&docker)).await?;
        let live = self.containers.iter().filter(|container| container.worker_state().is_some());
        let graces = live
            .map(|container| (container.id.as_str(), self.drains.is_draining(container).then(|| container.grace())));
        self.holding_off = self.others.are_at_work(graces) || self.findings.unsettled;
        let mut workers = self.workers();
        let container = |id: &str| self.containers.iter().find(|container| container.id == id).cloned();
        self.sampler.follow(&mut workers, self.role.tracked, |worker| stats::sample(container(&worker.id)));
        Ok(Observation {
            workers,
            local: self.local,
            limit: self.findings.limit.clone(),
            warnings: self.findings.warnings.clone(),
            holding_off: self.holding_off,
            rival: self.rival.clone(),
            claim: self.subscription.as_ref().map(|(labels, _)| format!("{labels:?}{}", client::engine_name())),
            ..std::mem::take(&mut self.news)
        })
    }

    fn is_known_empty(&self) -> bool {
        self.listed && self.live().next().is_none()
    }

    async fn hints(&mut self, consumers: Vec<Consumer>) -> HashMap<String, Hint> {
        let containers: Vec<_> = self.live().cloned().collect();
        let (mut hints, _) =
            hints::attribute(containers.iter().map(|container| container.identity()).collect(), consumers).await;
        if let (Some(check), Ok(docker)) = (&self.busy, &client::shared().await) {
            let ask = |container: Arc<Container>| async move {
                Some((container.id.clone(), check.run(docker, &container.id).await?))
            };
            let answers: Vec<_> =
                stream::iter(containers).map(ask).buffer_unordered(BUSY_CHECKS_AT_ONCE).collect().await;
            hints.extend(answers.into_iter().flatten());
        }
        hints
    }

    async fn apply(&mut self, plan: &Plan) -> Result<(), TargetError> {
        let docker = client::shared().await?;
        let leaving: HashSet<&str> = plan.stop.iter().map(String::as_str).collect();
        self.launches.cancel(|name| self.holding_off || leaving.contains(name));
        for container in &self.containers {
            if plan.kill.contains(&container.id) {
                self.others.expect("kill", &container.name);
                self.drains.kill(&docker, container);
            } else if leaving.contains(container.id.as_str())
                && !self.holding_off
                && self.drains.begin(&docker, container)
            {
                self.others.expect("kill", &container.name);
            }
        }
        if self.holding_off {
            return Ok(());
        }
        if let Some(recipe) = self.blueprint.prepare(&docker) {
            self.launch(&docker, vec![Origin::Spare(Box::new(recipe))]);
        }
        let active = self.workers().iter().filter(|worker| worker.state != WorkerState::Draining).count();
        if let missing @ 1.. = (plan.count as usize).saturating_sub(active) {
            self.start(&docker, missing);
        }
        self.keep_a_spare(&docker);
        self.trim_parked(&docker);
        Ok(())
    }

    fn changes(&self) -> Arc<Notify> {
        self.wake.clone()
    }

    fn recall(&mut self, signals: Vec<(String, Timestamp)>) {
        self.drains.recall(signals);
    }

    /// Compose's `down` lists the containers and then stops the sidecar, so it would miss those started in between.
    async fn withdraw_newest(&mut self) {
        let made_after = clock::at(Timestamp::now()) - JUST_MADE;
        let withdraw = async {
            let docker = client::shared().await.ok()?;
            let how = self.blueprint.withdrawal(&docker).await?;
            self.launches.finish().await;
            self.roster.doubt(|_| true);
            self.refresh(&docker).await.ok()?;
            let newest =
                self.containers.iter().filter(|container| container.created.max(container.started) > made_after);
            let withdrawals = newest.filter(|container| !self.drains.is_draining(container)).map(|container| {
                drain::withdraw(
                    &docker,
                    container,
                    if self.blueprint.is_disposable(container) { how } else { Withdrawal::Stop },
                )
            });
            Some(futures::future::join_all(withdrawals).await)
        };
        // Within the 10 s that Compose gives the sidecar.
        let _ = tokio::time::timeout(Duration::from_secs(8), withdraw).await;
    }

    async fn release(&mut self, _drain_timeout: Option<Duration>) {
        // An engine that hangs must not keep the daemon from ending.
        let _ = tokio::time::timeout(client::READ_TIMEOUT / 2, self.launches.finish()).await;
    }
}
