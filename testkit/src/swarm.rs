//! Services on the swarm that `tests/servers` makes of the engine.

use serde_json::Value;
use tokio::process::Command;

use crate::docker::{Containers, docker, inspect, worker_image};
use crate::shell::clean_up;
use crate::{Queue, Worker, output};

/// A service of workers on the host's network, with no replicas at first. It has its queue's name, and is removed on drop.
pub struct Service {
    name: String,
}

impl Service {
    /// `flags` are those of `docker service create`.
    pub async fn new(queue: &Queue, options: &Worker, flags: &[&str]) -> Self {
        let name = queue.name().to_owned();
        let env = Vec::from_iter(queue.worker_env(options).iter().map(|(name, value)| format!("--env={name}={value}")));
        let mut args =
            vec!["service", "create", "--detach", "--no-resolve-image", "--network=host", "--restart-delay=1s"];
        args.extend(["--name", &name].into_iter().chain(env.iter().map(String::as_str)).chain(flags.iter().copied()));
        args.extend((!flags.contains(&"--mode=global")).then_some("--replicas=0"));
        docker(&[&args[..], &[worker_image().await]].concat()).await;
        Self { name }
    }

    /// What `docker service inspect` says.
    pub async fn inspect(&self) -> Value {
        inspect(&self.name).await
    }

    /// `docker service update`, which does not wait.
    pub async fn update(&self, flags: &[&str]) {
        docker(&[&["service", "update", "--detach", "--no-resolve-image"], flags, &[&self.name]].concat()).await;
    }

    pub fn containers(&self) -> Containers {
        Containers::labelled(&[format!("com.docker.swarm.service.name={}", self.name)])
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        remove(&[&self.name]);
    }
}

/// Removes services and their containers. Meant for `Drop`.
///
/// Engine 20.10 crashes if a task is reaped just as its service is removed, so the tasks go first.
pub fn remove(services: &[&str]) {
    for name in services {
        clean_up(async { drop(service(&["update", "--detach", "--no-resolve-image", "--replicas=0", name]).await) });
    }
    for name in services {
        Containers::labelled(&[format!("com.docker.swarm.service.name={name}")]).remove();
        clean_up(async {
            while service(&["ps", "--format={{.DesiredState}}", name]).await.lines().any(|state| state != "Shutdown") {
                tokio::time::sleep(std::time::Duration::from_millis(300)).await;
            }
            service(&["rm", name]).await;
        });
    }
}

async fn service(args: &[&str]) -> String {
    output(Command::new("docker").arg("service").args(args)).await.stdout
}
