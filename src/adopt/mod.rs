//! Getting started: a first config from a Compose project or from KEDA's objects, and the config's schema.

mod address;
mod draft;
pub mod init;
pub mod keda;
mod keys;
pub mod reference;
pub mod schema;
mod yaml;

/// The files that were named cannot be made into a config. It never holds a secret.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unusable(String);

impl Unusable {
    fn file(path: &std::path::Path, problem: impl std::fmt::Display) -> Self {
        Self(format!("{}: {problem}", path.display()))
    }
}
