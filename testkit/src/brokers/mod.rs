//! What producers and consumers do on each broker.

mod kafka;
pub(crate) mod rabbitmq;
pub(crate) mod redis;
mod sqs;

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Worker, servers};

/// How long a consumer waits for a message before it looks up again.
const WAIT: Duration = Duration::from_millis(250);

/// A kind of queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Broker {
    RedisList,
    RedisStream,
    RabbitMq,
    Kafka,
    Sqs,
}

impl Broker {
    pub const ALL: [Self; 5] = [Self::RedisList, Self::RedisStream, Self::RabbitMq, Self::Kafka, Self::Sqs];

    /// The test server's URL; for Kafka, its `host:port`.
    pub fn endpoint(self) -> String {
        match self {
            Self::RedisList | Self::RedisStream => servers::redis_url(),
            Self::RabbitMq => servers::rabbitmq_url(),
            Self::Kafka => servers::kafka_brokers(),
            Self::Sqs => servers::sqs_endpoint(),
        }
    }

    pub(crate) fn client(self) -> &'static dyn Client {
        match self {
            Self::RedisList => &redis::List,
            Self::RedisStream => &redis::Stream,
            Self::RabbitMq => &rabbitmq::RabbitMq,
            Self::Kafka => &kafka::Kafka,
            Self::Sqs => &sqs::Sqs,
        }
    }
}

/// Where a queue is. A consumer group has the name of its topic or stream.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Address {
    pub broker: Broker,
    pub endpoint: String,
    pub name: String,
}

#[async_trait]
pub(crate) trait Client: Sync {
    /// The queue as a `source` of Tidegate's config.
    fn source(&self, at: &Address) -> Value;
    async fn create(&self, at: &Address, partitions: u32) -> Result<()>;
    /// Returns once the broker has every message.
    async fn publish(&self, at: &Address, messages: &[Message]) -> Result<()>;
    async fn consumer(&self, at: &Address, options: &Worker) -> Result<Box<dyn Consumer>>;
    async fn delete(&self, at: &Address) -> Result<()>;
}

#[async_trait]
pub(crate) trait Consumer: Send {
    /// The next message, or `None` after a short wait. Dropping this future may lose a message.
    async fn next(&mut self) -> Result<Option<Delivery>>;
    async fn ack(&mut self, delivery: &Delivery) -> Result<()>;
    /// Tells a broker that pushes messages to send no more.
    async fn cancel(&mut self) -> Result<()> {
        Ok(())
    }
    async fn close(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

pub(crate) struct Message {
    pub body: String,
    /// Only Kafka has them.
    pub partition: u32,
}

pub(crate) struct Delivery {
    pub body: String,
    /// What the broker wants back in an acknowledgement.
    pub receipt: String,
}
