//! What runs the workers. A target observes and acts; it decides nothing and retries nothing.

pub mod compose;
mod containers;
pub mod docker;
mod hints;
pub(crate) mod host;
pub mod kubernetes;
mod orchestrated;
pub mod process;
mod sampler;
pub mod swarm;

use std::{collections::HashMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;
use tidegate_scalers::Consumer;
use tokio::sync::Notify;

pub use self::containers::BusyCheck;
use crate::{
    InvalidSetting,
    engine::{Fleet, Hint, Metric, Mode, Plan, Policy, Terms, Worker},
};

/// Whether this process runs in a Docker container, and so perhaps in a Compose project.
pub(crate) fn in_container() -> bool {
    containers::rival::OWN_CONTAINER.is_some() && std::env::var_os("KUBERNETES_SERVICE_HOST").is_none()
}

/// What a pool's policy asks of its target.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Role {
    /// Each worker is made afresh, runs once, and is not restarted.
    pub jobs: bool,
    /// The count follows the workers' CPU or memory, so they are measured often.
    pub tracked: bool,
}

impl Role {
    /// The role that `policy` implies.
    pub fn of(policy: &Policy) -> Self {
        Self { jobs: policy.mode == Mode::Job, tracked: policy.metrics.iter().any(Metric::is_of_workers) }
    }
}

/// One pool's workers.
#[async_trait]
pub trait Target: Send {
    /// Looks at the workers, within a bounded time. It changes nothing.
    async fn observe(&mut self) -> Result<Observation, TargetError>;

    /// After an observation failed: whether it did show that no worker runs, as for a service that does not exist.
    fn is_known_empty(&self) -> bool {
        false
    }

    /// What the broker's `consumers`, and any `busy` check, show of the last observed workers, by id.
    async fn hints(&mut self, consumers: Vec<Consumer>) -> HashMap<String, Hint>;

    /// Begins to move the last observed fleet as planned, and waits for no start and no drain.
    /// Applying a plan twice does no more than applying it once. Failures show in a later observation.
    async fn apply(&mut self, plan: &Plan) -> Result<(), TargetError>;

    /// Notified when a new observation would differ. It only hastens one.
    fn changes(&self) -> Arc<Notify>;

    /// Takes in which workers an earlier daemon signalled, and when, so that none is signalled again.
    fn recall(&mut self, _signals: Vec<(String, Timestamp)>) {}

    /// Takes on new settings, if the workers could not be handed to a new target. `false` if they can.
    fn reconfigure(&mut self, _config: &TargetConfig, _role: Role) -> bool {
        false
    }

    /// Called when the daemon is ending. Takes back workers so new that whatever ends it may not know of them.
    async fn withdraw_newest(&mut self) {}

    /// Called when the daemon lets go of the pool.
    async fn release(&mut self, drain_timeout: Option<Duration>);
}

/// What a target sees.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observation {
    /// Every worker that runs or is being started.
    pub workers: Vec<Worker>,
    /// The cause of each start that failed, and of each worker that died, since the last observation.
    pub failures: Vec<String>,
    /// The jobs that have ended well since then.
    pub successes: u32,
    /// The workers draw on this machine's memory.
    pub local: bool,
    /// The id and name of each worker that its stop signal has killed outright since then.
    pub died_of_signal: Vec<(String, String)>,
    /// The most workers that can run, where the target has a limit.
    pub limit: Option<Limit>,
    /// Things that the operator should know.
    pub warnings: Vec<String>,
    /// Someone else is deploying or removing the workers, so plans have no effect for now.
    pub holding_off: bool,
    /// Where another Tidegate that scales these workers runs.
    pub rival: Option<String>,
    /// Names these workers, in the same words for any daemon that could reach them.
    pub claim: Option<String>,
    /// How the workers are stopped, where an orchestrator does that.
    pub terms: Option<Terms>,
}

/// A limit of the target's own.
#[derive(Clone, Debug, PartialEq)]
pub struct Limit {
    /// The most workers.
    pub count: u32,
    /// The cause, and what to do.
    pub why: String,
}

impl Observation {
    /// The counts that the engine works from.
    pub fn fleet(&self) -> Fleet {
        Fleet {
            failures: self.failures.len() as u32,
            successes: self.successes,
            limit: self.limit.as_ref().map(|limit| limit.count),
            ..Fleet::of(&self.workers)
        }
    }
}

/// Why a target cannot be seen or moved. The text says what to do, and holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct TargetError(pub String);

/// What runs a pool's workers. In a config file, the key `type` names the variant.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TargetConfig {
    /// Replicas of a Compose service.
    Compose(compose::ComposeConfig),
    /// Containers made from an image.
    Docker(docker::DockerConfig),
    /// Child processes.
    Process(process::ProcessConfig),
    /// A service of a Docker Swarm.
    Swarm(swarm::SwarmConfig),
    /// A Deployment or a StatefulSet.
    Kubernetes(kubernetes::KubernetesConfig),
}

impl TargetConfig {
    /// Refuses settings that cannot work.
    pub fn validate(&self) -> Result<(), InvalidSetting> {
        match self {
            Self::Swarm(config) => config.validate(),
            Self::Kubernetes(config) => config.validate(),
            Self::Compose(config) => config.validate(),
            Self::Docker(config) => config.validate(),
            Self::Process(config) => config.validate(),
        }
    }

    /// Refuses a role that this kind of target cannot have. The key at fault is the pool's.
    pub fn can_play(&self, role: Role) -> Result<(), InvalidSetting> {
        let local = !matches!(self, Self::Swarm(_) | Self::Kubernetes(_));
        InvalidSetting::unless(
            local || !role.jobs,
            "mode",
            "an orchestrator restarts its replicas, so they cannot be jobs",
        )?;
        let unmeasured =
            "an orchestrator's workers cannot be measured; take their CPU or memory from a `prometheus` metric";
        InvalidSetting::unless(local || !role.tracked, "metrics", unmeasured)
    }

    /// What two pools must not both scale: a kind, a name, and the scope of that name if one is given.
    pub(crate) fn workload(&self) -> Option<(&'static str, &str, Option<String>)> {
        match self {
            Self::Compose(config) => Some(("service", &config.service, config.project.clone())),
            Self::Swarm(config) => Some(("Swarm service", &config.service, None)),
            Self::Kubernetes(kubernetes::KubernetesConfig { deployment, statefulset, namespace, context }) => {
                let (kind, name) = deployment
                    .as_ref()
                    .map(|name| ("Deployment", name))
                    .or(statefulset.as_ref().map(|name| ("StatefulSet", name)))?;
                Some((kind, name, namespace.as_ref().map(|namespace| format!("{context:?} {namespace}"))))
            }
            Self::Docker(_) | Self::Process(_) => None,
        }
    }

    /// Makes the target for the pool `pool`. Nothing is contacted until the first observation.
    pub fn target(&self, pool: &str, role: Role) -> Box<dyn Target> {
        match self {
            Self::Compose(config) => Box::new(config.target(role)),
            Self::Docker(config) => Box::new(config.target(pool, role)),
            Self::Process(config) => Box::new(config.target(pool, role)),
            Self::Swarm(config) => Box::new(config.target()),
            #[cfg(feature = "kubernetes")]
            Self::Kubernetes(config) => Box::new(config.target()),
            #[cfg(not(feature = "kubernetes"))]
            Self::Kubernetes(_) => panic!("`validate` refuses this target in a build without its feature"),
        }
    }
}
