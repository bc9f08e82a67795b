//! `/metrics`, and the alert rules and the Grafana dashboard that read it, as Prometheus' own tool sees them.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};
use testkit::{Broker, Queue, Tidegate, eventually, run, servers};
use tokio::process::Command;

use crate::support::{Kind, Workers, assert_mentions};

const RULES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/contrib/prometheus/alerts.yml");
const GRAFANA: &str = include_str!("../../contrib/grafana/tidegate.json");

/// The metrics of a pool at work, once its arrival rate is known.
async fn scrape_a_busy_pool() -> String {
    let queue = Queue::new(Broker::RedisStream).await;
    let workers = Workers::new(Kind::Process, &queue).await;
    let tidegate = Tidegate::new(workers.pools(json!({"throughput": "10/s", "max": 1})));
    let _daemon = tidegate.start().await;
    let http = servers::http_client();
    eventually("an arrival rate and a wait", async || {
        queue.publish(1, Duration::from_millis(10)).await;
        let text = http.get(format!("{}/metrics", tidegate.url())).send().await.unwrap().text().await.unwrap();
        (text.contains("tidegate_arrivals_per_second{") && text.contains("tidegate_expected_wait_seconds{"))
            .then_some(text)
    })
    .await
}

/// Runs a shell command on `text`, which is in the file `input`.
async fn check(text: &str, command: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("input"), text).unwrap();
    run(Command::new("sh").args(["-c", command]).current_dir(&folder)).await
}

#[tokio::test]
async fn the_metrics_pass_promtool() {
    let metrics = scrape_a_busy_pool().await;

    assert_eq!(check(&metrics, "promtool check metrics <input 2>&1").await, "");
}

#[tokio::test]
async fn the_alert_rules_pass_promtool() {
    let verdict = run(Command::new("promtool").args(["check", "rules", "--lint-fatal", RULES])).await;

    assert_mentions(&verdict, &["SUCCESS"]);
}

#[tokio::test]
async fn every_grafana_query_is_valid_promql() {
    let dashboard: Value = serde_json::from_str(GRAFANA).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let rule = |(index, target): (usize, &Value)| {
        let query = target["expr"].as_str().unwrap().replace("$__range", "1h");
        json!({"record": format!("query{index}"), "expr": query})
    };
    let rules: Vec<Value> = targets.enumerate().map(rule).collect();
    let file = json!({"groups": [{"name": "grafana", "rules": rules}]});

    let verdict = check(&file.to_string(), "promtool check rules input").await;

    assert_mentions(&verdict, &[&format!("SUCCESS: {} rules", rules.len())]);
}

/// Each word of `text` that begins with `prefix`.
fn words_from<'a>(text: &'a str, prefix: &str) -> Vec<&'a str> {
    let word = |(at, _)| {
        let rest: &str = &text[at + prefix.len()..];
        let length = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len());
        &text[at..at + prefix.len() + length]
    };
    text.match_indices(prefix).map(word).collect()
}

#[tokio::test]
async fn the_rules_and_grafana_name_only_metrics_that_exist_and_every_condition_has_a_rule() {
    let (metrics, rules) = (scrape_a_busy_pool().await, fs::read_to_string(RULES).unwrap());

    for file in [&rules, GRAFANA] {
        let names = words_from(file, "tidegate_");
        assert!(!names.is_empty());
        for name in names {
            assert_mentions(&metrics, &[&format!("\n{name}{{")]);
        }
    }
    let conditions = |text| std::collections::BTreeSet::from_iter(words_from(text, "condition=\""));
    assert_eq!(conditions(&rules), conditions(&metrics));
}
