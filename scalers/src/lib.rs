//! Read-only views of a queue's backlog.
//!
//! A [`Scaler`] reports facts about one queue as a [`Reading`]. It holds no threshold and no
//! worker count, and it changes nothing in the broker.
#![warn(missing_docs)]

mod error;
mod reading;
mod secret;

use std::time::Duration;

pub use async_trait::async_trait;
pub use error::{InvalidSource, ReadError};
pub use reading::Reading;
pub use secret::Secret;

/// Reads one queue.
#[async_trait]
pub trait Scaler: Send {
    /// Takes one reading, within a bounded time. It connects, or reconnects, when it needs to.
    async fn read(&mut self) -> Result<Reading, ReadError>;

    /// The time between readings that suits this broker, unless the user sets `poll`.
    fn default_poll(&self) -> Duration {
        Duration::from_secs(1)
    }
}

/// Where a pool's work waits. In a config file, the key `type` names the variant.
#[derive(Clone, Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SourceConfig {}

impl SourceConfig {
    /// Checks the settings and makes the scaler. Nothing is contacted until the first reading.
    pub fn scaler(&self) -> Result<Box<dyn Scaler>, InvalidSource> {
        match *self {}
    }
}
