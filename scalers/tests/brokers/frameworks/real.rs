//! The frameworks' own producers and workers, from `tests/frameworks`.

use std::process::Stdio;

use serde_json::{Value, json};
use testkit::{eventually_eq, run};
use tidegate_scalers::Activity;
use tokio::process::{Child, Command};

use super::{DAY, Store, assert_about, counts, task};
use crate::support::{Reader, assert_mentions};

struct App {
    framework: &'static str,
    store: Store,
}

/// A worker's process group, which is killed on drop.
struct Worker(Child);

impl Drop for Worker {
    fn drop(&mut self) {
        let group = format!("-{}", self.0.id().expect("a pid"));
        let _ = std::process::Command::new("bash").args(["-c", r#"kill -KILL -- "$0""#, &group]).status();
    }
}

impl App {
    async fn new(framework: &'static str) -> Self {
        Self { framework, store: Store::new().await }
    }

    fn command(&self, action: &str) -> Command {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/frameworks/app"));
        command.args([self.framework, action]).env("BROKER", self.store.server.url());
        command
    }

    async fn produce(&self, priority: u8, delays: &[u64]) {
        run(self.command("produce").env("PRIORITY", priority.to_string()).args(delays.iter().map(u64::to_string)))
            .await;
    }

    fn work(&self, concurrency: u8) -> Worker {
        let mut command = self.command("work");
        command.env("CONCURRENCY", concurrency.to_string()).stdout(Stdio::null()).stderr(Stdio::null());
        Worker(command.process_group(0).spawn().unwrap())
    }

    fn reader(&self, more: Value) -> Reader {
        self.store.reader(self.framework, more)
    }

    /// Follows three plain jobs, one that falls due with no worker there, and one for tomorrow.
    async fn is_followed(&self, settings: Value, shows_age: bool, has_heartbeats: bool) {
        self.produce(0, &[DAY, 0, 0, 0, 2]).await;
        let changes = self.store.statistic("rdb_changes_since_last_save").await;
        let mut reader = self.reader(settings);
        reader.settles(counts, (4, Some(0), 1)).await;
        let reading = reader.read().await;
        assert_about(reading.next_due, DAY);
        assert_eq!(reading.oldest_age.is_some(), shows_age);
        assert_about(reading.oldest_age.or(Some(Default::default())), 0);
        assert_eq!(reading.warnings, [""; 0]);
        assert_eq!(self.store.statistic("rdb_changes_since_last_save").await, changes, "reading wrote something");

        let worker = self.work(1);
        reader.settles(counts, (3, Some(1), 1)).await;
        if has_heartbeats {
            let busy = reader.consumers_until("a busy worker", |all| all[0].activity == Activity::Holding).await;
            assert_mentions(busy[0].name.as_ref().unwrap(), &format!(":{}", worker.0.id().unwrap()));
        }

        self.store.write("RPUSH", ("gate", &[1; 4])).await;
        eventually_eq("jobs done", 4, async || self.store.ask::<u64>("LLEN", "done").await).await;
        reader.settles(counts, (0, Some(0), 1)).await;
        assert_about(reader.read().await.next_due, DAY);
        if has_heartbeats {
            reader.consumers_until("an idle worker", |all| all[0].activity == Activity::Empty).await;
        }
    }
}

#[tokio::test]
async fn celery_jobs_are_followed_to_their_end() {
    App::new("celery").await.is_followed(json!({"options": {"acks_late": true}}), false, false).await;
}

#[tokio::test]
async fn sidekiq_jobs_are_followed_to_their_end() {
    App::new("sidekiq").await.is_followed(json!({}), true, true).await;
}

#[tokio::test]
async fn bullmq_jobs_are_followed_to_their_end() {
    App::new("bullmq").await.is_followed(json!({}), true, false).await;
}

#[tokio::test]
async fn rq_jobs_are_followed_to_their_end() {
    App::new("rq").await.is_followed(json!({}), true, true).await;
}

#[tokio::test]
async fn dramatiq_jobs_are_followed_to_their_end() {
    App::new("dramatiq").await.is_followed(json!({}), false, false).await;
}

#[tokio::test]
async fn laravel_jobs_are_followed_to_their_end() {
    App::new("laravel").await.is_followed(json!({"prefix": "shop-database-"}), false, false).await;
}

#[tokio::test]
async fn d3_celery_counts_every_priority_and_only_its_own_reserved_tasks() {
    let app = App::new("celery").await;
    app.produce(3, &[0; 20]).await;
    let mut reader = app.reader(json!({}));
    assert_eq!(counts(reader.read().await), (20, None, 0), "a task that was acknowledged early may be running");

    for (queue, count) in [("jobs", 8), ("other", 5)] {
        let entry = json!([task(None), "", queue]);
        app.store.repeat(count, &format!("redis.call('HSET', 'unacked', '{queue}' .. i, '{entry}')")).await;
    }

    assert_eq!(app.store.ask::<u64>("LLEN", "jobs").await, 0);
    assert_eq!(counts(reader.read().await), (20, Some(8), 0));
}

#[tokio::test]
async fn d4_bullmq_counts_prioritized_due_and_abandoned_jobs_until_it_is_paused() {
    let app = App::new("bullmq").await;
    let mut reader = app.reader(json!({}));
    app.produce(5, &[0; 12]).await;
    let worker = app.work(2);
    reader.settles(counts, (10, Some(2), 0)).await;
    drop(worker);

    app.produce(0, &[[1].as_slice(), &[DAY; 50]].concat()).await;
    reader.settles(counts, (11, Some(2), 50)).await;

    run(&mut app.command("pause")).await;
    let reading = reader.read().await;
    assert_eq!((reading.waiting, reading.next_due), (0, None));
    assert_mentions(&reading.warnings.concat(), "paused");
}

#[tokio::test]
async fn d6_a_forgotten_laravel_prefix_is_pointed_out() {
    let app = App::new("laravel").await;
    app.produce(0, &[0]).await;

    let reading = app.reader(json!({})).until("a warning", |reading| !reading.warnings.is_empty()).await;

    assert_mentions(&reading.warnings.concat(), "shop-database-queues:jobs");
}
