//! One queue, as the management API describes it.

use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::Value;

/// The fields of [`Details`], for the API's `columns` parameter.
pub(super) const COLUMNS: &str = "name,vhost,type,auto_delete,exclusive,arguments,effective_policy_definition,\
    consumers,messages_ready,messages_unacknowledged,message_stats";

/// A message that lives no longer than this may expire while the first worker starts.
const SHORT_TTL_MS: u64 = 5_000;

/// A new queue has no counts for some seconds, and a broker with its statistics off never has them.
#[derive(Clone, Deserialize)]
pub(super) struct Details {
    pub name: String,
    pub vhost: String,
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(default)]
    auto_delete: bool,
    #[serde(default)]
    pub exclusive: bool,
    #[serde(default)]
    arguments: Value,
    #[serde(default)]
    effective_policy_definition: Value,
    #[serde(default, deserialize_with = "if_known")]
    pub consumers: Option<u32>,
    #[serde(default, deserialize_with = "if_known")]
    pub messages_ready: Option<u64>,
    #[serde(default, deserialize_with = "if_known")]
    pub messages_unacknowledged: Option<u64>,
    #[serde(default, deserialize_with = "if_known")]
    pub message_stats: Option<Counters>,
}

/// The API writes what it does not know as "" or "unknown", and one such queue must not hide the rest.
fn if_known<'de, D: Deserializer<'de>, T: DeserializeOwned>(field: D) -> Result<Option<T>, D::Error> {
    Ok(T::deserialize(Value::deserialize(field)?).ok())
}

/// A counter is left out until it first moves.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub(super) struct Counters {
    pub publish: u64,
    ack: u64,
    deliver_no_ack: u64,
    get_no_ack: u64,
}

impl Counters {
    pub fn completed(self) -> u64 {
        self.ack.saturating_add(self.deliver_no_ack).saturating_add(self.get_no_ack)
    }
}

impl Details {
    pub fn is_stream(&self) -> bool {
        self.kind.as_deref() == Some("stream")
    }

    /// Whether most of its messages went out with no acknowledgement asked for. A job in hand then shows nowhere.
    /// The counters never fall, so one such fetch by an operator must not decide it.
    pub fn hides_jobs(&self) -> bool {
        self.message_stats.is_some_and(|counters| counters.completed() - counters.ack > counters.ack)
    }

    pub fn feeds_one_consumer(&self) -> bool {
        self.exclusive || self.arguments["x-single-active-consumer"] == true
    }

    /// How the queue would lose messages if it had no consumer.
    pub fn needs_consumer(&self) -> Option<&'static str> {
        if self.exclusive {
            Some("is exclusive, and would vanish with its worker")
        } else if self.auto_delete {
            Some("is auto-delete, and would vanish with its last consumer")
        } else if self.setting("expires").is_some() {
            Some("expires when it is unused")
        } else if self.setting("message-ttl").is_some_and(|ttl| ttl <= SHORT_TTL_MS) {
            Some("has a message TTL so short that messages could expire while a worker starts")
        } else {
            None
        }
    }

    /// Where both an argument and a policy set a limit, the lower applies.
    fn setting(&self, name: &str) -> Option<u64> {
        let values = [&self.arguments[format!("x-{name}")], &self.effective_policy_definition[name]];
        values.into_iter().filter_map(Value::as_u64).min()
    }
}
