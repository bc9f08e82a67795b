//! A pool whose broker, service or engine is wrong says what to do, and the other pools carry on.

use std::time::Duration;

use serde_json::{Value, json};
use testkit::{Broker, Compose, Daemon, Project, Queue, Tidegate, eventually_eq, output, servers, throughout, unique};

use crate::support::{Kind, PAST_COOLDOWN, Workers, assert_mentions, pool, with};

fn named<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["pools"].as_array().unwrap().iter().find(|pool| pool["name"] == name).unwrap()
}

/// Runs `check` and the daemon on `broken` pools beside a sound one, which must do its jobs.
/// Returns the report of `check`, and the daemon.
async fn beside_a_sound_pool(broken: Value) -> (Value, Daemon) {
    let queue = Queue::new(Broker::RedisStream).await;
    let workers = Workers::new(Kind::Process, &queue).await;
    queue.publish(3, Duration::ZERO).await;
    let tidegate = Tidegate::new(with(workers.pools(json!({})), broken));

    let checked = tidegate.call(&["check", "--json"]).await;
    assert_eq!(checked.code, Some(1), "{checked:#?}");
    let report = checked.json();
    assert_eq!(
        [&named(&report, queue.name())["waiting"], &named(&report, queue.name())["error"]],
        [&json!(3), &Value::Null]
    );

    let daemon = tidegate.start().await;
    queue.all_handled().await;
    workers.reach(0).await;
    (report, daemon)
}

#[tokio::test]
async fn an_unreachable_broker_is_named_without_its_password_and_its_backlog_is_unknown() {
    let closed = format!("127.0.0.1:{}", servers::free_port());
    let sources = json!({
        "redis": {"type": "redis", "url": format!("redis://:hunter2@{closed}"), "list": "jobs"},
        "rabbitmq": {
            "type": "rabbitmq", "url": format!("amqp://app:hunter2@{closed}"), "queue": "jobs",
            "management_url": format!("http://{closed}"),
        },
        "kafka": {"type": "kafka", "brokers": closed, "topic": "jobs", "group": "jobs"},
        "sqs": {
            "type": "sqs", "queue_url": format!("http://{closed}/123456789012/jobs"), "region": "us-east-1",
            "endpoint": format!("http://{closed}"),
        },
    });
    let sources = sources.as_object().unwrap();
    let target = json!({"type": "process", "command": ["sleep", "60"]});
    let broken = sources.iter().map(|(name, source)| (name, pool(source.clone(), target.clone(), json!({}))));

    let (report, daemon) = beside_a_sound_pool(broken.collect()).await;

    for name in sources.keys() {
        daemon.error(name).await;
        for status in [named(&report, name), &daemon.pool(name).await] {
            assert_mentions(status["error"].as_str().unwrap(), &[&closed]);
            assert_eq!([&status["waiting"], &status["workers"]], [&Value::Null, &json!(0)], "{status}");
        }
    }
    let everything = format!("{report} {} {}", daemon.pools().await, daemon.log());
    assert!(!everything.contains("hunter2"), "{everything}");
}

#[tokio::test]
async fn a_missing_service_is_named_and_is_scaled_once_it_exists() {
    let queue = Queue::new(Broker::RedisList).await;
    let service = with(Project::idle_service().await, json!({"network_mode": "none"}));
    let project = Project::new(Compose::System, json!({"mailer": service}));
    let broken = pool(queue.source(), project.target("mailer"), json!({"min": 2}));

    let (report, daemon) = beside_a_sound_pool(json!({"broken": broken})).await;

    let checked = named(&report, "broken");
    assert_eq!([&checked["waiting"], &checked["workers"]], [&json!(0), &Value::Null], "{checked}");
    for error in [checked["error"].as_str().unwrap(), &daemon.error("broken").await] {
        assert_mentions(error, &["mailer", project.name(), "compose up"]);
    }

    project.compose(&["up", "--detach"]).await;
    eventually_eq("workers running", 2, async || project.running("mailer").await).await;
    daemon.shows("broken", "error", Value::Null).await;
}

async fn a_service_that_cannot_have_replicas_runs_one(setting: Value, cause: &str) {
    let queue = Queue::new(Broker::RedisList).await;
    queue.publish(100, Duration::ZERO).await;
    let project = Project::new(Compose::System, json!({"mailer": with(Project::idle_service().await, setting)}));
    project.compose(&["up", "--no-start"]).await;
    let broken = pool(queue.source(), project.target("mailer"), json!({"latency": "1s", "throughput": "1/s"}));

    let (report, daemon) = beside_a_sound_pool(json!({"broken": broken})).await;

    for error in [named(&report, "broken")["error"].as_str().unwrap(), &daemon.error("broken").await] {
        assert_mentions(error, &["mailer", cause]);
    }
    eventually_eq("workers running", 1, async || project.running("mailer").await).await;
    throughout(PAST_COOLDOWN, "containers", 1, async || project.containers("mailer").all().await.len()).await;
}

#[tokio::test]
async fn a_service_with_a_container_name_runs_one_worker_and_says_why() {
    let setting = json!({"container_name": unique("tgtest-fixed"), "network_mode": "none"});
    a_service_that_cannot_have_replicas_runs_one(setting, "container_name").await;
}

#[tokio::test]
async fn a_service_with_a_fixed_host_port_runs_one_worker_and_says_why() {
    let port = servers::free_port().to_string();
    a_service_that_cannot_have_replicas_runs_one(json!({"ports": [format!("127.0.0.1:{port}:80")]}), &port).await;
}

#[tokio::test]
async fn an_engine_that_does_not_answer_is_named() {
    let queue = Queue::new(Broker::RedisList).await;
    let target = json!({"type": "compose", "project": unique("tgtest"), "service": "mailer"});
    let tidegate = Tidegate::new(json!({"jobs": pool(queue.source(), target, json!({}))}));
    let socket = tidegate.folder().join("absent.sock").display().to_string();

    let outcome = output(tidegate.command(&["check", "--json"]).env("DOCKER_HOST", format!("unix://{socket}"))).await;

    assert_eq!(outcome.code, Some(1), "{outcome:#?}");
    assert_mentions(named(&outcome.json(), "jobs")["error"].as_str().unwrap(), &[&socket]);
}

#[tokio::test]
async fn a_listen_address_that_is_taken_exits_1_and_is_named() {
    let queue = Queue::new(Broker::RedisList).await;
    let tidegate = Tidegate::new(Workers::new(Kind::Process, &queue).await.pools(json!({})));
    let address = tidegate.url().replace("http://", "");
    let _taken = std::net::TcpListener::bind(&address).unwrap();

    let outcome = tidegate.call(&["run"]).await;

    assert_eq!(outcome.code, Some(1), "{outcome:#?}");
    assert_mentions(&outcome.stderr, &[&address, "listen"]);
}
