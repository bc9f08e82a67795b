mod partitions;
mod security;
mod transactions;
mod waking;

use std::time::{Duration, Instant};

use rdkafka::{
    ClientConfig, Offset, TopicPartitionList,
    admin::{AdminClient, AdminOptions},
    client::DefaultClientContext,
    consumer::{BaseConsumer, CommitMode, Consumer},
    mocking::MockCluster,
    types::{RDKafkaApiKey, RDKafkaRespErr},
};
use serde_json::json;
use testkit::{PATIENCE, Queue, eventually, servers, unique};

use crate::support::{Reader, assert_mentions, fill, with};

fn client_config(queue: &Queue) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", servers::kafka_brokers()).set("group.id", queue.name());
    config.set("enable.auto.commit", "false");
    config
}

fn first_partition(queue: &Queue, offset: i64) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    list.add_partition_offset(queue.name(), 0, Offset::Offset(offset)).unwrap();
    list
}

fn commit(queue: &Queue, offset: i64) {
    let consumer: BaseConsumer = client_config(queue).create().unwrap();
    consumer.commit(&first_partition(queue, offset), CommitMode::Sync).unwrap();
}

fn reader(queue: &Queue, offset_reset: Option<&str>) -> Reader {
    Reader::new(with(queue.source(), json!({"offset_reset": offset_reset})))
}

/// Goes on as a sleeping pool does, until a fetch waits on each partition.
async fn watched(reader: &mut Reader) {
    eventually("the watch to be in place", async || {
        reader.0.read().await.ok()?;
        _ = tokio::time::timeout(Duration::from_millis(200), reader.0.arrival()).await;
        (reader.0.sleeping_poll() >= Duration::from_secs(10)).then_some(())
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn k2_with_earliest_a_group_may_sleep_though_partitions_have_no_commit() {
    let queue = Queue::kafka(3).await;
    let mut reader = reader(&queue, Some("earliest"));
    let mut state = async || {
        let reading = reader.read().await;
        (reading.waiting, reading.needs_consumer, reading.max_consumers)
    };
    assert_eq!(state().await, (0, None, Some(3)));
    fill(&queue, 1).await;
    assert_eq!(state().await, (1, None, Some(3)));
    queue.take(1).await.ack().await;
    assert_eq!(state().await, (0, None, Some(3)));
}

#[tokio::test(flavor = "multi_thread")]
async fn k3_without_earliest_a_consumer_is_needed_until_every_partition_has_a_commit() {
    let queue = Queue::kafka(2).await;
    let mut readers = [reader(&queue, Some("latest")), reader(&queue, None)];
    for _partition in 0..2 {
        for reader in &mut readers {
            assert_mentions(&reader.read().await.needs_consumer.unwrap(), "no usable commit");
        }
        fill(&queue, 1).await;
        queue.take(1).await.ack().await;
    }
    fill(&queue, 5).await;
    for reader in &mut readers {
        let reading = reader.read().await;
        assert_eq!((reading.waiting, reading.needs_consumer), (5, None));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn uncommitted_records_wait_until_a_settled_member_leaves_them_unread() {
    let queue = Queue::kafka(2).await;
    fill(&queue, 10).await;
    assert_eq!(reader(&queue, Some("latest")).read().await.waiting, 0);
    let mut reader = reader(&queue, None);
    let reading = reader.read().await;
    assert_eq!((reading.waiting, reading.consumers), (10, Some(0)));

    let member: rdkafka::consumer::StreamConsumer = client_config(&queue).create().unwrap();
    member.subscribe(&[queue.name()]).unwrap();
    tokio::select! {
        record = member.recv() => panic!("a member that starts at the end was given {record:?}"),
        () = reader.settles(|reading| (reading.waiting, reading.consumers), (0, Some(1))) => {}
    }
    assert!(reader.read().await.needs_consumer.is_some());
}

#[tokio::test(flavor = "multi_thread")]
async fn records_deleted_before_the_group_read_them_do_not_wait() {
    let queue = Queue::kafka(1).await;
    fill(&queue, 100).await;
    commit(&queue, 10);
    let admin: AdminClient<DefaultClientContext> = client_config(&queue).create().unwrap();
    admin.delete_records(&first_partition(&queue, 80), &AdminOptions::new()).await.unwrap();
    for offset_reset in [Some("earliest"), None] {
        assert_eq!(reader(&queue, offset_reset).read().await.waiting, 20);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_beyond_the_end_as_after_recreating_a_topic_counts_from_the_start() {
    let queue = Queue::kafka(1).await;
    fill(&queue, 7).await;
    commit(&queue, 5_000);
    assert_eq!(reader(&queue, Some("earliest")).read().await.waiting, 7);
    assert!(reader(&queue, None).read().await.needs_consumer.is_some());
}

#[tokio::test(flavor = "multi_thread")]
async fn topics_are_summed_and_a_missing_one_is_named_but_not_created() {
    let (one, other, missing) = (Queue::kafka(2).await, Queue::kafka(3).await, unique("missing"));
    fill(&one, 4).await;
    fill(&other, 5).await;
    let source = with(one.source(), json!({"topic": [one.name(), other.name(), one.name(), missing]}));
    let reading = Reader::new(source).read().await;
    assert_eq!((reading.waiting, reading.max_consumers), (9, Some(5)));
    assert_mentions(&reading.warnings.concat(), &missing);
    assert_mentions(&Reader::new(with(one.source(), json!({"topic": missing}))).error().await, "does not exist");

    let consumer: BaseConsumer = client_config(&one).create().unwrap();
    assert!(consumer.fetch_metadata(None, PATIENCE).unwrap().topics().iter().all(|topic| topic.name() != missing));
}

#[tokio::test(flavor = "multi_thread")]
async fn work_goes_uncommitted_only_while_a_member_is_behind() {
    let queue = Queue::kafka(1).await;
    fill(&queue, 3).await;
    let mut reader = reader(&queue, Some("earliest"));
    reader.read().await;
    let before_joining = Instant::now();
    assert_eq!(reader.read().await.uncommitted_for, Some(Duration::ZERO));

    let member: rdkafka::consumer::StreamConsumer =
        client_config(&queue).set("auto.offset.reset", "earliest").create().unwrap();
    member.subscribe(&[queue.name()]).unwrap();
    tokio::time::timeout(PATIENCE, member.recv()).await.unwrap().unwrap();
    let reading =
        reader.until("uncommitted work", |reading| reading.uncommitted_for > Some(Duration::from_secs(1))).await;
    assert!(reading.uncommitted_for <= Some(before_joining.elapsed()), "{reading:?}");
    assert_eq!(reader.0.consumers().await, [], "an assignment does not mean busy");

    member.commit(&first_partition(&queue, 3), CommitMode::Sync).unwrap();
    let reading = reader.read().await;
    assert_eq!((reading.waiting, reading.uncommitted_for), (0, Some(Duration::ZERO)));
}

/// The test broker has no ACLs, so librdkafka's own broker plays the refusal.
#[tokio::test(flavor = "multi_thread")]
async fn missing_rights_are_an_error_and_a_group_that_cannot_be_described_is_not() {
    let cluster = MockCluster::new(3).unwrap();
    cluster.create_topic("jobs", 6, 1).unwrap();
    let source = json!({"type": "kafka", "brokers": cluster.bootstrap_servers(), "group": "g", "topic": "jobs"});
    let mut reader = Reader::new(source);
    let reading = reader.read().await;
    assert_eq!((reading.waiting, reading.max_consumers, reading.consumers), (0, Some(6), None));

    cluster.request_errors(RDKafkaApiKey::OffsetFetch, &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED]);
    assert_mentions(&reader.error().await, "access to the group was denied");
    cluster.topic_error("jobs", RDKafkaRespErr::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED).unwrap();
    assert_mentions(&reader.error().await, "access to a topic was denied");
}
