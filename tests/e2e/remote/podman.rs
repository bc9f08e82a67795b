//! Podman's Docker-compatible socket, with a store of the test's own.

use std::fs;
use std::process::Command;
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;
use testkit::docker::{docker, worker_image};
use testkit::{Broker, Compose, Project, Queue, Step, Tidegate, Worker, eventually_eq, run};

use super::{Server, Way, assert_orderly, eager, start};
use crate::support::{PAST_DOCKERS_GRACE, pool, recorded, with};

struct Podman {
    _service: Server,
    host: String,
    folder: TempDir,
}

impl Podman {
    async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (home, socket) = (folder.path().display(), folder.path().join("socket"));
        // Podman's own default limits are above those of many a test machine.
        let config = format!(
            "[containers]\ndefault_ulimits = ['nofile=1024:1024', 'nproc=4096:4096']\n\
             [engine]\nevents_logger = 'file'\ncgroup_manager = 'cgroupfs'\nlock_type = 'file'\n\
             [network]\nnetwork_config_dir = '{home}/networks'\n"
        );
        fs::write(folder.path().join("containers.conf"), config).unwrap();
        let (host, image) = (format!("unix://{}", socket.display()), format!("{home}/image.tar"));
        docker(&["save", "--output", &image, worker_image().await]).await;
        let mut service = podman(&folder);
        let service = Server::start(service.args(["system", "service", "--time=0", &host]), || socket.exists()).await;
        docker(&["--host", &host, "load", "--input", &image]).await;
        Self { _service: service, host, folder }
    }

    fn way(&self) -> Way {
        vec![("DOCKER_HOST", self.host.clone())]
    }

    async fn docker(&self, args: &[&str]) -> String {
        docker(&[&["--host", &self.host], args].concat()).await
    }

    /// Waits until so many containers have a process.
    async fn reach(&self, count: usize) {
        let alive = async || {
            let states = self.docker(&["ps", "--all", "--format={{.State}}"]).await;
            states.lines().filter(|state| ["running", "stopping"].contains(state)).count()
        };
        eventually_eq("workers alive", count, alive).await;
    }
}

impl Drop for Podman {
    fn drop(&mut self) {
        let _ = podman(&self.folder).args(["rm", "--all", "--force", "--time=0"]).output();
    }
}

fn podman(folder: &TempDir) -> Command {
    let mut podman = Command::new("podman");
    podman.env("CONTAINERS_CONF", folder.path().join("containers.conf")).arg("--storage-driver=vfs");
    podman.args(["root", "runroot", "tmpdir"].map(|name| format!("--{name}={}/{name}", folder.path().display())));
    podman
}

/// Workers whose jobs no broker shows, so that they are stopped in the middle of them.
async fn from_an_image(queue: &Queue, settings: Value) -> Tidegate {
    let env = queue.worker_env(&Worker { ack_first: true, ..Worker::default() });
    let target = json!({"type": "docker", "image": worker_image().await, "network": "host", "env": env, "warm": 0});
    Tidegate::new(json!({"jobs": pool(queue.source(), target, settings)}))
}

#[tokio::test]
async fn long_jobs_end_on_one_signal_though_the_daemon_forgets_them() {
    let (podman, queue) = (Podman::new().await, Queue::new(Broker::RedisList).await);
    let tidegate = from_an_image(&queue, eager(2)).await;
    let mut daemon = start(&tidegate, &podman.way()).await;

    queue.publish(2, PAST_DOCKERS_GRACE + Duration::from_secs(5)).await;
    recorded(&queue, Step::Signalled, 2).await;
    daemon.stop(Signal::SIGKILL).await;
    fs::remove_dir_all(tidegate.state_dir()).unwrap();
    let daemon = start(&tidegate, &podman.way()).await;
    daemon.shows("jobs", "draining", 2).await;

    eventually_eq("containers", "", async || podman.docker(&["ps", "--all", "--quiet"]).await).await;
    assert_orderly(&queue).await;
    daemon.shows("jobs", "error", Value::Null).await;
}

#[tokio::test]
async fn a_drain_timeout_kills() {
    let (podman, queue) = (Podman::new().await, Queue::new(Broker::RedisList).await);
    let tidegate = from_an_image(&queue, with(eager(1), json!({"drain_timeout": "1s"}))).await;
    let _daemon = start(&tidegate, &podman.way()).await;

    queue.publish(1, Duration::from_secs(600)).await;
    recorded(&queue, Step::Signalled, 1).await;
    podman.reach(0).await;
}

#[tokio::test]
async fn a_compose_service_is_copied_faithfully_and_stays_down() {
    let (podman, queue) = (Podman::new().await, Queue::new(Broker::RedisStream).await);
    let extras =
        json!({"init": true, "volumes": ["/scratch"], "mem_limit": "200m", "cpus": 0.5, "restart": "unless-stopped"});
    let service = with(Project::worker_service(&queue, &Worker::default()).await, extras);
    let project = Project::new(Compose::System, json!({"worker": service}));
    let compose = async |args| run(project.command(args).envs(podman.way())).await;
    compose(&["up", "--no-start"]).await;
    let pools = |settings| json!({"jobs": pool(queue.source(), project.target("worker"), settings)});
    let tidegate = Tidegate::new(pools(eager(2)));
    let daemon = start(&tidegate, &podman.way()).await;

    queue.publish(4, Duration::from_secs(1)).await;
    podman.reach(2).await;
    queue.all_handled().await;
    podman.reach(0).await;
    assert_orderly(&queue).await;

    let mut replicas = Vec::new();
    for id in compose(&["ps", "--all", "--quiet"]).await.lines() {
        let mut found = serde_json::from_str::<Value>(&podman.docker(&["inspect", id]).await).unwrap()[0].take();
        found["Config"]["Env"].as_array_mut().unwrap().sort_by_key(Value::to_string);
        let config = with(found["Config"].take(), json!({"Labels": null, "Image": null}));
        replicas.push((
            config,
            with(found["HostConfig"].take(), json!({"Binds": null})),
            found["Mounts"][0]["Name"].take(),
        ));
    }
    let [one, other] = &replicas[..] else { panic!("{replicas:#?}") };
    assert_eq!((&one.0, &one.1), (&other.0, &other.1));
    assert_ne!(one.2, other.2, "they share an anonymous volume");

    tidegate.configure(pools(with(eager(2), json!({"min": 2}))));
    podman.reach(2).await;
    daemon.shows("jobs", "workers", 2).await;
    compose(&["down"]).await;
    daemon.complaint("jobs", &["has no container"]).await;
    assert_eq!(podman.docker(&["ps", "--all", "--quiet"]).await, "");
}
