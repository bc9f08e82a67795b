use serde_json::{Value, json};

use super::process::Process;
use crate::support::assert_mentions;

async fn warnings(redis: &Process, keys: Value) -> String {
    redis.reader(keys).read().await.warnings.concat()
}

#[tokio::test]
async fn a_mistyped_key_prefix_or_database_names_the_similar_keys() {
    let redis = Process::redis("").await;
    redis.run("RPUSH emails x; RPUSH shop:orders x; ZADD reminders 1 x; XADD events * a b; RPUSH app:video:wait x");
    redis.run("SELECT 3; RPUSH reports x");
    for (keys, similar) in [
        (json!({"list": "emials"}), "\"emails\""),
        (json!({"list": "orders"}), "\"shop:orders\""),
        (json!({"list": "reports"}), "\"reports\" in database 3"),
        (json!({"sorted_set": "Reminders"}), "\"reminders\""),
        (json!({"stream": "event", "group": "g"}), "\"events\""),
        (json!({"framework": "bullmq", "queue": "video"}), "\"app:video:wait\""),
    ] {
        assert_mentions(&warnings(&redis, keys).await, &format!("similar keys exist: {similar};"));
    }
}

#[tokio::test]
async fn an_empty_queue_with_no_likely_twin_brings_no_warning() {
    let redis = Process::redis("").await;
    redis.run("RPUSH jobs-1 x; RPUSH emails:failed x; SET email x; RPUSH thumbnails x");
    let mut neighbour = redis.reader(json!({"list": "thumbnails"}));
    neighbour.read().await;
    for key in ["jobs-2", "emails", "thumbnail", "*"] {
        assert_eq!(warnings(&redis, json!({"list": key})).await, "", "{key}");
    }
}

#[tokio::test]
async fn the_warning_ends_once_the_key_has_been_seen() {
    let redis = Process::redis("").await;
    redis.run("RPUSH emails x; SELECT 1; RPUSH email x");
    let mut reader = redis.reader(json!({"list": "email"}));
    let first = reader.read().await.warnings;
    assert_eq!((first.len(), &reader.read().await.warnings), (1, &first));
    for command in ["RPUSH email x", "DEL email"] {
        redis.run(command);
        assert_eq!(reader.read().await.warnings, [""; 0]);
    }
}

#[tokio::test]
async fn a_large_database_is_scanned_only_in_part_and_a_refused_scan_is_no_error() {
    let redis = Process::redis("enable-debug-command local").await;
    redis.run("DEBUG POPULATE 200000; ACL SETUSER narrow on nopass ~jobs +llen");
    assert_eq!(warnings(&redis, json!({"list": "jobs"})).await, "");
    assert!((1..=600).contains(&redis.statistic("cmdstat_scan:calls=")));
    assert_eq!(warnings(&redis, json!({"list": "jobs", "username": "narrow", "password": "any"})).await, "");
}
