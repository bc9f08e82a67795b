use lapin::{
    Channel, Connection, ConnectionProperties,
    options::{BasicConsumeOptions, QueueDeclareOptions},
    types::{AMQPValue, FieldTable},
};
use reqwest::Method;
use serde_json::{Value, json};
use testkit::{Broker, Proxy, Queue, eventually, servers, unique};
use tidegate_scalers::{Activity, Consumer};

use crate::support::{Reader, SECRET, assert_mentions, fill, with};

/// A worker's connection, for queues that the test kit does not declare.
struct Client {
    channel: Channel,
    connection: Connection,
}

impl Client {
    async fn new() -> Self {
        Self::named("test").await
    }

    async fn named(name: &str) -> Self {
        let properties = ConnectionProperties::default().with_connection_name(name.into());
        let connection = Connection::connect(&servers::rabbitmq_url(), properties).await.unwrap();
        Self { channel: connection.create_channel().await.unwrap(), connection }
    }

    async fn declare(&self, name: &str, options: QueueDeclareOptions, argument: Option<(&str, AMQPValue)>) {
        let mut arguments = FieldTable::default();
        if let Some((key, value)) = argument {
            arguments.insert(key.into(), value);
        }
        self.channel.queue_declare(name.into(), options, arguments).await.unwrap();
    }

    async fn consume(&self, queue: &Queue, tag: &str) -> lapin::Consumer {
        self.channel.basic_qos(1, Default::default()).await.unwrap();
        self.channel
            .basic_consume(queue.name().into(), tag.into(), Default::default(), Default::default())
            .await
            .unwrap()
    }

    async fn delete(&self, name: &str) {
        self.channel.queue_delete(name.into(), Default::default()).await.unwrap();
    }

    /// A test kit queue, declared anew with other settings.
    async fn queue(&self, options: QueueDeclareOptions, argument: Option<(&str, AMQPValue)>) -> Queue {
        let queue = Queue::new(Broker::RabbitMq).await;
        self.delete(queue.name()).await;
        self.declare(queue.name(), options, argument).await;
        queue
    }
}

fn durable() -> QueueDeclareOptions {
    QueueDeclareOptions::durable()
}

fn of_type(kind: &str) -> Option<(&'static str, AMQPValue)> {
    Some(("x-queue-type", AMQPValue::LongString(kind.into())))
}

fn source(keys: Value) -> Value {
    let (url, management_url) = (servers::rabbitmq_url(), servers::rabbitmq_management_url());
    with(json!({"type": "rabbitmq", "url": url, "management_url": management_url}), keys)
}

fn without_management(source: Value) -> Value {
    with(source, json!({"management_url": format!("http://me:{SECRET}@127.0.0.1:{}", servers::free_port())}))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_quorum_queue_shows_ready_unacknowledged_and_consumers() {
    let queue = Client::new().await.queue(durable(), of_type("quorum")).await;
    fill(&queue, 35).await;
    let _held = queue.take(5).await;
    let mut reader = Reader::new(queue.source());
    reader.settles(|reading| (reading.waiting, reading.in_flight, reading.consumers), (30, Some(5), Some(1))).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn jobs_that_need_no_acknowledgement_are_unknown_and_not_zero() {
    let (worker, queue) = (Client::new().await, Queue::new(Broker::RabbitMq).await);
    let auto_ack = BasicConsumeOptions { no_ack: true, ..Default::default() };
    let subscribing = worker.channel.basic_consume(queue.name().into(), "".into(), auto_ack, Default::default());
    let _subscription = subscribing.await.unwrap();
    fill(&queue, 3).await;
    let reading = Reader::new(queue.source()).until("the deliveries", |reading| reading.completed == Some(3)).await;
    assert_eq!((reading.waiting, reading.in_flight, reading.needs_consumer), (0, None, None));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stream_queue_is_refused() {
    let queue = Client::new().await.queue(durable(), of_type("stream")).await;
    let mut reader = Reader::new(queue.source());
    assert_mentions(&eventually("a refusal", async || reader.0.read().await.err()).await.to_string(), "stream queue");
}

#[tokio::test(flavor = "multi_thread")]
async fn without_the_management_api_ready_is_counted_and_the_rest_is_unknown() {
    let queue = Queue::new(Broker::RabbitMq).await;
    fill(&queue, 4).await;
    let reading = Reader::new(without_management(queue.source())).read().await;
    assert_eq!((reading.waiting, reading.in_flight, reading.arrived, reading.needs_consumer), (4, None, None, None));
    assert_mentions(&reading.warnings.concat(), "management API at 127.0.0.1");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hung_management_api_fails_no_reading_and_its_counts_become_unknown() {
    let queue = Queue::new(Broker::RabbitMq).await;
    let (proxy, management_url) = Proxy::for_url(&servers::rabbitmq_management_url()).await;
    let mut reader = Reader::new(with(queue.source(), json!({"management_url": management_url})));
    fill(&queue, 4).await;
    proxy.freeze();
    let reading = reader.read().await;
    assert_eq!((reading.waiting, reading.in_flight), (4, None));

    proxy.restore();
    reader.settles(|reading| (reading.in_flight, reading.warnings), (Some(0), vec![])).await;
    proxy.freeze();
    let reading = eventually("in flight to be unknown", async || {
        Some(reader.read().await).filter(|reading| reading.in_flight.is_none())
    });
    assert_eq!(reading.await.waiting, 4);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_missing_queue_needs_a_consumer_until_a_worker_declares_it() {
    // The name is also awkward in a URL.
    let (client, name) = (Client::new().await, unique("jobs/é #?%2F"));
    let mut reader = Reader::new(source(json!({"queue": name})));
    for _ in 0..2 {
        let reading = reader.read().await;
        assert_mentions(&reading.needs_consumer.unwrap(), "does not exist");
        assert_mentions(&reading.warnings.concat(), &format!("{name:?} does not exist in the virtual host"));
    }
    client.declare(&name, durable(), None).await;
    reader
        .settles(|reading| (reading.in_flight, reading.needs_consumer, reading.warnings), (Some(0), None, vec![]))
        .await;
    client.delete(&name).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_queue_that_loses_messages_without_a_consumer_needs_one() {
    let client = Client::new().await;
    for (options, argument, words) in [
        (durable().auto_delete(), None, "auto-delete"),
        (QueueDeclareOptions::exclusive(), None, "exclusive"),
        (durable(), Some(("x-expires", AMQPValue::LongInt(600_000))), "expires"),
        (durable(), Some(("x-message-ttl", AMQPValue::LongInt(0))), "TTL"),
    ] {
        let name = unique("jobs");
        client.declare(&name, options, argument).await;
        let mut reader = Reader::new(source(json!({"queue": name})));
        let reading = reader.until("a need for a consumer", |reading| reading.needs_consumer.is_some()).await;
        client.delete(&name).await;
        assert_mentions(&reading.needs_consumer.unwrap(), words);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn without_the_management_api_a_queue_that_once_vanished_keeps_its_consumer() {
    let (client, queue) = (Client::new().await, Queue::new(Broker::RabbitMq).await);
    let mut reader = Reader::new(without_management(queue.source()));
    assert_eq!(reader.read().await.needs_consumer, None);
    client.delete(queue.name()).await;
    assert_mentions(&reader.read().await.needs_consumer.unwrap(), "does not exist");
    client.declare(queue.name(), durable().auto_delete(), None).await;
    assert_mentions(&reader.read().await.needs_consumer.unwrap(), "vanished before");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_single_active_consumer_queue_can_use_one_consumer() {
    let queue = Client::new().await.queue(durable(), Some(("x-single-active-consumer", true.into()))).await;
    Reader::new(queue.source()).settles(|reading| reading.max_consumers, Some(1)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pattern_sums_the_queues_that_it_matches() {
    // The publisher stays connected: the broker can lose the statistics of a channel that has closed.
    let (client, mut queues) = (Client::new().await, Vec::new());
    client.channel.confirm_select(Default::default()).await.unwrap();
    for count in [3, 5, 50] {
        let queue = Queue::new(Broker::RabbitMq).await;
        for _ in 0..count {
            let name = queue.name().into();
            let sent = client.channel.basic_publish("".into(), name, Default::default(), b"", Default::default());
            sent.await.unwrap().await.unwrap();
        }
        queues.push(queue);
    }
    let _held = queues[1].take(2).await;
    let source = source(json!({"queue_pattern": format!("^({}|{})$", queues[0].name(), queues[1].name())}));
    let mut reader = Reader::new(source.clone());
    assert_eq!(reader.read().await.waiting, 6);
    reader.settles(|reading| (reading.in_flight, reading.arrived), (Some(2), Some(8))).await;
    assert_mentions(&Reader::new(without_management(source)).error().await, "`queue_pattern` needs that API");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wrong_password_and_a_wrong_vhost_are_told_apart() {
    let error = async |keys| Reader::new(with(source(keys), json!({"queue": "jobs"}))).error().await;
    assert_mentions(&error(json!({"password": SECRET})).await, "login was refused");
    assert_mentions(&error(json!({"vhost": unique("nowhere")})).await, "`vhost`");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_monitoring_user_who_may_only_read_suffices() {
    let (queue, user, password) = (Queue::new(Broker::RabbitMq).await, unique("reader"), format!("{SECRET}/@#"));
    let admin = url::Url::parse(&servers::rabbitmq_url()).unwrap();
    let manage = async |method, path: String, body: Value| {
        let request =
            servers::http_client().request(method, format!("{}/api/{path}", servers::rabbitmq_management_url()));
        request
            .basic_auth(admin.username(), admin.password())
            .json(&body)
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap();
    };
    manage(Method::PUT, format!("users/{user}"), json!({"password": password, "tags": "monitoring"})).await;
    let rights = json!({"configure": "^$", "write": "^$", "read": format!("^{}$", queue.name())});
    manage(Method::PUT, format!("permissions/%2F/{user}"), rights).await;

    fill(&queue, 2).await;
    let mut reader = Reader::new(with(queue.source(), json!({"username": user, "password": password})));
    reader.settles(|reading| (reading.waiting, reading.in_flight), (2, Some(0))).await;
    let _held = queue.take(1).await;
    reader.consumers_until("another user's channel", |all| all[0].activity == Activity::Holding).await;
    manage(Method::DELETE, format!("users/{user}"), json!({})).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pattern_that_matches_nothing_brings_a_warning() {
    let reading = Reader::new(source(json!({"queue_pattern": unique("typo")}))).read().await;
    assert_mentions(&reading.warnings.concat(), "no queue matches");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_channel_holds_its_unacknowledged_messages_and_counts_what_it_takes() {
    let (queue, other) = (Queue::new(Broker::RabbitMq).await, Queue::new(Broker::RabbitMq).await);
    let (worker, stranger) = (Client::named("host-a").await, Client::named("host-b").await);
    let _subscriptions = (worker.consume(&queue, "tag-a").await, stranger.consume(&other, "tag-b").await);
    let mut reader = Reader::new(queue.source());
    let mut shows = async |activity, takes| {
        let expected = |all: &[Consumer]| matches!(all, [only] if (only.activity, only.takes, only.name.as_deref()) == (activity, takes, Some("host-a tag-a")));
        reader.consumers_until(&format!("{activity:?} after {takes:?}"), expected).await.remove(0)
    };
    fill(&queue, 2).await;
    assert!(shows(Activity::Holding, Some(1)).await.address.is_some());
    worker.channel.basic_ack(1, Default::default()).await.unwrap();
    shows(Activity::Holding, Some(2)).await;
    worker.channel.basic_ack(2, Default::default()).await.unwrap();
    shows(Activity::Empty, Some(2)).await;
    assert_eq!(Reader::new(without_management(queue.source())).0.consumers().await, []);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_channels_of_matching_queues_are_found_beyond_the_first_page() {
    let (client, classic) = (Client::new().await, Queue::new(Broker::RabbitMq).await);
    let quorum = client.queue(durable(), of_type("quorum")).await;
    let mut subscriptions = Vec::new();
    for _ in 0..510 {
        let channel = client.connection.create_channel().await.unwrap();
        let consumer = channel.basic_consume(classic.name().into(), "".into(), Default::default(), Default::default());
        subscriptions.push((consumer.await.unwrap(), channel));
    }
    fill(&quorum, 1).await;
    let _held = quorum.take(1).await;

    let mut reader = Reader::new(source(json!({"queue_pattern": format!("^({}|{})$", classic.name(), quorum.name())})));
    let count = |all: &[Consumer], activity| all.iter().filter(|consumer| consumer.activity == activity).count();
    reader
        .consumers_until("every channel", |all| {
            (count(all, Activity::Empty), count(all, Activity::Holding)) == (510, 1)
        })
        .await;
}
