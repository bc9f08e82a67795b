//! The container targets on an engine that is not behind Docker's usual socket.

mod podman;
mod ssh;
mod tls;

use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};
use testkit::{Broker, Daemon, Queue, Step, Tidegate, eventually, output};

use crate::support::{Kind, Workers, assert_mentions};

/// The variables that say where the engine is.
type Way = Vec<(&'static str, String)>;

/// A server of a test's own, ended on drop.
struct Server(Child);

impl Server {
    async fn start(command: &mut Command, is_ready: impl Fn() -> bool) -> Self {
        let child = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let mut server = Self(child.unwrap_or_else(|error| panic!("{command:?}: {error}; run tests/extras/remote")));
        eventually("a server to listen", async || {
            assert_eq!(server.0.try_wait().unwrap(), None, "{command:?} ended");
            is_ready().then_some(())
        })
        .await;
        server
    }

    async fn on_port(command: &mut Command, port: u16) -> Self {
        Self::start(command, || TcpStream::connect(("127.0.0.1", port)).is_ok()).await
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// Where the machine's own engine is, as `unix://PATH`.
async fn usual_host() -> String {
    testkit::docker::docker(&["context", "inspect", "--format", "{{.Endpoints.docker.Host}}"]).await
}

fn command(tidegate: &Tidegate, args: &[&str], way: &Way) -> tokio::process::Command {
    let mut command = tidegate.command(args);
    for inherited in ["DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_TLS", "DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH"] {
        command.env_remove(inherited);
    }
    command.envs(way.clone());
    command
}

async fn start(tidegate: &Tidegate, way: &Way) -> Daemon {
    tidegate.start_with(command(tidegate, &["run"], way)).await
}

/// Settings under which each waiting job gets a worker, up to `max`.
fn eager(max: usize) -> Value {
    json!({"latency": "1s", "throughput": "0.2/s", "max": max, "cooldown": "1s"})
}

/// Takes a pool from zero to two workers and back.
async fn there_and_back(kind: Kind, way: &Way) {
    let queue = Queue::new(Broker::RedisStream).await;
    let workers = Workers::new(kind, &queue).await;
    let _daemon = start(&Tidegate::new(workers.pools(eager(2))), way).await;

    queue.publish(4, Duration::from_millis(500)).await;
    workers.reach(2).await;
    queue.all_handled().await;
    workers.reach(0).await;

    assert_orderly(&queue).await;
}

/// No job was cut short, and each worker ended on one signal.
async fn assert_orderly(queue: &Queue) {
    let ledger = queue.ledger().await;
    assert_eq!(ledger.unfinished(), [0; 0], "jobs were cut short");
    let ends = [Step::Signalled, Step::Exited].map(|step| ledger.count(step));
    assert_eq!(ends, [ledger.count(Step::Launched); 2], "{:?}", ledger.steps());
}

/// Runs `tidegate check` on one pool, by one way after another.
struct Checker {
    tidegate: Tidegate,
    _queue: Queue,
}

impl Checker {
    async fn new() -> Self {
        let queue = Queue::new(Broker::RedisList).await;
        let pools = Workers::new(Kind::Docker, &queue).await.pools(json!({}));
        Self { tidegate: Tidegate::new(pools), _queue: queue }
    }

    async fn passes(&self, way: &Way) {
        let outcome = output(&mut command(&self.tidegate, &["check", "--json"], way)).await;
        assert_eq!(outcome.code, Some(0), "{way:?}: {outcome:#?}");
    }

    /// Returns all that was printed.
    async fn fails(&self, way: &Way, naming: &[&str]) -> String {
        let outcome = output(&mut command(&self.tidegate, &["check", "--json"], way)).await;
        assert_eq!(outcome.code, Some(1), "{way:?}: {outcome:#?}");
        assert_mentions(&outcome.stdout, naming);
        outcome.stdout + &outcome.stderr
    }
}
