use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use crate::docker::{Containers, docker, worker_image};
use crate::shell::profile_dir;
use crate::{Queue, Worker, run, unique};

/// Which Compose runs a project.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compose {
    /// The machine's `docker-compose`, which on Debian 12 is 1.29; or `TEST_COMPOSE`.
    System,
    /// Compose 5, as `tests/servers` installs it; or `TEST_COMPOSE_5`. Put `compose_5` in the name of a
    /// test that needs it, so that `tests/run` can leave it out where it cannot be installed.
    V5,
}

impl Compose {
    pub fn program(self) -> PathBuf {
        let (variable, default) = match self {
            Self::System => ("TEST_COMPOSE", "docker-compose".into()),
            Self::V5 => ("TEST_COMPOSE_5", profile_dir().with_file_name("servers/compose5/bin/docker-compose")),
        };
        std::env::var_os(variable).map_or(default, PathBuf::from)
    }
}

/// A Compose project. Its containers, networks and volumes are removed on drop, so make it before
/// the daemon that scales it: locals are dropped last to first.
pub struct Project {
    compose: Compose,
    name: String,
    folder: TempDir,
}

impl Project {
    /// Writes a Compose file with these `services`, and starts nothing.
    pub fn new(compose: Compose, services: Value) -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let project = Self { compose, name: unique("tgtest"), folder };
        project.write(&json!({"services": services}));
        project
    }

    /// A project whose one service, `worker`, consumes `queue`. Its container is created and has never run.
    pub async fn at_zero(queue: &Queue, options: &Worker) -> Self {
        let project = Self::new(Compose::System, json!({"worker": Self::worker_service(queue, options).await}));
        project.compose(&["up", "--no-start"]).await;
        project
    }

    /// A service that consumes `queue`. It is on the host's network, where the brokers are.
    pub async fn worker_service(queue: &Queue, options: &Worker) -> Value {
        json!({"image": worker_image().await, "network_mode": "host", "stop_grace_period": "10s", "environment": queue.worker_env(options)})
    }

    /// A service on the project's own network that prints `hello from HOSTNAME` and waits for SIGTERM.
    pub async fn idle_service() -> Value {
        let script = "trap 'exit 0' TERM; echo hello from `hostname`; sleep 3600 & wait";
        json!({"image": worker_image().await, "command": ["/bin/sh", "-c", script]})
    }

    /// Replaces the whole Compose file.
    pub fn write(&self, file: &Value) {
        std::fs::write(self.folder().join("docker-compose.yml"), format!("{file:#}")).expect("a writable folder");
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Runs Compose on this project. It must succeed; its standard output is returned.
    pub async fn compose(&self, args: &[&str]) -> String {
        run(&mut self.command(args)).await
    }

    /// Compose on this project, ready to run.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(self.compose.program());
        command.current_dir(self.folder()).args(["--project-name", &self.name]).args(args);
        command
    }

    /// `docker container prune`, for this project's containers alone.
    pub async fn prune(&self) {
        docker(&["container", "prune", "--force", "--filter", &format!("label={}", self.label())]).await;
    }

    /// A service as a `target` of Tidegate's config.
    pub fn target(&self, service: &str) -> Value {
        json!({"type": "compose", "project": self.name, "service": service})
    }

    /// A service's containers.
    pub fn containers(&self, service: &str) -> Containers {
        Containers::labelled(&[self.label(), format!("com.docker.compose.service={service}")])
    }

    /// How many of a service's containers run.
    pub async fn running(&self, service: &str) -> usize {
        self.containers(service).running().await.len()
    }

    fn label(&self) -> String {
        format!("com.docker.compose.project={}", self.name)
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        Containers::labelled(&[self.label()]).remove();
    }
}
