//! The config changes under a running daemon.

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use testkit::{Broker, Queue, Step, Tidegate, eventually_eq};

use crate::support::{Kind, Workers, assert_mentions, recorded, with};

#[tokio::test]
async fn a_changed_file_takes_effect_and_running_workers_stay() {
    let case = async |kind| {
        let queue = Queue::new(Broker::RedisList).await;
        let workers = Workers::new(kind, &queue).await;
        let tidegate = Tidegate::new(workers.pools(json!({"min": 1})));
        let daemon = tidegate.start().await;
        recorded(&queue, Step::Launched, 1).await;

        tidegate.configure(workers.pools(json!({"min": 3})));

        daemon.logs("reloaded", 1).await;
        workers.reach(3).await;
        recorded(&queue, Step::Launched, 3).await;
        assert_eq!(queue.ledger().await.count(Step::Signalled), 0, "{kind:?}");
    };
    tokio::join!(case(Kind::Compose), case(Kind::Process));
}

#[tokio::test]
async fn sighup_reloads() {
    let queue = Queue::new(Broker::RedisList).await;
    let workers = Workers::new(Kind::Process, &queue).await;
    let mut daemon = workers.daemon(json!({})).await;

    daemon.signal(Signal::SIGHUP);

    daemon.logs("reloaded", 1).await;
    daemon.shows(queue.name(), "waiting", 0).await;
}

#[tokio::test]
async fn a_bad_file_is_rejected_and_the_old_config_runs_on() {
    let queue = Queue::new(Broker::RedisList).await;
    let workers = Workers::new(Kind::Process, &queue).await;
    let tidegate = Tidegate::new(workers.pools(json!({})));
    let daemon = tidegate.start().await;

    tidegate.configure(workers.pools(json!({"min": 2, "latancy": "5s"})));

    daemon.logs("rejected", 1).await;
    assert_mentions(&daemon.log(), &["latancy"]);
    queue.publish(3, std::time::Duration::ZERO).await;
    queue.all_handled().await;
    workers.reach(0).await;

    tidegate.configure(workers.pools(json!({"min": 2})));
    workers.reach(2).await;
}

#[tokio::test]
async fn a_pool_can_be_added_and_one_that_is_removed_keeps_its_containers() {
    let (old_queue, new_queue) = tokio::join!(Queue::new(Broker::RedisList), Queue::new(Broker::RedisList));
    let (old, new) = tokio::join!(Workers::new(Kind::Compose, &old_queue), Workers::new(Kind::Process, &new_queue));
    let tidegate = Tidegate::new(old.pools(json!({"min": 2})));
    let daemon = tidegate.start().await;
    old.reach(2).await;

    tidegate.configure(with(old.pools(json!({"min": 2})), new.pools(json!({"min": 1}))));
    new.reach(1).await;
    tidegate.configure(new.pools(json!({"min": 1})));

    eventually_eq("the removed pool", Value::Null, async || daemon.pool(old_queue.name()).await).await;
    old.stay_at(2).await;
    assert_eq!(old_queue.ledger().await.count(Step::Signalled), 0);
}
