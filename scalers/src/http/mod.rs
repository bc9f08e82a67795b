//! Any queue whose counts are served as JSON.

use std::{collections::BTreeMap, path::PathBuf};

use serde_json::Value;
use tokio::time::Instant;

use crate::{
    InvalidSource, Reading, Secret, async_trait, count,
    json_api::JsonApi,
    probe::{Fault, Probe},
};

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
    /// Headers to send. Their values are treated as secrets.
    #[serde(default)]
    pub headers: BTreeMap<String, Secret>,
    /// Sent as `Authorization: Bearer`.
    pub token: Option<Secret>,
    /// A PEM file of the certificate authorities to trust. Default: the system's.
    pub ca_file: Option<PathBuf>,
    /// A PEM file with the client's certificate, for mutual TLS.
    pub cert_file: Option<PathBuf>,
    /// A PEM file with that certificate's private key.
    pub key_file: Option<PathBuf>,
}

impl HttpConfig {
    pub(crate) fn probe(&self) -> Result<impl Probe + use<>, InvalidSource> {
        let tls = [&self.ca_file, &self.cert_file, &self.key_file];
        let api = JsonApi::configured(&self.url, self.token.as_ref(), &self.headers, tls)?;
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
        Ok(HttpProbe { api, config: self.clone() })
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
    let count = match document.pointer(pointer) {
        Some(Value::String(text)) => count::parse(text),
        value => value.and_then(Value::as_f64).and_then(count::of),
    };
    count.ok_or_else(|| Fault::new(format!("the reply has no count at {pointer:?}"), "Point at a number of 0 or more"))
}
