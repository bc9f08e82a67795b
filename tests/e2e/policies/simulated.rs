//! `simulate` on each policy, and what `check` makes of a wrong one.

use serde_json::{Value, json};
use testkit::Tidegate;

use crate::support::assert_mentions;

const POOLS: &str = "\
budgets: { db: 100 }
pools:
  plain: { max: 50, throughput: 1/s }
  asleep: { max: 50, throughput: 1/s, schedules: { start: 0 22 * * *, end: 0 6 * * *, timezone: Europe/Berlin, max: 0 } }
  cpu: { max: 50, throughput: 1/s, metrics: { type: cpu, target: 50% } }
  steps: { max: 50, throughput: 1/s, metrics: { type: cpu, steps: [{ above: 60%, add: 16 }, { below: 9%, remove: 1 }] } }
  query: { max: 50, throughput: 1/s, metrics: { type: prometheus, url: 'http://p', query: x, total: true, target: 0.5 } }
  jobs: { max: 50, throughput: 1/s, mode: job }
  low: { max: 50, throughput: 1/s, uses: { db: 10 } }
  high: { max: 50, throughput: 1/s, uses: { db: 10 }, priority: 1 }
";

#[tokio::test]
async fn simulate_covers_each_policy() {
    let tidegate = Tidegate::new(json!({}));
    tidegate.write_config(POOLS);
    std::fs::write(tidegate.folder().join("t.csv"), "seconds,arrivals\n0,2400\n300,2400\n").unwrap();
    let run = async |args: &str| -> Value {
        let args = Vec::from_iter("simulate --json --trace t.csv --pool".split(' ').chain(args.split(' ')));
        tidegate.call(&args).await.json()
    };
    let number = async |args: &str, figure: &str| run(args).await[figure].as_f64().unwrap();

    assert_eq!(number("asleep --start 2027-07-01T12:00", "late").await, 0.0);
    assert!((3600.0..3610.0).contains(&number("asleep --start 2027-07-01T05:00", "wait_max").await));
    for args in ["cpu", "steps", "query --query arrivals"] {
        assert!((16.0..=40.0).contains(&number(args, "peak_workers").await), "{args}: {}", run(args).await);
    }
    assert!((4800.0..4900.0).contains(&number("jobs", "starts").await));
    assert_eq!(number("plain --host-memory 1g --worker-memory 300m", "peak_workers").await, 3.0);
    assert_eq!([number("low", "late").await, number("high --beside low=t.csv", "late").await], [0.0, 0.0]);
    assert!(number("low --beside high=t.csv", "late_share").await > 0.5);
}

#[tokio::test]
async fn a_wrong_policy_is_refused_with_its_line() {
    let item = |list: &str, first: &str, rest: &[&str]| {
        format!("{list}:\n      - {first}\n        {}", rest.join("\n        "))
    };
    let schedule = |last: &str| item("schedules", "min: 1", &["start: 0 8 * * *", last]);
    let metric = |last: &str| {
        item("metrics", "{ type: cpu, target: 50% }\n      - { type: prometheus, url: 'http://p',", &[last])
    };
    for (keys, line, cause) in [
        (schedule("end: 0 25 * * *"), 10, "`0 25 * * *` is not a cron line"),
        (schedule("end: 0 18 * *"), 10, "and it has 4"),
        (schedule("end: '08:00'"), 10, "would never open"),
        (schedule("end: 0 0 30 feb *"), 10, "a day that never comes"),
        (schedule("end: 2027-03-01 10:00"), 10, "both be cron lines, or both dates"),
        (schedule("timezone: Europe/Berlim"), 10, "did you mean `Europe/Berlin`?"),
        (schedule("timezone: UTC"), 8, "`end` is required"),
        (metric("target: 1, query: 'sum(rate(x[5m])' }"), 10, "not valid PromQL"),
        (metric("target: 1, query: 'x[5m]' }"), 10, "one number"),
        (metric(&format!("target: 1, query: '{}x{}' }}", "(".repeat(1500), ")".repeat(1500))), 10, "the limit is"),
        ("metrics: { type: cpu, target: 60 }".into(), 7, "a percentage, like 60%"),
        ("metrics: { type: cpu, steps: [{ above: 80%, add: 1 }, { below: 50%, remove: 1 }] }".into(), 7, "must flap"),
        ("uses:\n      db: 1\n      gpus: 1".into(), 9, "did you mean `gpu`?"),
        ("uses: { db: 101 }".into(), 7, "the whole budget is 100"),
        ("mode: job\n    drain_timeout: 1m".into(), 8, "no use in `mode: job`"),
    ] {
        let tidegate = Tidegate::new(json!({}));
        let ends = "source: { type: http, url: 'http://q', pointer: /n }\n    target: { type: process, command: [w] }";
        tidegate.write_config(&format!(
            "budgets: {{ db: 100, gpu: 1 }}\npools:\n  p:\n    max: 5\n    {ends}\n    {keys}\n"
        ));
        let outcome = tidegate.call(&["check", "--offline"]).await;
        assert_eq!(outcome.code, Some(2), "{keys}: {outcome:?}");
        assert_mentions(&outcome.stderr, &[&format!("tidegate.yaml:{line}:"), cause]);
    }
}
