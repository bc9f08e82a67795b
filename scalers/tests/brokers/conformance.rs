//! What every scaler must do, each against its real server.

use serde_json::{Value, json};
use testkit::{Broker, PATIENCE, Proxy, Queue, servers};
use tokio::time::timeout;
use url::Url;

use crate::support::{Reader, SECRET, assert_mentions, fill, with};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Native(Broker),
    /// The HTTP scaler, reading a queue through RabbitMQ's management API.
    Http,
}

impl Kind {
    fn shows_in_flight(self) -> bool {
        !matches!(self, Self::Native(Broker::RedisList | Broker::Kafka))
    }

    fn has_counters(self) -> bool {
        !matches!(self, Self::Native(Broker::RedisList | Broker::Sqs))
    }
}

struct Subject {
    kind: Kind,
    queue: Queue,
    proxy: Proxy,
    source: Value,
    reader: Reader,
}

impl Subject {
    async fn new(kind: Kind) -> Self {
        let queue = Queue::new(if let Kind::Native(broker) = kind { broker } else { Broker::RabbitMq }).await;
        let (proxy, source) = if kind == Kind::Http { http_source(&queue).await } else { queue.proxied().await };
        Self { kind, queue, proxy, reader: Reader::new(source.clone()), source }
    }

    /// Only the HTTP subject may take a while: the document that it reads trails the queue.
    async fn assert_waiting(&mut self, expected: u64) {
        if self.kind == Kind::Http {
            self.reader.settles(|reading| reading.waiting, expected).await;
        }
        assert_eq!(self.reader.read().await.waiting, expected);
    }

    async fn handle(&self, count: u16) {
        self.queue.take(count).await.ack().await;
    }
}

async fn http_source(queue: &Queue) -> (Proxy, Value) {
    let (proxy, api) = Proxy::for_url(&servers::rabbitmq_management_url()).await;
    let login = Url::parse(&servers::rabbitmq_url()).unwrap();
    let mut url = Url::parse(&format!("{api}/api/queues/%2F/{}", queue.name())).unwrap();
    url.set_username(login.username()).and(url.set_password(login.password())).unwrap();
    let source = json!({
        "type": "http", "url": url.as_str(), "pointer": "/messages_ready", "in_flight_pointer": "/messages_unacknowledged",
        "arrived_pointer": "/message_stats/publish", "completed_pointer": "/message_stats/ack",
    });
    (proxy, source)
}

async fn an_empty_queue_reads_zero_and_may_sleep(mut subject: Subject) {
    subject.assert_waiting(0).await;
    assert_eq!(subject.reader.read().await.needs_consumer, None);
}

async fn published_messages_wait_until_they_are_handled(mut subject: Subject) {
    fill(&subject.queue, 17).await;
    subject.assert_waiting(17).await;
    subject.handle(17).await;
    subject.assert_waiting(0).await;
}

async fn taken_messages_are_in_flight_or_unknown(mut subject: Subject) {
    let known = |count| subject.kind.shows_in_flight().then_some(count);
    // Kafka shows a record as waiting until it is committed.
    let waiting = if subject.kind == Kind::Native(Broker::Kafka) { 8 } else { 5 };
    fill(&subject.queue, 8).await;
    let held = subject.queue.take(3).await;
    subject.reader.settles(|reading| (reading.waiting, reading.in_flight), (waiting, known(3))).await;
    held.ack().await;
    subject.reader.settles(|reading| (reading.waiting, reading.in_flight), (5, known(0))).await;
}

async fn counters_follow_arrivals_and_completions_or_are_unknown(mut subject: Subject) {
    let known = |count| subject.kind.has_counters().then_some(count);
    subject.reader.until("a first reading", |_| true).await;
    fill(&subject.queue, 4).await;
    subject.handle(1).await;
    subject.reader.settles(|reading| (reading.arrived, reading.completed), (known(4), known(1))).await;
    fill(&subject.queue, 6).await;
    subject.handle(7).await;
    subject.reader.settles(|reading| (reading.arrived, reading.completed), (known(10), known(8))).await;
}

async fn reading_leaves_every_message_for_the_workers(mut subject: Subject) {
    fill(&subject.queue, 6).await;
    for _ in 0..5 {
        subject.assert_waiting(6).await;
    }
    let reading = subject.reader.read().await;
    for count in [reading.in_flight, reading.completed, reading.consumers.map(u64::from)] {
        assert!(matches!(count, None | Some(0)), "{reading:?}");
    }
    // Closing the client must not commit or acknowledge anything either.
    subject.reader = Reader::new(subject.source.clone());
    subject.assert_waiting(6).await;
    subject.handle(6).await;
}

async fn an_unreachable_server_is_a_steady_error_without_the_secret(subject: Subject) {
    let mut source = subject.source;
    let mut address = subject.proxy.address();
    if let Some(key) = ["url", "queue_url"].into_iter().find(|key| source[key].is_string()) {
        let mut url = Url::parse(source[key].as_str().unwrap()).unwrap();
        url.set_username("me")
            .and(url.set_password(Some(SECRET)))
            .and(url.set_port(Some(servers::free_port())))
            .unwrap();
        address = format!("127.0.0.1:{}", url.port().unwrap());
        source = with(source, json!({key: url.as_str(), "endpoint": null}));
    } else {
        subject.proxy.cut();
        source["properties"] = json!({
            "security.protocol": "sasl_plaintext", "sasl.mechanism": "PLAIN", "sasl.username": "me", "sasl.password": SECRET,
        });
    }
    let mut reader = Reader::new(source);
    let error = reader.error().await;
    assert_mentions(&error, &address);
    assert_mentions(&error, "running");
    assert_eq!(reader.error().await, error);
}

async fn it_recovers_after_the_connection_is_cut(subject: Subject) {
    recovers(subject, Proxy::cut).await;
}

async fn it_gives_up_on_a_hung_server_and_recovers(subject: Subject) {
    recovers(subject, Proxy::freeze).await;
}

async fn recovers(mut subject: Subject, outage: fn(&Proxy)) {
    subject.assert_waiting(0).await;
    outage(&subject.proxy);
    fill(&subject.queue, 3).await;
    // Once on the open connection, and once on a new one.
    for _ in 0..2 {
        let error = timeout(PATIENCE, subject.reader.error()).await.expect("the reading to end");
        assert_mentions(&error, &subject.proxy.address());
    }
    subject.proxy.restore();
    subject.reader.settles(|reading| reading.waiting, 3).await;
}

macro_rules! suite {
    ($($module:ident: $kind:expr,)*) => {$(
        mod $module {
            use super::*;
            suite!(@cases $kind;
                an_empty_queue_reads_zero_and_may_sleep
                published_messages_wait_until_they_are_handled
                taken_messages_are_in_flight_or_unknown
                counters_follow_arrivals_and_completions_or_are_unknown
                reading_leaves_every_message_for_the_workers
                an_unreachable_server_is_a_steady_error_without_the_secret
                it_recovers_after_the_connection_is_cut
                it_gives_up_on_a_hung_server_and_recovers
            );
        }
    )*};
    (@cases $kind:expr; $($case:ident)*) => {$(
        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        async fn $case() {
            super::$case(Subject::new($kind).await).await;
        }
    )*};
}

suite! {
    http: Kind::Http,
    kafka: Kind::Native(Broker::Kafka),
    rabbitmq: Kind::Native(Broker::RabbitMq),
    redis_list: Kind::Native(Broker::RedisList),
    redis_stream: Kind::Native(Broker::RedisStream),
    sqs: Kind::Native(Broker::Sqs),
}
