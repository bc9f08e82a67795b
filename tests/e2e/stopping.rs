//! Which worker is stopped, when, and what is said when it does not go well.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use testkit::Step::{Exited, Finished, Launched, Signalled, Started};
use testkit::docker::inspect;
use testkit::{Broker, Compose, Daemon, Project, Queue, Tidegate, Worker, eventually_eq, throughout};

use crate::support::{Kind, PAST_DOCKERS_GRACE, Workers, already_running, jobs_pool, reach, recorded, with};

const LONG: Duration = Duration::from_secs(20);

/// Four workers take a job each, the oldest first, and only the job at `position` is long.
async fn only_idle_workers_stop(broker: Broker, position: u32, min: u32) {
    let queue = Queue::new(broker).await;
    let project = already_running(&queue, &Worker::default(), 4).await;
    let length = |job| if job == position { LONG + LONG / 2 } else { Duration::from_secs(2) };
    queue.publish_each(&[0, 1, 2, 3].map(length)).await;
    if broker == Broker::RedisList {
        // Until they block again, nothing tells the short jobs' workers from the other.
        eventually_eq("jobs finished", 3, async || queue.ledger().await.finished().len()).await;
    }

    let _daemon = Daemon::start(jobs_pool(&queue, &project, json!({"min": min}))).await;
    let left = reach(&project, 1).await;

    let ledger = queue.all_handled().await;
    assert_eq!(left, [ledger.who(Started(position)).unwrap()]);
    let before_its_end = ledger.entries.iter().take_while(|entry| entry.step != Finished(position));
    assert_eq!(before_its_end.filter(|entry| entry.step == Signalled && entry.worker == left[0]).count(), 0);
    assert_eq!(ledger.starts().len(), 4, "a job was delivered again");
}

#[tokio::test]
async fn only_idle_rabbitmq_workers_stop_whichever_has_the_long_job() {
    join_all((0..4).map(|position| only_idle_workers_stop(Broker::RabbitMq, position, 0))).await;
}

#[tokio::test]
async fn only_workers_with_no_pending_stream_entry_stop() {
    only_idle_workers_stop(Broker::RedisStream, 2, 0).await;
}

#[tokio::test]
async fn workers_that_are_blocked_on_a_list_stop_first() {
    only_idle_workers_stop(Broker::RedisList, 2, 1).await;
}

#[tokio::test]
async fn five_workers_that_each_use_one_of_five_slots_all_finish_their_jobs() {
    let queue = Queue::new(Broker::RabbitMq).await;
    let project = already_running(&queue, &Worker { concurrency: 5, ..Worker::default() }, 5).await;
    // RabbitMQ deals to the 25 consumers in turn.
    let jobs: Vec<_> = (0..25).map(|job| if job % 5 == 0 { LONG } else { Duration::from_millis(500) }).collect();
    queue.publish_each(&jobs).await;

    let _daemon = Daemon::start(jobs_pool(&queue, &project, json!({"max": 5, "concurrency": 5}))).await;
    reach(&project, 0).await;

    let ledger = queue.all_handled().await;
    let holders: BTreeSet<_> = (0..25).step_by(5).map(|job| ledger.who(Started(job))).collect();
    assert_eq!([holders.len(), ledger.starts().len(), ledger.count(Exited)], [5, 25, 5]);
}

#[tokio::test]
async fn a_job_that_was_acknowledged_before_it_began_is_finished() {
    let case = async |broker| {
        let queue = Queue::new(broker).await;
        let workers = Workers::behaving(Kind::Compose, &queue, &Worker { ack_first: true, ..Worker::default() }).await;
        let _daemon = workers.daemon(json!({})).await;

        queue.publish(1, LONG).await;
        queue.all_handled().await;
        workers.reach(0).await;

        let ledger = queue.ledger().await;
        assert_eq!([Started(0), Signalled, Exited].map(|step| ledger.count(step)), [1; 3], "{broker:?}");
    };
    join_all([Broker::RabbitMq, Broker::RedisStream, Broker::RedisList].map(case)).await;
}

async fn a_busy_check_puts_off_the_signal(kind: Kind, busy: Value) {
    let queue = Queue::new(Broker::RedisList).await;
    let options = Worker { busy_file: Some("/busy".into()), ..Worker::default() };
    let workers = Workers::behaving(kind, &queue, &options).await;
    let _daemon = workers.daemon(json!({"target": with(workers.target.clone(), json!({"busy": busy}))})).await;

    queue.publish(1, PAST_DOCKERS_GRACE).await;
    recorded(&queue, Exited, 1).await;

    assert_eq!(queue.ledger().await.steps(), [Launched, Started(0), Finished(0), Signalled, Exited]);
}

#[tokio::test]
async fn a_busy_command_puts_off_the_signal() {
    a_busy_check_puts_off_the_signal(Kind::Compose, json!({"command": ["cat", "/busy"]})).await;
}

#[tokio::test]
async fn a_busy_file_puts_off_the_signal() {
    a_busy_check_puts_off_the_signal(Kind::Docker, json!({"file": "/busy"})).await;
}

#[tokio::test]
async fn workers_that_are_always_fed_are_signalled_and_drain() {
    let case = async |broker, busy: Value| {
        let queue = Queue::new(broker).await;
        let options = Worker { busy_file: Some("/busy".into()), ..Worker::default() };
        let project = already_running(&queue, &options, 3).await;
        queue.publish(2_000, Duration::from_millis(300)).await;

        let target = with(project.target("worker"), json!({"busy": busy}));
        let leisurely = json!({"target": target, "latency": "1h", "throughput": "3/s"});
        let _daemon = Daemon::start(jobs_pool(&queue, &project, leisurely)).await;

        eventually_eq(&format!("exits on {broker:?}"), 2, async || queue.ledger().await.count(Exited)).await;
        assert!(queue.ledger().await.finished().len() < 2_000);
    };
    tokio::join!(
        case(Broker::RabbitMq, Value::Null),
        case(Broker::RedisStream, Value::Null),
        case(Broker::RedisList, json!({"file": "/busy"})),
    );
}

#[tokio::test]
async fn a_busy_worker_above_max_is_signalled_and_still_finishes() {
    let queue = Queue::new(Broker::RedisStream).await;
    let project = already_running(&queue, &Worker::default(), 2).await;
    queue.publish(2, LONG).await;

    let _daemon = Daemon::start(jobs_pool(&queue, &project, json!({"max": 1}))).await;

    let steps = queue.all_handled().await.steps();
    let before_any_end = steps.iter().take_while(|step| !matches!(step, Finished(_)));
    assert_eq!(before_any_end.filter(|&&step| step == Signalled).count(), 1, "{steps:?}");
}

#[tokio::test]
async fn the_newest_workers_stop_first_unless_the_order_is_oldest() {
    let case = async |order: Value, survivor: usize| {
        let queue = Queue::new(Broker::RedisStream).await;
        let project = already_running(&queue, &Worker::default(), 3).await;
        let scale_in = with(json!({"window": "1s"}), json!({"order": order}));

        let _daemon = Daemon::start(jobs_pool(&queue, &project, json!({"min": 1, "scale_in": scale_in}))).await;

        assert_eq!(reach(&project, 1).await, [queue.ledger().await.entries[survivor].worker.as_str()], "{order}");
    };
    tokio::join!(case(Value::Null, 0), case(json!("oldest"), 2));
}

#[tokio::test]
async fn a_worker_is_not_signalled_before_it_can_hear() {
    let queue = Queue::new(Broker::RedisList).await;
    // A container's first process loses a signal for which it has no handler yet.
    let slow = json!({
        "command": ["sh", "-c", "sleep 8; (sleep 2; touch /ready) & exec test-worker"],
        "healthcheck": {"test": ["CMD", "test", "-f", "/ready"], "interval": "1s", "start_period": "90s"},
    });
    let service = with(Project::worker_service(&queue, &Worker::default()).await, slow);
    let project = Project::new(Compose::System, json!({"worker": service}));
    project.compose(&["up", "--detach"]).await;

    let _daemon = Daemon::start(jobs_pool(&queue, &project, json!({}))).await;
    reach(&project, 0).await;

    assert_eq!(queue.ledger().await.steps(), [Launched, Signalled, Exited]);
}

#[tokio::test]
async fn a_draining_worker_is_not_signalled_again_by_the_next_daemon() {
    let queue = Queue::new(Broker::RedisList).await;
    let workers = Workers::new(Kind::Compose, &queue).await;
    let tidegate = Tidegate::new(workers.pools(json!({})));
    let mut first = tidegate.start().await;
    queue.publish(1, LONG + LONG / 2).await;
    recorded(&queue, Signalled, 1).await;

    first.stop(Signal::SIGKILL).await;
    let second = tidegate.start().await;
    second.shows(queue.name(), "draining", 1).await;
    workers.reach(0).await;

    assert_eq!(queue.ledger().await.steps(), [Launched, Started(0), Signalled, Finished(0), Exited]);
}

async fn assert_names(complaint: &str, container: &str) {
    let name = inspect(container).await["Name"].as_str().unwrap()[1..].to_owned();
    assert!(complaint.contains(&name) || complaint.contains(container), "{name} is not named in: {complaint}");
}

#[tokio::test]
async fn a_worker_that_ignores_its_signal_is_named_and_not_killed() {
    let queue = Queue::new(Broker::RedisStream).await;
    let project = already_running(&queue, &Worker { ignore_signal: true, ..Worker::default() }, 1).await;
    let worker = reach(&project, 1).await.remove(0);
    let daemon = Daemon::start(jobs_pool(&queue, &project, json!({}))).await;
    recorded(&queue, Signalled, 1).await;

    let (complaint, ()) = tokio::join!(
        daemon.complaint("jobs", &["has not stopped", "goes on taking jobs"]),
        throughout(PAST_DOCKERS_GRACE, "workers running", 1, async || project.running("worker").await),
    );

    assert_names(&complaint, &worker).await;
    assert_eq!(queue.ledger().await.steps(), [Launched, Signalled]);
}

#[tokio::test]
async fn a_pool_that_is_blocked_by_a_deaf_worker_says_so_until_a_drain_timeout_frees_it() {
    let queue = Queue::new(Broker::RedisList).await;
    let deaf = json!({"command": ["sleep", "600"], "network_mode": "none"});
    let project = Project::new(Compose::System, json!({"worker": with(Project::idle_service().await, deaf)}));
    project.compose(&["up", "--detach"]).await;
    let worker = reach(&project, 1).await.remove(0);
    let started = async || inspect(&worker).await["State"]["StartedAt"].take();
    let first_start = started().await;
    let tidegate = Tidegate::new(jobs_pool(&queue, &project, json!({"max": 1})));
    let daemon = tidegate.start().await;
    daemon.shows("jobs", "draining", 1).await;

    queue.publish(5, Duration::ZERO).await;
    daemon.complaint("jobs", &["will not stop"]).await;
    assert_eq!(project.containers("worker").all().await, [worker.as_str()], "`max` counts a draining worker");
    assert_eq!(started().await, first_start);

    tidegate.configure(jobs_pool(&queue, &project, json!({"max": 1, "drain_timeout": "1s"})));
    daemon.shows("jobs", "draining", 0).await;
    daemon.shows("jobs", "workers", 1).await;
}

#[tokio::test]
async fn a_worker_that_dies_of_its_signal_in_a_job_is_named() {
    let queue = Queue::new(Broker::RedisStream).await;
    let project = already_running(&queue, &Worker { dies_of_signal: true, ..Worker::default() }, 2).await;
    queue.publish(2, Duration::from_secs(600)).await;

    let daemon = Daemon::start(jobs_pool(&queue, &project, json!({"max": 1}))).await;

    let complaint = daemon.complaint("jobs", &["died of its stop signal"]).await;
    assert_names(&complaint, queue.ledger().await.who(Signalled).unwrap()).await;
}
