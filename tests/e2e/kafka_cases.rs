//! Sizing by partition.

use std::time::Duration;

use rdkafka::consumer::{CommitMode, Consumer, StreamConsumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use serde_json::{Value, json};
use testkit::{Daemon, PATIENCE, Queue, Step, Tidegate, eventually, servers, throughout};
use tokio::time::{interval, timeout};

use crate::support::{Kind, PAST_COOLDOWN, Workers, assert_mentions, pool, recorded, remarks, with};

fn client(queue: &Queue) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", servers::kafka_brokers()).set("group.id", queue.name());
    config
}

/// Sends jobs that take `duration`, one to each of `partitions`.
fn send(producer: &BaseProducer, queue: &Queue, partitions: impl Iterator<Item = i32>, duration: Duration) {
    for (number, partition) in (0..).zip(partitions) {
        let body = format!("{number} {}", duration.as_millis());
        producer.send(BaseRecord::<(), _>::to(queue.name()).partition(partition).payload(&body)).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
}

/// A pool of workers that take nothing, for tests in which only their number matters.
fn idlers(queue: &Queue, settings: Value) -> Value {
    let target = json!({"type": "process", "command": ["sleep", "600"]});
    json!({"jobs": pool(queue.source(), target, with(json!({"max": 30, "latency": "10s"}), settings))})
}

async fn desired(queue: &Queue, settings: Value) -> Value {
    Tidegate::new(idlers(queue, settings)).call(&["check", "--json"]).await.json()["pools"][0]["desired"].take()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pool_sleeps_past_a_transactions_marker_and_wakes_for_one_record() {
    let queue = Queue::kafka(1).await;
    let workers = Workers::new(Kind::Process, &queue).await;
    let daemon = workers.daemon(json!({})).await;
    let producer: BaseProducer = client(&queue).set("transactional.id", queue.name()).create().unwrap();
    producer.init_transactions(PATIENCE).and_then(|()| producer.begin_transaction()).unwrap();
    send(&producer, &queue, [0; 10].into_iter(), Duration::ZERO);
    producer.commit_transaction(PATIENCE).unwrap();
    recorded(&queue, Step::Finished(9), 1).await;
    workers.reach(0).await;
    workers.stay_at(0).await;
    assert_eq!(daemon.pool(queue.name()).await["waiting"], 0);

    queue.publish(1, Duration::ZERO).await;
    recorded(&queue, Step::Finished(0), 2).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_poison_record_keeps_one_worker_and_brings_a_warning_that_names_its_partition() {
    let queue = Queue::kafka(6).await;
    send(&client(&queue).create().unwrap(), &queue, [4; 10_000].into_iter(), Duration::from_secs(600));
    let workers = Workers::new(Kind::Process, &queue).await;
    let source = with(queue.source(), json!({"stuck_after": "3s"}));
    let daemon = workers.daemon(json!({"source": source, "max": 6, "throughput": "1/s", "drain_timeout": "1s"})).await;

    assert_mentions(&daemon.complaint(queue.name(), &["stuck on"]).await, &["partition 4", queue.name()]);
    workers.stay_at(1).await;
    assert_eq!(queue.ledger().await.count(Step::Launched), 1);
}

/// The test itself is the one consumer: it keeps up with 24 records a second, and commits every 30 s.
#[tokio::test(flavor = "multi_thread")]
async fn commits_every_30_seconds_are_not_stuck_and_do_not_move_the_count() {
    let queue = Queue::kafka(12).await;
    let member: StreamConsumer = client(&queue).set("enable.auto.commit", "false").create().unwrap();
    member.subscribe(&[queue.name()]).unwrap();
    let has_joined = async || {
        _ = timeout(Duration::from_millis(100), member.recv()).await;
        (member.assignment().unwrap().count() > 0).then_some(())
    };
    eventually("the consumer to join", has_joined).await;
    let daemon = Daemon::start(idlers(&queue, json!({"latency": "3s", "throughput": "40/s", "scale_in": null}))).await;

    let producer = client(&queue).create().unwrap();
    let (mut halves, mut counts) = (interval(Duration::from_millis(500)), Vec::new());
    for sent in 1..=130 {
        halves.tick().await;
        send(&producer, &queue, 0..12, Duration::ZERO);
        if sent % 60 == 0 {
            let mut offsets = TopicPartitionList::new();
            offsets.add_partition_range(queue.name(), 0, 11);
            offsets.set_all_offsets(Offset::Offset(sent)).unwrap();
            member.commit(&offsets, CommitMode::Sync).unwrap();
        }
        let status = daemon.pool("jobs").await;
        assert!(!remarks(&status).contains("stuck"), "{status}");
        counts.push(status["desired"].as_u64());
    }
    // By the lag alone it would swing between 1 and 6.
    assert!(counts[30..].iter().all(|count| *count == Some(1)), "{counts:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backlog_on_one_of_twelve_partitions_gets_one_worker() {
    let queue = Queue::kafka(12).await;
    send(&client(&queue).create().unwrap(), &queue, std::iter::repeat_n(7, 50_000), Duration::ZERO);
    assert_eq!(desired(&queue, json!({"throughput": "10/s"})).await, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn eleven_workers_on_twelve_partitions_that_are_far_behind_become_twelve() {
    let queue = Queue::kafka(12).await;
    let daemon = Daemon::start(idlers(&queue, json!({"min": 11, "throughput": "1/s"}))).await;
    daemon.shows("jobs", "workers", 11).await;
    queue.publish(1_200, Duration::ZERO).await;
    daemon.shows("jobs", "workers", 12).await;
    throughout(PAST_COOLDOWN, "workers", 12, async || daemon.pool("jobs").await["workers"].take()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_burst_is_one_step_out_and_none_in_until_it_has_drained() {
    let queue = Queue::kafka(12).await;
    queue.publish(1_200, Duration::from_millis(150)).await;
    let workers = Workers::new(Kind::Process, &queue).await;
    let daemon = workers.daemon(json!({"max": 30, "latency": "10s", "throughput": "6/s"})).await;
    daemon.shows(queue.name(), "desired", 12).await;

    let drained = async || {
        let status = daemon.pool(queue.name()).await;
        // A rate learned while the group stood still would be far lower.
        assert!(status["throughput"].as_f64() > Some(2.0), "{status}");
        let is_all_in_hand = status["waiting"].as_u64().is_some_and(|waiting| waiting <= 12);
        assert!(status["desired"] == 12 || is_all_in_hand, "{status}");
        is_all_in_hand.then_some(())
    };
    eventually("the backlog to drain", drained).await;
    assert_eq!(queue.ledger().await.count(Step::Launched), 12);
}

#[tokio::test(flavor = "multi_thread")]
async fn counts_divide_the_partitions_evenly_among_consumers() {
    let queue = Queue::kafka(12).await;
    queue.publish(480, Duration::ZERO).await;
    assert_eq!(desired(&queue, json!({"throughput": "10/s", "startup": "0s"})).await, 6);
    assert_eq!(desired(&queue, json!({"throughput": "10/s", "concurrency": 4})).await, 3);
}
