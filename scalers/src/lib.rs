//! Read-only views of a queue's backlog.
//!
//! A [`Scaler`] reports facts about one queue as a [`Reading`]. It holds no threshold and no
//! worker count, and it changes nothing in the broker.
#![warn(missing_docs)]
// A build with only some brokers leaves some shared helpers unused.
#![cfg_attr(not(feature = "default"), allow(dead_code))]

mod address;
#[cfg(any(feature = "rabbitmq", feature = "redis"))]
mod attempt;
#[cfg(any(feature = "http", feature = "kafka", feature = "rabbitmq", feature = "redis", feature = "sqs"))]
mod commons;
mod consumer;
#[cfg(any(feature = "http", feature = "postgres"))]
mod count;
mod error;
#[cfg(any(feature = "http", feature = "rabbitmq"))]
mod json_api;
mod probe;
#[cfg(feature = "prometheus")]
mod prometheus;
mod reading;
mod registry;
mod secret;
#[cfg(any(feature = "http", feature = "postgres", feature = "rabbitmq", feature = "redis"))]
mod tls_files;

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

pub use async_trait::async_trait;
pub use consumer::{Activity, Consumer};
pub use error::{InvalidSource, ReadError};
pub use probe::READ_TIMEOUT;
#[cfg(feature = "prometheus")]
pub use prometheus::{Prometheus, PrometheusConfig};
pub use reading::{Partition, Reading};
pub use secret::Secret;

/// Reads one queue.
#[async_trait]
pub trait Scaler: Send {
    /// Takes one reading, within a bounded time. It connects, or reconnects, when it needs to.
    async fn read(&mut self) -> Result<Reading, ReadError>;

    /// Which consumers are busy, as far as the broker shows. It is asked only around stops, and takes a bounded time.
    /// It is a hint: on any failure the list is empty.
    async fn consumers(&mut self) -> Vec<Consumer> {
        Vec::new()
    }

    /// The time between readings that suits this broker, unless the user sets `poll`.
    fn default_poll(&self) -> Duration {
        probe::DEFAULT_POLL
    }

    /// Resolves when something may have arrived since the last reading. It is awaited only while a pool sleeps on an
    /// empty queue, and may be dropped at any moment. It only hastens a reading, so it may err either way.
    async fn arrival(&mut self) {
        std::future::pending().await
    }

    /// The time between readings of a sleeping pool. It may be long while [`Self::arrival`] can be relied on.
    fn sleeping_poll(&self) -> Duration {
        self.default_poll()
    }
}

/// One source's panic must not end the readings of those that share its connection.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

// One line for each scaler: its Cargo feature, its folder, its variant and its config.
registry::sources! {
    "http" => http::Http(HttpConfig),
    "kafka" => kafka::Kafka(KafkaConfig),
    "postgres" => postgres::Postgres(PostgresConfig),
    "rabbitmq" => rabbitmq::Rabbitmq(RabbitmqConfig),
    "redis" => redis::Redis(RedisConfig),
    "sqs" => sqs::Sqs(SqsConfig),
}
