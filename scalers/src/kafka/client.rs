//! One librdkafka client. It never subscribes, so it never joins a group.

use std::{
    collections::HashMap,
    error::Error,
    ops::Deref,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use rdkafka::{
    ClientConfig, ClientContext, Offset, TopicPartitionList,
    client::OAuthToken,
    config::RDKafkaLogLevel,
    consumer::{BaseConsumer, Consumer, ConsumerContext},
    error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code},
};

use super::{
    fault::{diagnose, explain},
    lag::PartitionId,
    login::Tokens,
};
use crate::{lock, probe::Fault};

/// An offset for each of some partitions.
pub(super) type Offsets = HashMap<PartitionId, u64>;

/// All that it takes to make a client of one cluster.
#[derive(Clone)]
pub(super) struct Connector {
    pub config: ClientConfig,
    pub tokens: Option<Arc<Tokens>>,
}

impl Connector {
    /// The same, for clients that fetch: they take little at a time, and report the end of a partition.
    pub fn fetching(&self, longest_wait: Duration) -> Self {
        let mut fetching = self.clone();
        (fetching.config)
            .set("fetch.wait.max.ms", longest_wait.as_millis().to_string())
            .set("fetch.min.bytes", "1")
            .set("max.partition.fetch.bytes", "16384")
            .set("queued.min.messages", "1")
            .set("fetch.queue.backoff.ms", "10")
            .set("enable.partition.eof", "true")
            .set("auto.offset.reset", "error");
        fetching
    }

    pub fn consumer(&self, group: &str) -> Result<BaseConsumer<Context>, Fault> {
        let context = Context { tokens: self.tokens.clone(), ..Context::default() };
        self.config.clone().set("group.id", group).create_with_context(context).map_err(|error| {
            let cause = if let KafkaError::ClientCreation(cause) = error { cause } else { "bad settings".into() };
            Fault::new(format!("the client cannot start: {cause}"), "Check `properties`")
        })
    }

    pub fn client(&self, group: &str) -> Result<Client, Fault> {
        Ok(Client(Some(self.consumer(group)?)))
    }
}

/// A consumer whose closing, which blocks, holds nobody up.
pub(super) struct Client(Option<BaseConsumer<Context>>);

impl Deref for Client {
    type Target = BaseConsumer<Context>;

    fn deref(&self) -> &Self::Target {
        self.0.as_ref().expect("taken only on drop")
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if let (Some(consumer), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn_blocking(move || drop(consumer));
        }
    }
}

impl Client {
    /// Closes it on this thread.
    pub fn close(mut self) {
        self.0 = None;
    }

    /// Runs a blocking query, and explains its failure.
    pub fn ask<T>(&self, query: impl FnOnce(&BaseConsumer<Context>) -> KafkaResult<T>) -> Result<T, Fault> {
        serve_events(self);
        let outcome = query(self);
        serve_events(self);
        let mut trouble = lock(&self.context().trouble);
        outcome.inspect(|_| *trouble = None).map_err(|error| explain(&error, trouble.clone()))
    }

    /// The commits of the group that this client was made for.
    pub fn commits(&self, ids: &[PartitionId], deadline: Instant) -> Result<Offsets, Fault> {
        let asked = ids.iter().map(|id| (id, Offset::Invalid));
        self.ask(|consumer| offsets(&consumer.committed_offsets(list(asked)?, left(deadline))?))
    }

    /// The beginning or the end of every one of these partitions, in one request to each broker.
    pub fn edges(&self, ids: &[PartitionId], edge: Offset, deadline: Instant) -> Result<Offsets, Fault> {
        if ids.is_empty() {
            return Ok(Offsets::new());
        }
        self.ask(|consumer| {
            let found = offsets(&consumer.offsets_for_times(list(ids.iter().map(|id| (id, edge)))?, left(deadline))?)?;
            let is_whole = ids.iter().all(|id| found.contains_key(id));
            is_whole.then_some(found).ok_or(KafkaError::OffsetFetch(Code::LeaderNotAvailable))
        })
    }
}

/// Events pile up unless they are polled, and a request for a token is one. True if a connection has failed.
pub(super) fn serve_events(consumer: &BaseConsumer<Context>) -> bool {
    let (events, mut was_cut) = (&consumer.context().events, false);
    loop {
        let before = events.load(Relaxed);
        match consumer.poll(Duration::ZERO) {
            Some(Err(error)) => {
                was_cut |=
                    matches!(error.rdkafka_error_code(), Some(Code::BrokerTransportFailure | Code::AllBrokersDown));
            }
            None if events.load(Relaxed) == before => return was_cut,
            _ => {}
        }
    }
}

/// Never zero, which librdkafka takes for "no timeout" in places.
pub(super) fn left(deadline: Instant) -> Duration {
    deadline.saturating_duration_since(Instant::now()).max(Duration::from_millis(1))
}

pub(super) fn list<'a>(items: impl Iterator<Item = (&'a PartitionId, Offset)>) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for ((topic, partition), offset) in items {
        list.add_partition(topic, *partition).set_offset(offset)?;
    }
    Ok(list)
}

/// The offsets in a reply. A partition that has none is left out; one that has an error fails the reading.
fn offsets(reply: &TopicPartitionList) -> KafkaResult<Offsets> {
    let mut offsets = Offsets::new();
    for element in reply.elements() {
        element.error()?;
        if let Offset::Offset(offset @ 0..) = element.offset() {
            offsets.insert((element.topic().to_owned(), element.partition()), offset as u64);
        }
    }
    Ok(offsets)
}

/// Keeps librdkafka's line for every failed connection out of the log: the reading's error says it once.
#[derive(Default)]
pub(super) struct Context {
    tokens: Option<Arc<Tokens>>,
    /// Counts the events that a poll handles without returning them.
    events: AtomicU64,
    /// Why connections fail. A query only times out, and librdkafka does not repeat the cause each time.
    trouble: Mutex<Option<Fault>>,
    most_fetches: AtomicU64,
}

impl Context {
    /// The most fetches that one broker has been sent, as of the last statistics.
    pub fn most_fetches(&self) -> u64 {
        self.most_fetches.load(Relaxed)
    }
}

/// The little that is needed of librdkafka's statistics, which are mostly about partitions.
#[derive(serde::Deserialize)]
struct Statistics {
    brokers: HashMap<String, BrokerStatistics>,
}

#[derive(serde::Deserialize)]
struct BrokerStatistics {
    req: HashMap<String, u64>,
}

impl ClientContext for Context {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    fn log(&self, _level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.events.fetch_add(1, Relaxed);
        tracing::debug!(facility, "librdkafka: {message}");
    }

    fn stats_raw(&self, statistics: &[u8]) {
        self.events.fetch_add(1, Relaxed);
        if let Ok(Statistics { brokers }) = serde_json::from_slice(statistics) {
            let most = brokers.values().filter_map(|broker| broker.req.get("Fetch").copied()).max();
            self.most_fetches.store(most.unwrap_or(0), Relaxed);
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        tracing::debug!(%error, "librdkafka: {reason}");
        if let Some(fault) = diagnose(error.rdkafka_error_code(), reason) {
            *lock(&self.trouble) = Some(fault);
        }
    }

    fn generate_oauth_token(&self, _config: Option<&str>) -> Result<OAuthToken, Box<dyn Error>> {
        self.events.fetch_add(1, Relaxed);
        Ok(self.tokens.as_ref().and_then(|tokens| tokens.current()).ok_or("there is no token")?)
    }
}

impl ConsumerContext for Context {}
