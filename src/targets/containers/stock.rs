//! Which containers to start, which to make, and which stopped ones to keep.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use bollard::Docker;

use super::{
    Blueprint, Container, ContainerTarget, JOB_LABEL, Recipe,
    launch::{self, Origin},
};

/// So that a spare that cannot be made is not tried at every turn.
const SPARE_EVERY: Duration = Duration::from_secs(60);

impl<B: Blueprint> ContainerTarget<B> {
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

    pub(super) fn start(&mut self, docker: &Docker, count: usize) {
        let parked = self.parked().into_iter().filter(|container| self.is_usable(container));
        let origins = parked.map(Origin::Parked).chain(self.new_recipes().map(Origin::New)).take(count).collect();
        self.launch(docker, origins);
    }

    /// At zero, so that waking takes only a start, and no pull or create.
    pub(super) fn keep_a_spare(&mut self, docker: &Docker) {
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

    pub(super) fn launch(&mut self, docker: &Docker, origins: Vec<Origin>) {
        origins.iter().for_each(|origin| self.others.expect("create", origin.name()));
        self.launches.begin(docker, origins, self.findings.start_one_at_a_time);
    }

    pub(super) fn trim_parked(&mut self, docker: &Docker) {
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
