//! Replicas of a Compose service, cloned from a container that Compose made.

mod copied;
mod labels;
mod project;
mod replica;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use bollard::Docker;
use futures::FutureExt;
use schemars::JsonSchema;
use serde::Deserialize;

pub(crate) use self::labels::LabelWatch;
use self::replica::Template;
use super::{
    Limit, Role, Target, TargetError,
    containers::{
        Blueprint, BusyCheck, Container, ContainerTarget, Files, Findings, Label, Recipe, Withdrawal, default_warm,
        feed,
    },
};
use crate::InvalidSetting;

const PROJECT: &str = "com.docker.compose.project";
const SERVICE: &str = "com.docker.compose.service";
const NUMBER: &str = "com.docker.compose.container-number";
const CONFIG_HASH: &str = "com.docker.compose.config-hash";
const ONE_OFF: &str = "com.docker.compose.oneoff";
const VERSION: &str = "com.docker.compose.version";
const HOOK: &str = "com.docker.compose.hook";
const REPLACES: &str = "com.docker.compose.replace";
/// Marks the replicas that Tidegate made.
const CLONE: &str = "tidegate.clone";

/// The engine announces a prune when it has finished, which is after the containers have gone.
const PRUNE_TAKES: Duration = Duration::from_secs(3);

/// A service of a Compose project.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ComposeConfig {
    /// The service's name in the Compose file.
    pub service: String,
    /// The project's name. Default: the top-level `project`, or the one that Tidegate runs in.
    pub project: Option<String>,
    /// How many stopped containers to keep. Those that Compose made are always kept.
    #[serde(default = "default_warm")]
    pub warm: u32,
    /// How to tell that a worker is in a job, where the broker cannot.
    pub busy: Option<BusyCheck>,
}

impl ComposeConfig {
    pub(super) fn validate(&self) -> Result<(), InvalidSetting> {
        InvalidSetting::unless(!self.service.is_empty(), "service", "must not be empty")?;
        self.busy.iter().try_for_each(BusyCheck::validate)?;
        InvalidSetting::unless(self.project.as_deref() != Some(""), "project", "must not be empty")
    }

    pub(super) fn target(&self, role: Role) -> impl Target + use<> {
        let (name, project) = (self.service.clone(), self.project.clone());
        let service =
            Service { name, project, jobs: role.jobs, template: None, files: None, lost: None, taken_down: false };
        ContainerTarget::new(service, role, self.warm, self.busy.clone())
    }
}

struct Service {
    name: String,
    project: Option<String>,
    jobs: bool,
    /// Kept when its container is gone. It holds secrets, so it lives only in memory.
    template: Option<Template>,
    files: Option<Files>,
    /// When the container that Compose made was missed, and what became of it.
    lost: Option<(Instant, Loss)>,
    /// Others stopped the workers just before, so a prune that follows did not take the template.
    taken_down: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Loss {
    Unexplained,
    Pruned,
    RemovedOnPurpose,
}

fn made_by_compose_1(container: &Container) -> bool {
    container.label(VERSION).is_none_or(|version| version.starts_with("1."))
}

impl Service {
    fn explain_loss(&mut self) -> Loss {
        let (missed, loss) = self.lost.get_or_insert((Instant::now(), Loss::Unexplained));
        if !self.taken_down && self.template.as_ref().is_some_and(|template| feed::was_pruned(&template.container().id))
        {
            *loss = Loss::Pruned;
        } else if *loss == Loss::Unexplained && missed.elapsed() > PRUNE_TAKES {
            *loss = Loss::RemovedOnPurpose;
        }
        *loss
    }

    fn adopt(&mut self, container: &Arc<Container>) -> Findings {
        let old = self.template.as_ref().map(Template::container);
        // Compose copies files in when it first starts a container, which may be after it was first seen.
        let same_files =
            old.is_some_and(|old| old.id == container.id && (old.has_run() || old.started == container.started));
        self.files.take_if(|_| !same_files);
        (self.lost, self.taken_down) = (None, false);
        self.template.insert(Template::new(container.clone(), self.jobs)).findings()
    }
}

#[async_trait]
impl Blueprint for Service {
    async fn labels(&mut self, docker: &Docker) -> Result<Vec<Label>, TargetError> {
        let project = match &self.project {
            Some(project) => project,
            None => self.project.insert(project::own(docker).await?.ok_or_else(|| {
                TargetError(
                    "Tidegate is not running in a Compose project; name the workers' project with `project`".into(),
                )
            })?),
        };
        Ok(vec![(PROJECT, project.clone()), (SERVICE, self.name.clone())])
    }

    async fn study(&mut self, docker: &Docker, containers: &mut Vec<Arc<Container>>) -> Result<Findings, TargetError> {
        let is_original = |container: &Container| container.label(CLONE).is_none();
        let is_users_own = |container: &Container| container.label(ONE_OFF) == Some("True") && is_original(container);
        containers.retain(|container| !is_users_own(container) && container.label(HOOK).is_none());
        if containers.iter().any(|container| project::is_own_container(container)) {
            return Err(TargetError(format!("`{}` is Tidegate's own service; name the workers' service", self.name)));
        }
        let had_original = self.template.as_ref().is_some_and(|template| is_original(template.container()));
        // A job outlives `down`, and must not bring its service back.
        let replicas = containers.iter().filter(|container| container.label(ONE_OFF) != Some("True"));
        let newest = replicas.max_by_key(|container| (is_original(container), container.created));
        if let Some(newest) = newest.filter(|newest| is_original(newest) || !had_original) {
            return Ok(self.adopt(newest));
        }
        let loss = if had_original { self.explain_loss() } else { Loss::RemovedOnPurpose };
        let usual = self.template.as_ref().map(Template::findings).unwrap_or_default();
        match loss {
            Loss::Pruned => Ok(usual),
            Loss::Unexplained => Ok(Findings { unsettled: true, ..usual }),
            Loss::RemovedOnPurpose if containers.is_empty() => {
                Err(project::missing_service(docker, self.project.as_deref().unwrap_or_default(), &self.name).await)
            }
            Loss::RemovedOnPurpose => {
                let fate =
                    if self.jobs { "jobs are removed as they end" } else { "copies are being stopped and removed too" };
                let why = format!("the service `{}` was removed, so its {fate}", self.name);
                Ok(Findings { limit: Some(Limit { count: 0, why }), ..usual })
            }
        }
    }

    fn note_stops_by_others(&mut self) {
        self.taken_down = true;
    }

    async fn withdrawal(&self, docker: &Docker) -> Option<Withdrawal> {
        let shares_project = project::own(docker).await.ok()?.is_some_and(|own| Some(own) == self.project);
        // Compose 1 fails if a container that it listed has gone, and lists again before it removes. Later ones do neither.
        let lists_again = made_by_compose_1(self.template.as_ref()?.container());
        shares_project.then_some(if lists_again { Withdrawal::Stop } else { Withdrawal::StopAndRemove })
    }

    fn prepare(&mut self, docker: &Docker) -> Option<Recipe> {
        let template = self.template.as_ref()?;
        let container = template.container();
        self.files.take_if(|files| files.peek().is_some_and(Result::is_err));
        if !made_by_compose_1(container) && self.files.is_none() && self.lost.is_none() {
            let (docker, container) = (docker.clone(), container.clone());
            let fetch = async move {
                let files = copied::fetch(&docker, &container).await;
                files.map_err(|error| {
                    TargetError(format!("cannot read the secrets and configs in {}: {error}", container.name))
                })
            };
            tokio::spawn(self.files.insert(fetch.boxed().shared()).clone());
        }
        let (missed, _) =
            self.lost.as_mut().filter(|(missed, loss)| *loss == Loss::Pruned && *missed <= Instant::now())?;
        // Should it fail, as when the image was pruned too, it is tried again no sooner than this.
        *missed = Instant::now() + 10 * PRUNE_TAKES;
        Some(Recipe { files: self.files.clone(), ..template.copy(container.name.clone())? })
    }

    fn is_outdated(&self, container: &Container) -> bool {
        let removed = self.lost.is_some_and(|(_, loss)| loss == Loss::RemovedOnPurpose);
        removed || self.template.as_ref().is_some_and(|template| !template.matches(container))
    }

    fn is_disposable(&self, container: &Container) -> bool {
        container.label(CLONE).is_some()
            && self.template.as_ref().is_none_or(|template| template.container().id != container.id)
    }

    fn number(&self, container: &Container) -> Option<u32> {
        container.label(NUMBER)?.parse().ok()
    }

    /// Above the template's, since Compose keeps the lowest numbers when it trims.
    fn first_number(&self) -> u32 {
        self.template
            .as_ref()
            .and_then(|template| self.number(template.container()))
            .map_or(1, |number| number.saturating_add(1))
    }

    fn recipe(&self, number: u32) -> Option<Recipe> {
        Some(Recipe { files: self.files.clone(), ..self.template.as_ref()?.replica(number)? })
    }
}
