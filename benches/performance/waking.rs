//! From a message to a worker.

use std::time::{Duration, Instant, SystemTime};

use bollard::query_parameters::{EventsOptions, StopContainerOptions};
use futures::StreamExt;
use rdkafka::producer::{FutureProducer, FutureRecord};
use serde_json::{Map, json};
use testkit::{
    Broker, Daemon, Queue, Step, Tidegate, Worker, docker::worker_image, eventually, eventually_eq, servers, unique,
};
use tidegate::targets::docker::connect;

use crate::{
    engine::{Tap, bare_fleet},
    support::{Cleanup, all_read, idlers, list, median, ms, redis, row, timed},
};

const SAMPLES: usize = 9;

/// Publishers that are connected already, so that only the message is timed.
struct Publishers {
    redis: redis::aio::MultiplexedConnection,
    kafka: FutureProducer,
    rabbitmq: (lapin::Channel, lapin::Connection),
}

impl Publishers {
    async fn connect() -> Self {
        let mut kafka = rdkafka::ClientConfig::new();
        let kafka = kafka.set("bootstrap.servers", servers::kafka_brokers()).set("linger.ms", "0").create().unwrap();
        let connection = lapin::Connection::connect(&servers::rabbitmq_url(), Default::default()).await.unwrap();
        let channel = connection.create_channel().await.unwrap();
        channel.confirm_select(Default::default()).await.unwrap();
        Self { redis: redis().await, kafka, rabbitmq: (channel, connection) }
    }

    fn prepare(&self, queue: &Queue) {
        if queue.broker() == Broker::Kafka {
            rdkafka::producer::Producer::client(&self.kafka)
                .fetch_metadata(Some(queue.name()), Duration::from_secs(5))
                .unwrap();
        }
    }

    async fn publish(&mut self, queue: &Queue) {
        let name = queue.name();
        match queue.broker() {
            Broker::RedisList => redis::cmd("LPUSH").arg(name).arg("job").exec_async(&mut self.redis).await.unwrap(),
            Broker::Kafka => {
                self.kafka.send(FutureRecord::<(), _>::to(name).payload("job"), Duration::ZERO).await.unwrap();
            }
            Broker::RabbitMq => {
                let sent = self.rabbitmq.0.basic_publish(
                    "".into(),
                    name.into(),
                    Default::default(),
                    b"job",
                    Default::default(),
                );
                sent.await.unwrap().await.unwrap();
            }
            _ => _ = queue.publish(1, Duration::ZERO).await,
        }
    }
}

pub async fn to_start_request() {
    let mut publishers = Publishers::connect().await;
    for (title, broker, others, limit) in [
        ("Redis", Broker::RedisList, 0, 10),
        ("Redis, among 1,000 idle pools", Broker::RedisList, 1000, 10),
        ("Kafka", Broker::Kafka, 0, 10),
        ("RabbitMQ", Broker::RabbitMq, 0, 100),
        ("SQS", Broker::Sqs, 0, 1000),
    ] {
        // A pool for each sample, so that each is truly asleep.
        let queues = futures::future::join_all((0..SAMPLES).map(|_| Queue::new(broker))).await;
        let cleanups: Vec<_> = queues.iter().map(|queue| Cleanup::of(queue.name())).collect();
        let (warm, cold) = (idlers(1).await, idlers(0).await);
        let mut pools = Map::from_iter(
            queues
                .iter()
                .map(|queue| (queue.name().into(), json!({"source": queue.source(), "target": warm, "max": 1}))),
        );
        pools.extend(
            (0..others)
                .map(|_| unique("idle"))
                .map(|name| (name.clone(), json!({"source": list(&name), "target": cold, "max": 1}))),
        );
        let (tidegate, mut tap) = (Tidegate::new(pools.into()), Tap::new());
        let mut command = tidegate.command(&["run"]);
        command.env("DOCKER_HOST", tap.host());
        let daemon = tidegate.start_with(command).await;
        all_read(&daemon).await;
        for cleanup in &cleanups {
            eventually_eq("spare containers", 1, async || cleanup.0.all().await.len()).await;
        }
        queues.iter().for_each(|queue| publishers.prepare(queue));
        tokio::time::sleep(Duration::from_secs(2)).await;

        let (mut wakes, mut publishes) = (Vec::new(), Vec::new());
        for queue in &queues {
            let began = Instant::now();
            publishes.push(timed(publishers.publish(queue)).await);
            wakes.push(tap.starts.recv().await.unwrap() - began);
            tokio::time::sleep(Duration::from_millis(rand::random_range(700..1300))).await;
        }
        let (wake, floor) = (median(wakes), format!("{} to publish", ms(median(publishes))));
        row(
            &format!("Publish to start request: {title}"),
            ms(wake),
            floor,
            &format!("{limit} ms"),
            wake.as_millis() < limit,
        );
    }
}

pub async fn until_job_is_held(queue: &Queue, job: u32, began: SystemTime) -> Duration {
    // Looking at the ledger while the container starts would slow it.
    tokio::time::sleep(Duration::from_millis(800)).await;
    let held = async || Some(queue.ledger().await.entries.iter().find(|entry| entry.step == Step::Started(job))?.at);
    eventually("the job to be taken", held).await.duration_since(began).unwrap()
}

pub async fn to_job_in_hand() {
    let (docker, queue) = (connect().await.unwrap(), Queue::new(Broker::RedisList).await);
    let containers = Cleanup::of(queue.name());
    let target = json!({"type": "docker", "image": worker_image().await, "network": "host", "env": queue.worker_env(&Worker::default())});
    let tidegate = Tidegate::new(json!({queue.name(): {"source": queue.source(), "target": target, "max": 1}}));
    let (mut ours, mut bare) = (Vec::new(), Vec::new());
    for _ in 0..SAMPLES {
        let daemon = tidegate.start().await;
        let id = eventually("a container", async || containers.0.all().await.pop()).await;
        all_read(&daemon).await;
        let began = SystemTime::now();
        ours.push(until_job_is_held(&queue, queue.publish(1, Duration::ZERO).await.start, began).await);
        drop(daemon);
        docker.stop_container(&id, None::<StopContainerOptions>).await.unwrap();

        let job = queue.publish(1, Duration::ZERO).await.start;
        let began = SystemTime::now();
        docker.start_container(&id, None).await.unwrap();
        bare.push(until_job_is_held(&queue, job, began).await);
        docker.stop_container(&id, None::<StopContainerOptions>).await.unwrap();
    }
    ratio_row("Publish to a container holding the job (Redis)", median(ours), median(bare), "a bare start");
}

pub async fn to_a_fleet() {
    let docker = connect().await.unwrap();
    let (mut ours, mut bare) = (Vec::new(), Vec::new());
    for at_once in [4, 8, 24] {
        bare.push(bare_fleet(&docker, 24, at_once).await);
        let queue = Queue::new(Broker::RedisList).await;
        let _cleanup = Cleanup::of(queue.name());
        let pool = json!({"source": queue.source(), "target": idlers(0).await, "throughput": "50/s", "max": 24});
        let daemon = Daemon::start(json!({queue.name(): pool})).await;
        all_read(&daemon).await;
        let filters = [("label", format!("tidegate.pool={}", queue.name())), ("event", "start".into())];
        let filters = Some(filters.map(|(name, value)| (name.to_owned(), vec![value])).into());
        let starts = docker.events(Some(EventsOptions { filters, ..Default::default() })).take(24).count();
        ours.push(timed(async { tokio::join!(starts, queue.publish(36_000, Duration::ZERO)) }).await);
    }
    ratio_row(
        "36,000 messages to 24 running containers",
        median(ours),
        bare.into_iter().min().unwrap(),
        "the engine's best",
    );
}

pub fn ratio_row(measure: &str, ours: Duration, floor: Duration, floor_name: &str) {
    let ratio = ours.div_duration_f64(floor);
    row(measure, format!("{}, {ratio:.2}x", ms(ours)), format!("{}, {floor_name}", ms(floor)), "1.25x", ratio <= 1.25);
}
