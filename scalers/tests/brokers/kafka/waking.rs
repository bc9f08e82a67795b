//! Sleeping pools: the waiting fetch, and what many of them share.

use std::time::Duration;

use rdkafka::{
    mocking::MockCluster,
    producer::{FutureProducer, FutureRecord},
    types::{RDKafkaApiKey, RDKafkaRespErr},
};
use serde_json::json;
use testkit::{PATIENCE, Queue, eventually, unique};
use tokio::{task::JoinSet, time::timeout};

use super::{reader, watched};
use crate::support::{Reader, assert_mentions, fill, with};

async fn stays_quiet(reader: &mut Reader) {
    assert!(timeout(Duration::from_millis(700), reader.0.arrival()).await.is_err(), "woken by nothing");
}

#[tokio::test(flavor = "multi_thread")]
async fn each_record_wakes_every_group_on_its_topic_and_no_other() {
    let (queue, other) = (Queue::kafka(2).await, Queue::kafka(1).await);
    let mut bystander = reader(&other, Some("earliest"));
    let second_group = with(queue.source(), json!({"group": unique("group")}));
    let mut readers = [reader(&queue, Some("earliest")), Reader::new(second_group)];
    watched(&mut bystander).await;
    for published in 1..=3 {
        for reader in &mut readers {
            watched(reader).await;
        }
        stays_quiet(&mut readers[0]).await;
        fill(&queue, 1).await;
        for reader in &mut readers {
            timeout(PATIENCE, reader.0.arrival()).await.unwrap();
            assert_eq!(reader.read().await.waiting, published);
        }
    }
    stays_quiet(&mut bystander).await;
    assert_eq!(readers[0].read().await.consumers, Some(0));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_record_that_came_before_the_watch_began_wakes_too() {
    let queue = Queue::kafka(1).await;
    let mut reader = reader(&queue, Some("earliest"));
    reader.read().await;
    fill(&queue, 1).await;
    timeout(PATIENCE, reader.0.arrival()).await.unwrap();
    assert_eq!(reader.read().await.waiting, 1);
}

/// The test broker answers an empty fetch at once, and the watch has turned to polling by the end of the wait.
/// librdkafka's own broker holds it.
#[tokio::test(flavor = "multi_thread")]
async fn a_long_sleep_ends_with_a_record_whether_or_not_the_broker_holds_a_fetch() {
    let (queue, cluster) = (Queue::kafka(1).await, MockCluster::new(1).unwrap());
    cluster.create_topic(queue.name(), 1, 1).unwrap();
    let sleep_and_wake = async |brokers: String| {
        let mut reader = Reader::new(with(queue.source(), json!({"brokers": brokers})));
        watched(&mut reader).await;
        assert!(timeout(Duration::from_secs(5), reader.0.arrival()).await.is_err(), "woken by nothing");
        let producer: FutureProducer = rdkafka::ClientConfig::new().set("bootstrap.servers", brokers).create().unwrap();
        producer.send(FutureRecord::<(), _>::to(queue.name()).payload("job"), PATIENCE).await.unwrap();
        timeout(PATIENCE, reader.0.arrival()).await.unwrap();
        assert_eq!(reader.read().await.waiting, 1);
    };
    tokio::join!(sleep_and_wake(testkit::servers::kafka_brokers()), sleep_and_wake(cluster.bootstrap_servers()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cut_connection_ends_the_long_poll_interval() {
    let queue = Queue::kafka(1).await;
    let (proxy, source) = queue.proxied().await;
    let mut reader = Reader::new(source);
    watched(&mut reader).await;
    proxy.cut();
    timeout(PATIENCE, reader.0.arrival()).await.unwrap();
    assert_eq!(reader.0.sleeping_poll(), reader.0.default_poll());
}

/// The test broker has no ACLs, so librdkafka's own broker plays the refusal.
#[tokio::test(flavor = "multi_thread")]
async fn without_the_right_to_read_offsets_are_polled_and_counted_with_a_warning() {
    let cluster = MockCluster::new(1).unwrap();
    cluster.create_topic("jobs", 1, 1).unwrap();
    cluster.request_errors(RDKafkaApiKey::Fetch, &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED; 500]);
    let brokers = cluster.bootstrap_servers();
    let producer: FutureProducer = rdkafka::ClientConfig::new().set("bootstrap.servers", &brokers).create().unwrap();
    producer.send(FutureRecord::<(), _>::to("jobs").payload("job"), PATIENCE).await.unwrap();
    let mut reader = Reader::new(json!({"type": "kafka", "brokers": brokers, "group": "g", "topic": "jobs"}));
    let reading = reader.until("a warning", |reading| !reading.warnings.is_empty()).await;
    assert_eq!(reading.waiting, 1);
    assert_mentions(&reading.warnings.concat(), "Read on the topic is denied");

    timeout(PATIENCE, reader.0.arrival()).await.unwrap();
    reader.read().await;
    stays_quiet(&mut reader).await;
    assert_eq!(reader.0.sleeping_poll(), reader.0.default_poll());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_crowd_of_idle_groups_shares_a_few_connections_and_each_still_sees_its_commits() {
    let queue = Queue::kafka(1).await;
    let (proxy, source) = queue.proxied().await;
    let others: Vec<_> = (0..50).map(|_| Reader::new(with(source.clone(), json!({"group": unique("idle")})))).collect();
    let mut reader = Reader::new(source);
    let sleeping = others.into_iter().map(|mut other| async move {
        timeout(PATIENCE, async { while other.0.read().await.is_err() {} }).await.unwrap();
        other
    });
    let _others = JoinSet::from_iter(sleeping).join_all().await;
    watched(&mut reader).await;
    eventually("idle groups to close their connections", async || (connections(proxy.port()) <= 8).then_some(())).await;

    fill(&queue, 2).await;
    timeout(PATIENCE, reader.0.arrival()).await.unwrap();
    assert_eq!(reader.read().await.waiting, 2);
    let held = queue.take(2).await;
    reader.settles(|reading| reading.consumers, Some(1)).await;
    held.ack().await;
    reader.settles(|reading| reading.waiting, 0).await;
}

/// How many connections to a port are established.
fn connections(port: u16) -> usize {
    std::fs::read_to_string("/proc/net/tcp").unwrap().matches(&format!(":{port:04X} 01 ")).count()
}
