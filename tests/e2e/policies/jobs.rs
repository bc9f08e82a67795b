use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;
use testkit::docker::{inspect, worker_image};
use testkit::{Broker, Compose, Daemon, Project, Queue, Step, Tidegate, Worker, eventually, eventually_eq};

use super::explains;
use crate::support::{Kind, PoolContainers, Workers, pool, recorded, under_each_compose, with};

fn once() -> Worker {
    Worker { once: true, ..Worker::default() }
}

#[tokio::test]
async fn each_message_gets_a_fresh_container_and_only_a_few_are_kept() {
    let queue = Queue::new(Broker::RedisStream).await;
    let mut workers =
        Workers::behaving(Kind::Docker, &queue, &Worker { startup: Duration::from_secs(2), ..once() }).await;
    workers.target["warm"] = json!(2);
    let containers = PoolContainers::of(queue.name());
    let tidegate = Tidegate::new(workers.pools(json!({"mode": "job", "max": 3})));
    let daemon = tidegate.start().await;

    queue.publish(7, Duration::from_millis(500)).await;
    explains(&tidegate, queue.name(), "waiting call for").await;
    queue.all_handled().await;
    workers.reach(0).await;

    let ledger = queue.ledger().await;
    assert_eq!((ledger.workers().len(), ledger.count(Step::Signalled), ledger.peak()), (7, 0, 3));
    assert!(ledger.count(Step::Launched) <= 8, "{ledger:?}");
    eventually("two logs and at most a spare", async || {
        (2..=3).contains(&containers.0.all().await.len()).then_some(())
    })
    .await;
    assert_eq!(daemon.pool(queue.name()).await["error"], json!(null));
}

async fn a_job_outlives_a_deploy_a_freeze_at_zero_and_the_daemon(compose: Compose) {
    let queue = Queue::new(Broker::RedisList).await;
    let service = with(Project::worker_service(&queue, &once()).await, json!({"restart": "on-failure"}));
    let project = Project::new(compose, json!({"worker": service}));
    project.compose(&["up", "--no-start"]).await;
    let tidegate =
        Tidegate::new(json!({"jobs": pool(queue.source(), project.target("worker"), json!({"mode": "job"}))}));
    let mut daemon = tidegate.start().await;
    queue.publish(2, Duration::from_secs(600)).await;
    recorded(&queue, Step::Started(1), 1).await;
    let jobs = project.containers("worker").running().await;

    project.write(&json!({"services": {"worker": with(service, json!({"labels": {"version": "2"}}))}}));
    project.compose(&["up", "--detach"]).await;
    queue.publish(1, Duration::ZERO).await;
    recorded(&queue, Step::Finished(2), 1).await;
    tidegate.call(&["freeze", "--at", "0"]).await;
    explains(&tidegate, "jobs", "so 2 run to their end").await;
    daemon.stop(Signal::SIGTERM).await;

    assert_eq!(project.containers("worker").running().await, jobs);
    assert_eq!(queue.ledger().await.count(Step::Signalled), 0);
    assert!(["", "no"].contains(&inspect(&jobs[0]).await["HostConfig"]["RestartPolicy"]["Name"].as_str().unwrap()));
}
under_each_compose!(a_job_outlives_a_deploy_a_freeze_at_zero_and_the_daemon);

#[tokio::test]
async fn jobs_that_fail_are_named_kept_for_their_logs_and_started_ever_more_slowly() {
    let queue = Queue::new(Broker::RedisList).await;
    let containers = PoolContainers::of(queue.name());
    let target = json!({"type": "docker", "image": worker_image().await, "command": ["/bin/false"], "network": "none", "warm": 50});
    queue.publish(50, Duration::ZERO).await;
    let daemon =
        Daemon::start(json!({queue.name(): pool(queue.source(), target, json!({"mode": "job", "max": 2}))})).await;

    daemon.complaint(queue.name(), &["exited with code 1"]).await;
    let waits = async || {
        daemon.pool(queue.name()).await["reasons"].to_string().contains("the next start is in 3.").then_some(())
    };
    eventually("a pause of 4 s", waits).await;
    assert!((3..=7).contains(&containers.0.all().await.len()));
}

#[tokio::test]
async fn a_change_of_mode_drains_the_services_and_lets_the_jobs_finish() {
    for kind in [Kind::Docker, Kind::Process] {
        let queue = Queue::new(Broker::RedisList).await;
        let mut workers = Workers::new(kind, &queue).await;
        let as_service = workers.pools(json!({"min": 1, "max": 1}));
        let tidegate = Tidegate::new(as_service.clone());
        let daemon = tidegate.start().await;
        recorded(&queue, Step::Launched, 1).await;

        workers.target["env"] = json!(queue.worker_env(&once()));
        tidegate.configure(workers.pools(json!({"mode": "job", "max": 1})));
        recorded(&queue, Step::Exited, 1).await;
        queue.publish(1, Duration::from_secs(4)).await;
        recorded(&queue, Step::Started(0), 1).await;
        tidegate.configure(as_service);
        daemon.logs("the config was reloaded", 2).await;

        recorded(&queue, Step::Launched, 3).await;
        let ledger = queue.ledger().await;
        assert_eq!((ledger.count(Step::Signalled), ledger.finished().len(), ledger.peak()), (1, 1, 1), "{kind:?}");
    }
}

#[tokio::test]
async fn a_process_job_is_waited_for_and_not_signalled_when_the_daemon_ends() {
    let queue = Queue::new(Broker::RabbitMq).await;
    let workers = Workers::behaving(Kind::Process, &queue, &once()).await;
    let mut daemon = workers.daemon(json!({"mode": "job"})).await;
    queue.publish(3, Duration::from_secs(3)).await;
    eventually_eq("jobs begun", 3, async || queue.ledger().await.starts().len()).await;

    daemon.stop(Signal::SIGTERM).await;

    let ledger = queue.ledger().await;
    assert_eq!((ledger.finished().len(), ledger.count(Step::Signalled)), (3, 0));
}
