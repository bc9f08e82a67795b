//! The `process` target, through the binary.

use nix::sys::signal::Signal;
use serde_json::json;
use testkit::{Broker, Queue, Step, Tidegate, eventually, eventually_eq};

use crate::support::{Kind, Workers, assert_mentions, pool, remarks};

#[tokio::test]
async fn processes_follow_a_burst_from_zero_and_back() {
    let queue = Queue::new(Broker::RedisList).await;
    Workers::new(Kind::Process, &queue).await.follow_a_burst().await;
}

#[tokio::test]
async fn processes_get_their_stop_signal_when_the_daemon_ends() {
    for signal in [Signal::SIGTERM, Signal::SIGINT] {
        let queue = Queue::new(Broker::RedisList).await;
        let workers = Workers::new(Kind::Process, &queue).await;
        let mut daemon = workers.daemon(json!({"min": 2})).await;
        eventually_eq("workers launched", 2, async || queue.ledger().await.count(Step::Launched)).await;

        assert_eq!(daemon.stop(signal).await.code(), Some(0), "{signal}");

        workers.reach(0).await;
        let ledger = queue.ledger().await;
        assert_eq!([ledger.count(Step::Signalled), ledger.count(Step::Exited)], [2, 2], "{signal}");
    }
}

#[tokio::test]
async fn a_process_gets_its_arguments_as_typed_and_its_env_on_top_of_the_daemons() {
    let queue = Queue::new(Broker::RedisList).await;
    let script = r#"echo "$INHERITED $ADDED $0" >seen.tmp && mv seen.tmp seen && exec sleep 60"#;
    let target = json!({"type": "process", "command": ["sh", "-c", script, "a; b *"], "env": {"ADDED": "added"}});
    let tidegate = Tidegate::new(json!({"jobs": pool(queue.source(), target, json!({"min": 1}))}));
    let mut run = tidegate.command(&["run"]);
    run.env("INHERITED", "inherited");

    let _daemon = tidegate.start_with(run).await;

    let seen = eventually("the worker's file", async || std::fs::read_to_string(tidegate.folder().join("seen")).ok());
    assert_eq!(seen.await, "inherited added a; b *\n");
}

#[tokio::test]
async fn a_program_that_does_not_exist_is_named() {
    let queue = Queue::new(Broker::RedisList).await;
    let target = json!({"type": "process", "command": ["/no/such/worker"]});

    let daemon = Tidegate::new(json!({"jobs": pool(queue.source(), target, json!({"min": 1}))})).start().await;

    daemon.error("jobs").await;
    assert_mentions(&remarks(&daemon.pool("jobs").await), &["/no/such/worker"]);
}
