//! Bringing what is known of a pool's containers up to date.

use std::collections::HashSet;

use bollard::Docker;

use super::{Blueprint, Container, ContainerTarget, client, clock, feed, rival};
use crate::targets::TargetError;

impl<B: Blueprint> ContainerTarget<B> {
    pub(super) async fn refresh(&mut self, docker: &Docker) -> Result<(), TargetError> {
        self.listed = false;
        if self.subscription.is_none() {
            let labels = self.blueprint.labels(docker).await?;
            self.subscription = Some((labels.clone(), feed::subscribe(labels, self.wake.clone())));
        }
        // Podman announces no stop signal, so there events only hasten a listing.
        let witnessed = feed::follow(docker).await? && !client::is_podman();
        // Before the listing, or a start that ends in between would be seen in neither place.
        let connection_held = self.read_events();
        self.collect_ended_calls(witnessed, connection_held).await;
        let Some((labels, _)) = self.subscription.as_ref().filter(|_| !self.roster.is_current()) else { return Ok(()) };
        clock::keep_up(docker).await;
        let before = std::mem::replace(&mut self.containers, self.roster.read(docker, labels).await?);
        if client::is_podman() {
            // A job ends by itself.
            let ours = |container: &Container| {
                self.drains.is_draining(container) || self.role.jobs && !container.is_stopping()
            };
            self.others.infer(&before, &self.containers, ours);
        }
        self.drains.review(&self.containers);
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
}
