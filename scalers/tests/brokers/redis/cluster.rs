use std::path::Path;

use serde_json::json;
use testkit::{eventually, servers::free_port};

use super::process::{Process, valkey, wakes};
use crate::support::{SECRET, assert_mentions};

/// In slots 3300, 7365 and 15495: one on each node.
const KEYS: [&str; 3] = ["b", "c", "a"];

async fn node(program: &Path) -> (Process, u16) {
    let bus = free_port();
    let settings = "cluster-enabled yes\ncluster-require-full-coverage no\nrepl-diskless-sync-delay 0";
    let user = format!("user reader on >{SECRET} ~* +@read +@connection -@dangerous +time +cluster|slots");
    (Process::start(program, &format!("{settings}\ncluster-port {bus}\n{user}")).await, bus)
}

async fn cluster(program: &Path) -> Vec<Process> {
    let mut nodes: Vec<Process> = Vec::new();
    for (epoch, slots) in (1..).zip(["0 5000", "5001 10000", "10001 16383"]) {
        let (node, bus) = node(program).await;
        node.run(&format!("CLUSTER SET-CONFIG-EPOCH {epoch}; CLUSTER ADDSLOTSRANGE {slots}"));
        for earlier in &nodes {
            earlier.run(&format!("CLUSTER MEET 127.0.0.1 {} {bus}", node.port));
        }
        nodes.push(node);
    }
    for node in &nodes {
        let is_whole = |info: String| info.contains("cluster_state:ok") && info.contains("slots_ok:16384");
        eventually("the cluster to form", async || is_whole(node.text("CLUSTER INFO")).then_some(())).await;
    }
    nodes
}

async fn each_key_is_read_and_watched_on_its_own_node(program: &Path) {
    let nodes = cluster(program).await;
    nodes[2].run("RPUSH {a}:emails x");
    for (owner, key) in nodes.iter().zip(KEYS) {
        let mut reader = nodes[0].reader(json!({"list": key, "username": "reader", "password": SECRET}));
        assert_eq!(reader.read().await.waiting, 0);
        owner.run(&format!("RPUSH {key} x y"));
        wakes(&mut reader).await;
        assert_eq!(reader.read().await.waiting, 2);
    }
    let mistyped = nodes[0].reader(json!({"list": "emails"})).read().await;
    assert_mentions(&mistyped.warnings.concat(), "\"{a}:emails\"");

    nodes[2].run("XGROUP CREATE {a}s g $ MKSTREAM; XADD {a}s * job x; ZADD {a}z 1 x");
    for keys in [json!({"stream": "{a}s", "group": "g"}), json!({"sorted_set": "{a}z"})] {
        assert_eq!(nodes[1].reader(keys).read().await.waiting, 1);
    }

    // Celery's lists for each priority have no hash tag, so one pipeline spans the nodes.
    for key in ["celery", "celery\x06\x163", "celery\x06\x166", "celery\x06\x169"] {
        assert!(nodes.iter().any(|node| node.attempt::<()>(&format!("LPUSH {key} x")).is_ok()));
    }
    assert_eq!(nodes[0].reader(json!({"framework": "celery", "queue": "celery"})).read().await.waiting, 4);
}

#[tokio::test]
async fn a_redis_cluster_is_read_through_any_node() {
    each_key_is_read_and_watched_on_its_own_node(Path::new("redis-server")).await;
}

#[tokio::test]
async fn a_cluster_of_valkey_from_conda_is_read_through_any_node() {
    each_key_is_read_and_watched_on_its_own_node(&valkey()).await;
}

#[tokio::test]
async fn a_key_is_followed_while_its_slot_moves_and_after_the_given_node_dies() {
    let mut nodes = cluster(Path::new("redis-server")).await;
    let (from, to) = (&nodes[1], &nodes[2]);
    let (from_id, to_id) = (from.text("CLUSTER MYID"), to.text("CLUSTER MYID"));
    let [mut reader, mut stranded] = ["c", "b"].map(|key| nodes[0].reader(json!({"list": key})));
    from.run("RPUSH c x y z");
    assert_eq!(reader.read().await.waiting, 3);

    to.run(&format!("CLUSTER SETSLOT 7365 IMPORTING {from_id}"));
    from.run(&format!("CLUSTER SETSLOT 7365 MIGRATING {to_id}; MIGRATE 127.0.0.1 {} c 0 60000", to.port));
    assert_eq!(reader.read().await.waiting, 3);
    for node in nodes.iter().rev() {
        node.run(&format!("CLUSTER SETSLOT 7365 NODE {to_id}"));
    }
    assert_eq!(reader.read().await.waiting, 3);

    let mut late = nodes[0].reader(json!({"list": "c", "other_hosts": [nodes[1].address()]}));
    let dead = nodes.remove(0).address();
    assert_eq!((reader.read().await.waiting, late.read().await.waiting), (3, 3));
    assert_mentions(&stranded.error().await, &format!("its cluster node {dead}"));
}

#[tokio::test]
async fn a_replica_is_read_once_it_takes_over() {
    let (primary, _) = node(Path::new("redis-server")).await;
    let (replica, bus) = node(Path::new("redis-server")).await;
    primary.run(&format!("CLUSTER ADDSLOTSRANGE 0 16383; CLUSTER MEET 127.0.0.1 {} {bus}", replica.port));
    let follow = format!("CLUSTER REPLICATE {}", primary.text("CLUSTER MYID"));
    eventually("the nodes to meet", async || replica.attempt::<()>(&follow).ok()).await;
    eventually("the cluster to form", async || primary.attempt::<()>("RPUSH jobs x").ok()).await;
    // A replica is listed only once it has followed a write made after its first copy.
    let is_listed = || {
        primary.run("INCR writes");
        format!("{:?}", primary.attempt::<redis::Value>("CLUSTER SLOTS")).contains(&format!("({})", replica.port))
    };
    eventually("the replica to be listed", async || is_listed().then_some(())).await;

    let mut reader = primary.reader(json!({"list": "jobs"}));
    assert_eq!(reader.read().await.waiting, 1);
    drop(primary);
    wakes(&mut reader).await;
    reader.error().await;
    replica.run("CLUSTER FAILOVER TAKEOVER");
    reader.settles(|reading| reading.waiting, 1).await;
}

#[tokio::test]
async fn another_lone_server_is_never_read_in_place_of_the_given_one() {
    let other = Process::redis("").await;
    let url = format!("redis://127.0.0.1:{}", free_port());
    let mut reader = other.reader(json!({"url": url, "other_hosts": [other.address()], "list": "jobs"}));
    assert_mentions(&reader.error().await, "running");
}
