//! Many pools on one Redis, and what only the whole binary shows of its sorted sets.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};
use testkit::{RedisServer, Tidegate, eventually_eq, run};
use tokio::process::Command;

use crate::support::{assert_mentions, pool, remarks, with};

async fn ask(redis: &RedisServer, command: &str) -> String {
    run(Command::new("redis-cli").args(["-u", &redis.url()]).args(command.split(' '))).await
}

fn pool_on(redis: &RedisServer, keys: Value) -> Value {
    let source = with(json!({"type": "redis", "url": redis.url()}), keys);
    pool(source, json!({"type": "process", "command": ["sleep", "60"]}), json!({}))
}

#[tokio::test(flavor = "multi_thread")]
async fn among_a_thousand_pools_on_one_connection_a_typo_is_named_and_a_job_wakes_its_own() {
    let redis = RedisServer::new().await;
    ask(&redis, "RPUSH emails x").await;
    let lists = (1..1_000).map(|number| format!("jobs-{number}")).chain(["emials".to_owned()]);
    let tidegate = Tidegate::new(lists.map(|list| (list.clone(), pool_on(&redis, json!({"list": list})))).collect());

    let report = tidegate.call(&["check", "--json"]).await.json();
    let pools = report["pools"].as_array().unwrap();
    assert_eq!(pools.iter().filter(|pool| pool["waiting"] == 0).count(), 1_000);
    let warned: Vec<_> = pools.iter().filter(|pool| pool["warnings"] != json!([])).collect();
    assert_eq!(warned.len(), 1, "{warned:?}");
    assert_mentions(&remarks(warned[0]), &["emials", "emails"]);

    let daemon = tidegate.start().await;
    daemon.shows("jobs-617", "waiting", 0).await;
    ask(&redis, "RPUSH jobs-617 x").await;
    daemon.shows("jobs-617", "workers", 1).await;
    eventually_eq("the daemon's connection and ours", 2, async || ask(&redis, "CLIENT LIST").await.lines().count())
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sorted_set_starts_a_worker_only_for_a_member_that_falls_due() {
    let redis = RedisServer::new().await;
    let in_seconds = |seconds: u64| SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() + seconds;
    ask(&redis, &format!("ZADD reminders {} tomorrow", in_seconds(86_400))).await;
    let tidegate = Tidegate::new(json!({"due": pool_on(&redis, json!({"sorted_set": "reminders"}))}));
    let daemon = tidegate.start().await;
    daemon.shows("due", "delayed", 1).await;
    assert_eq!(daemon.pool("due").await["desired"], 0);

    ask(&redis, &format!("ZADD reminders {} soon", in_seconds(2))).await;
    daemon.shows("due", "waiting", 1).await;
    daemon.shows("due", "workers", 1).await;
}
