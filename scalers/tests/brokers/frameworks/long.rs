//! More jobs than one reading may look into.

use serde_json::json;
use tidegate_scalers::Reading;

use super::{DAY, Store, assert_about, counts, now, task};

const MILLION: u64 = 1_000_000;

/// Takes a first reading, which has nothing cached, and checks that it fetched only a little.
async fn read_cheaply(store: &Store, framework: &str) -> Reading {
    let before = store.statistic("total_net_output_bytes").await;
    let reading = store.reader(framework, json!({})).read().await;
    let fetched = store.statistic("total_net_output_bytes").await - before;
    assert!(fetched < 500_000, "{fetched} bytes were fetched");
    reading
}

async fn push_tasks(store: &Store, count: u64, delay: Option<i64>) {
    let hundred = format!("'{}',", task(delay)).repeat(100);
    store.repeat(count / 100, &format!("redis.call('LPUSH', 'jobs', {})", hundred.trim_end_matches(','))).await;
}

async fn schedule(store: &Store, count: u64, queue: &str, time: u64) {
    let job = format!(r#"'{{"queue":"{queue}","jid":"{time}-' .. i .. '"}}'"#);
    store.repeat(count, &format!("redis.call('ZADD', 'schedule', '{time}', {job})")).await;
}

#[tokio::test]
async fn a_million_celery_eta_tasks_size_no_fleet_and_strand_nothing() {
    let store = Store::new().await;
    push_tasks(&store, MILLION, Some(86_400)).await;
    store.write("LPUSH", ("jobs", task(None).to_string())).await;

    let reading = read_cheaply(&store, "celery").await;

    assert!(reading.needs_consumer.is_some(), "a due task could be among them");
    assert_eq!(counts(reading), (1, None, MILLION));
}

#[tokio::test]
async fn a_long_celery_backlog_is_waiting_though_its_newest_tasks_are_delayed() {
    let store = Store::new().await;
    push_tasks(&store, 36_000, None).await;
    assert_eq!(counts(read_cheaply(&store, "celery").await), (36_000, None, 0));

    push_tasks(&store, 300, Some(86_400)).await;
    let waiting = read_cheaply(&store, "celery").await.waiting;
    assert!(waiting.abs_diff(36_000) <= 300, "{waiting}");
}

#[tokio::test]
async fn one_due_celery_task_is_found_amid_a_thousand_delayed_ones() {
    let store = Store::new().await;
    push_tasks(&store, 700, Some(86_400)).await;
    store.write("LPUSH", ("jobs", task(Some(-1)).to_string())).await;
    push_tasks(&store, 300, Some(900)).await;

    let reading = read_cheaply(&store, "celery").await;

    assert_about(reading.next_due, 900);
    assert_eq!((reading.needs_consumer.clone(), counts(reading)), (None, (1, None, 1_000)));
}

#[tokio::test]
async fn a_worker_that_holds_too_many_delayed_jobs_to_scan_is_kept() {
    let store = Store::new().await;
    let celery = json!([task(Some(86_400)), "", "jobs"]);
    let dramatiq = json!({"options": {"eta": (now() + DAY) * 1000}});
    for (framework, key, entry) in [("celery", "unacked", celery), ("dramatiq", "dramatiq:jobs.DQ.msgs", dramatiq)] {
        store.repeat(20_000, &format!("redis.call('HSET', '{key}', i, '{entry}')")).await;

        let reading = read_cheaply(&store, framework).await;

        assert!(reading.needs_consumer.is_some(), "{framework}");
        assert_eq!((reading.waiting, reading.delayed), (0, Some(20_000)), "{framework}");
    }
}

#[tokio::test]
async fn a_million_scheduled_sidekiq_jobs_let_the_pool_sleep_until_the_first() {
    let store = Store::new().await;
    schedule(&store, MILLION - 1, "jobs", now() + DAY).await;
    schedule(&store, 1, "jobs", now() + 900).await;

    let reading = read_cheaply(&store, "sidekiq").await;

    assert_about(reading.next_due, 900);
    assert_eq!((reading.needs_consumer.clone(), counts(reading)), (None, (0, Some(0), MILLION)));
}

#[tokio::test]
async fn a_due_sidekiq_job_behind_another_queues_pile_is_not_stranded() {
    let store = Store::new().await;
    schedule(&store, 20_000, "other", now() - 60).await;
    schedule(&store, 1, "jobs", now() - 1).await;

    assert_eq!(read_cheaply(&store, "sidekiq").await.waiting, 1);
}
