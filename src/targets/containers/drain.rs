//! Stops that wait for the worker however long it takes, and send its signal once.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use bollard::{
    Docker,
    errors::Error,
    query_parameters::{KillContainerOptions, StopContainerOptions},
};
use jiff::Timestamp;
use tokio::task::JoinHandle;

use super::{Container, Withdrawal, client, clock, feed, launch};

/// The engine answers a stop only when the container has ended.
const AS_LONG_AS_IT_TAKES: Duration = Duration::from_secs(400 * 24 * 3600);
const TIME_TO_SET_HANDLER: Duration = Duration::from_secs(2);
/// A call that broke off may have arrived all the same. By this time after the engine is back, its events have told.
const TIME_TO_TELL: Duration = Duration::from_secs(2);

struct Stop {
    call: JoinHandle<bool>,
    at: Timestamp,
}

#[derive(Default)]
pub struct Drains {
    calls: HashMap<String, Stop>,
    /// Calls that failed, and since when the engine could have told whether they arrived.
    in_doubt: HashMap<String, Instant>,
    /// Signals that no event tells of, by our clock: an earlier daemon's, and any on an engine that announces none.
    recalled: HashMap<String, Timestamp>,
    /// Without the engine's events, a call is the only evidence.
    unwitnessed: bool,
}

impl Drains {
    pub fn recall(&mut self, signals: impl IntoIterator<Item = (String, Timestamp)>) {
        self.recalled.extend(signals);
    }

    /// Takes in a listing, which on Podman shows who has been signalled.
    pub fn review(&mut self, containers: &[Arc<Container>]) {
        self.recalled.retain(|id, _| containers.iter().any(|container| container.id == *id));
        for container in containers.iter().filter(|container| container.is_stopping()) {
            let at = self.recalled.entry(container.id.clone()).or_insert_with(Timestamp::now);
            if clock::at(*at) < container.started {
                *at = Timestamp::now();
            }
        }
    }

    /// When its stop signal reached it, whoever sent that, by the engine's clock.
    pub fn signalled_at(&self, container: &Container) -> Option<Timestamp> {
        let called = self.calls.get(&container.id).filter(|_| self.unwitnessed).map(|stop| clock::at(stop.at));
        let recalled = self.recalled.get(&container.id).copied().map(clock::at).filter(|at| *at >= container.started);
        feed::signalled_at(&container.id, container.stop_signal(), container.started).or(recalled).or(called)
    }

    /// Whether a stop of ours is under way, or may be.
    pub fn is_stopping(&self, id: &str) -> bool {
        self.calls.contains_key(id) || self.in_doubt.contains_key(id)
    }

    pub fn is_draining(&self, container: &Container) -> bool {
        self.is_stopping(&container.id) || self.signalled_at(container).is_some()
    }

    /// Sends the container its own stop signal, unless that was done already. `false` if it was.
    pub fn begin(&mut self, docker: &Docker, container: &Container) -> bool {
        if self.is_draining(container) {
            return false;
        }
        let (docker, id) = (docker.clone(), container.id.clone());
        let call = tokio::spawn(async move { stop(&docker, &id).await.is_ok() });
        self.calls.insert(container.id.clone(), Stop { call, at: Timestamp::now() });
        true
    }

    /// A kill that fails is asked for again by the next plan.
    pub fn kill(&self, docker: &Docker, container: &Container) {
        let (docker, id) = (docker.clone(), container.id.clone());
        tokio::spawn(async move { docker.kill_container(&id, None::<KillContainerOptions>).await });
    }

    /// The ids whose stop has been answered. To be called when the engine has just been heard from.
    pub async fn take_ended(&mut self, witnessed: bool) -> Vec<String> {
        self.unwitnessed = !witnessed;
        self.in_doubt.retain(|_, since| since.elapsed() < TIME_TO_TELL);
        let ended: Vec<_> = self.calls.extract_if(|_, stop| stop.call.is_finished()).collect();
        let mut ids = Vec::new();
        for (id, stop) in ended {
            if !stop.call.await.unwrap_or(false) {
                self.in_doubt.insert(id.clone(), Instant::now());
            } else if self.unwitnessed {
                self.recalled.insert(id.clone(), stop.at);
            }
            ids.push(id);
        }
        ids
    }
}

/// Nothing is forced: a worker that is still in a job when the caller gives up drains and stays.
pub async fn withdraw(docker: &Docker, container: &Container, how: Withdrawal) {
    tokio::time::sleep(TIME_TO_SET_HANDLER.saturating_sub(container.age())).await;
    if stop(docker, &container.id).await.is_ok() && how == Withdrawal::StopAndRemove {
        let _ = launch::remove(docker, &container.id).await;
    }
}

async fn stop(docker: &Docker, id: &str) -> Result<(), Error> {
    // Podman refuses Docker's word for "never kill", and gets 68 years.
    let options = StopContainerOptions { t: Some(if client::is_podman() { i32::MAX } else { -1 }), signal: None };
    docker.clone().with_timeout(AS_LONG_AS_IT_TAKES).stop_container(id, Some(options)).await.map(drop)
}
