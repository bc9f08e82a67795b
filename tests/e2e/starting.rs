//! Workers that are sick, dead, outdated or cannot start.

use std::time::Duration;

use serde_json::{Value, json};
use testkit::docker::{docker, inspect};
use testkit::{Broker, Compose, Daemon, Project, Proxy, Queue, Step, Tidegate, eventually, eventually_eq, throughout};

use crate::support::{Kind, PAST_COOLDOWN, Workers, jobs_pool, reach, recorded, with};

async fn project_with(settings: Value) -> Project {
    let service = with(with(Project::idle_service().await, json!({"network_mode": "none"})), settings);
    let project = Project::new(Compose::System, json!({"worker": service}));
    project.compose(&["up", "--no-start"]).await;
    project
}

#[tokio::test]
async fn an_unhealthy_worker_is_replaced() {
    let queue = Queue::new(Broker::RedisList).await;
    let check = json!({"test": ["CMD", "test", "!", "-f", "/sick"], "interval": "1s", "retries": 1});
    // The sickness is in the container's files, so a restart does not cure it.
    let project = project_with(json!({"healthcheck": check})).await;
    let _daemon = Daemon::start(jobs_pool(&queue, &project, json!({"min": 1}))).await;
    let sick = reach(&project, 1).await.remove(0);

    docker(&["exec", &sick, "touch", "/sick"]).await;

    eventually("another worker to run in its place", async || {
        let running = project.containers("worker").running().await;
        (running.len() == 1 && running[0] != sick).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_dead_worker_is_replaced() {
    let queue = Queue::new(Broker::RedisList).await;
    let workers = Workers::new(Kind::Compose, &queue).await;
    let _daemon = workers.daemon(json!({"min": 2})).await;
    recorded(&queue, Step::Launched, 2).await;

    workers.crash(&workers.running().await[0]).await;

    recorded(&queue, Step::Launched, 3).await;
    workers.reach(2).await;
}

#[tokio::test]
async fn workers_of_an_old_config_are_replaced_without_cutting_a_job() {
    let queue = Queue::new(Broker::RedisStream).await;
    let workers = Workers::new(Kind::Docker, &queue).await;
    let tidegate = Tidegate::new(workers.pools(json!({"min": 2, "max": 2})));
    let _daemon = tidegate.start().await;
    queue.publish(40, Duration::from_millis(400)).await;
    workers.reach(2).await;
    let old = workers.running().await;

    let target = with(workers.target.clone(), json!({"memory": "256m"}));
    tidegate.configure(workers.pools(json!({"min": 2, "max": 2, "target": target})));

    let new = eventually("two new workers", async || {
        Some(workers.running().await).filter(|now| now.len() == 2 && now.iter().all(|id| !old.contains(id)))
    })
    .await;
    assert_eq!(inspect(&new[0]).await["HostConfig"]["Memory"], 256 << 20);
    let ledger = queue.all_handled().await;
    assert_eq!((ledger.unfinished(), ledger.peak()), (vec![], 2));
}

/// The backlog needs two workers at first, and then grows old enough to ask for all twenty.
async fn failing_workers_back_off(script: &str, settings: Value, cause: &[&str]) -> usize {
    let (queue, folder) = (Queue::new(Broker::RedisList).await, tempfile::tempdir().unwrap());
    let counted = json!({
        "command": ["sh", "-c", format!("echo >>/tally/starts; {script}")],
        "volumes": [format!("{}:/tally", folder.path().display())],
    });
    let project = project_with(with(counted, settings)).await;
    queue.publish(20, Duration::ZERO).await;

    let needs_two = json!({"max": 20, "latency": "12s", "throughput": "1/s", "startup": "1s"});
    let daemon = Daemon::start(jobs_pool(&queue, &project, needs_two)).await;

    daemon.complaint("jobs", cause).await;
    let few = async || project.containers("worker").all().await.len() <= 6;
    throughout(Duration::from_secs(15), "whether there are few containers", true, few).await;
    std::fs::read(folder.path().join("starts")).unwrap().len()
}

#[tokio::test]
async fn a_crash_loop_backs_off_and_shows_the_exit_status() {
    let starts = failing_workers_back_off("exit 78", json!({}), &[" 78"]).await;
    assert!(starts <= 15, "{starts} starts");
}

#[tokio::test]
async fn a_crash_loop_that_docker_restarts_does_not_climb_to_max() {
    failing_workers_back_off("exit 78", json!({"restart": "unless-stopped"}), &[" 78"]).await;
}

#[tokio::test]
async fn running_out_of_memory_backs_off_and_is_named() {
    let limits = json!({"mem_limit": "16m", "memswap_limit": "16m"});
    let starts =
        failing_workers_back_off("exec dd if=/dev/zero of=/dev/null bs=64M count=1", limits, &["memory"]).await;
    assert!(starts <= 15, "{starts} starts");
}

#[tokio::test]
async fn a_full_disk_backs_off_and_is_named_and_scaling_resumes_when_there_is_room() {
    let (queue, engine) = (Queue::new(Broker::RedisList).await, Proxy::engine().await);
    let workers = Workers::new(Kind::Docker, &queue).await;
    engine.fill_disk();

    let daemon = Tidegate::new(workers.pools(json!({"min": 2}))).start_behind(&engine).await;
    daemon.complaint(queue.name(), &["no space left"]).await;
    workers.stay_at(0).await;
    assert!(engine.refusals() <= 10, "{} attempts", engine.refusals());

    engine.restore();
    workers.reach(2).await;
    daemon.shows(queue.name(), "error", Value::Null).await;
}

#[tokio::test]
async fn warm_bounds_the_stopped_containers() {
    let queue = Queue::new(Broker::RedisStream).await;
    let project = project_with(json!({})).await;
    let target = with(project.target("worker"), json!({"warm": 2}));
    let settings = json!({"target": target, "max": 5, "latency": "1s", "throughput": "1/s"});
    let _daemon = Daemon::start(jobs_pool(&queue, &project, settings)).await;
    queue.publish(5, Duration::ZERO).await;
    reach(&project, 5).await;

    queue.take(5).await.ack().await;
    reach(&project, 0).await;

    let stopped = async || project.containers("worker").all().await.len();
    eventually_eq("stopped containers", 2, stopped).await;
    throughout(PAST_COOLDOWN, "stopped containers", 2, stopped).await;
}
