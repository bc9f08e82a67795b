//! A pool from a service's labels, through the same types and errors as the file.
//!
//! Whoever writes a label, or builds an image that has one, is not the operator. So a label names no file, variable,
//! command on the host, credential of the daemon's or other project, and only keys known to be harmless get through.

use std::{collections::BTreeMap, path::Path};

use super::{
    ConfigError, PoolConfig,
    node::{Entry, Node, Value, same_name},
    problem::Problem,
    read_pool,
    reader::Surroundings,
};
use crate::targets::TargetConfig;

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
/// Their own keys may hold dots.
const FREE_MAPS: [&str; 2] = ["properties", "headers"];
const MOST_DEPTH: usize = 4;

impl PoolConfig {
    /// The pool for a service of `project`. `labels` are its `tidegate.` labels, without that prefix.
    pub fn from_labels(project: &str, service: &str, labels: &BTreeMap<String, String>) -> Result<Self, ConfigError> {
        let read = || {
            let mut root = map();
            for (path, value) in [("target.type", "compose"), ("target.project", project), ("target.service", service)]
            {
                insert(&mut root, &split(path), value)?;
            }
            let mut numbered: BTreeMap<u8, Node> = BTreeMap::new();
            for (name, value) in labels {
                // `name:value` in a list of labels is all name, and may hold a password.
                if let Some((start, _)) = name.split_once(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c)) {
                    return Err(Problem::new("write a label as `name: value`, or in a list as name=value").under(start));
                }
                let (number, plain) = without_source_number(name);
                let path = split(&plain);
                let (node, place) = match number {
                    Some(number) => (numbered.entry(number).or_insert_with(map), &path[1..]),
                    None => (&mut root, &path[..]),
                };
                permit(&path, value)
                    .and_then(|()| insert(node, place, value))
                    .map_err(|problem| problem.under(name))?;
            }
            if let (Value::Map(entries), false) = (&mut root.value, numbered.is_empty()) {
                let node = Node { line: 0, value: Value::List(numbered.into_values().collect()) };
                entries.push(Entry { key: "source".into(), line: 0, node });
            }
            read_pool(&root, Surroundings::none())
        };
        read().map_err(|problem| {
            ConfigError::new(Path::new(&format!("the labels of `{service}`")), problem.under("tidegate"))
        })
    }

    /// Whether its target is a Compose service of this name.
    pub fn scales_service(&self, service: &str) -> bool {
        matches!(&self.target, TargetConfig::Compose(compose) if compose.service == service)
    }
}

fn map() -> Node {
    Node { line: 0, value: Value::Map(Vec::new()) }
}

/// `source.1.list` is `source.list` of the source numbered 1.
fn without_source_number(name: &str) -> (Option<u8>, String) {
    let numbered = name.strip_prefix("source.").and_then(|rest| rest.split_once('.'));
    match numbered.and_then(|(number, rest)| Some((number.parse().ok()?, rest))) {
        Some((number, rest)) => (Some(number), format!("source.{rest}")),
        None => (None, name.to_owned()),
    }
}

fn split(name: &str) -> Vec<&str> {
    let in_free_map = name.split('.').nth(1).is_some_and(|second| FREE_MAPS.iter().any(|map| same_name(second, map)));
    name.splitn(if in_free_map { 3 } else { MOST_DEPTH }, '.').collect()
}

fn permit(path: &[&str], value: &str) -> Result<(), Problem> {
    let among = |written: &str, names: &[&str]| names.iter().any(|name| same_name(written, name));
    let refusal: String = match *path {
        [top, key, ..] if same_name(top, "target") && !among(key, &["warm", "busy"]) => {
            "a label's target is always its own service".into()
        }
        [top, key, ..] if same_name(top, "source") && !among(key, SOURCE_KEYS) => {
            match SOURCE_KEYS.iter().find(|known| strsim::damerau_levenshtein(known, key) <= 2) {
                Some(known) => format!("unknown key `{key}`; did you mean `{known}`?"),
                None => {
                    "is not a key that a label may set; if the source has it, put the pool in the config file".into()
                }
            }
        }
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

fn insert(node: &mut Node, path: &[&str], value: &str) -> Result<(), Problem> {
    let clash = || Problem::new("clashes with another label");
    let (Value::Map(entries), [key, rest @ ..]) = (&mut node.value, path) else { return Err(clash()) };
    let index = entries.iter().position(|entry| entry.is(key));
    if !rest.is_empty() {
        let index = index.unwrap_or_else(|| {
            entries.push(Entry { key: key.to_string(), line: 0, node: map() });
            entries.len() - 1
        });
        return insert(&mut entries[index].node, rest, value);
    }
    // A label is one string, so a list is written as JSON.
    let text = |text: String| Node { line: 0, value: Value::Text(text) };
    let node = match serde_json::from_str::<Vec<String>>(value) {
        Ok(items) if !["url", "queue_url", "region"].iter().any(|name| same_name(key, name)) => {
            Node { line: 0, value: Value::List(items.into_iter().map(text).collect()) }
        }
        _ => text(value.to_owned()),
    };
    index.map_or(Ok(()), |_| Err(clash()))?;
    entries.push(Entry { key: key.to_string(), line: 0, node });
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    fn from(more: &[(&str, &str)]) -> Result<PoolConfig, String> {
        let usual =
            [("source.type", "http"), ("source.url", "http://queue/depth"), ("source.pointer", "/n"), ("max", "5")];
        let labels = usual.iter().chain(more).map(|(name, value)| (name.to_string(), value.to_string())).collect();
        PoolConfig::from_labels("shop", "worker", &labels).map_err(|error| error.to_string())
    }

    #[test]
    fn labels_give_the_pool_that_the_file_would() {
        let file = "pools: {worker: {source: {type: http, url: 'http://queue/depth', pointer: '/$${HOME}'}, max: 5, scale_in: {window: 5s}, \
                    target: {type: compose, project: shop, service: worker, busy: {command: [test, -e, /x]}}}}";
        let labels = [
            ("scale_in.window", "5s"),
            ("target.busy.command", r#"["test", "-e", "/x"]"#),
            ("source.pointer", "/${HOME}"),
        ];
        assert_eq!(from(&labels).unwrap(), Config::parse(file, Path::new("")).unwrap().pools["worker"]);
        assert!(
            from(&[("latancy", "5s")])
                .unwrap_err()
                .starts_with("the labels of `worker`: tidegate: unknown key `latancy`; did you mean `latency`?")
        );
    }

    #[test]
    fn numbered_sources_are_a_list_and_a_mistyped_label_shows_no_secret() {
        let source = |n| {
            [("type", "http".into()), ("url", format!("http://q/{n}")), ("pointer", "/n".into())]
                .map(|(key, value)| (format!("source.{n}.{key}"), value))
        };
        let labels = [1, 2].into_iter().flat_map(source).chain([("max".into(), "1".into())]).collect();
        assert_eq!(PoolConfig::from_labels("shop", "worker", &labels).unwrap().sources.len(), 2);
        assert!(!from(&[("source.url:redis://:hunter2@redis", "")]).unwrap_err().contains("hunter2"));
    }

    #[test]
    fn a_label_reaches_nothing_of_the_daemon_or_of_another_project() {
        for label in [
            ("target.type", "process"),
            ("Target.Project", "other"),
            ("target.command", "id"),
            ("target", "x"),
            ("source.password_file", "/etc/hostname"),
            ("source.ca_file", "/etc/hostname"),
            ("source.headers.x.token_file", "/etc/hostname"),
            ("source.properties.sasl.kerberos.kinit.cmd", "id"),
            ("source.properties.ssl.key.location", "/etc/hostname"),
            ("source.properties.sasl.mechanism", "GSSAPI"),
            ("source.endpoint", "http://127.0.0.1:1"),
            ("source.queue_url", "http://127.0.0.1:1/1/q"),
            ("source.url", "postgres://%2Frun%2Fpostgresql/db"),
            ("source.url", "postgres://db/db?host=/run"),
            ("source.url", "postgres://db/db#?host=/run"),
            ("source.2.ca_file", "/etc/hostname"),
        ] {
            let error = from(&[label]).unwrap_err();
            assert!(error.contains(&format!("tidegate.{}: ", label.0)) && !error.contains("unknown key"), "{error}");
        }
    }
}
