//! Delayed jobs of real frameworks, whose real workers the binary starts and stops.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};
use testkit::{Broker, Daemon, Queue, RedisServer, Tidegate, eventually_eq, run, servers, throughout};
use tokio::process::Command;

const APP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/frameworks/app");
const TOMORROW: &str = "86400";

struct App {
    framework: &'static str,
    redis: RedisServer,
}

impl App {
    async fn new(framework: &'static str) -> Self {
        let app = Self { framework, redis: RedisServer::new().await };
        app.redis(&["RPUSH", "gate", "open", "open"]).await;
        app
    }

    async fn redis(&self, command: &[&str]) -> String {
        run(Command::new("redis-cli").args(["-u", &self.redis.url()]).args(command)).await.trim().to_owned()
    }

    async fn produce(&self, delays: &[&str]) {
        run(Command::new(APP).args([self.framework, "produce"]).args(delays).env("BROKER", self.redis.url())).await;
    }

    async fn daemon(&self) -> Daemon {
        let url = self.redis.url();
        Daemon::start(json!({"jobs": {
            "source": {"type": "redis", "url": url, "framework": self.framework, "queue": "jobs"},
            "target": {"type": "process", "command": [APP, self.framework, "work"], "env": {"BROKER": url}},
            "max": 4, "throughput": "1/s", "startup": "2s", "cooldown": "2s",
        }}))
        .await
    }

    async fn finishes_a_job(&self) {
        eventually_eq("jobs done", "1", async || self.redis(&["LLEN", "done"]).await).await;
    }
}

async fn sleeps(daemon: &Daemon, delayed: u64) {
    let state = async || {
        let pool = daemon.pool("jobs").await;
        Value::from_iter(["workers", "draining", "waiting", "delayed"].map(|field| pool[field].clone()))
    };
    let asleep = json!([0, 0, 0, delayed]);
    eventually_eq("workers, draining, waiting and delayed", asleep.clone(), state).await;
    throughout(Duration::from_secs(4), "workers, draining, waiting and delayed", asleep, state).await;
}

#[tokio::test]
async fn d5_sidekiq_sleeps_until_a_retry_is_due_and_again_after_it() {
    let app = App::new("sidekiq").await;
    app.produce(&[TOMORROW, "20"]).await;
    // The earlier job becomes a retry, with the same payload and due time.
    app.redis(&["ZRANGESTORE", "retry", "schedule", "0", "0"]).await;
    app.redis(&["ZPOPMIN", "schedule"]).await;
    let daemon = app.daemon().await;

    sleeps(&daemon, 2).await;
    daemon.shows("jobs", "workers", 1).await;
    app.finishes_a_job().await;
    sleeps(&daemon, 1).await;
}

#[tokio::test]
async fn celery_eta_tasks_neither_wake_the_pool_early_nor_make_it_flap() {
    let app = App::new("celery").await;
    let daemon = app.daemon().await;
    app.produce(&[[TOMORROW; 200].as_slice(), &["20"]].concat()).await;

    sleeps(&daemon, 201).await;
    daemon.shows("jobs", "workers", 1).await;
    app.finishes_a_job().await;
    sleeps(&daemon, 200).await;
    assert_eq!(app.redis(&["LLEN", "jobs"]).await, "200", "the worker put back the tasks that it held");
}

#[tokio::test]
async fn the_celery_example_runs_its_tasks_from_zero_and_back() {
    const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples");
    let app = App::new("celery").await;
    let (url, script) = (app.redis.url(), format!("{EXAMPLES}/celery/app.py"));
    let env = [("BROKER", url.clone()), ("PYTHONPATH", format!("{EXAMPLES}/common"))];
    let config = std::fs::read_to_string(format!("{EXAMPLES}/celery/tidegate.yaml")).unwrap();
    let target = json!({"type": "process", "command": [APP, "python", script, "work"]}).to_string();
    let tidegate = Tidegate::new(json!({}));
    let config = config.replace("redis://redis:6379", &url).replace("cooldown: 10s", "cooldown: 2s");
    tidegate.write_config(&config.replace("{ type: compose, service: worker }", &target));
    run(Command::new(APP).args(["python", &script, "produce", "5"]).envs(env.clone())).await;
    assert_eq!(app.redis(&["LLEN", "jobs"]).await, "5");

    let mut command = tidegate.command(&["run"]);
    command.envs(env);
    let daemon = tidegate.start_with(command).await;

    daemon.shows("jobs", "workers", 1).await;
    sleeps(&daemon, 0).await;
    daemon.logs("] finished", 5).await;
}

#[tokio::test]
async fn celery_eta_tasks_on_rabbitmq_keep_one_steady_worker() {
    let (app, queue) = (App::new("celery").await, Queue::new(Broker::RabbitMq).await);
    let source = queue.source();
    let env = BTreeMap::from([
        ("BROKER", app.redis.url()),
        ("CELERY_BROKER_URL", servers::rabbitmq_url()),
        ("QUEUE", source["queue"].as_str().unwrap().to_owned()),
    ]);
    run(Command::new(APP).args(["celery", "produce"]).args([TOMORROW; 10]).envs(&env)).await;

    let daemon = Daemon::start(json!({"jobs": {
        "source": source,
        "target": {"type": "process", "command": [APP, "celery", "work"], "env": env},
        "max": 4, "throughput": "1/s", "latency": "5m", "cooldown": "2s",
    }}))
    .await;

    daemon.shows("jobs", "in_flight", 10).await;
    let desired = async || daemon.pool("jobs").await["desired"].take();
    throughout(Duration::from_secs(15), "workers wanted", 1, desired).await;
}
