use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer as _, ConsumerContext, Rebalance, StreamConsumer};
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::{ClientConfig, ClientContext, Message as _, Offset, TopicPartitionList};
use redis::AsyncCommands;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use super::{Address, Client, Consumer, Delivery, Message, WAIT, redis::connect};
use crate::{PATIENCE, Worker, servers};

fn config(at: &Address) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", &at.endpoint);
    config
}

fn admin(at: &Address) -> Result<AdminClient<DefaultClientContext>> {
    Ok(config(at).set("socket.timeout.ms", "20000").create()?)
}

pub(super) struct Kafka;

#[async_trait]
impl Client for Kafka {
    fn source(&self, at: &Address) -> Value {
        json!({"type": "kafka", "brokers": at.endpoint, "topic": at.name, "group": at.name, "offset_reset": "earliest"})
    }

    async fn create(&self, at: &Address, partitions: u32) -> Result<()> {
        let topic = NewTopic::new(&at.name, partitions.try_into()?, TopicReplication::Fixed(1));
        for created in admin(at)?.create_topics([&topic], &AdminOptions::new()).await? {
            created.map_err(|(_, code)| anyhow!(code))?;
        }
        Ok(())
    }

    async fn publish(&self, at: &Address, messages: &[Message]) -> Result<()> {
        let producer: FutureProducer =
            config(at).set("message.timeout.ms", PATIENCE.as_millis().to_string()).create()?;
        let mut receipts = Vec::new();
        for message in messages {
            let record =
                FutureRecord::<(), _>::to(&at.name).partition(message.partition.try_into()?).payload(&message.body);
            receipts.push(producer.send_result(record).map_err(|(error, _)| error)?);
        }
        for receipt in receipts {
            receipt.await?.map_err(|(error, _)| error)?;
        }
        Ok(())
    }

    async fn consumer(&self, at: &Address, options: &Worker) -> Result<Box<dyn Consumer>> {
        let consumer = config(at)
            .set("group.id", &at.name)
            .set("enable.auto.commit", "false")
            .set("auto.offset.reset", if options.from_latest { "latest" } else { "earliest" })
            // Members learn of a rebalance from a heartbeat.
            .set("heartbeat.interval.ms", "300")
            .create_with_context(Assigned::default())?;
        Ok(Box::new(Member { consumer: Arc::new(consumer), topic: at.name.clone(), stage: Stage::Outside }))
    }

    async fn delete(&self, at: &Address) -> Result<()> {
        admin(at)?.delete_topics(&[&at.name], &AdminOptions::new()).await?;
        Ok(())
    }
}

/// Whether the group has answered a consumer's join, even with no partitions.
#[derive(Default)]
struct Assigned(AtomicBool);

impl ClientContext for Assigned {}

impl ConsumerContext for Assigned {
    fn post_rebalance(&self, _: &BaseConsumer<Self>, _: &Rebalance<'_>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

enum Stage {
    Outside,
    Joining,
    Joined,
}

struct Member {
    consumer: Arc<StreamConsumer<Assigned>>,
    topic: String,
    stage: Stage,
}

impl Member {
    /// Members take turns to join, by a lock in Redis. The test broker, unlike Kafka, can leave
    /// a group rebalancing for good when one join arrives just as another completes.
    async fn join_in_turn(&mut self) -> Result<()> {
        const LONGEST_TURN_MS: u64 = 15_000;
        const SETTLING_MS: i64 = 300;
        let lock = format!("joining:{}", self.topic);
        match self.stage {
            Stage::Outside => {
                let mut redis = connect(&servers::redis_url()).await?;
                let mut take = redis::cmd("SET");
                if take.arg((&lock, "", "NX", "PX", LONGEST_TURN_MS)).query_async(&mut redis).await? {
                    self.consumer.subscribe(&[&self.topic])?;
                    self.stage = Stage::Joining;
                }
            }
            Stage::Joining if self.consumer.context().0.load(Ordering::Relaxed) => {
                self.stage = Stage::Joined;
                let _: () = connect(&servers::redis_url()).await?.pexpire(&lock, SETTLING_MS).await?;
            }
            Stage::Joining | Stage::Joined => {}
        }
        Ok(())
    }
}

#[async_trait]
impl Consumer for Member {
    async fn next(&mut self) -> Result<Option<Delivery>> {
        let received = tokio::time::timeout(WAIT, self.consumer.recv()).await;
        let record = received.ok().transpose()?.map(|record| record.detach());
        self.join_in_turn().await?;
        let Some(record) = record else { return Ok(None) };
        let body = String::from_utf8(record.payload().unwrap_or_default().to_vec())?;
        Ok(Some(Delivery { body, receipt: format!("{} {}", record.partition(), record.offset() + 1) }))
    }

    async fn ack(&mut self, delivery: &Delivery) -> Result<()> {
        let (partition, next) = delivery.receipt.split_once(' ').context("a partition and an offset")?;
        let mut offsets = TopicPartitionList::new();
        offsets.add_partition_offset(&self.topic, partition.parse()?, Offset::Offset(next.parse()?))?;
        let consumer = self.consumer.clone();
        Ok(spawn_blocking(move || consumer.commit(&offsets, CommitMode::Sync)).await??)
    }

    /// Dropping the consumer leaves the group, and blocks until it has.
    async fn close(self: Box<Self>) -> Result<()> {
        Ok(spawn_blocking(move || drop(self)).await?)
    }
}
