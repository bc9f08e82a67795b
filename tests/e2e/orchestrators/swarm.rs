use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use testkit::swarm::Service;
use testkit::{Broker, Daemon, Queue, Step, Tidegate, Worker, eventually, eventually_eq, throughout};
use tidegate::config::Config;
use tidegate::engine::Plan;
use tidegate::targets::Role;
use tokio::process::Command;

use super::says;
use crate::support::{Home, Kind, Workers, assert_mentions, pool, recorded};

fn service<'a>(workers: &'a Workers<'_>) -> &'a Service {
    let Home::Swarm(service) = &workers.home else { panic!("not on a swarm") };
    service
}

async fn replicas(workers: &Workers<'_>) -> Value {
    service(workers).inspect().await["Spec"]["Mode"]["Replicated"]["Replicas"].take()
}

#[tokio::test]
async fn a_service_follows_a_burst_from_zero_and_back_and_nothing_else_in_its_spec_changes() {
    let queue = Queue::new(Broker::RedisStream).await;
    let workers = Workers::new(Kind::Swarm, &queue).await;
    let settings = "--label-add=a=b --container-label-add=c=d --limit-memory=200m --limit-pids=99 --reserve-cpu=0.01 --ulimit-add=nofile=512:1024 \
        --cap-drop=NET_RAW --read-only --mount-add=type=tmpfs,dst=/scratch,tmpfs-size=1m --placement-pref-add=spread=node.labels.zone \
        --constraint-add=node.role==manager --replicas-max-per-node=9 --update-order=start-first --rollback-parallelism=3 --init \
        --log-driver=json-file --log-opt=max-size=1m --host-add=db:127.0.0.9 --dns-search-add=example.test --no-healthcheck --stop-signal=SIGINT";
    service(&workers).update(&Vec::from_iter(settings.split_whitespace())).await;
    let before = service(&workers).inspect().await["Spec"].take();

    workers.follow_a_burst().await;

    assert_eq!(service(&workers).inspect().await["Spec"], before);
}

#[tokio::test]
async fn a_change_by_someone_else_is_kept_and_the_count_is_set_at_the_next_turn() {
    let queue = Queue::new(Broker::RedisStream).await;
    let workers = Workers::new(Kind::Swarm, &queue).await;
    let config = Config::parse(&json!({"pools": workers.pools(json!({}))}).to_string(), Path::new("")).unwrap();
    let (mut target, two) =
        (config.pools[queue.name()].target.target("", Role::default()), Plan { count: 2, ..Plan::default() });

    target.observe().await.unwrap();
    service(&workers).update(&["--label-add=theirs=1"]).await;
    target.apply(&two).await.unwrap();
    assert_eq!(replicas(&workers).await, 0);
    target.changes().notified().await;
    target.observe().await.unwrap();
    target.apply(&two).await.unwrap();

    assert_eq!(replicas(&workers).await, 2);
    assert_eq!(service(&workers).inspect().await["Spec"]["Labels"], json!({"theirs": "1"}));
}

#[tokio::test]
async fn the_count_is_left_alone_during_a_rolling_update_and_one_that_is_paused() {
    let queue = Queue::new(Broker::RedisStream).await;
    let workers = Workers::new(Kind::Swarm, &queue).await;
    let tidegate = Tidegate::new(workers.pools(json!({"min": 2})));
    let daemon = tidegate.start().await;
    recorded(&queue, Step::Launched, 2).await;
    let state = async || service(&workers).inspect().await["UpdateStatus"]["State"].take();

    service(&workers).update(&["--entrypoint=/bin/false", "--update-monitor=30s"]).await;
    eventually_eq("the update", "paused", state).await;
    tidegate.configure(workers.pools(json!({"min": 3})));
    daemon.complaint(queue.name(), &["has failed and is paused"]).await;
    daemon.logs("the config was reloaded", 1).await;
    throughout(Duration::from_secs(1), "the update", "paused", state).await;

    service(&workers).update(&["--entrypoint=", "--env-add=VERSION=2", "--update-monitor=4s"]).await;
    eventually_eq("the update", "updating", state).await;
    says(&daemon, queue.name(), "changed from outside").await;
    assert_eq!(replicas(&workers).await, 2);
    eventually_eq("replicas", 3, async || replicas(&workers).await).await;
}

#[tokio::test]
async fn tasks_that_cannot_be_placed_are_no_workers_and_go_first() {
    let queue = Queue::new(Broker::RedisStream).await;
    let workers = Workers::new(Kind::Swarm, &queue).await;
    service(&workers).update(&["--replicas-max-per-node=1"]).await;
    let tidegate = Tidegate::new(workers.pools(json!({"min": 3})));
    let daemon = tidegate.start().await;

    assert_mentions(&daemon.complaint(queue.name(), &["cannot be placed"]).await, &["max replicas per node"]);
    daemon.shows(queue.name(), "workers", 1).await;
    tidegate.call(&["freeze"]).await;
    throughout(Duration::from_secs(1), "replicas while frozen", 3, async || replicas(&workers).await).await;
    tidegate.call(&["resume"]).await;
    queue.publish(1, Duration::from_secs(600)).await;
    recorded(&queue, Step::Started(0), 1).await;
    tidegate.configure(workers.pools(json!({})));

    eventually_eq("replicas", 1, async || replicas(&workers).await).await;
    throughout(Duration::from_secs(2), "signals", 0, async || queue.ledger().await.count(Step::Signalled)).await;
}

#[tokio::test]
async fn a_global_service_and_one_that_does_not_exist_are_named() {
    let queue = Queue::new(Broker::RedisStream).await;
    let _service =
        Service::new(&queue, &Worker::default(), &["--mode=global", "--constraint=node.labels.none==x"]).await;
    let on = |service: &str| pool(queue.source(), json!({"type": "swarm", "service": service}), json!({"min": 1}));

    let daemon =
        Daemon::start(json!({"global": on(queue.name()), "mistyped": on(&format!("{}x", queue.name()))})).await;

    assert_mentions(&daemon.error("global").await, &[queue.name(), "is global"]);
    assert_mentions(&daemon.error("mistyped").await, &[&format!("did you mean `{}`?", queue.name())]);
}

#[tokio::test]
async fn a_worker_node_is_named() {
    let queue = Queue::new(Broker::RedisStream).await;
    let tidegate =
        Tidegate::new(json!({"jobs": pool(queue.source(), json!({"type": "swarm", "service": "w"}), json!({}))}));
    let (script, socket) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/tests/worker-node"), tidegate.folder().join("worker.sock"));
    // It ends, and clears up, when its input closes.
    let mut swarm = Command::new(script).arg(tidegate.folder()).stdin(std::process::Stdio::piped()).spawn().unwrap();
    eventually("the worker node", async || tidegate.folder().join("joined").exists().then_some(())).await;

    let outcome =
        testkit::output(tidegate.command(&["check"]).env("DOCKER_HOST", format!("unix://{}", socket.display()))).await;

    assert!(swarm.wait().await.unwrap().success());
    assert_eq!(outcome.code, Some(1));
    assert_mentions(&outcome.stdout, &["is a worker node; run Tidegate on a manager"]);
}
