//! Kafka: a consumer group's lag, read from outside the group.

mod client;
mod group;
mod lag;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use rdkafka::{ClientConfig, error::KafkaError, types::RDKafkaConfRes};
use tokio::sync::Mutex;

use self::{client::Client, lag::Lag};
use crate::{
    InvalidSource, Reading, Secret, async_trait,
    error::named,
    probe::{Fault, Probe},
};

/// The lag of a Kafka consumer group.
#[derive(Clone, Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KafkaConfig {
    /// Bootstrap servers as `host:port`: a list, or comma-separated.
    pub brokers: Vec<String>,
    /// The workers' consumer group.
    pub group: String,
    /// The topic that the workers read, or a list of topics.
    pub topic: Vec<String>,
    /// The workers' `auto.offset.reset`. Unless it is `earliest`, one worker stays while a partition has no commit.
    pub offset_reset: Option<OffsetReset>,
    /// librdkafka settings, such as `security.protocol` and `sasl.password`.
    #[serde(default)]
    pub properties: BTreeMap<String, Secret>,
}

/// Where a worker starts in a partition for which its group has no commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OffsetReset {
    /// At the oldest record.
    Earliest,
    /// After the newest record. This is the default of Kafka clients.
    Latest,
}

/// Properties that the user may not set, and why.
const RESERVED: [(&str, &str); 6] = [
    ("bootstrap.servers", "use `brokers`"),
    ("metadata.broker.list", "use `brokers`"),
    ("group.id", "use `group`"),
    ("auto.offset.reset", "use `offset_reset`"),
    ("enable.auto.commit", "reading never commits"),
    ("allow.auto.create.topics", "reading never creates a topic"),
];

impl KafkaConfig {
    pub(crate) fn probe(&self) -> Result<impl Probe + use<>, InvalidSource> {
        let brokers = Vec::from_iter(split("brokers", &self.brokers)?).join(",");
        if brokers.contains('@') {
            return Err(InvalidSource::new("brokers", "`brokers` takes host:port; a login goes in `properties`"));
        }
        let topics = split("topic", &self.topic)?;
        let is_legal =
            |topic: &str| topic.len() < 250 && topic.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        if let Some(topic) = topics.iter().find(|topic| !is_legal(topic)) {
            let problem =
                format!("{topic:?} is not a topic name, which has up to 249 letters, digits, `.`, `_` and `-`");
            return Err(InvalidSource::new("topic", problem));
        }
        let group = named("group", &self.group)?;
        let config = self.client_config(&brokers)?;
        let reader = Reader { config, group, topics, lag: Lag::new(self.offset_reset), client: None };
        Ok(KafkaProbe { brokers, reader: Arc::new(Mutex::new(reader)) })
    }

    fn client_config(&self, brokers: &str) -> Result<ClientConfig, InvalidSource> {
        if let Some((name, why)) = RESERVED.iter().find(|(name, _)| self.properties.contains_key(*name)) {
            return Err(InvalidSource::new("properties", format!("remove the property `{name}`: {why}")));
        }
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", brokers)
            .set("group.id", &self.group)
            .set("enable.auto.commit", "false")
            .set("allow.auto.create.topics", "false")
            .set("client.id", "tidegate")
            .set("enable.metrics.push", "false")
            .set("reconnect.backoff.ms", "250")
            .set("reconnect.backoff.max.ms", "1000")
            // Drop a connection that hangs, as a reading would, rather than after a minute.
            .set("socket.timeout.ms", "10000")
            // An open transaction must not put the end of a partition behind the group's commit.
            .set("isolation.level", "read_uncommitted");
        for (name, value) in &self.properties {
            config.set(name, value.expose());
        }
        // librdkafka's own message would quote the value.
        let problem = match config.create_native_config() {
            Ok(_) => return Ok(config),
            Err(KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, _, name, _)) => {
                format!("librdkafka has no property `{name}`; see its CONFIGURATION.md, since Java's names differ")
            }
            Err(KafkaError::ClientConfig(_, _, name, _)) => {
                format!("this build of librdkafka does not accept the value of `{name}`; see its CONFIGURATION.md")
            }
            Err(_) => "a Kafka setting holds a NUL character".into(),
        };
        Err(InvalidSource::new("properties", problem))
    }
}

/// The distinct names in a list whose items may be comma-separated.
fn split(key: &'static str, items: &[String]) -> Result<BTreeSet<String>, InvalidSource> {
    items.join(",").split(',').map(|name| named(key, name.trim())).collect()
}

struct KafkaProbe {
    brokers: String,
    /// Shared with the blocking thread, which may outlast a reading that was cancelled.
    reader: Arc<Mutex<Reader>>,
}

/// The blocking side: every librdkafka query blocks.
struct Reader {
    config: ClientConfig,
    group: String,
    topics: BTreeSet<String>,
    lag: Lag,
    /// Kept through failures, since librdkafka reconnects by itself.
    client: Option<Client>,
}

impl Reader {
    fn read(&mut self, deadline: Instant) -> Result<Reading, Fault> {
        let client = match &mut self.client {
            Some(client) => client,
            None => self.client.insert(Client::new(&self.config)?),
        };
        let offsets = client.offsets(&self.topics, deadline)?;
        let members = client.members(&self.group, deadline);
        let mut reading = self.lag.reading(&offsets.partitions, members.as_ref(), Instant::now());
        reading
            .warnings
            .extend(offsets.missing_topics.iter().map(|topic| format!("the topic {topic:?} does not exist")));
        Ok(reading)
    }
}

#[async_trait]
impl Probe for KafkaProbe {
    fn place(&self) -> String {
        format!("Kafka at {}", self.brokers)
    }

    async fn probe(&mut self, deadline: tokio::time::Instant) -> Result<Reading, Fault> {
        // Stop a little early, to report librdkafka's cause rather than a bare timeout.
        let deadline = deadline.into_std() - Duration::from_millis(750);
        let mut reader = self.reader.clone().lock_owned().await;
        let outcome = tokio::task::spawn_blocking(move || reader.read(deadline)).await;
        outcome.unwrap_or_else(|_| Err(Fault::new("the client failed on the broker's reply", "See the log")))
    }
}

impl Drop for KafkaProbe {
    fn drop(&mut self) {
        // Closing the client blocks. If a reading holds it, that reading's thread closes it.
        let client = self.reader.try_lock().ok().and_then(|mut reader| reader.client.take());
        if let (Some(client), Ok(runtime)) = (client, tokio::runtime::Handle::try_current()) {
            runtime.spawn_blocking(move || drop(client));
        }
    }
}
