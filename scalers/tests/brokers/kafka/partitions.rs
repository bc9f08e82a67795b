//! What a reading says of each partition, and which partitions it covers.

use rdkafka::{
    admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication},
    client::DefaultClientContext,
    consumer::{Consumer, StreamConsumer},
};
use serde_json::json;
use testkit::{PATIENCE, Queue};
use tokio::time::timeout;

use super::{client_config, commit, reader};
use crate::support::{Reader, assert_mentions, fill, with};

fn admin(queue: &Queue) -> AdminClient<DefaultClientContext> {
    client_config(queue).create().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_held_partition_that_stands_still_is_stuck_and_named_until_it_moves() {
    let queue = Queue::kafka(3).await;
    let mut reader = Reader::new(with(queue.source(), json!({"stuck_after": "2s"})));
    reader.read().await;
    fill(&queue, 1).await;
    let held = queue.take(1).await;
    let reading = reader.until("a stuck partition", |reading| reading.partitions[0].stuck).await;
    let states = Vec::from_iter(reading.partitions.iter().map(|p| (p.waiting, p.receiving, p.stuck, p.holder)));
    assert_eq!(states, [(1, true, true, Some(0)), (0, false, false, Some(0)), (0, false, false, Some(0))]);
    assert_mentions(&reading.warnings.concat(), &format!("partition 0 of {:?} at offset 0", queue.name()));

    held.ack().await;
    let reading = reader.read().await;
    assert_eq!((reading.partitions[0].stuck, reading.warnings), (false, vec![]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_group_is_rebalancing_until_its_members_have_each_their_partitions() {
    let queue = Queue::kafka(2).await;
    fill(&queue, 2).await;
    let mut reader = reader(&queue, Some("earliest"));
    let join = || {
        let mut config = client_config(&queue);
        config.set("auto.offset.reset", "earliest").set("heartbeat.interval.ms", "300");
        let member: StreamConsumer = config.create().unwrap();
        member.subscribe(&[queue.name()]).unwrap();
        member
    };
    let first = join();
    timeout(PATIENCE, first.recv()).await.unwrap().unwrap();
    assert!(!reader.read().await.rebalancing);

    // The first is not polled, so it does not give its partitions up.
    let second = join();
    reader.settles(|reading| (reading.rebalancing, reading.partitions[0].holder), (true, None)).await;
    let consume = async |member: &StreamConsumer| loop {
        _ = member.recv().await;
    };
    let shared = reader.until("two holders", |reading| reading.partitions[0].holder != reading.partitions[1].holder);
    tokio::select! {
        _ = consume(&first) => {}
        _ = consume(&second) => {}
        reading = shared => assert!(!reading.rebalancing),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pattern_matches_whole_names_and_follows_new_topics_and_partitions() {
    let queue = Queue::kafka(2).await;
    fill(&queue, 5).await;
    let matching =
        |pattern: String| Reader::new(with(queue.source(), json!({"topic": null, "topic_pattern": pattern})));
    assert_mentions(&matching(queue.name()[1..].into()).error().await, "no topic matches");
    let mut readers = [reader(&queue, Some("earliest")), matching(format!("{}(-eu)?", queue.name()))];
    for reader in &mut readers {
        assert_eq!(reader.read().await.max_consumers, Some(2));
    }

    let (admin, options, later) = (admin(&queue), AdminOptions::new(), format!("{}-eu", queue.name()));
    admin.create_partitions([&NewPartitions::new(queue.name(), 5)], &options).await.unwrap();
    admin.create_topics([&NewTopic::new(&later, 3, TopicReplication::Fixed(1))], &options).await.unwrap();
    for (reader, partitions) in readers.iter_mut().zip([5, 8]) {
        reader.settles(|reading| (reading.waiting, reading.max_consumers), (5, Some(partitions))).await;
    }
    admin.delete_topics(&[&later], &options).await.unwrap();
    readers[1].settles(|reading| reading.max_consumers, Some(5)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_running_reader_follows_retention_and_a_topic_that_is_made_anew() {
    let queue = Queue::kafka(1).await;
    fill(&queue, 100).await;
    commit(&queue, 10);
    let mut reader = reader(&queue, Some("earliest"));
    assert_eq!(reader.read().await.waiting, 90);
    let (admin, options) = (admin(&queue), AdminOptions::new());
    admin.delete_records(&super::first_partition(&queue, 80), &options).await.unwrap();
    reader.settles(|reading| reading.waiting, 20).await;

    admin.delete_topics(&[queue.name()], &options).await.unwrap();
    admin.create_topics([&NewTopic::new(queue.name(), 1, TopicReplication::Fixed(1))], &options).await.unwrap();
    fill(&queue, 7).await;
    reader.settles(|reading| reading.waiting, 7).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_thousand_partitions_are_each_counted() {
    let queue = Queue::kafka(1_000).await;
    fill(&queue, 2_000).await;
    let reading = reader(&queue, Some("earliest")).until("a reading", |_| true).await;
    assert_eq!(Vec::from_iter(reading.partitions.iter().map(|partition| partition.waiting)), [2; 1_000]);
}
