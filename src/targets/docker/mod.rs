//! Containers made from an image, for workers that no Compose file describes.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use async_trait::async_trait;
use bollard::{
    Docker,
    models::{ContainerCreateBody, HostConfig},
    query_parameters::InspectImageOptions,
};
use schemars::JsonSchema;
use serde::Deserialize;
use tidegate_scalers::Secret;

pub use super::containers::client::connect;
use super::{
    Role, Target, TargetError,
    containers::{
        Blueprint, BusyCheck, Container, ContainerTarget, Findings, Label, Recipe, client::if_present, default_warm,
    },
};
use crate::{InvalidSetting, units::Bytes};

/// The label whose value is the pool that a container belongs to.
pub const POOL_LABEL: &str = "tidegate.pool";
const SPEC_LABEL: &str = "tidegate.spec";

/// Workers from an image.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DockerConfig {
    /// The image. It is pulled if the engine lacks it.
    pub image: String,
    /// Replaces the image's command. One item for each argument.
    pub command: Option<Vec<String>>,
    /// Environment variables.
    #[serde(default)]
    pub env: BTreeMap<String, Secret>,
    /// The network to join, or `host` or `none`.
    pub network: Option<String>,
    /// Mounts, each `source:destination` or `source:destination:ro`.
    #[serde(default)]
    pub volumes: Vec<String>,
    /// Each worker's memory limit.
    pub memory: Option<Bytes>,
    /// Each worker's CPU limit, in cores.
    pub cpus: Option<f64>,
    /// How many stopped containers to keep.
    #[serde(default = "default_warm")]
    pub warm: u32,
    /// How to tell that a worker is in a job, where the broker cannot.
    pub busy: Option<BusyCheck>,
}

impl DockerConfig {
    pub(super) fn validate(&self) -> Result<(), InvalidSetting> {
        self.busy.iter().try_for_each(BusyCheck::validate)?;
        InvalidSetting::unless(!self.image.is_empty(), "image", "must not be empty")?;
        InvalidSetting::unless(
            self.cpus.is_none_or(|cpus| (0.01..1e6).contains(&cpus)),
            "cpus",
            "must be at least 0.01",
        )?;
        InvalidSetting::unless(self.memory.is_none_or(|memory| memory.0 >= 6 << 20), "memory", "must be at least 6m")?;
        // The engine's error would quote the whole line, with any password in it.
        let one_line = matches!(self.command.as_deref(), Some([line]) if line.contains(' '));
        InvalidSetting::unless(
            !one_line,
            "command",
            "must be a list with one item for each argument, as in [python, worker.py]",
        )?;
        let well_formed = |volume: &String| {
            volume
                .split_once(":/")
                .is_some_and(|(from, _)| from.starts_with('/') || !from.contains(['/', '~']) && !from.starts_with('.'))
        };
        let problem = "write each as NAME:/path or /host/path:/path; the engine needs absolute paths";
        InvalidSetting::unless(self.volumes.iter().all(well_formed), "volumes", problem)
    }

    pub(super) fn target(&self, pool: &str, role: Role) -> impl Target + use<> {
        let mut body = ContainerCreateBody {
            image: Some(self.image.clone()),
            cmd: self.command.clone(),
            env: Some(self.env.iter().map(|(name, value)| format!("{name}={}", value.expose())).collect()),
            host_config: Some(HostConfig {
                network_mode: self.network.clone(),
                binds: Some(self.volumes.clone()),
                memory: self.memory.map(|memory| memory.0 as i64),
                nano_cpus: self.cpus.map(|cpus| (cpus * 1e9) as i64),
                ..HostConfig::default()
            }),
            ..ContainerCreateBody::default()
        };
        let spec = crate::fingerprint(&serde_json::to_string(&body).unwrap_or_default());
        body.labels = Some(HashMap::from([(POOL_LABEL.into(), pool.to_owned()), (SPEC_LABEL.into(), spec.clone())]));
        ContainerTarget::new(
            FromImage { pool: pool.to_owned(), body, spec, image_id: None },
            role,
            self.warm,
            self.busy.clone(),
        )
    }
}

struct FromImage {
    pool: String,
    body: ContainerCreateBody,
    spec: String,
    /// `None` while the engine lacks the image.
    image_id: Option<String>,
}

#[async_trait]
impl Blueprint for FromImage {
    async fn labels(&mut self, _: &Docker) -> Result<Vec<Label>, TargetError> {
        Ok(vec![(POOL_LABEL, self.pool.clone())])
    }

    async fn study(&mut self, docker: &Docker, _: &mut Vec<Arc<Container>>) -> Result<Findings, TargetError> {
        let image = self.body.image.as_deref().unwrap_or_default();
        self.image_id =
            if_present(docker.inspect_image(image, None::<InspectImageOptions>).await)?.and_then(|image| image.id);
        let missing =
            self.image_id.is_none().then(|| format!("the image {image} is not here yet; the first start pulls it"));
        Ok(Findings { warnings: missing.into_iter().collect(), ..Findings::default() })
    }

    fn is_outdated(&self, container: &Container) -> bool {
        container.label(SPEC_LABEL) != Some(&self.spec)
            || self.image_id.as_ref().is_some_and(|id| *id != container.image_id)
    }

    fn is_disposable(&self, _: &Container) -> bool {
        true
    }

    fn number(&self, container: &Container) -> Option<u32> {
        container.name.rsplit('-').next()?.parse().ok()
    }

    fn recipe(&self, number: u32) -> Option<Recipe> {
        Some(Recipe {
            name: format!("tidegate-{}-{number}", self.pool),
            body: self.body.clone(),
            more_networks: Vec::new(),
            pull_first: self.image_id.is_none(),
            files: None,
        })
    }
}
