use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use serde_json::Value;

use crate::brokers::{Address, Broker, Consumer, Delivery, Message, rabbitmq, redis::delete_key};
use crate::shell::clean_up;
use crate::worker::{Assignment, Job};
use crate::{Ledger, PATIENCE, Proxy, Worker, eventually, ledger, servers, unique};

/// A queue on a real broker, deleted on drop. Its jobs are numbered from 0.
pub struct Queue {
    address: Address,
    partitions: u32,
    published: AtomicU32,
}

impl Queue {
    /// An empty queue. A Kafka topic gets 6 partitions; a stream gets its group.
    pub async fn new(broker: Broker) -> Self {
        Self::at(broker, broker.endpoint()).await
    }

    /// Like [`Self::new`], on a server of the test's own.
    pub async fn at(broker: Broker, endpoint: String) -> Self {
        Self::create(broker, endpoint, 6).await
    }

    /// An empty Kafka topic, over whose partitions jobs are dealt in turn.
    pub async fn kafka(partitions: u32) -> Self {
        Self::create(Broker::Kafka, Broker::Kafka.endpoint(), partitions).await
    }

    async fn create(broker: Broker, endpoint: String, partitions: u32) -> Self {
        if broker == Broker::Sqs {
            servers::require_aws_env();
        }
        let address = Address { broker, endpoint, name: unique("jobs") };
        if let Err(error) = broker.client().create(&address, partitions).await {
            panic!("cannot create a queue on {broker:?}; has `tests/servers start` run? {error:#}");
        }
        Self { address, partitions, published: AtomicU32::new(0) }
    }

    /// The name of the list, stream, queue or topic, and of its consumer group.
    pub fn name(&self) -> &str {
        &self.address.name
    }

    pub fn broker(&self) -> Broker {
        self.address.broker
    }

    /// This queue as a `source` of Tidegate's config. Kafka's has `offset_reset: earliest`.
    pub fn source(&self) -> Value {
        self.broker().client().source(&self.address)
    }

    /// A proxy in front of the broker, and a `source` that goes through it. Workers, and
    /// RabbitMQ's management API, stay directly connected.
    pub async fn proxied(&self) -> (Proxy, Value) {
        let direct = &self.address.endpoint;
        let (proxy, endpoint) = if self.broker() == Broker::Kafka {
            let proxy = Proxy::kafka(direct).await;
            let endpoint = proxy.address();
            (proxy, endpoint)
        } else {
            Proxy::for_url(direct).await
        };
        (proxy, self.broker().client().source(&Address { endpoint, ..self.address.clone() }))
    }

    /// Publishes `count` jobs that each take `duration`, and returns their numbers.
    pub async fn publish(&self, count: u32, duration: Duration) -> Range<u32> {
        self.publish_each(&vec![duration; count as usize]).await
    }

    /// Publishes a job for each of `durations`, and returns their numbers.
    pub async fn publish_each(&self, durations: &[Duration]) -> Range<u32> {
        let count = durations.len() as u32;
        let first = self.published.fetch_add(count, Ordering::Relaxed);
        let numbers = first..first + count;
        let message = |(number, &duration)| Message {
            body: Job { number, duration }.encode(),
            partition: number % self.partitions,
        };
        let messages: Vec<_> = numbers.clone().zip(durations).map(message).collect();
        self.broker().client().publish(&self.address, &messages).await.expect("publishing");
        numbers
    }

    /// Takes `count` jobs as a consumer would, and holds them unacknowledged.
    pub async fn take(&self, count: u16) -> Held {
        let options = Worker { prefetch: count, ..Worker::default() };
        let mut consumer = self.broker().client().consumer(&self.address, &options).await.expect("a consumer");
        let mut deliveries = Vec::new();
        let taking = async {
            while deliveries.len() < count.into() {
                deliveries.extend(consumer.next().await.expect("taking a job"));
            }
        };
        tokio::time::timeout(PATIENCE, taking).await.expect("enough jobs to take");
        Held { consumer, deliveries }
    }

    /// How many consumers a RabbitMQ queue has.
    pub async fn subscribers(&self) -> u32 {
        rabbitmq::consumers(&self.address).await.expect("a RabbitMQ queue")
    }

    /// The environment with which `test-worker` consumes this queue.
    pub fn worker_env(&self, options: &Worker) -> BTreeMap<String, String> {
        Assignment { queue: self.address.clone(), options: options.clone() }.to_env()
    }

    /// What this queue's workers have done so far.
    pub async fn ledger(&self) -> Ledger {
        Ledger::read(&servers::redis_url(), self.name()).await.expect("reading the ledger")
    }

    /// Waits until every job published so far has been finished by a worker.
    pub async fn all_handled(&self) -> Ledger {
        let published = self.published.load(Ordering::Relaxed);
        eventually(&format!("all {published} jobs to be finished"), async || {
            let ledger = self.ledger().await;
            ledger.finished().into_iter().eq(0..published).then_some(ledger)
        })
        .await
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        clean_up(async {
            self.broker().client().delete(&self.address).await.expect("deleting the queue");
            delete_key(&servers::redis_url(), &ledger::key(self.name())).await.expect("deleting the ledger");
        });
    }
}

/// Jobs taken by hand, with the consumer that holds them.
pub struct Held {
    consumer: Box<dyn Consumer>,
    deliveries: Vec<Delivery>,
}

impl Held {
    /// Acknowledges them all and disconnects, taking no others.
    pub async fn ack(mut self) {
        self.consumer.cancel().await.expect("cancelling the consumer");
        for delivery in &self.deliveries {
            self.consumer.ack(delivery).await.expect("acknowledging");
        }
        self.consumer.close().await.expect("closing the consumer");
    }
}
