//! The queries to the cluster. The consumer that makes them never subscribes, so it never joins the group.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::{Duration, Instant},
};

use rdkafka::{
    ClientConfig, ClientContext, Offset, TopicPartitionList,
    config::RDKafkaLogLevel,
    consumer::{BaseConsumer, Consumer, ConsumerContext},
    error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code},
};

use super::{
    group::Members,
    lag::{Partition, PartitionId},
};
use crate::probe::Fault;

/// Describing a group asks every broker, so one that is down makes it wait. The lag does without it.
const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(1);
const DESCRIBE_PAUSE: Duration = Duration::from_secs(15);

pub(super) struct Offsets {
    pub partitions: BTreeMap<PartitionId, Partition>,
    pub missing_topics: Vec<String>,
}

pub(super) struct Client {
    consumer: BaseConsumer<Quiet>,
    /// Why connections fail. A query only times out, and librdkafka does not repeat the cause each time.
    connection_fault: Option<Fault>,
    describe_after: Instant,
}

impl Client {
    pub fn new(config: &ClientConfig) -> Result<Self, Fault> {
        let consumer = config.create_with_context(Quiet).map_err(|error| {
            let cause = if let KafkaError::ClientCreation(cause) = error { cause } else { "bad settings".into() };
            Fault::new(format!("the client cannot start: {cause}"), "Check `properties`")
        })?;
        Ok(Self { consumer, connection_fault: None, describe_after: Instant::now() })
    }

    pub fn offsets(&mut self, topics: &BTreeSet<String>, deadline: Instant) -> Result<Offsets, Fault> {
        let outcome = self.query(topics, deadline);
        self.drain_events();
        if outcome.is_ok() {
            self.connection_fault = None;
        }
        outcome.map_err(|error| self.explain(&error)).and_then(|offsets| match &offsets.missing_topics[..] {
            [topic, ..] if offsets.partitions.is_empty() => {
                Err(Fault::new(format!("the topic {topic:?} does not exist"), "Create it, or correct `topic`"))
            }
            _ => Ok(offsets),
        })
    }

    /// `None` where the cluster will not say.
    pub fn members(&mut self, group: &str, deadline: Instant) -> Option<Members> {
        if Instant::now() < self.describe_after {
            return None;
        }
        let list = self.consumer.fetch_group_list(Some(group), left(deadline).min(DESCRIBE_TIMEOUT));
        let list = list.inspect_err(|_| self.describe_after = Instant::now() + DESCRIBE_PAUSE).ok()?;
        list.groups().iter().find(|info| info.name() == group).map_or(Some(Members::default()), Members::of)
    }

    fn query(&self, topics: &BTreeSet<String>, deadline: Instant) -> KafkaResult<Offsets> {
        let mut offsets = Offsets { partitions: BTreeMap::new(), missing_topics: Vec::new() };
        let mut ids = Vec::new();
        for name in topics {
            for topic in self.consumer.fetch_metadata(Some(name), left(deadline))?.topics() {
                match topic.error().map(Code::from) {
                    None => ids.extend(topic.partitions().iter().map(|partition| (name.clone(), partition.id()))),
                    Some(Code::UnknownTopicOrPartition | Code::UnknownTopic) => {
                        offsets.missing_topics.push(name.clone())
                    }
                    Some(code) => return Err(KafkaError::MetadataFetch(code)),
                }
            }
        }
        if ids.is_empty() {
            let unexplained = KafkaError::MetadataFetch(Code::LeaderNotAvailable);
            return if offsets.missing_topics.is_empty() { Err(unexplained) } else { Ok(offsets) };
        }

        // Commits are read first and ends last, so a busy group never appears to be ahead of its log.
        let commits = by_partition(&self.consumer.committed_offsets(list(&ids, Offset::Invalid)?, left(deadline))?)?;
        let starts = by_partition(&self.consumer.offsets_for_times(list(&ids, Offset::Beginning)?, left(deadline))?)?;
        let ends = by_partition(&self.consumer.offsets_for_times(list(&ids, Offset::End)?, left(deadline))?)?;
        for id in ids {
            let (Some(&start), Some(&end)) = (starts.get(&id), ends.get(&id)) else {
                return Err(KafkaError::OffsetFetch(Code::LeaderNotAvailable));
            };
            let partition = Partition { start, end, commit: commits.get(&id).copied() };
            offsets.partitions.insert(id, partition);
        }
        Ok(offsets)
    }

    /// Events pile up unless they are polled, and they alone tell a refused login from a dead broker.
    fn drain_events(&mut self) {
        while let Some(Err(error)) = self.consumer.poll(Duration::from_millis(1)) {
            let (cause, advice) = match error.rdkafka_error_code() {
                Some(Code::Authentication) => ("the login was refused", "Check the `sasl.*` settings in `properties`"),
                Some(Code::SSL) => {
                    ("the TLS handshake failed", "Check `security.protocol` and `ssl.*` in `properties`")
                }
                Some(Code::Resolve) => ("a broker's name does not resolve", CHECK_ADDRESSES),
                _ => continue,
            };
            self.connection_fault = Some(Fault::new(cause, advice));
        }
    }

    fn explain(&self, error: &KafkaError) -> Fault {
        match error.rdkafka_error_code() {
            Some(Code::TopicAuthorizationFailed) => Fault::new("access to a topic was denied", "Allow Describe on it"),
            Some(Code::GroupAuthorizationFailed) => {
                Fault::new("access to the group was denied", "Allow Describe on it")
            }
            // Which of these an outage gives is a matter of timing, so they share one text.
            Some(
                Code::BrokerTransportFailure
                | Code::AllBrokersDown
                | Code::OperationTimedOut
                | Code::TimedOutQueue
                | Code::WaitingForCoordinator,
            ) => {
                self.connection_fault.clone().unwrap_or_else(|| Fault::new("a broker does not answer", CHECK_ADDRESSES))
            }
            _ => Fault::new(error.to_string(), "If this lasts, check the health of the cluster"),
        }
    }
}

const CHECK_ADDRESSES: &str =
    "Check `brokers` and `security.protocol`, and that the brokers are running at the addresses that they advertise";

/// Never zero, which librdkafka takes for "no timeout" in places.
fn left(deadline: Instant) -> Duration {
    deadline.saturating_duration_since(Instant::now()).max(Duration::from_millis(1))
}

fn list(ids: &[PartitionId], offset: Offset) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::with_capacity(ids.len());
    for (topic, partition) in ids {
        list.add_partition(topic, *partition).set_offset(offset)?;
    }
    Ok(list)
}

/// The offsets in a reply. A partition that has none is left out; one that has an error fails the reading.
fn by_partition(reply: &TopicPartitionList) -> KafkaResult<HashMap<PartitionId, u64>> {
    let mut offsets = HashMap::new();
    for element in reply.elements() {
        element.error()?;
        if let Offset::Offset(offset @ 0..) = element.offset() {
            offsets.insert((element.topic().to_owned(), element.partition()), offset as u64);
        }
    }
    Ok(offsets)
}

/// Keeps librdkafka's line for every failed connection out of the log: the reading's error says it once.
struct Quiet;

impl ClientContext for Quiet {
    fn log(&self, _level: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(facility, "librdkafka: {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        tracing::debug!(%error, "librdkafka: {reason}");
    }
}

impl ConsumerContext for Quiet {}
