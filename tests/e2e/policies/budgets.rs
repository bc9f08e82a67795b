use std::time::Duration;

use serde_json::{Value, json};
use testkit::{Broker, Ledger, Queue, Tidegate, eventually_eq};

use super::explains;
use crate::support::{Kind, Workers, assert_mentions, with};

fn configure(tidegate: &Tidegate, top: Value, pools: Value) {
    let keys = top.as_object().unwrap().iter().map(|(key, value)| format!("{key}: {value}\n"));
    tidegate.write_config(&format!("{}pools: {pools}\n", String::from_iter(keys)));
}

#[tokio::test]
async fn a_budget_holds_with_draining_workers_goes_by_priority_and_follows_a_reload() {
    let (bulk, urgent) = tokio::join!(Queue::new(Broker::RedisStream), Queue::new(Broker::RedisStream));
    let (slow, quick) = tokio::join!(Workers::new(Kind::Process, &bulk), Workers::new(Kind::Process, &urgent));
    let settings = |priority: i32| json!({"max": 9, "throughput": "1/s", "latency": "5s", "uses": {"db": 20}, "priority": priority});
    let pools = with(slow.pools(settings(0)), quick.pools(settings(1)));
    let tidegate = Tidegate::new(json!({}));
    configure(&tidegate, json!({"budgets": {"db": 100}}), pools.clone());
    bulk.publish(900, Duration::from_secs(2)).await;
    assert_mentions(&tidegate.call(&["check"]).await.stdout, &["the budget `db` allows 5"]);
    let _daemon = tidegate.start().await;
    slow.reach(5).await;

    urgent.publish(900, Duration::from_secs(1)).await;
    eventually_eq("the shares", [1, 4], async || [slow.running().await.len(), quick.running().await.len()]).await;
    explains(&tidegate, bulk.name(), "the budget `db` allows 1, with 100 of 100 in use").await;
    let mut entries = [bulk.ledger().await.entries, urgent.ledger().await.entries].concat();
    entries.sort_by_key(|entry| entry.at);
    assert_eq!(Ledger { entries }.peak(), 5);

    configure(&tidegate, json!({"budgets": {"db": 140}}), pools);
    quick.reach(6).await;
}

#[tokio::test]
async fn a_host_with_no_memory_to_spare_gets_only_a_first_worker_and_limits_are_advised() {
    let queue = Queue::new(Broker::RedisStream).await;
    let workers = Workers::new(Kind::Docker, &queue).await;
    let tidegate = Tidegate::new(json!({}));
    configure(&tidegate, json!({"memory_reserve": "100%"}), workers.pools(json!({"min": 1, "throughput": "1/s"})));
    let daemon = tidegate.start().await;
    assert_mentions(&explains(&tidegate, queue.name(), "Advice").await, &["mem_limit: ", "cpus: 0."]);

    queue.publish(500, Duration::from_secs(1)).await;

    daemon.complaint(queue.name(), &["the host lacks the memory for more workers"]).await;
    explains(&tidegate, queue.name(), "the host's memory allows 1").await;
    assert_eq!(workers.running().await.len(), 1);
}
