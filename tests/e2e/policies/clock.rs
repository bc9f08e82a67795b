use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use testkit::{Broker, Queue, Step, Tidegate};

use super::explains;
use crate::support::{Kind, Workers, recorded};

/// A window in Kolkata's time, from and to so many seconds from now.
fn window(from: i64, to: i64) -> Value {
    let local = |seconds| (Timestamp::now() + jiff::SignedDuration::from_secs(seconds)).in_tz("Asia/Kolkata").unwrap();
    json!({"start": local(from).datetime().to_string(), "end": local(to).datetime().to_string(), "timezone": "Asia/Kolkata"})
}

#[tokio::test]
async fn a_sleeping_pool_starts_ahead_of_its_window_and_keeps_to_it_through_a_restart() {
    let queue = Queue::new(Broker::RedisList).await;
    let workers = Workers::new(Kind::Process, &queue).await;
    let (mut launch, opens) = (window(66, 3600), SystemTime::now() + Duration::from_secs(66));
    launch["min"] = json!(3);
    let mut later = window(7200, 9000);
    later["min"] = json!(4);
    let tidegate = Tidegate::new(workers.pools(json!({"schedules": [launch, later], "startup": "54s", "poll": null})));
    let mut daemon = tidegate.start().await;

    explains(&tidegate, queue.name(), "0    a schedule wants 4 ready at").await;
    recorded(&queue, Step::Launched, 3).await;
    assert!(queue.ledger().await.entries.iter().all(|entry| entry.at < opens));

    daemon.stop(Signal::SIGTERM).await;
    let every_day = json!({"start": "0 0 * * *", "end": "59 59 23 * * *", "timezone": "America/St_Johns", "min": 2});
    tidegate.configure(json!({queue.name(): {"target": workers.target, "max": 4, "schedules": every_day}}));
    let _daemon = tidegate.start().await;
    explains(&tidegate, queue.name(), "2    a schedule keeps 2 until").await;
    workers.reach(2).await;
}

#[tokio::test]
async fn a_ceiling_of_zero_drains_without_losing_a_job_and_the_rest_is_done_afterwards() {
    let queue = Queue::new(Broker::RedisList).await;
    let workers = Workers::new(Kind::Docker, &queue).await;
    let tidegate = Tidegate::new(workers.pools(json!({"min": 2, "max": 2})));
    let daemon = tidegate.start().await;
    queue.publish(2, Duration::from_secs(6)).await;
    queue.publish(6, Duration::from_secs(1)).await;
    recorded(&queue, Step::Started(1), 1).await;

    let mut night = window(-60, 3600);
    night["max"] = json!(0);
    tidegate.configure(workers.pools(json!({"min": 2, "max": 2, "latency": "1s", "schedules": [night]})));
    explains(&tidegate, queue.name(), "a schedule allows 0 until").await;
    workers.reach(0).await;
    assert_eq!(queue.ledger().await.unfinished(), [0; 0]);
    assert!(daemon.pool(queue.name()).await["waiting"].as_u64() > Some(0));
    let metrics = reqwest::get(format!("{}/metrics", tidegate.url())).await.unwrap().text().await.unwrap();
    assert!(metrics.contains("condition=\"late\"} 0"), "messages that a schedule holds page nobody");

    let mut night = window(-60, 3);
    night["max"] = json!(0);
    tidegate.configure(workers.pools(json!({"max": 2, "schedules": [night]})));
    assert_eq!(queue.all_handled().await.starts().len(), 8);
}

#[tokio::test]
async fn a_forecast_from_stored_history_is_shown_and_starts_workers_only_when_told_to() {
    let queue = Queue::new(Broker::RedisList).await;
    let workers = Workers::new(Kind::Process, &queue).await;
    let pools = |mode: &str| workers.pools(json!({"forecast": mode, "throughput": "10/s"}));
    let tidegate = Tidegate::new(pools("observe"));
    let mut daemon = tidegate.start().await;
    explains(&tidegate, queue.name(), "the forecast needs a day of history").await;
    daemon.stop(Signal::SIGTERM).await;

    // Each day had 30 messages a second from two minutes before now until eight after.
    let now = Timestamp::now().as_second() / 60;
    tidegate.seed_arrivals(queue.name(), now - 3 * 1440 - 60..now - 2, |minute| {
        if (minute - now + 2).rem_euclid(1440) < 10 { 1800.0 } else { 0.0 }
    });
    let _daemon = tidegate.start().await;
    explains(&tidegate, queue.name(), "the forecast of 30/s would call for 3").await;
    assert_eq!(workers.running().await, [""; 0]);

    tidegate.configure(pools("scale"));
    workers.reach(3).await;
    let forecast = tidegate.call(&["explain", queue.name(), "--json"]).await.json()["forecast"].take();
    let rates = Vec::from_iter(forecast["rates"].as_array().unwrap().iter().map(|rate| rate.as_f64().unwrap().round()));
    assert_eq!((rates.len(), rates[0], rates[144], rates[288]), (48 * 12, 30.0, 0.0, 30.0));
}
