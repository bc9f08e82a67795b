//! Keys written by hand, for frameworks, releases and states that no installed package gives.

use serde_json::json;
use tidegate_scalers::Activity;

use super::{DAY, Store, assert_about, counts, now, task};
use crate::support::{assert_mentions, config, with};

#[tokio::test]
async fn asynq_shows_its_tasks_its_counter_and_its_servers() {
    let store = Store::new().await;
    store.write("LPUSH", ("asynq:{jobs}:pending", "a", "b")).await;
    store.write("HSET", ("asynq:{jobs}:t:a", "pending_since", (now() - 600) * 1_000_000_000)).await;
    store.write("LPUSH", ("asynq:{jobs}:active", "c")).await;
    store.write("ZADD", ("asynq:{jobs}:scheduled", now() - 5, "d", now() + DAY, "e")).await;
    store.write("ZADD", ("asynq:{jobs}:retry", now() + 900, "f")).await;
    store.write("SADD", ("asynq:{jobs}:groups", "digest")).await;
    store.write("SET", ("asynq:{jobs}:processed", 70)).await;
    for (expiry, tag) in [(now() + 600, "busy:1:x"), (now() + 601, "idle:1:y"), (now() - 5, "dead:1:z")] {
        store.write("ZADD", ("asynq:servers", expiry, format!("asynq:servers:{{{tag}}}"))).await;
    }
    store.write("HSET", ("asynq:workers:{busy:1:x}", "c", "")).await;
    let mut reader = store.reader("asynq", json!({}));

    let reading = reader.read().await;
    assert_about(reading.oldest_age, 600);
    assert_about(reading.next_due, 900);
    assert_eq!((reading.completed, counts(reading)), (Some(70), (4, Some(1), 2)));
    let servers: Vec<_> = reader.0.consumers().await.into_iter().map(|one| (one.name.unwrap(), one.activity)).collect();
    assert_eq!(servers, [("busy:1".into(), Activity::Holding), ("idle:1".into(), Activity::Empty)]);

    store.write("SET", ("asynq:{jobs}:paused", now())).await;
    assert_eq!(counts(reader.read().await), (0, Some(1), 2));
}

#[tokio::test]
async fn sidekiq_8_in_a_namespace_shows_only_this_queues_share() {
    let store = Store::new().await;
    let job = |queue: &str| json!({"queue": queue, "enqueued_at": (now() - 600) * 1000}).to_string();
    store.write("LPUSH", ("app:queue:jobs", job("jobs"))).await;
    store.write("ZADD", ("app:retry", now() - 9, job("other"), now() + 900, job("jobs"))).await;
    store.write("ZADD", ("app:schedule", now() + 200, job("other"), now() - 9, job("jobs"))).await;
    store.write("SADD", ("app:processes", "host:7:abc", "dead:7:def")).await;
    store.write("HSET", ("app:host:7:abc", "busy", 2)).await;
    store.write("HSET", ("app:host:7:abc:work", "t1", job("jobs"), "t2", job("other"))).await;
    let mut reader = store.reader("sidekiq", json!({"prefix": "app"}));

    let reading = reader.read().await;
    assert_about(reading.oldest_age, 600);
    assert_about(reading.next_due, 900);
    assert_eq!(counts(reading), (2, Some(1), 1));
    let names: Vec<_> = reader.0.consumers().await.into_iter().filter_map(|consumer| consumer.name).collect();
    assert_eq!(names, ["host:7"]);

    store.write("SADD", ("app:paused", "jobs")).await;
    assert_eq!(counts(reader.read().await), (0, Some(1), 1));
}

#[tokio::test]
async fn celery_follows_its_transport_options_and_counts_what_it_cannot_parse() {
    let store = Store::new().await;
    let eta_with_offset = json!({"headers": {"eta": "2999-01-01T00:00:00.250000+05:30"}});
    store.write("LPUSH", ("app_jobs", "not JSON", task(Some(-5)).to_string(), eta_with_offset.to_string())).await;
    store.write("LPUSH", ("app_jobs:1", task(None).to_string())).await;
    store.write("HSET", ("app_unacked", "due", json!([task(Some(-5)), "", "jobs"]).to_string())).await;
    store.write("HSET", ("app_unacked", "held", json!([task(Some(900)), "", "jobs"]).to_string())).await;
    let settings = json!({"prefix": "app_", "options": {"sep": ":", "priority_steps": [0, 1, 1]}});

    let reading = store.reader("celery", settings).read().await;

    assert_about(reading.next_due, 900);
    assert_eq!(counts(reading), (3, Some(1), 2));
}

#[tokio::test]
async fn bullmq_ignores_an_old_marker_and_reports_its_global_concurrency() {
    let store = Store::new().await;
    store.write("LPUSH", ("{app}:jobs:wait", "0:0", "7")).await;
    store.write("HSET", ("{app}:jobs:meta", "concurrency", 3)).await;

    let reading = store.reader("bullmq", json!({"prefix": "{app}"})).read().await;

    assert_eq!((reading.waiting, reading.max_consumers), (1, Some(3)));
}

#[tokio::test]
async fn rq_warns_of_a_missing_scheduler_and_respects_suspension() {
    let store = Store::new().await;
    store.write("ZADD", ("rq:scheduled:jobs", now() - 600, "a")).await;
    let mut reader = store.reader("rq", json!({}));
    assert_eq!(reader.read().await.warnings, [""; 0], "no worker has had the chance yet");

    store.write("SADD", ("rq:workers:jobs", "rq:worker:one")).await;
    assert_mentions(&reader.read().await.warnings.concat(), "--with-scheduler");

    store.write("SET", ("rq:suspended", 1)).await;
    assert_eq!(counts(reader.read().await), (0, Some(0), 0));
}

#[tokio::test]
async fn laravel_gives_an_age_only_for_a_job_that_was_ready_from_the_start() {
    let store = Store::new().await;
    let mut reader = store.reader("laravel", json!({}));
    for (attempts, delay, has_age) in [(0, None, true), (1, None, false), (0, Some(500), false)] {
        let job = json!({"createdAt": now() - 600, "attempts": attempts, "delay": delay});
        store.write("LPUSH", ("queues:jobs", job.to_string())).await;
        assert_eq!(reader.read().await.oldest_age.is_some_and(|age| age.as_secs() >= 600), has_age, "{job}");
    }
}

#[test]
fn settings_that_a_framework_cannot_have_are_refused() {
    let source = json!({"type": "redis", "url": "redis://127.0.0.1:1", "framework": "celery", "queue": "jobs"});
    for (changes, key) in [
        (json!({"queue": ""}), "queue"),
        (json!({"options": {"priority_steps": []}}), "options"),
        (json!({"framework": "rq", "options": {"sep": ":"}}), "options"),
        (json!({"framework": "asynq", "prefix": "app"}), "prefix"),
    ] {
        assert_eq!(config(with(source.clone(), changes)).scaler().err().map(|invalid| invalid.key), Some(key));
    }
}
