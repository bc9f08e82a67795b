//! `check`, `status`, the API, logs and exit statuses.

use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use testkit::{Broker, Daemon, Queue, Step, Tidegate, eventually, output};

use crate::support::{Kind, Workers, assert_mentions};

const FIELDS: [&str; 16] = [
    "name",
    "waiting",
    "in_flight",
    "delayed",
    "arrival_rate",
    "throughput",
    "max_useful",
    "by_backlog",
    "by_arrivals",
    "desired",
    "workers",
    "draining",
    "frozen",
    "reasons",
    "warnings",
    "error",
];

/// The one pool of a report, which must have every documented field and the `expected` values.
#[track_caller]
fn assert_reports(report: &Value, expected: Value) {
    let [pool] = &report["pools"].as_array().unwrap()[..] else { panic!("not one pool: {report}") };
    for field in FIELDS {
        assert!(pool.get(field).is_some(), "no `{field}` in {pool}");
    }
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&pool[field], value, "`{field}` in {pool}");
    }
}

/// The fields of each line in a JSON log that reports a change of count. Every line must be JSON.
pub fn logged_changes(daemon: &Daemon) -> Vec<Value> {
    let parse = |line: &str| serde_json::from_str::<Value>(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
    daemon.log().lines().map(parse).filter(|line| line["to"].is_number()).collect()
}

async fn check_a_backlog_of_36_000(queue: &Queue, max: u32) -> Value {
    let workers = Workers::new(Kind::Process, queue).await;
    queue.publish(36_000, Duration::ZERO).await;
    let tidegate = Tidegate::new(workers.pools(json!({"latency": "30s", "throughput": "50/s", "max": max})));
    let outcome = tidegate.call(&["check", "--json"]).await;
    assert_eq!(outcome.code, Some(0), "{outcome:#?}");
    outcome.json()
}

#[tokio::test]
async fn check_asks_for_24_workers_for_36_000_waiting_and_max_caps_them() {
    let report = check_a_backlog_of_36_000(&Queue::new(Broker::RedisList).await, 20).await;

    let known = json!({"waiting": 36_000, "throughput": 50.0, "by_backlog": 24, "desired": 20, "workers": 0});
    assert_reports(&report, known);
    assert_reports(&report, json!({"in_flight": null, "arrival_rate": null, "max_useful": null, "error": null}));
}

#[tokio::test]
async fn check_caps_24_workers_at_6_partitions() {
    let report = check_a_backlog_of_36_000(&Queue::kafka(6).await, 50).await;

    assert_reports(&report, json!({"waiting": 36_000, "by_backlog": 24, "max_useful": 6, "desired": 6}));
}

#[tokio::test]
async fn about_2_000_arriving_each_second_ask_for_about_40_workers() {
    let queue = Queue::new(Broker::RedisStream).await;
    let workers = Workers::new(Kind::Process, &queue).await;
    let tidegate = Tidegate::new(workers.pools(json!({"latency": "1h", "throughput": "50/s", "max": 100})));
    let daemon = tidegate.start_with(tidegate.command(&["run", "--dry-run"])).await;

    let produce = async {
        let mut ticks = tokio::time::interval(Duration::from_millis(100));
        loop {
            ticks.tick().await;
            queue.publish(200, Duration::ZERO).await;
        }
    };
    let near_40 = |pool: &Value| matches!(pool["by_arrivals"].as_u64(), Some(38..=42));
    let measured = eventually("`by_arrivals` near 40", async || Some(daemon.pool(queue.name()).await).filter(near_40));
    let pool = tokio::select! { pool = measured => pool, never = produce => never };

    assert!((1850.0..=2100.0).contains(&pool["arrival_rate"].as_f64().unwrap()), "{pool}");
    assert!(pool["desired"].as_u64() >= pool["by_arrivals"].as_u64(), "{pool}");
}

#[tokio::test]
async fn check_and_a_dry_run_say_what_they_would_do_and_do_none_of_it() {
    let queue = Queue::new(Broker::RedisStream).await;
    let workers = Workers::new(Kind::Compose, &queue).await;
    queue.publish(77, Duration::ZERO).await;
    let tidegate = Tidegate::new(workers.pools(json!({"latency": "1s", "throughput": "1/s", "max": 3})));

    let checked = tidegate.call(&["check"]).await;
    assert_eq!(checked.code, Some(0), "{checked:#?}");
    assert_mentions(&checked.stdout, &[queue.name(), "77"]);

    let daemon = tidegate.start_with(tidegate.command(&["run", "--dry-run"])).await;
    daemon.shows(queue.name(), "desired", 3).await;
    workers.stay_at(0).await;
    assert_reports(&daemon.pools().await, json!({"waiting": 77, "workers": 0}));
    assert_eq!(queue.ledger().await.count(Step::Launched), 0);
}

#[tokio::test]
async fn status_and_the_api_show_the_same_pool() {
    let queue = Queue::new(Broker::RedisStream).await;
    let workers = Workers::new(Kind::Compose, &queue).await;
    queue.publish(79, Duration::from_secs(3600)).await;
    let tidegate = Tidegate::new(workers.pools(json!({"min": 2, "max": 2})));
    let daemon = tidegate.start().await;
    daemon.shows(queue.name(), "in_flight", 2).await;
    daemon.shows(queue.name(), "workers", 2).await;
    let expected = json!({
        "name": queue.name(), "waiting": 77, "in_flight": 2,
        "desired": 2, "workers": 2, "draining": 0, "frozen": false, "error": null,
    });

    assert_reports(&daemon.pools().await, expected.clone());
    assert!(daemon.pool(queue.name()).await["reasons"][0].is_string());

    let config = tidegate.config_path();
    for way in [["-c", config.to_str().unwrap()], ["--url", &tidegate.url()]] {
        let outcome = output(tidegate.command(&["status", "--json"]).args(way).current_dir("/")).await;
        assert_eq!(outcome.code, Some(0), "{outcome:#?}");
        assert_reports(&outcome.json(), expected.clone());
    }
    assert_mentions(&tidegate.call(&["status"]).await.stdout, &[queue.name(), "77"]);
}

#[tokio::test]
async fn status_without_a_daemon_exits_1_and_says_where_it_looked() {
    let queue = Queue::new(Broker::RedisList).await;
    let tidegate = Tidegate::new(Workers::new(Kind::Process, &queue).await.pools(json!({})));

    let outcome = tidegate.call(&["status"]).await;

    assert_eq!((outcome.code, outcome.stdout.as_str()), (Some(1), ""));
    assert_mentions(&outcome.stderr, &[tidegate.url().trim_start_matches("http://")]);
}

#[tokio::test]
async fn json_logs_give_one_line_for_each_change_with_its_reason() {
    let queue = Queue::new(Broker::RedisStream).await;
    let workers = Workers::new(Kind::Compose, &queue).await;
    let tidegate = Tidegate::new(workers.pools(json!({})));
    let mut daemon = tidegate.start_with(tidegate.command(&["run", "--log-format", "json"])).await;

    queue.publish(1, Duration::ZERO).await;
    queue.all_handled().await;
    workers.reach(0).await;
    daemon.stop(Signal::SIGTERM).await;

    let changes = logged_changes(&daemon);
    assert_eq!(changes.iter().map(|change| [&change["from"], &change["to"]]).collect::<Vec<_>>(), [[0, 1], [1, 0]]);
    for change in changes {
        assert_eq!(change["pool"], queue.name());
        let reason = change["message"].as_str().unwrap().split_once(": ").unwrap_or_default().1;
        assert!(!reason.is_empty(), "{change}");
    }
}

#[tokio::test]
async fn the_daemon_exits_0_on_sigterm_and_leaves_its_containers_running() {
    let queue = Queue::new(Broker::RedisList).await;
    let workers = Workers::new(Kind::Compose, &queue).await;
    let mut daemon = workers.daemon(json!({"min": 2})).await;
    workers.reach(2).await;

    assert_eq!(daemon.stop(Signal::SIGTERM).await.code(), Some(0));

    workers.stay_at(2).await;
    assert_eq!(queue.ledger().await.count(Step::Signalled), 0);
}
