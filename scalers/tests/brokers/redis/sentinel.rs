use serde_json::{Value, json};
use testkit::{eventually, servers::free_port};

use super::process::{Process, wakes};
use crate::support::{SECRET, assert_mentions, with};

async fn sentinel_of(master: &Process) -> Process {
    let watch = format!("sentinel monitor main 127.0.0.1 {} 1\nsentinel auth-pass main {SECRET}", master.port);
    let timing = "sentinel down-after-milliseconds main 1500\nsentinel failover-timeout main 3000";
    Process::redis(&format!("requirepass {SECRET}-2\n{watch}\n{timing}")).await
}

async fn server(more: &str) -> Process {
    Process::redis(&format!("requirepass {SECRET}\nmasterauth {SECRET}\nrepl-diskless-sync-delay 0\n{more}")).await
}

/// A master, its replica and their Sentinel.
async fn replicated() -> (Process, Process, Process) {
    let master = server("").await;
    master.run("RPUSH jobs x");
    let replica = server(&format!("replicaof 127.0.0.1 {}", master.port)).await;
    eventually("the copy", async || replica.attempt::<u8>("LLEN jobs").ok().filter(|&jobs| jobs == 1)).await;
    let sentinel = sentinel_of(&master).await;
    let knows_replica =
        || format!("{:?}", sentinel.attempt::<redis::Value>("SENTINEL REPLICAS main")).contains("\"ok\"");
    eventually("the Sentinel to know the replica", async || knows_replica().then_some(())).await;
    (master, replica, sentinel)
}

fn keys() -> Value {
    json!({"list": "jobs", "sentinel_master": "main", "password": SECRET, "sentinel_password": format!("{SECRET}-2")})
}

#[tokio::test]
async fn the_new_master_is_read_after_the_old_one_dies() {
    let (master, replica, sentinel) = replicated().await;
    let first_is_down =
        json!({"url": format!("redis://127.0.0.1:{}", free_port()), "other_hosts": [sentinel.address()]});
    let mut reader = sentinel.reader(with(keys(), first_is_down));
    assert_eq!(reader.read().await.waiting, 1);
    drop(master);
    wakes(&mut reader).await;
    eventually("the failover", async || replica.attempt::<()>("RPUSH jobs y").ok()).await;
    reader.settles(|reading| reading.waiting, 2).await;

    drop(sentinel);
    replica.run("RPUSH jobs z");
    wakes(&mut reader).await;
    assert_eq!(reader.read().await.waiting, 3);
}

#[tokio::test]
async fn a_replaced_master_that_still_answers_is_left() {
    let (master, replica, sentinel) = replicated().await;
    let mut reader = sentinel.reader(keys());
    assert_eq!(reader.read().await.waiting, 1);
    // As if it were cut off from the Sentinel: it is never told, and closes no connection.
    master.run("ACL SETUSER default -slaveof -replicaof -client|kill");
    eventually("the failover to start", async || sentinel.attempt::<()>("SENTINEL FAILOVER main").ok()).await;
    eventually("the failover", async || replica.attempt::<()>("RPUSH jobs y").ok()).await;
    wakes(&mut reader).await;
    reader.settles(|reading| reading.waiting, 2).await;
    assert_mentions(&master.text("INFO replication"), "role:master");
}

#[tokio::test]
async fn mistakes_around_a_sentinel_are_told_apart() {
    let master = server("").await;
    let sentinel = sentinel_of(&master).await;
    for (changes, words) in [
        (json!({"sentinel_master": "other"}), "knows no master \"other\""),
        (json!({"sentinel_password": "wrong"}), "Check `sentinel_username` and `sentinel_password`"),
        (json!({"sentinel_password": null}), "Check `sentinel_username` and `sentinel_password`"),
        (json!({"password": "wrong"}), "the login was refused. Check `username`"),
        (json!({"url": format!("redis://{}", master.address()), "sentinel_password": SECRET}), "not a Sentinel"),
        (
            json!({"sentinel_master": null, "sentinel_password": null, "password": format!("{SECRET}-2")}),
            "is a Sentinel",
        ),
    ] {
        assert_mentions(&sentinel.reader(with(keys(), changes)).error().await, words);
    }
}
