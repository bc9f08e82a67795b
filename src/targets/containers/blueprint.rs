//! What differs between the targets that run containers.

use std::sync::Arc;

use async_trait::async_trait;
use bollard::Docker;

use super::{Container, Label, Recipe};
use crate::targets::{Limit, TargetError};

/// Says which containers belong to a pool, and how to make another.
#[async_trait]
pub trait Blueprint: Send + Sync {
    /// The labels that all of the pool's containers carry.
    async fn labels(&mut self, docker: &Docker) -> Result<Vec<Label>, TargetError>;

    /// Drops from `containers` any that are not workers, and learns from the rest what a new one looks like.
    async fn study(&mut self, docker: &Docker, containers: &mut Vec<Arc<Container>>) -> Result<Findings, TargetError>;

    /// Called before a study if others have just been stopping the containers.
    fn note_stops_by_others(&mut self) {}

    /// What to do with the newest containers, if the command that is ending this process may be removing the rest.
    async fn withdrawal(&self, _docker: &Docker) -> Option<Withdrawal> {
        None
    }

    /// Gets ready to make containers. It may give one to be made at once, and not started.
    fn prepare(&mut self, _docker: &Docker) -> Option<Recipe> {
        None
    }

    /// Whether a container differs from what a new one would be.
    fn is_outdated(&self, container: &Container) -> bool;

    /// Whether a stopped container may be deleted.
    fn is_disposable(&self, container: &Container) -> bool;

    /// The number in a container's name.
    fn number(&self, container: &Container) -> Option<u32>;

    /// The lowest number that a new container may have.
    fn first_number(&self) -> u32 {
        1
    }

    /// How to make the container with this number. `None` if no more can be made.
    fn recipe(&self, number: u32) -> Option<Recipe>;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Withdrawal {
    Stop,
    StopAndRemove,
}

#[derive(Clone, Default)]
pub struct Findings {
    pub limit: Option<Limit>,
    pub start_one_at_a_time: bool,
    pub warnings: Vec<String>,
    /// Something is about to be settled that no event will announce.
    pub unsettled: bool,
}
