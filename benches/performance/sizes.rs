//! One pool that is very large in some way.

use std::time::{Duration, Instant, SystemTime};

use jiff::Timestamp;
use serde_json::{Value, json};
use testkit::{Broker, Queue, Tidegate, servers, unique};

use crate::support::{Cleanup, ON_TIME, all_read, idlers, longest_gap, ms, redis, row};

fn gap_row(measure: &str, gap: Duration, more: &str, met: bool) {
    row(
        measure,
        format!("at most {} between decisions{more}", ms(gap)),
        "1000 ms, the poll".into(),
        "on time",
        gap <= ON_TIME && met,
    );
}

pub async fn containers() {
    let queue = Queue::new(Broker::RedisList).await;
    let _cleanup = Cleanup::of(queue.name());
    let mut target = idlers(0).await;
    target["network"] = "none".into();
    let tidegate =
        Tidegate::new(json!({queue.name(): {"source": queue.source(), "target": target, "min": 200, "max": 200}}));
    let daemon = tidegate.start().await;
    all_read(&daemon).await;
    let running = format!("{}/api/pools/{}", tidegate.url(), queue.name());
    let http = servers::http_client();
    let all_run = async || {
        let pool: Value = http.get(&running).send().await.unwrap().json().await.unwrap();
        pool["fleet"].as_array().unwrap().iter().filter(|worker| worker["state"] == "running").count() == 200
    };
    gap_row("200 containers, as they start", longest_gap(&daemon, all_run).await, "", true);
}

async fn watch(source: Value) -> Duration {
    let tidegate =
        Tidegate::new(json!({unique("large"): {"source": source, "target": idlers(0).await, "min": 1, "max": 1}}));
    let daemon = tidegate.start_with(tidegate.command(&["run", "--dry-run"])).await;
    all_read(&daemon).await;
    let began = Instant::now();
    longest_gap(&daemon, async || began.elapsed() > Duration::from_secs(10)).await
}

pub async fn partitions() {
    let queue = Queue::kafka(1000).await;
    queue.publish(2000, Duration::ZERO).await;
    gap_row("1,000 partitions", watch(queue.source()).await, "", true);
}

pub async fn delayed_jobs() {
    let mut redis = redis().await;
    let tomorrow = Timestamp::try_from(SystemTime::now() + Duration::from_secs(86_400)).unwrap();
    for framework in ["sidekiq", "celery"] {
        let prefix = unique("delayed") + ":";
        let key = prefix.clone() + if framework == "sidekiq" { "schedule" } else { "default" };
        for batch in 0..1000 {
            let mut add = redis::cmd(if framework == "sidekiq" { "ZADD" } else { "LPUSH" });
            add.arg(&key);
            for job in batch * 1000..(batch + 1) * 1000 {
                match framework {
                    "sidekiq" => add.arg(tomorrow.as_second()).arg(json!({"queue": "default", "jid": job}).to_string()),
                    _ => add.arg(
                        json!({"body": "", "headers": {"id": job, "eta": tomorrow}, "properties": {}}).to_string(),
                    ),
                };
            }
            add.exec_async(&mut redis).await.unwrap();
        }
        redis::pipe()
            .cmd("CONFIG")
            .arg(&["SET", "slowlog-log-slower-than", "500"])
            .cmd("SLOWLOG")
            .arg("RESET")
            .exec_async(&mut redis)
            .await
            .unwrap();
        let gap = watch(json!({"type": "redis", "url": servers::redis_url(), "framework": framework, "queue": "default", "prefix": prefix})).await;
        let log: Vec<Vec<redis::Value>> =
            redis::cmd("SLOWLOG").arg(&["GET", "128"]).query_async(&mut redis).await.unwrap();
        let microseconds = log
            .iter()
            .filter_map(|entry| if let redis::Value::Int(time) = entry[2] { Some(time as u64) } else { None });
        let slowest = Duration::from_micros(microseconds.max().unwrap_or(500));
        redis::cmd("UNLINK").arg(&key).exec_async(&mut redis).await.unwrap();
        let blocked = format!("; Redis blocked for at most {}", ms(slowest));
        gap_row(&format!("1,000,000 delayed jobs, {framework}"), gap, &blocked, slowest.as_millis() < 5);
    }
}
