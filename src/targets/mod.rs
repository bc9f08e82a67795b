//! What runs the workers. A target observes and acts; it decides nothing and retries nothing.

pub mod compose;
mod containers;
pub mod docker;
pub mod process;

use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    InvalidSetting,
    engine::{Fleet, Plan, Worker},
};

/// One pool's workers.
#[async_trait]
pub trait Target: Send {
    /// Looks at the workers, within a bounded time. It changes nothing.
    async fn observe(&mut self) -> Result<Observation, TargetError>;

    /// Begins to move the last observed fleet as planned, and waits for no start and no drain.
    /// Applying a plan twice does no more than applying it once. Failures show in a later observation.
    async fn apply(&mut self, plan: &Plan) -> Result<(), TargetError>;

    /// Called when the daemon lets go of the pool.
    async fn release(&mut self);
}

/// What a target sees.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observation {
    /// Every worker that runs or is being started.
    pub workers: Vec<Worker>,
    /// The cause of each start that failed, and of each worker that died, since the last observation.
    pub failures: Vec<String>,
    /// Why only one worker can run, when that is so.
    pub only_one: Option<String>,
    /// Things that the operator should know.
    pub warnings: Vec<String>,
}

impl Observation {
    /// The counts that the engine works from.
    pub fn fleet(&self) -> Fleet {
        Fleet {
            failures: self.failures.len() as u32,
            limit: self.only_one.as_ref().map(|_| 1),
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
}

impl TargetConfig {
    /// Refuses settings that cannot work.
    pub fn validate(&self) -> Result<(), InvalidSetting> {
        match self {
            Self::Compose(config) => config.validate(),
            Self::Docker(config) => config.validate(),
            Self::Process(config) => config.validate(),
        }
    }

    /// Makes the target for the pool `pool`. Nothing is contacted until the first observation.
    pub fn target(&self, pool: &str, drain_timeout: Option<Duration>) -> Box<dyn Target> {
        match self {
            Self::Compose(config) => Box::new(config.target(drain_timeout)),
            Self::Docker(config) => Box::new(config.target(pool, drain_timeout)),
            Self::Process(config) => Box::new(config.target(pool, drain_timeout)),
        }
    }
}
