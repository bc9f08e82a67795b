//! What the `compose` and `docker` targets share: a fleet of containers made from one blueprint.

mod blueprint;
mod busy;
pub mod client;
mod container;
mod drain;
mod fates;
pub mod feed;
mod launch;
mod others;
pub mod rival;
mod roster;
mod stats;

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use bollard::Docker;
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
/// So that a spare that cannot be made is not tried at every turn.
const SPARE_EVERY: Duration = Duration::from_secs(60);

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

    async fn refresh(&mut self, docker: &Docker) -> Result<(), TargetError> {
        self.listed = false;
        if self.subscription.is_none() {
            let labels = self.blueprint.labels(docker).await?;
            self.subscription = Some((labels.clone(), feed::subscribe(labels, self.wake.clone())));
        }
        let witnessed = feed::follow(docker).await?;
        // Before the listing, or a start that ends in between would be seen in neither place.
        let connection_held = self.read_events();
        self.collect_ended_calls(witnessed, connection_held).await;
        let Some((labels, _)) = self.subscription.as_ref().filter(|_| !self.roster.is_current()) else { return Ok(()) };
        self.containers = self.roster.read(docker, labels).await?;
        (self.listed, self.local) = (true, client::is_local(docker).await);
        if self.others.stopped_lately() {
            self.blueprint.note_stops_by_others();
        }
        self.findings = self.blueprint.study(docker, &mut self.containers).await?;
        self.rival = rival::find(docker, &self.containers).await?;
        if witnessed && self.rival.is_none() && !self.findings.unsettled {
            self.roster.trust();
        }
        self.removing.retain(|id| self.containers.iter().any(|container| container.id == *id));
        self.fates.review(
            &self.containers,
            |container| self.drains.is_draining(container),
            self.role.jobs,
            &mut self.news,
        );
        Ok(())
    }

    async fn collect_ended_calls(&mut self, witnessed: bool, connection_held: bool) {
        for (name, result) in self.launches.take_ended() {
            self.roster.doubt(|container| container.name == name);
            match result {
                Ok(true) => self.fates.started(name),
                Ok(false) => {}
                // The engine was away, which says nothing of the workers.
                Err(_) if !connection_held => {}
                Err(error) => self.news.failures.push(format!("a worker could not be started: {error}")),
            }
        }
        for id in self.drains.take_ended(witnessed).await {
            self.roster.doubt(|container| container.id == id);
        }
    }

    /// `false` if some were missed.
    fn read_events(&mut self) -> bool {
        let Some(events) = self.subscription.as_ref().and_then(|(_, mailbox)| mailbox.take()) else {
            self.roster.doubt(|_| true);
            return false;
        };
        if !events.is_empty() {
            events.iter().for_each(|event| self.others.notice(event));
            let changed: HashSet<&str> = events.iter().map(|event| event.id.as_str()).collect();
            self.roster.doubt(|container| changed.contains(container.id.as_str()));
        }
        true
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
                signalled: self.drains.signalled_at(container).map(super::time_since),
                outdated: !self.is_job(container) && (self.role.jobs || self.blueprint.is_outdated(container)),
                signal_trap: container.signal_trap(),
                ..Worker::new(&container.id, &container.name, state, Some(container.age()))
            });
        }
        workers.extend(launching.into_iter().map(|name| Worker::new(name, name, WorkerState::Starting, None)));
        workers
    }

    /// Stopped containers that nothing is being done to, those most worth keeping first.
    fn parked(&self) -> Vec<Arc<Container>> {
        let launching: HashSet<&str> = self.launches.names(false).collect();
        let free = |container: &&Arc<Container>| {
            container.is_parked()
                && !launching.contains(container.name.as_str())
                && !self.drains.is_stopping(&container.id)
                && !self.removing.contains(&container.id)
        };
        let mut parked: Vec<_> = self.containers.iter().filter(free).cloned().collect();
        parked.sort_by_key(|container| {
            (
                self.blueprint.is_outdated(container),
                self.blueprint.is_disposable(container),
                Reverse(container.started.max(container.created)),
            )
        });
        parked
    }

    fn is_usable(&self, container: &Container) -> bool {
        // A job's container holds its log, and the one that Compose made would be stopped by the next deploy.
        let spent = self.role.jobs && (container.has_run() || !self.blueprint.is_disposable(container));
        !self.blueprint.is_outdated(container)
            && self.is_job(container) == self.role.jobs
            && (!self.fates.is_unfit(container) && !spent || self.findings.limit.is_some())
    }

    fn new_recipes(&self) -> impl Iterator<Item = Box<Recipe>> {
        let numbers: HashSet<u32> =
            self.containers.iter().filter_map(|container| self.blueprint.number(container)).collect();
        let names: HashSet<&str> =
            self.launches.names(false).chain(self.containers.iter().map(|c| c.name.as_str())).collect();
        (self.blueprint.first_number()..)
            .filter(move |number| !numbers.contains(number))
            .map_while(|number| self.blueprint.recipe(number).map(Box::new))
            .filter(move |recipe| !names.contains(recipe.name.as_str()))
            .map(|mut recipe| {
                let mark = self.role.jobs.then(|| (JOB_LABEL.to_owned(), "true".to_owned()));
                recipe.body.labels.get_or_insert_default().extend(mark);
                recipe
            })
    }

    fn start(&mut self, docker: &Docker, count: usize) {
        let parked = self.parked().into_iter().filter(|container| self.is_usable(container));
        let origins = parked.map(Origin::Parked).chain(self.new_recipes().map(Origin::New)).take(count).collect();
        self.launch(docker, origins);
    }

    /// At zero, so that waking takes only a start, and no pull or create.
    fn keep_a_spare(&mut self, docker: &Docker) {
        let has_one = self.launches.names(false).next().is_some()
            || self.containers.iter().any(|container| !container.is_parked() || self.is_usable(container));
        if self.warm > 0
            && !has_one
            && self.findings.limit.is_none()
            && self.spare_made.is_none_or(|at| at.elapsed() > SPARE_EVERY)
        {
            self.spare_made = Some(Instant::now());
            let spare = self.new_recipes().map(Origin::Spare).take(1).collect();
            self.launch(docker, spare);
        }
    }

    fn launch(&mut self, docker: &Docker, origins: Vec<Origin>) {
        origins.iter().for_each(|origin| self.others.expect("create", origin.name()));
        self.launches.begin(docker, origins, self.findings.start_one_at_a_time);
    }

    fn trim_parked(&mut self, docker: &Docker) {
        let mut kept: HashMap<Option<bool>, usize> = HashMap::new();
        for container in self.parked() {
            // The logs of jobs that failed are not crowded out by those that went well.
            let is_log = self.role.jobs && container.has_run() && self.blueprint.is_disposable(&container);
            let rank = kept.entry(is_log.then(|| container.exit_code() == 0)).or_default();
            *rank += 1;
            let useless = self.blueprint.is_outdated(&container) && (!is_log || self.findings.limit.is_some());
            if self.blueprint.is_disposable(&container) && (*rank > self.warm || useless) {
                self.removing.insert(container.id.clone());
                self.others.expect("destroy", &container.name);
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
            claim: self.subscription.as_ref().map(|(labels, _)| format!("{labels:?}")),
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
        let made_after = Timestamp::now() - JUST_MADE;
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
