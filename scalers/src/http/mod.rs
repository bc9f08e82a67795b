//! Any queue whose counts are served as JSON.

use serde_json::Value;
use tokio::time::Instant;

use crate::{
    InvalidSource, Reading, Secret, address, async_trait,
    json_api::JsonApi,
    probe::{Fault, Probe},
};

const REPLY_LIMIT_MIB: usize = 1;

/// Counts in a JSON document that is fetched with GET.
#[derive(Clone, Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpConfig {
    /// The document's `http://` or `https://` URL. A `user:password@` in it is sent as basic authentication.
    pub url: Secret,
    /// JSON pointer to the number of waiting messages, such as `/queues/emails/waiting`.
    pub pointer: String,
    /// JSON pointer to the number of messages that workers have taken and not finished.
    pub in_flight_pointer: Option<String>,
    /// JSON pointer to a running total of the messages that arrived.
    pub arrived_pointer: Option<String>,
    /// JSON pointer to a running total of the messages that were finished.
    pub completed_pointer: Option<String>,
}

impl HttpConfig {
    pub(crate) fn probe(&self) -> Result<impl Probe + use<>, InvalidSource> {
        let url = address::parse_http("url", self.url.expose())?;
        for (key, pointer) in [
            ("pointer", Some(&self.pointer)),
            ("in_flight_pointer", self.in_flight_pointer.as_ref()),
            ("arrived_pointer", self.arrived_pointer.as_ref()),
            ("completed_pointer", self.completed_pointer.as_ref()),
        ] {
            if pointer.is_some_and(|pointer| !pointer.is_empty() && !pointer.starts_with('/')) {
                let problem = format!("`{key}` must be a JSON pointer, which starts with a slash: /queue/waiting");
                return Err(InvalidSource::new(key, problem));
            }
        }
        Ok(HttpProbe { api: JsonApi::new(url, REPLY_LIMIT_MIB), config: self.clone() })
    }
}

struct HttpProbe {
    api: JsonApi,
    config: HttpConfig,
}

#[async_trait]
impl Probe for HttpProbe {
    fn place(&self) -> String {
        format!("the HTTP source at {}", self.api.host_and_port())
    }

    async fn probe(&mut self, _deadline: Instant) -> Result<Reading, Fault> {
        let document = self.api.get().await?.ok_or_else(|| Fault::new("it answered 404 Not Found", "Check `url`"))?;
        let mut warnings = Vec::new();
        let mut optional = |pointer: &Option<String>| {
            count(&document, pointer.as_ref()?).map_err(|fault| warnings.push(fault.to_string())).ok()
        };
        Ok(Reading {
            waiting: count(&document, &self.config.pointer)?,
            in_flight: optional(&self.config.in_flight_pointer),
            arrived: optional(&self.config.arrived_pointer),
            completed: optional(&self.config.completed_pointer),
            warnings,
            ..Reading::default()
        })
    }
}

/// Takes `7`, `7.0` and `"7"` alike: metrics APIs use all three.
fn count(document: &Value, pointer: &str) -> Result<u64, Fault> {
    let number = match document.pointer(pointer) {
        Some(Value::String(text)) => text.trim().parse().ok(),
        value => value.and_then(Value::as_f64),
    };
    let count = number.filter(|number| number.is_finite() && *number >= 0.0).map(|number| number.ceil() as u64);
    count.ok_or_else(|| Fault::new(format!("the reply has no count at {pointer:?}"), "Point at a number of 0 or more"))
}
