//! Replicas of a Compose service, cloned from a container that Compose made.

mod project;
mod replica;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use bollard::Docker;
use schemars::JsonSchema;
use serde::Deserialize;

use self::replica::Template;
use super::{
    Target, TargetError,
    containers::{Blueprint, Container, ContainerTarget, Findings, Recipe, default_warm},
};
use crate::InvalidSetting;

const PROJECT: &str = "com.docker.compose.project";
const SERVICE: &str = "com.docker.compose.service";
const NUMBER: &str = "com.docker.compose.container-number";
const CONFIG_HASH: &str = "com.docker.compose.config-hash";
const ONE_OFF: &str = "com.docker.compose.oneoff";
const HOOK: &str = "com.docker.compose.hook";
const REPLACES: &str = "com.docker.compose.replace";
/// Marks the replicas that Tidegate made.
const CLONE: &str = "tidegate.clone";

/// A service of a Compose project.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ComposeConfig {
    /// The service's name in the Compose file.
    pub service: String,
    /// The project's name. By default, the project that Tidegate's own container belongs to.
    pub project: Option<String>,
    /// How many stopped containers to keep. Those that Compose made are always kept.
    #[serde(default = "default_warm")]
    pub warm: u32,
}

impl ComposeConfig {
    pub(super) fn validate(&self) -> Result<(), InvalidSetting> {
        InvalidSetting::unless(!self.service.is_empty(), "service", "must not be empty")?;
        InvalidSetting::unless(self.project.as_deref() != Some(""), "project", "must not be empty")
    }

    pub(super) fn target(&self, drain_timeout: Option<Duration>) -> impl Target + use<> {
        let service = Service { name: self.service.clone(), project: self.project.clone(), template: None };
        ContainerTarget::new(service, self.warm, drain_timeout)
    }
}

struct Service {
    name: String,
    project: Option<String>,
    template: Option<Template>,
}

#[async_trait]
impl Blueprint for Service {
    async fn labels(&mut self, docker: &Docker) -> Result<Vec<String>, TargetError> {
        let project = match &self.project {
            Some(project) => project,
            None => self.project.insert(project::own(docker).await?),
        };
        Ok(vec![format!("{PROJECT}={project}"), format!("{SERVICE}={}", self.name)])
    }

    async fn study(&mut self, docker: &Docker, containers: &mut Vec<Arc<Container>>) -> Result<Findings, TargetError> {
        containers.retain(|container| container.label(ONE_OFF) != Some("True") && container.label(HOOK).is_none());
        if containers.iter().any(|container| project::is_own_container(container)) {
            return Err(TargetError(format!("`{}` is Tidegate's own service; name the workers' service", self.name)));
        }
        let newest = containers.iter().max_by_key(|container| (container.label(CLONE).is_none(), container.created));
        let Some(newest) = newest else {
            let project = self.project.as_deref().unwrap_or_default();
            return Err(project::missing_service(docker, project, &self.name).await);
        };
        Ok(self.template.insert(Template::new(newest.clone())).findings())
    }

    fn is_outdated(&self, container: &Container) -> bool {
        self.template.as_ref().is_some_and(|template| !template.matches(container))
    }

    fn is_disposable(&self, container: &Container) -> bool {
        container.label(CLONE).is_some() && self.template.as_ref().is_some_and(|template| !template.is(container))
    }

    fn number(&self, container: &Container) -> Option<u32> {
        container.label(NUMBER)?.parse().ok()
    }

    fn recipe(&self, number: u32) -> Option<Recipe> {
        self.template.as_ref()?.replica(number)
    }
}
