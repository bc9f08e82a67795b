//! Settings are checked with no broker and no runtime.

use serde_json::{Value, json};

use crate::support::{SECRET, assert_mentions, config, with};

fn valid(kind: &str) -> Value {
    let keys = match kind {
        "http" => json!({"url": format!("https://me:{SECRET}@localhost/stats"), "pointer": "/n"}),
        "kafka" => {
            json!({"brokers": "localhost:1, localhost:2", "group": "g", "topic": "t", "properties": {"sasl.password": SECRET}})
        }
        "rabbitmq" => json!({"url": format!("amqps://me:{SECRET}@localhost"), "queue": "q"}),
        "redis" => json!({"url": "rediss://localhost/2", "password": SECRET, "list": "l"}),
        _ => json!({"queue_url": "http://localhost:1/123456789012/q"}),
    };
    with(keys, json!({"type": kind}))
}

#[test]
fn valid_settings_make_a_scaler_and_print_no_secret() {
    for kind in ["http", "kafka", "rabbitmq", "redis", "sqs"] {
        let config = config(valid(kind));
        assert_eq!(config.scaler().err(), None);
        assert!(!format!("{config:?}").contains(SECRET));
    }
}

#[test]
fn bad_settings_name_their_key_and_the_cause() {
    for (kind, changes, key, words) in [
        ("http", json!({"url": "localhost/stats"}), "url", "http://"),
        ("http", json!({"pointer": "queue.depth"}), "pointer", "slash"),
        ("http", json!({"arrived_pointer": "in"}), "arrived_pointer", "slash"),
        ("kafka", json!({"brokers": []}), "brokers", "empty"),
        ("kafka", json!({"brokers": format!("me:{SECRET}@localhost:1")}), "brokers", "properties"),
        ("kafka", json!({"group": ""}), "group", "empty"),
        ("kafka", json!({"topic": "^jobs.*"}), "topic", "not a topic name"),
        ("kafka", json!({"properties": {"sasl.jaas.config": SECRET}}), "properties", "sasl.jaas.config"),
        ("kafka", json!({"properties": {"sasl.pasword": SECRET}}), "properties", "no property `sasl.pasword`"),
        ("kafka", json!({"properties": {"security.protocol": SECRET}}), "properties", "value of `security.protocol`"),
        ("kafka", json!({"properties": {"allow.auto.create.topics": "true"}}), "properties", "never creates"),
        ("rabbitmq", json!({"url": "http://localhost"}), "url", "amqp://"),
        ("rabbitmq", json!({"url": format!("amqp://me:{SECRET}#1@localhost")}), "url", "%23"),
        ("rabbitmq", json!({"queue": null}), "queue", "needs"),
        ("rabbitmq", json!({"queue": "q".repeat(256)}), "queue", "255"),
        ("rabbitmq", json!({"queue_pattern": "q"}), "queue_pattern", "not both"),
        ("rabbitmq", json!({"queue": null, "queue_pattern": "jobs("}), "queue_pattern", "unclosed group"),
        ("rabbitmq", json!({"management_url": "localhost:15672"}), "management_url", "http://"),
        ("redis", json!({"url": format!("redis://me:12/{SECRET}@localhost")}), "url", "%2F"),
        ("redis", json!({"url": "redis://localhost/jobs"}), "url", "database-number"),
        ("redis", json!({"url": "redis://"}), "url", "no host"),
        ("redis", json!({"list": null}), "list", "needs"),
        ("redis", json!({"stream": "s", "group": "g"}), "stream", "not both"),
        ("redis", json!({"list": null, "stream": "s"}), "stream", "needs `group`"),
        ("redis", json!({"group": "g"}), "group", "goes with `stream`"),
        ("redis", json!({"sorted_set": "z"}), "sorted_set", "not both"),
        ("redis", json!({"queue": "q"}), "queue", "goes with `framework`"),
        ("redis", json!({"list": null, "framework": "rq"}), "framework", "needs `queue`"),
        ("redis", json!({"other_hosts": [format!("me:{SECRET}@localhost:1")]}), "other_hosts", "host:port"),
        ("redis", json!({"sentinel_password": SECRET}), "sentinel_password", "goes with `sentinel_master`"),
        ("sqs", json!({"queue_url": "arn:aws:sqs:eu-west-1:123456789012:q"}), "queue_url", "https://"),
        ("sqs", json!({"queue_url": "http://localhost:1"}), "queue_url", "queue's name"),
        ("sqs", json!({"region": ""}), "region", "empty"),
    ] {
        let Err(invalid) = config(with(valid(kind), changes.clone())).scaler() else {
            panic!("{changes} was accepted")
        };
        assert_eq!(invalid.key, key, "{changes}");
        assert_mentions(&invalid.problem, words);
    }
}
