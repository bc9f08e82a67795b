//! Situations that autoscalers are known to get wrong.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};
use testkit::{Broker, Daemon, Proxy, Queue, Step, Tidegate, Worker, eventually, eventually_eq};

use crate::support::{Kind, Workers, already_running, assert_mentions, pool, remarks, with};

async fn a_job_in_hand_keeps_its_worker(broker: Broker) {
    let queue = Queue::new(broker).await;
    let workers = Workers::new(Kind::Compose, &queue).await;
    let daemon = workers.daemon(json!({})).await;

    queue.publish(1, Duration::from_secs(20)).await;
    daemon.shows(queue.name(), "in_flight", 1).await;
    daemon.shows(queue.name(), "waiting", 0).await;
    queue.all_handled().await;
    workers.reach(0).await;

    let steps = queue.ledger().await.steps();
    assert_eq!(steps, [Step::Launched, Step::Started(0), Step::Finished(0), Step::Signalled, Step::Exited]);
}

#[tokio::test]
async fn an_unacked_rabbitmq_job_that_outlasts_the_cooldown_keeps_its_one_worker() {
    a_job_in_hand_keeps_its_worker(Broker::RabbitMq).await;
}

#[tokio::test]
async fn an_invisible_sqs_job_that_outlasts_the_cooldown_keeps_its_one_worker() {
    a_job_in_hand_keeps_its_worker(Broker::Sqs).await;
}

#[tokio::test]
async fn a_new_kafka_group_that_reads_from_the_start_sleeps_though_partitions_have_no_commit() {
    let queue = Queue::kafka(3).await;
    let workers = Workers::new(Kind::Compose, &queue).await;
    let daemon = workers.daemon(json!({})).await;
    daemon.shows(queue.name(), "waiting", 0).await;
    workers.stay_at(0).await;

    queue.publish(1, Duration::from_millis(100)).await;
    queue.all_handled().await;

    workers.reach(0).await;
    workers.stay_at(0).await;
    assert_eq!(queue.ledger().await.count(Step::Launched), 1);
}

async fn a_worker_stays_until_commits_exist(offset_reset: Value) {
    let queue = Queue::kafka(2).await;
    let workers = Workers::behaving(Kind::Compose, &queue, &Worker { from_latest: true, ..Worker::default() }).await;
    let daemon = workers.daemon(json!({"source": with(queue.source(), json!({"offset_reset": offset_reset}))})).await;
    workers.reach(1).await;
    workers.stay_at(1).await;
    assert_mentions(&remarks(&daemon.pool(queue.name()).await), &["commit"]);

    // A consumer skips what came before it joined, and gives no sign of having joined.
    eventually("the worker to commit on both partitions", async || {
        queue.publish(2, Duration::ZERO).await;
        let partitions: BTreeSet<_> = queue.ledger().await.finished().iter().map(|job| job % 2).collect();
        (partitions.len() == 2).then_some(())
    })
    .await;
    workers.reach(0).await;

    let sent_at_zero: BTreeSet<_> = queue.publish(4, Duration::ZERO).await.collect();
    eventually_eq("records not handled", 0, async || (&sent_at_zero - &queue.ledger().await.finished()).len()).await;
}

#[tokio::test]
async fn a_kafka_group_that_reads_from_the_end_keeps_a_worker_until_it_has_commits() {
    a_worker_stays_until_commits_exist(json!("latest")).await;
}

#[tokio::test]
async fn a_kafka_group_is_taken_to_read_from_the_end_unless_the_config_says_otherwise() {
    a_worker_stays_until_commits_exist(Value::Null).await;
}

/// The workers keep their broker and empty the queue, so only holding explains that they stay.
async fn an_outage_holds_the_fleet(broker: Broker, outage: fn(&Proxy)) {
    let queue = Queue::new(broker).await;
    let (proxy, source) = queue.proxied().await;
    let workers = Workers::new(Kind::Compose, &queue).await;
    queue.publish(60, Duration::from_millis(500)).await;
    let daemon = workers.daemon(json!({"source": source, "latency": "2s", "throughput": "2/s", "max": 4})).await;
    workers.reach(4).await;

    outage(&proxy);
    daemon.error(queue.name()).await;
    queue.all_handled().await;
    workers.stay_at(4).await;
    let status = daemon.pool(queue.name()).await;
    assert_eq!([&status["waiting"], &status["workers"]], [&Value::Null, &json!(4)], "{status}");
    assert_eq!(queue.ledger().await.count(Step::Signalled), 0);

    proxy.restore();
    daemon.shows(queue.name(), "error", Value::Null).await;
    workers.reach(0).await;
}

#[tokio::test]
async fn while_kafka_is_down_the_workers_are_held_and_scaling_resumes_unaided() {
    an_outage_holds_the_fleet(Broker::Kafka, Proxy::cut).await;
}

#[tokio::test]
async fn while_redis_hangs_the_workers_are_held_and_scaling_resumes_unaided() {
    an_outage_holds_the_fleet(Broker::RedisList, Proxy::freeze).await;
}

#[tokio::test]
async fn a_burst_at_zero_gets_all_its_workers_in_the_first_decision() {
    let queue = Queue::new(Broker::RedisList).await;
    let workers = Workers::new(Kind::Process, &queue).await;
    let tidegate = Tidegate::new(workers.pools(json!({"latency": "30s", "throughput": "1/s", "max": 20})));
    let daemon = tidegate.start_with(tidegate.command(&["run", "--log-format", "json"])).await;
    daemon.shows(queue.name(), "waiting", 0).await;

    queue.publish(1000, Duration::from_secs(1)).await;
    workers.reach(20).await;

    let changes = crate::commands::logged_changes(&daemon);
    assert_eq!([&changes[0]["from"], &changes[0]["to"]], [0, 20], "{changes:?}");
}

#[tokio::test]
async fn slow_starters_get_no_second_batch_for_the_same_messages() {
    let queue = Queue::new(Broker::RedisStream).await;
    let slow = Worker { startup: Duration::from_secs(8), ..Worker::default() };
    let workers = Workers::behaving(Kind::Compose, &queue, &slow).await;
    queue.publish(22, Duration::from_secs(60)).await;

    let _daemon = workers.daemon(json!({"latency": "10m", "throughput": "1/min", "max": 20})).await;
    eventually("a job to start", async || queue.ledger().await.starts().pop()).await;

    workers.reach(3).await;
    assert_eq!(queue.ledger().await.peak(), 3);
}

#[tokio::test]
async fn workers_that_compose_started_are_adopted_and_drained_to_zero() {
    let queue = Queue::new(Broker::RedisList).await;
    let project = already_running(&queue, &Worker::default(), 3).await;

    let _daemon = Daemon::start(json!({"jobs": pool(queue.source(), project.target("worker"), json!({}))})).await;
    eventually_eq("workers running", 0, async || project.running("worker").await).await;

    let ledger = queue.ledger().await;
    assert_eq!([Step::Launched, Step::Signalled, Step::Exited].map(|step| ledger.count(step)), [3, 3, 3]);
}

#[tokio::test]
async fn a_scale_in_limit_paces_every_removal_down_to_zero() {
    let queue = Queue::new(Broker::RedisStream).await;
    let project = already_running(&queue, &Worker::default(), 5).await;
    let paced = json!({"max": 5, "scale_in": {"window": "1s", "limit": "1/4s"}});

    let _daemon = Daemon::start(json!({"jobs": pool(queue.source(), project.target("worker"), paced)})).await;
    eventually_eq("workers ended", 5, async || queue.ledger().await.count(Step::Exited)).await;

    let ledger = queue.ledger().await;
    let signals: Vec<_> = ledger.entries.iter().filter(|entry| entry.step == Step::Signalled).collect();
    let gaps: Vec<_> =
        signals.windows(2).map(|pair| pair[1].at.duration_since(pair[0].at).unwrap_or_default()).collect();
    assert_eq!(gaps.len(), 4);
    // Half the period, since a busy engine delivers one signal later than another.
    assert!(gaps.iter().all(|gap| *gap > Duration::from_secs(2)), "{gaps:?}");
}

#[tokio::test]
async fn a_broker_that_is_down_at_launch_gets_the_fallback_and_then_normal_scaling() {
    let queue = Queue::new(Broker::RedisStream).await;
    let (proxy, source) = queue.proxied().await;
    let workers = Workers::new(Kind::Compose, &queue).await;
    proxy.cut();

    let daemon = workers.daemon(json!({"source": source, "fallback": 2, "latency": "2s", "throughput": "2/s"})).await;
    workers.reach(2).await;
    workers.stay_at(2).await;

    proxy.restore();
    daemon.shows(queue.name(), "error", Value::Null).await;
    workers.reach(0).await;
    queue.publish(60, Duration::from_millis(500)).await;
    workers.reach(4).await;
}
