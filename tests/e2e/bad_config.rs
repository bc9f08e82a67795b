//! A wrong call or config exits 2, says where and why, and touches nothing.

use std::net::TcpListener;

use serde_json::json;
use testkit::{Tidegate, output};

use crate::support::assert_mentions;

/// Its first pool is right, and would start a worker at once. `PORT` stands for the broker's.
const CONFIG: &str = "\
pools:
  first:
    source: { type: redis, url: 'redis://127.0.0.1:PORT', list: a }
    target: { type: process, command: [touch, started] }
    min: 1
    max: 1
  emails:
    source: { type: redis, url: 'redis://127.0.0.1:PORT', list: emails }
    target: { type: compose, project: tgtest-absent, service: mailer }
    latency: 30s
    throughput: 50/s
    max: 20
";

/// Tidegate on `config`, and a port in its broker's place that shows whether anything connected.
fn configured(config: &str) -> (Tidegate, TcpListener) {
    let broker = TcpListener::bind("127.0.0.1:0").unwrap();
    broker.set_nonblocking(true).unwrap();
    let tidegate = Tidegate::new(json!({}));
    tidegate.write_config(&config.replace("PORT", &broker.local_addr().unwrap().port().to_string()));
    (tidegate, broker)
}

fn assert_untouched(tidegate: &Tidegate, broker: &TcpListener) {
    assert!(broker.accept().is_err(), "the broker was contacted");
    let files: Vec<_> = std::fs::read_dir(tidegate.folder()).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(files, ["tidegate.yaml"]);
}

async fn assert_refused(config: &str, line: u32, cause: &[&str]) {
    let (tidegate, broker) = configured(config);
    for command in ["run", "check"] {
        let outcome = tidegate.call(&[command]).await;
        assert_eq!((outcome.code, outcome.stdout.as_str()), (Some(2), ""), "{command}: {outcome:#?}");
        assert_mentions(&outcome.stderr, &[&format!("tidegate.yaml:{line}:")]);
        assert_mentions(&outcome.stderr, cause);
    }
    assert_untouched(&tidegate, &broker);
}

#[tokio::test]
async fn an_offline_check_accepts_a_right_config_and_contacts_nothing() {
    let (tidegate, broker) = configured(CONFIG);

    let outcome = tidegate.call(&["check", "--offline"]).await;

    assert_eq!(outcome.code, Some(0), "{outcome:#?}");
    assert_untouched(&tidegate, &broker);
}

#[tokio::test]
async fn an_unknown_key_is_refused_with_the_nearest_valid_one() {
    assert_refused(&CONFIG.replace("latency", "latancy"), 10, &["latancy", "latency"]).await;
    assert_refused(&CONFIG.replace("list: emails", "lists: emails"), 8, &["lists", "`list`"]).await;
}

#[tokio::test]
async fn min_above_max_is_refused() {
    assert_refused(&CONFIG.replace("latency: 30s", "min: 21"), 10, &["min", "21", "max"]).await;
}

#[tokio::test]
async fn a_zero_rate_is_refused() {
    assert_refused(&CONFIG.replace("50/s", "0/s"), 11, &["throughput", "above zero"]).await;
}

#[tokio::test]
async fn an_unset_variable_is_refused() {
    assert_refused(&CONFIG.replace("max: 20", "max: ${TEST_NEVER_SET}"), 12, &["TEST_NEVER_SET", "not set"]).await;
}

#[tokio::test]
async fn two_pools_on_one_service_are_refused() {
    let again = CONFIG[CONFIG.find("  emails:").unwrap()..].replace("emails", "invoices");
    assert_refused(&format!("{CONFIG}{again}"), 15, &["mailer", "emails", "invoices"]).await;
}

#[tokio::test]
async fn broken_yaml_is_refused() {
    assert_refused(&CONFIG.replace("latency: 30s", "latency: 30s: 1m"), 10, &["YAML"]).await;
}

#[tokio::test]
async fn a_missing_config_is_named_whether_a_flag_or_a_variable_points_at_it() {
    let (tidegate, broker) = configured(CONFIG);

    let by_flag = tidegate.call(&["run", "-c", "absent.yaml"]).await;
    let by_variable = output(tidegate.command(&["run"]).env("TIDEGATE_CONFIG", "absent.yaml")).await;

    for outcome in [by_flag, by_variable] {
        assert_eq!(outcome.code, Some(2), "{outcome:#?}");
        assert_mentions(&outcome.stderr, &["absent.yaml"]);
    }
    assert_untouched(&tidegate, &broker);
}

#[tokio::test]
async fn an_unknown_command_or_flag_exits_2() {
    let (tidegate, _broker) = configured(CONFIG);
    for call in [&["rnu"][..], &["run", "--dyr-run"]] {
        let outcome = tidegate.call(call).await;
        assert_eq!(outcome.code, Some(2), "{outcome:#?}");
        assert_mentions(&outcome.stderr, &[call[call.len() - 1]]);
    }
}
