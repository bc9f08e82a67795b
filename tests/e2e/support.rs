//! What the suites share beyond `testkit`.

use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use testkit::docker::{Containers, docker, inspect, worker_image};
use testkit::kubernetes::{CONTEXT, Workload};
use testkit::swarm::Service;
use testkit::{Compose, Daemon, Ledger, Project, Queue, Step, Worker, binary, eventually_eq, throughout};

/// Long enough for a pool made by [`pool`] to have gone to zero, were it going to.
pub const PAST_COOLDOWN: Duration = Duration::from_secs(6);

/// Longer than the 10 s after which Docker would kill.
pub const PAST_DOCKERS_GRACE: Duration = Duration::from_secs(12);

/// A pool whose timers take seconds. `settings` adds keys or replaces them.
pub fn pool(source: Value, target: Value, settings: Value) -> Value {
    let quick = json!({
        "source": source, "target": target, "max": 4,
        "poll": "200ms", "cooldown": "2s", "scale_in": {"window": "1s"},
    });
    with(quick, settings)
}

/// `object` with the keys of `changes`. A `null` removes its key.
pub fn with(mut object: Value, changes: Value) -> Value {
    let map = object.as_object_mut().unwrap();
    map.extend(changes.as_object().unwrap().clone());
    map.retain(|_, value| !value.is_null());
    object
}

/// Makes two tests of an `async fn(Compose)`.
macro_rules! under_each_compose {
    ($($test:ident),*) => {$(
        mod $test {
            #[tokio::test]
            async fn under_the_system_compose() {
                super::$test(testkit::Compose::System).await;
            }

            #[tokio::test]
            async fn under_compose_5() {
                super::$test(testkit::Compose::V5).await;
            }
        }
    )*};
}
pub(crate) use under_each_compose;

/// A `pools` map with one [`pool`], `jobs`, of a project's `worker` service.
pub fn jobs_pool(queue: &Queue, project: &Project, settings: Value) -> Value {
    json!({"jobs": pool(queue.source(), project.target("worker"), settings)})
}

/// Waits until `count` containers of a project's `worker` service run, and returns them.
pub async fn reach(project: &Project, count: usize) -> Vec<String> {
    eventually_eq("workers running", count, async || project.running("worker").await).await;
    project.containers("worker").running().await
}

/// Waits until a queue's workers have taken a step so many times.
pub async fn recorded(queue: &Queue, step: Step, times: usize) {
    eventually_eq(&format!("times {step:?}"), times, async || queue.ledger().await.count(step)).await;
}

/// A project in which `count` workers that Compose made already run. They were started one by one, the oldest first.
pub async fn already_running(queue: &Queue, options: &Worker, count: usize) -> Project {
    let project = Project::new(Compose::System, json!({"worker": Project::worker_service(queue, options).await}));
    project.compose(&["up", "--no-start", "--scale", &format!("worker={count}")]).await;
    let mut by_age = Vec::new();
    for id in project.containers("worker").all().await {
        by_age.push((inspect(&id).await["Created"].to_string(), id));
    }
    by_age.sort();
    for ((_, id), started) in by_age.iter().zip(1..) {
        docker(&["start", id]).await;
        recorded(queue, Step::Launched, started).await;
        if queue.broker() == testkit::Broker::RabbitMq {
            let subscribers = started as u32 * u32::from(options.concurrency);
            eventually_eq("consumers", subscribers, async || queue.subscribers().await).await;
        }
    }
    project
}

/// The containers that the `docker` target made for a pool, removed on drop.
pub struct PoolContainers(pub Containers);

impl PoolContainers {
    pub fn of(pool: &str) -> Self {
        Self(Containers::labelled(&[format!("tidegate.pool={pool}")]))
    }
}

impl Drop for PoolContainers {
    fn drop(&mut self) {
        self.0.remove();
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Compose,
    Docker,
    Process,
    Swarm,
    Deployment,
    StatefulSet,
}

impl Kind {
    pub fn is_orchestrated(self) -> bool {
        matches!(self, Self::Swarm | Self::Deployment | Self::StatefulSet)
    }
}

/// A queue's workers under one kind of target, seen from outside Tidegate. Their pool must have the queue's name.
pub struct Workers<'a> {
    pub queue: &'a Queue,
    pub target: Value,
    pub home: Home,
}

pub enum Home {
    Swarm(Service),
    Kubernetes(Workload),
    Compose(Project),
    Docker(PoolContainers),
    Process,
}

impl<'a> Workers<'a> {
    pub async fn new(kind: Kind, queue: &'a Queue) -> Self {
        Self::behaving(kind, queue, &Worker::default()).await
    }

    pub async fn behaving(kind: Kind, queue: &'a Queue, options: &Worker) -> Self {
        Self::with_grace(kind, queue, options, 60).await
    }

    /// An orchestrator kills them `grace` seconds after their signal.
    pub async fn with_grace(kind: Kind, queue: &'a Queue, options: &Worker, grace: u64) -> Self {
        let env = queue.worker_env(options);
        let (target, home) = match kind {
            Kind::Swarm => {
                let service = Service::new(queue, options, &[&format!("--stop-grace-period={grace}s")]).await;
                (json!({"type": "swarm", "service": queue.name()}), Home::Swarm(service))
            }
            Kind::Deployment | Kind::StatefulSet => {
                let kind = format!("{kind:?}");
                let target = json!({"type": "kubernetes", "context": CONTEXT, kind.to_lowercase(): queue.name()});
                (target, Home::Kubernetes(Workload::new(&kind, queue, options, grace).await))
            }
            Kind::Compose => {
                let project = Project::at_zero(queue, options).await;
                (project.target("worker"), Home::Compose(project))
            }
            Kind::Docker => (
                json!({"type": "docker", "image": worker_image().await, "network": "host", "env": env}),
                Home::Docker(PoolContainers::of(queue.name())),
            ),
            Kind::Process => {
                (json!({"type": "process", "command": [binary("test-worker")], "env": env}), Home::Process)
            }
        };
        Self { queue, target, home }
    }

    /// A `pools` map with one [`pool`], of these workers on their queue.
    pub fn pools(&self, settings: Value) -> Value {
        json!({self.queue.name(): pool(self.queue.source(), self.target.clone(), settings)})
    }

    /// Starts a daemon on [`Self::pools`].
    pub async fn daemon(&self, settings: Value) -> Daemon {
        Daemon::start(self.pools(settings)).await
    }

    /// The workers that run, by their names in the ledger.
    pub async fn running(&self) -> Vec<String> {
        match &self.home {
            Home::Compose(project) => project.containers("worker").running().await,
            Home::Docker(containers) => containers.0.running().await,
            Home::Process => self.processes(),
            Home::Swarm(service) => service.containers().running().await,
            Home::Kubernetes(workload) => workload.running().into_iter().map(|(pod, _)| pod).collect(),
        }
    }

    pub async fn reach(&self, count: usize) {
        eventually_eq("workers running", count, async || self.running().await.len()).await;
    }

    /// Asserts that `count` workers run for all of [`PAST_COOLDOWN`].
    pub async fn stay_at(&self, count: usize) {
        throughout(PAST_COOLDOWN, "workers running", count, async || self.running().await.len()).await;
    }

    /// Kills one of [`Self::running`], as a crash would.
    pub async fn crash(&self, worker: &str) {
        match &self.home {
            Home::Process => kill_process(worker),
            Home::Kubernetes(workload) => {
                workload
                    .running()
                    .iter()
                    .filter(|(pod, _)| pod == worker)
                    .for_each(|(_, pid)| kill_process(&pid.to_string()));
            }
            _ => _ = docker(&["kill", worker]).await,
        }
    }

    /// Takes a pool from zero through a burst and back, and checks that several workers shared every job.
    pub async fn follow_a_burst(&self) -> Ledger {
        let name = self.queue.name();
        let daemon = self.daemon(json!({"latency": "3s", "throughput": "2/s", "max": 4})).await;
        daemon.shows(name, "waiting", 0).await;
        self.stay_at(0).await;

        self.queue.publish(60, Duration::from_millis(500)).await;
        self.reach(4).await;
        let fleet = self.running().await;
        self.queue.all_handled().await;
        self.reach(0).await;
        daemon.shows(name, "workers", 0).await;
        daemon.shows(name, "waiting", 0).await;

        let ledger = self.queue.ledger().await;
        assert!(fleet.iter().filter(|id| ledger.workers().contains(id.as_str())).count() >= 2, "{fleet:?}: {ledger:?}");
        assert!(ledger.peak() <= 4, "{} workers ran at once", ledger.peak());
        assert_eq!(ledger.unfinished(), [0; 0], "jobs were cut short");
        assert_eq!(daemon.pool(name).await["error"], Value::Null);
        ledger
    }

    /// The pids of this test's own worker processes: no others have its queue in their environment.
    fn processes(&self) -> Vec<String> {
        let pids =
            std::fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().into_string().ok());
        let read = |pid: &str, file| std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
        pids.filter(|pid| read(pid, "comm") == "test-worker\n" && read(pid, "environ").contains(self.queue.name()))
            .collect()
    }
}

impl Drop for Workers<'_> {
    fn drop(&mut self) {
        if matches!(self.home, Home::Process) {
            self.processes().iter().for_each(|pid| kill_process(pid));
        }
    }
}

fn kill_process(pid: &str) {
    // It may have just ended.
    let _ = kill(Pid::from_raw(pid.parse().unwrap()), Signal::SIGKILL);
}

/// Asserts that `text` holds each of `parts`.
#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from: {text}");
    }
}

/// All that a pool's status says in words.
pub fn remarks(pool: &Value) -> String {
    format!("{} {} {}", pool["error"], pool["warnings"], pool["reasons"])
}
