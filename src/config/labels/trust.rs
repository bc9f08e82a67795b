//! What a label may say.
//!
//! Whoever writes a label, or builds an image that has one, is not the operator. So a label names no file, variable,
//! command on the host, credential of the daemon's or other project, and only keys known to be harmless get through.

use crate::config::{node::same_name, problem::Problem};

const SOURCE_KEYS: &[&str] = &[
    "type",
    "url",
    "username",
    "password",
    "list",
    "stream",
    "group",
    "sorted_set",
    "sentinel_master",
    "sentinel_username",
    "sentinel_password",
    "other_hosts",
    "framework",
    "queue",
    "prefix",
    "options",
    "vhost",
    "queue_pattern",
    "management_url",
    "brokers",
    "topic",
    "topic_pattern",
    "offset_reset",
    "properties",
    "queue_url",
    "region",
    "query",
    "pointer",
    "in_flight_pointer",
    "arrived_pointer",
    "completed_pointer",
    "headers",
    "token",
    "stuck_after",
    "cloudwatch",
];
const METRIC_KEYS: &[&str] =
    &["type", "target", "steps", "cooldown_out", "cooldown_in", "warm_up", "url", "query", "total", "token", "headers"];
const KAFKA_PROPERTIES: [&str; 8] = [
    "security.protocol",
    "sasl.mechanism",
    "sasl.mechanisms",
    "sasl.username",
    "sasl.password",
    "ssl.ca.pem",
    "ssl.certificate.pem",
    "ssl.key.pem",
];

pub fn permit(path: &[&str], value: &str) -> Result<(), Problem> {
    let among = |written: &str, names: &[&str]| names.iter().any(|name| same_name(written, name));
    let refusal: String = match *path {
        [top, key, ..] if same_name(top, "target") && !among(key, &["warm", "busy"]) => {
            "a label's target is always its own service".into()
        }
        [top, key, ..] if same_name(top, "source") && !among(key, SOURCE_KEYS) => not_among(key, SOURCE_KEYS),
        [top, key, ..] if same_name(top, "metrics") && !among(key, METRIC_KEYS) => not_among(key, METRIC_KEYS),
        [top, _] if same_name(top, "uses") => return Ok(()),
        [_, key, property] if same_name(key, "properties") && !KAFKA_PROPERTIES.contains(&property) => {
            format!("a label may set only {}; put the pool in the config file", KAFKA_PROPERTIES.join(", "))
        }
        [_, key, _]
            if same_name(key, "properties") && among(value.trim(), &["gssapi", "oauthbearer", "aws_msk_iam"]) =>
        {
            "this would use the daemon's own identity; put the pool in the config file".into()
        }
        [_, key] if same_name(key, "queue_url") && !is_at_aws(value) => {
            "the daemon's AWS credentials go only to AWS on a label's word; put the pool in the config file".into()
        }
        [_, key] if same_name(key, "region") && !value.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') => {
            "is not a region".into()
        }
        [_, key] if same_name(key, "url") && may_name_a_path(value) => {
            "a label's URL names a host, and takes no options but `sslmode`; put the pool in the config file".into()
        }
        _ => return Ok(()),
    };
    Err(Problem::new(refusal))
}

fn not_among(key: &str, allowed: &[&str]) -> String {
    match allowed.iter().find(|known| strsim::damerau_levenshtein(known, key) <= 2) {
        Some(known) => format!("unknown key `{key}`; did you mean `{known}`?"),
        None => "is not a key that a label may set; if the config file has it, put the pool there".into(),
    }
}

fn is_at_aws(url: &str) -> bool {
    let region = |host: &str| host.strip_prefix("sqs.")?.strip_suffix(".amazonaws.com").map(str::to_owned);
    let is_region =
        |region: String| region.matches('-').count() >= 2 && !region.contains('.') && !region.starts_with("s3");
    reqwest::Url::parse(url)
        .is_ok_and(|url| url.scheme() == "https" && url.host_str().and_then(region).is_some_and(is_region))
}

/// PostgreSQL's URLs can name sockets and files, in the host or in an option.
fn may_name_a_path(url: &str) -> bool {
    let Ok(url) = reqwest::Url::parse(url) else { return true };
    let options = url.scheme().starts_with("postgres")
        && (url.fragment().is_some() || url.query_pairs().any(|(name, _)| name != "sslmode"));
    options || url.host_str().is_none_or(|host| host.contains('%'))
}
