//! The main job: each broker takes a Compose service from zero, through a burst, and back.

use testkit::{Broker, Queue};

use crate::support::{Kind, Workers};

async fn scales_from_zero_and_back(broker: Broker) {
    let queue = Queue::new(broker).await;
    let ledger = Workers::new(Kind::Compose, &queue).await.follow_a_burst().await;

    // Kafka repeats a record whose commit met a rebalance.
    if broker != Broker::Kafka {
        assert_eq!(ledger.starts().len(), ledger.finished().len(), "a job was delivered twice");
    }
}

#[tokio::test]
async fn a_redis_list_scales_compose_workers_from_zero_and_back() {
    scales_from_zero_and_back(Broker::RedisList).await;
}

#[tokio::test]
async fn a_redis_stream_scales_compose_workers_from_zero_and_back() {
    scales_from_zero_and_back(Broker::RedisStream).await;
}

#[tokio::test]
async fn rabbitmq_scales_compose_workers_from_zero_and_back() {
    scales_from_zero_and_back(Broker::RabbitMq).await;
}

#[tokio::test]
async fn kafka_scales_compose_workers_from_zero_and_back() {
    scales_from_zero_and_back(Broker::Kafka).await;
}

#[tokio::test]
async fn sqs_scales_compose_workers_from_zero_and_back() {
    scales_from_zero_and_back(Broker::Sqs).await;
}
