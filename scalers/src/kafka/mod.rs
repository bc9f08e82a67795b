//! Kafka: a consumer group's lag, read from outside the group.

mod client;
mod cluster;
mod commits;
mod fault;
mod group;
mod hollows;
mod lag;
mod login;
mod peek;
mod probe;
mod progress;
mod reader;
mod watch;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use rdkafka::{ClientConfig, error::KafkaError, types::RDKafkaConfRes};

pub use self::login::{MskIam, Oauth};
use self::{
    cluster::Cluster,
    lag::Lag,
    login::Login,
    probe::KafkaProbe,
    reader::{Reader, Selection},
};
use crate::{
    InvalidSource, Secret,
    error::{named, pattern},
    probe::Probe,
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
    #[serde(default)]
    pub topic: Vec<String>,
    /// Instead of `topic`: a regular expression that the whole of a topic's name must match.
    pub topic_pattern: Option<String>,
    /// The workers' `auto.offset.reset`. Unless it is `earliest`, one worker stays while a partition has no commit.
    pub offset_reset: Option<OffsetReset>,
    /// How long a consumer may hold waiting records without a commit before its partition is stuck. Default: `90s`.
    pub stuck_after: Option<String>,
    /// Log in with SASL OAUTHBEARER.
    pub oauth: Option<Oauth>,
    /// Log in to Amazon MSK with IAM.
    pub msk_iam: Option<MskIam>,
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

/// Three times the period of a group that commits every 30 s.
const STUCK_AFTER: Duration = Duration::from_secs(90);

/// Properties that the user may not set, and why.
const RESERVED: [(&str, &str); 9] = [
    ("bootstrap.servers", "use `brokers`"),
    ("metadata.broker.list", "use `brokers`"),
    ("group.id", "use `group`"),
    ("auto.offset.reset", "use `offset_reset`"),
    ("enable.auto.commit", "reading never commits"),
    ("allow.auto.create.topics", "reading never creates a topic"),
    ("sasl.oauthbearer.method", "use `oauth`"),
    ("sasl.oauthbearer.token.endpoint.url", "use `oauth`"),
    ("sasl.oauthbearer.client.id", "use `oauth`"),
];

impl KafkaConfig {
    pub(crate) fn probe(&self) -> Result<impl Probe + use<>, InvalidSource> {
        let brokers = Vec::from_iter(split("brokers", &self.brokers)?).join(",");
        if brokers.contains('@') {
            return Err(InvalidSource::new("brokers", "`brokers` takes host:port; a login goes in `properties`"));
        }
        let selection = self.selection()?;
        let group = named("group", &self.group)?;
        let lag = Lag::new(self.offset_reset, self.stuck_after()?);
        let login = self.login()?;
        let config = self.client_config(&brokers, login.is_some())?;
        let reads_aborted = self.property("isolation.level").is_some_and(|level| level == "read_uncommitted");
        let cluster = Cluster::shared((brokers.clone(), self.properties.clone(), login), config, &group, reads_aborted);
        Ok(KafkaProbe::new(brokers, cluster.clone(), Reader::new(cluster, group, selection, lag)))
    }

    fn property(&self, name: &str) -> Option<String> {
        self.properties.get(name).map(|value| value.expose().to_lowercase())
    }

    fn selection(&self) -> Result<Selection, InvalidSource> {
        match (&self.topic[..], &self.topic_pattern) {
            ([], None) => Err(InvalidSource::new("topic", "a Kafka source needs `topic` or `topic_pattern`")),
            (_, None) => topic_names(&self.topic).map(Selection::Names),
            ([], Some(text)) => {
                // On its own first: `a)(b` would pass once it is wrapped.
                pattern("topic_pattern", text)?;
                pattern("topic_pattern", &format!("^(?:{text})$")).map(Selection::Pattern)
            }
            _ => Err(InvalidSource::new("topic_pattern", "give `topic` or `topic_pattern`, not both")),
        }
    }

    fn stuck_after(&self) -> Result<Duration, InvalidSource> {
        let Some(text) = &self.stuck_after else { return Ok(STUCK_AFTER) };
        let time = humantime::parse_duration(text).ok().filter(|time| !time.is_zero());
        time.ok_or_else(|| InvalidSource::new("stuck_after", "`stuck_after` must be a time above zero, such as 10m"))
    }

    fn login(&self) -> Result<Option<Login>, InvalidSource> {
        let mechanism = self.property("sasl.mechanism").or_else(|| self.property("sasl.mechanisms"));
        let login = match (&self.oauth, &self.msk_iam) {
            (Some(_), Some(_)) => return Err(InvalidSource::new("oauth", "give `oauth` or `msk_iam`, not both")),
            (Some(oauth), None) => Some(oauth.login()?),
            (None, msk) => msk.as_ref().map(MskIam::login).transpose()?,
        };
        // librdkafka would only warn, and connect without the login.
        let has_login = login.is_some() || mechanism.is_some() || self.properties.contains_key("sasl.username");
        let is_sasl = self.property("security.protocol").map_or(login.is_some(), |name| name.starts_with("sasl_"));
        let problem = match mechanism.map(|name| name == "oauthbearer") {
            Some(true) if login.is_none() => "OAUTHBEARER needs `oauth` or `msk_iam`, to say where tokens come from",
            Some(false) if login.is_some() => "remove `sasl.mechanism`: `oauth` and `msk_iam` use OAUTHBEARER",
            _ if has_login && !is_sasl => "a SASL login needs `security.protocol` to be sasl_ssl or sasl_plaintext",
            _ => return Ok(login),
        };
        Err(InvalidSource::new("properties", problem))
    }

    fn client_config(&self, brokers: &str, has_tokens: bool) -> Result<ClientConfig, InvalidSource> {
        if let Some((name, why)) = RESERVED.iter().find(|(name, _)| self.properties.contains_key(*name)) {
            return Err(InvalidSource::new("properties", format!("remove the property `{name}`: {why}")));
        }
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", brokers)
            .set("enable.auto.commit", "false")
            .set("enable.auto.offset.store", "false")
            .set("socket.nagle.disable", "true")
            .set("allow.auto.create.topics", "false")
            .set("client.id", "tidegate")
            .set("enable.metrics.push", "false")
            .set("reconnect.backoff.ms", "250")
            .set("reconnect.backoff.max.ms", "1000")
            // Drop a connection that hangs, as a reading would, rather than after a minute.
            .set("socket.timeout.ms", "10000");
        if has_tokens {
            config.set("security.protocol", "sasl_ssl").set("sasl.mechanism", "OAUTHBEARER");
        }
        for (name, value) in &self.properties {
            config.set(name, value.expose());
        }
        // An open transaction must not put the end of a partition behind the group's commit.
        config.set("isolation.level", "read_uncommitted");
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

fn topic_names(items: &[String]) -> Result<BTreeSet<String>, InvalidSource> {
    let topics = split("topic", items)?;
    let is_legal =
        |topic: &str| topic.len() < 250 && topic.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    let Some(topic) = topics.iter().find(|topic| !is_legal(topic)) else { return Ok(topics) };
    let rule = "which has up to 249 letters, digits, `.`, `_` and `-`; a regular expression goes in `topic_pattern`";
    Err(InvalidSource::new("topic", format!("{topic:?} is not a topic name, {rule}")))
}
