//! One number from a Prometheus query. It is a metric for a pool to follow, and no queue.

use std::{collections::BTreeMap, path::PathBuf};

use promql_parser::parser::{self, value::ValueType};
use serde::Deserialize;
use serde_json::Value;

use crate::{InvalidSource, ReadError, Secret, json_api::JsonApi, probe::Fault};

const LONGEST_QUERY: usize = 4096;
/// The parser recurses once for each.
const MOST_OPERATIONS: usize = 200;

/// A server and a query.
#[derive(Clone, Debug, PartialEq)]
pub struct PrometheusConfig {
    /// The server, without `/api/v1/query`.
    pub url: Secret,
    /// PromQL that gives one number.
    pub query: String,
    /// Sent as `Authorization: Bearer`.
    pub token: Option<Secret>,
    /// Headers to send.
    pub headers: BTreeMap<String, Secret>,
    /// The certificate authorities to trust.
    pub ca_file: Option<PathBuf>,
    /// The client's certificate.
    pub cert_file: Option<PathBuf>,
    /// Its private key.
    pub key_file: Option<PathBuf>,
}

impl PrometheusConfig {
    /// Checks the settings and the query. Nothing is contacted until the first reading.
    pub fn reader(&self) -> Result<Prometheus, InvalidSource> {
        check(&self.query).map_err(|problem| InvalidSource::new("query", problem))?;
        let tls = [&self.ca_file, &self.cert_file, &self.key_file];
        let mut api = JsonApi::configured(&self.url, self.token.as_ref(), &self.headers, tls)?;
        api.explains_refusals = true;
        Ok(Prometheus { api, query: self.query.clone() })
    }
}

fn check(query: &str) -> Result<(), String> {
    if query.len() > LONGEST_QUERY
        || query.matches(['(', '-', '+', '*', '/', '%', '^', '<', '>']).count() > MOST_OPERATIONS
    {
        return Err(format!(
            "the limit is {LONGEST_QUERY} bytes and {MOST_OPERATIONS} operations; use a recording rule"
        ));
    }
    match parser::parse(query).map_err(|cause| format!("not valid PromQL: {cause}"))?.value_type() {
        ValueType::Vector | ValueType::Scalar => Ok(()),
        _ => Err("must give one number, not a range or text; try rate(…) or avg_over_time(…)".into()),
    }
}

/// Reads one query.
pub struct Prometheus {
    api: JsonApi,
    query: String,
}

#[derive(Deserialize)]
struct Reply {
    #[serde(default)]
    data: Value,
    error: Option<String>,
}

impl Prometheus {
    /// The query's value now, within [`crate::READ_TIMEOUT`]. No series and NaN are errors, never zero.
    pub async fn read(&self) -> Result<f64, ReadError> {
        let reply = self.api.get_under(&["api", "v1", "query"], &[("query", &self.query)]).await;
        reply.and_then(value).map_err(|fault| {
            ReadError::new(format!("cannot read a query from Prometheus at {}: {fault}", self.api.host_and_port()))
        })
    }
}

fn value(reply: Option<Reply>) -> Result<f64, Fault> {
    let Reply { data, error } =
        reply.ok_or_else(|| Fault::new("it answered 404 Not Found", "Give `url` without /api/v1/query"))?;
    if let Some(error) = error {
        return Err(Fault::new(error.chars().take(300).collect::<String>(), "Correct the query"));
    }
    let sample = match (data["resultType"].as_str(), data["result"].as_array().map(Vec::as_slice)) {
        (Some("scalar"), _) => &data["result"],
        (_, Some([series])) => &series["value"],
        (_, Some([])) => return Err(Fault::new("it gave no series", "If that means zero, add `or on() vector(0)`")),
        (_, Some(_)) => return Err(Fault::new("it gave several series", "Wrap the query in sum(…) or avg(…)")),
        _ => return Err(Fault::new("the reply is not that of a query", "Check `url`")),
    };
    let number = sample[1].as_str().and_then(|text| text.parse::<f64>().ok());
    number.filter(|number| number.is_finite() && *number >= 0.0).ok_or_else(|| {
        Fault::new(
            "it gave NaN, an infinity or a negative number",
            "Guard the query, as in `(…) >= 0 or on() vector(0)`",
        )
    })
}
