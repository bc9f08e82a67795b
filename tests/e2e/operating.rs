//! `explain`, `freeze`, alerts, and what the API lets strangers do.

use std::{
    os::unix::fs::PermissionsExt,
    sync::{Arc, Mutex},
    time::Duration,
};

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use testkit::{Broker, Queue, Step, Tidegate, eventually, eventually_eq, servers};
use tidegate::{
    config::Config,
    daemon::Pool,
    scalers::{ReadError, Reading, Scaler, async_trait},
};

use crate::support::{Kind, Workers, assert_mentions, pool, with};

const TOKEN: &str = "sixteen-letters-and-more";

async fn succeeds(tidegate: &Tidegate, args: &[&str]) -> String {
    let outcome = tidegate.call(args).await;
    assert_eq!((outcome.code, outcome.stderr.as_str()), (Some(0), ""), "{args:?}");
    outcome.stdout
}

fn sleepers() -> Value {
    json!({"type": "process", "command": ["sleep", "600"]})
}

#[tokio::test]
async fn explain_gives_the_sum_the_ceiling_and_the_decisions() {
    let queue = Queue::new(Broker::RedisList).await;
    queue.publish(36_000, Duration::ZERO).await;
    let tidegate =
        Tidegate::new(json!({"emails": pool(queue.source(), sleepers(), json!({"throughput": "50/s", "max": 3}))}));
    let daemon = tidegate.start().await;
    daemon.shows("emails", "workers", 3).await;

    let text = succeeds(&tidegate, &["explain", "emails"]).await;
    assert_mentions(
        &text,
        &["emails: 3 workers, 3 wanted", "24   by backlog:  36000 ÷ 30s ÷ 50/s", "then max is 3", "0 → 3", "Next"],
    );
    let mistyped = tidegate.call(&["explain", "email"]).await;
    assert_eq!(mistyped.code, Some(2));
    assert_mentions(&mistyped.stderr, &["did you mean `emails`"]);
}

#[tokio::test]
async fn a_freeze_holds_at_once_and_through_a_restart_until_it_is_resumed() {
    let queue = Queue::new(Broker::RedisList).await;
    let workers = Workers::new(Kind::Compose, &queue).await;
    let (name, tidegate) = (queue.name(), Tidegate::new(workers.pools(json!({}))));
    let mut daemon = tidegate.start().await;
    succeeds(&tidegate, &["freeze"]).await;
    assert_eq!(daemon.pool(name).await["frozen"], true);
    queue.publish(3, Duration::ZERO).await;
    daemon.stop(Signal::SIGKILL).await;
    let daemon = tidegate.start().await;
    daemon.shows(name, "waiting", 3).await;
    workers.stay_at(0).await;

    succeeds(&tidegate, &["freeze", name, "--at", "2"]).await;
    workers.reach(2).await;
    queue.all_handled().await;
    workers.stay_at(2).await;
    assert_eq!(tidegate.call(&["freeze", name, "--at", "5"]).await.code, Some(2), "above max");
    succeeds(&tidegate, &["resume", name]).await;
    workers.reach(0).await;

    succeeds(&tidegate, &["freeze", name, "--at", "1", "--for", "5s"]).await;
    eventually_eq("workers launched", 3, async || queue.ledger().await.count(Step::Launched)).await;
    workers.reach(0).await;
    daemon.shows(name, "frozen", false).await;
    let control = tidegate.state_dir().join("control");
    assert_eq!(control.metadata().unwrap().permissions().mode() & 0o077, 0, "others may enter");
}

#[tokio::test]
async fn nothing_on_the_network_changes_anything_without_the_token() {
    let queue = Queue::new(Broker::RedisList).await;
    let pools = json!({"jobs": pool(queue.source(), sleepers(), json!({}))});
    let (open, guarded) = (Tidegate::new(pools.clone()), Tidegate::new(json!({})));
    guarded.write_config(&format!("token: {TOKEN}\npools: {pools}\n"));
    let daemons = [open.start().await, guarded.start().await];
    let http = servers::http_client();
    let order = |tidegate: &Tidegate| http.post(tidegate.url() + "/api/freeze").json(&json!({}));
    for (request, status) in [
        (order(&open), 403),
        (order(&open).bearer_auth(""), 403),
        (order(&guarded), 401),
        (order(&guarded).bearer_auth(&TOKEN[1..]), 401),
        (http.get(guarded.url() + "/api/freeze").bearer_auth(TOKEN), 405),
        (order(&guarded).bearer_auth(TOKEN).body(" ".repeat(5000)), 413),
        (http.get(open.url() + "/api/pools").header("Host", "rebound.example"), 421),
    ] {
        assert_eq!(request.send().await.unwrap().status(), status);
    }
    for daemon in &daemons {
        assert_eq!(daemon.pool("jobs").await["frozen"], false);
    }
    let mut remote = open.command(&["freeze", "--url", &guarded.url()]);
    testkit::run(remote.env("TIDEGATE_TOKEN", TOKEN)).await;
    assert_eq!(daemons[1].pool("jobs").await["frozen"], true);
}

#[tokio::test]
async fn an_alert_is_sent_once_and_again_when_it_is_resolved() {
    let received: Arc<Mutex<Vec<Value>>> = Arc::default();
    let inbox = received.clone();
    let hook = axum::routing::post(async move |axum::Json(body): axum::Json<Value>| inbox.lock().unwrap().push(body));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().route("/", hook)).into_future());

    let queue = Queue::new(Broker::RedisList).await;
    let (proxy, source) = queue.proxied().await;
    let alerts = json!([{"url": url, "after": "1s"}, {"url": url, "after": "1s", "format": "slack"}]);
    let tidegate = Tidegate::new(json!({}));
    let pools = json!({"jobs": pool(source, sleepers(), json!({"throughput": "1/s", "latency": "2s", "max": 1}))});
    tidegate.write_config(&format!("alerts: {alerts}\npools: {pools}\n"));
    let _daemon = tidegate.start().await;
    let sent = |condition: &str| -> Vec<Value> {
        received
            .lock()
            .unwrap()
            .iter()
            .filter(|body| body["condition"] == condition)
            .map(|body| body["state"].clone())
            .collect()
    };

    proxy.cut();
    eventually_eq("alerts", [json!("firing")], async || sent("source_unreadable")).await;
    tokio::time::sleep(Duration::from_secs(3)).await;
    proxy.restore();
    eventually_eq("alerts", [json!("firing"), json!("resolved")], async || sent("source_unreadable")).await;
    queue.publish(100, Duration::ZERO).await;
    for condition in ["at_max", "late"] {
        eventually_eq("alerts", [json!("firing")], async || sent(condition)).await;
    }
    let slack: String = received.lock().unwrap().iter().filter_map(|body| body["text"].as_str()).collect();
    assert_mentions(&slack, &["Tidegate: jobs cannot read its source", "Resolved: jobs cannot read"]);
}

#[tokio::test]
async fn no_secret_shows_anywhere() {
    let closed = servers::free_port();
    let sources = [
        json!({"type": "redis", "url": format!("redis://u:hunter2@127.0.0.1:{closed}"), "list": "q"}),
        json!({"type": "rabbitmq", "url": format!("amqp://u:hunter2@127.0.0.1:{closed}"), "management_url": format!("http://u:hunter2@127.0.0.1:{closed}"), "queue": "q"}),
        json!({"type": "http", "url": format!("http://127.0.0.1:{closed}/hunter2?key=hunter2"), "pointer": "/n"}),
        json!({"type": "postgres", "url": format!("postgres://u:hunter2@127.0.0.1:{closed}/db"), "query": "select 1"}),
    ];
    let target = with(sleepers(), json!({"env": {"KEY": "hunter2"}}));
    let tidegate = Tidegate::new(json!({}));
    let pools = json!({"jobs": pool(sources.into(), target, json!({"fallback": 1}))});
    tidegate.write_config(&format!(
        "token: hunter2-{TOKEN}\nalerts: {{url: 'http://127.0.0.1:{closed}/hunter2', after: 0s}}\npools: {pools}\n"
    ));
    let mut daemon = tidegate.start_with(tidegate.command(&["run", "--log-level", "trace"])).await;
    daemon.shows("jobs", "workers", 1).await;

    let mut shown = tidegate.call(&["check"]).await.stdout + &succeeds(&tidegate, &["explain", "jobs"]).await;
    for path in ["/api/pools", "/api/pools/jobs", "/metrics"] {
        shown += &servers::http_client().get(tidegate.url() + path).send().await.unwrap().text().await.unwrap();
    }
    daemon.stop(Signal::SIGTERM).await;
    shown += &(daemon.log() + &String::from_utf8_lossy(&std::fs::read(tidegate.state_dir().join("state.db")).unwrap()));
    assert_mentions(&shown, &["cannot read Redis", "the fallback of 1"]);
    assert!(!shown.contains("hunter2"), "{shown}");
}

#[tokio::test]
async fn a_dry_run_stands_beside_the_real_daemon_and_touches_nothing() {
    let queue = Queue::new(Broker::RedisList).await;
    let workers = Workers::new(Kind::Compose, &queue).await;
    let tidegate = Tidegate::new(workers.pools(json!({})));
    let real = tidegate.start().await;
    succeeds(&tidegate, &["freeze"]).await;
    let dry = tidegate.start_with(tidegate.command(&["run", "--dry-run"])).await;
    queue.publish(1, Duration::ZERO).await;
    dry.logs("would scale 0 → 1", 1).await;
    workers.stay_at(0).await;
    assert_eq!(real.pool(queue.name()).await["error"], Value::Null);
}

struct PanicsOnce(bool);

#[async_trait]
impl Scaler for PanicsOnce {
    async fn read(&mut self) -> Result<Reading, ReadError> {
        assert!(std::mem::replace(&mut self.0, true), "a fault planted by the test");
        Ok(Reading::default())
    }
}

#[tokio::test]
async fn a_pool_that_panics_says_so_and_carries_on() {
    let text = json!({"pools": {"jobs": pool(Queue::new(Broker::RedisList).await.source(), sleepers(), json!({}))}})
        .to_string();
    let config = Config::parse(&text, "tidegate.yaml".as_ref()).unwrap().pools.remove("jobs").unwrap();
    let pool = Pool::with_scaler("jobs", &config.policy, Box::new(PanicsOnce(false)), &config.target);
    let status = pool.status();
    pool.run(async {
        assert_mentions(&eventually("an error", async || status.borrow().error.clone()).await, &["internal fault"]);
        eventually_eq("the next reading", (Some(0), None), async || {
            (status.borrow().waiting, status.borrow().error.clone())
        })
        .await;
    })
    .await;
}
