//! What RabbitMQ and SQS make hard, and pools with several sources.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::{Json, Router, routing::post};
use reqwest::Method;
use serde_json::{Value, json};
use testkit::{Broker, Daemon, Queue, Step, Tidegate, Worker, eventually, eventually_eq, run, servers, throughout};

use crate::moto::{self, DEFAULT_ACCOUNT};
use crate::support::{Kind, PAST_COOLDOWN, Workers, assert_mentions, pool, remarks, with};

/// RabbitMQ's statistics are up to 10 s late, and a pool waits that out before it sleeps.
const PAST_STATISTICS: Duration = Duration::from_secs(15);

#[tokio::test]
async fn a_worker_with_unlimited_prefetch_brings_a_warning_and_no_others() {
    let queue = Queue::new(Broker::RabbitMq).await;
    let workers = Workers::behaving(Kind::Process, &queue, &Worker { prefetch: 0, ..Worker::default() }).await;
    queue.publish(500, Duration::from_secs(1)).await;
    let daemon = workers.daemon(json!({"latency": "10m", "throughput": "1/s", "max": 8})).await;

    daemon.complaint(queue.name(), &["new workers cannot take"]).await;

    let status = daemon.pool(queue.name()).await;
    assert!(status["waiting"] == 0 && status["in_flight"].as_u64() > Some(400), "{status}");
    workers.reach(1).await;
    workers.stay_at(1).await;
    assert!(queue.ledger().await.peak() < 8, "{}", daemon.log());
}

async fn manage(method: Method, queue: &Queue, settings: Value) {
    let url = format!("{}/api/queues/%2F/{}", servers::rabbitmq_management_url(), queue.name());
    let login = reqwest::Url::parse(&servers::rabbitmq_url()).unwrap();
    let request = servers::http_client().request(method, url).basic_auth(login.username(), login.password());
    request.json(&settings).send().await.unwrap().error_for_status().unwrap();
}

/// Starts a daemon on a queue that does not exist, and declares it, as the worker would, once that has started.
async fn declared_by_its_worker(workers: &Workers<'_>, settings: Value) -> Daemon {
    manage(Method::DELETE, workers.queue, json!({})).await;
    let daemon = workers.daemon(json!({})).await;
    daemon.complaint(workers.queue.name(), &["does not exist"]).await;
    workers.reach(1).await;
    manage(Method::PUT, workers.queue, settings).await;
    daemon
}

#[tokio::test]
async fn a_queue_that_its_worker_declares_gets_one_worker_and_then_none() {
    let queue = Queue::new(Broker::RabbitMq).await;
    let workers = Workers::new(Kind::Process, &queue).await;
    let _daemon = declared_by_its_worker(&workers, json!({"durable": true})).await;
    workers.reach(0).await;
    workers.stay_at(0).await;
    assert_eq!(queue.ledger().await.count(Step::Launched), 1);

    queue.publish(1, Duration::ZERO).await;
    queue.all_handled().await;
}

#[tokio::test]
async fn an_auto_delete_queue_keeps_the_worker_that_declared_it() {
    let queue = Queue::new(Broker::RabbitMq).await;
    let workers = Workers::new(Kind::Process, &queue).await;
    let daemon = declared_by_its_worker(&workers, json!({"durable": true, "auto_delete": true})).await;
    throughout(PAST_STATISTICS, "signals", 0, async || queue.ledger().await.count(Step::Signalled)).await;
    assert_mentions(&remarks(&daemon.pool(queue.name()).await), &["auto-delete"]);
}

const CELERY_APP: &str = r#"
import os, celery, celery.signals
app = celery.Celery("app", broker=os.environ["BROKER"])
app.conf.update(task_default_queue=os.environ["QUEUE"], worker_enable_remote_control=False)
@app.task
def job() -> None: ...
@celery.signals.worker_init.connect
def started(**_: object) -> None:
    with open("starts", "a") as file:
        file.write("x")
"#;

/// A real Celery worker, and a task that is due long after the test.
async fn an_eta_task_keeps_one_celery_worker(source: Value, expected_starts: usize) {
    let queue = Queue::new(Broker::RabbitMq).await;
    let python = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("servers").join("frameworks/bin/python");
    let env = [("BROKER", servers::rabbitmq_url()), ("QUEUE", queue.name().to_owned())];
    let arguments = "-m celery -A app worker --pool solo --without-gossip --without-mingle --without-heartbeat";
    let command: Vec<_> = python.to_str().into_iter().chain(arguments.split(' ')).collect();
    let target = json!({"type": "process", "command": command, "env": Value::from_iter(env.clone())});
    let tidegate = Tidegate::new(json!({"jobs": pool(with(queue.source(), source), target, json!({}))}));
    std::fs::write(tidegate.folder().join("app.py"), CELERY_APP).unwrap();
    let mut send = tokio::process::Command::new(&python);
    run(send.args(["-c", "import app; app.job.apply_async(countdown=900)"]).envs(env).current_dir(tidegate.folder()))
        .await;

    let _daemon = tidegate.start().await;

    let starts = || std::fs::read(tidegate.folder().join("starts")).unwrap_or_default().len();
    let state = async || (starts(), queue.subscribers().await);
    eventually_eq("starts and consumers", (expected_starts, 1), state).await;
    throughout(PAST_STATISTICS, "starts and consumers", (expected_starts, 1), state).await;
}

#[tokio::test]
async fn a_celery_eta_task_on_rabbitmq_starts_one_worker_once() {
    an_eta_task_keeps_one_celery_worker(json!({}), 1).await;
}

#[tokio::test]
async fn without_the_management_api_a_celery_eta_task_restarts_its_worker_once() {
    let nowhere = format!("http://127.0.0.1:{}", servers::free_port());
    an_eta_task_keeps_one_celery_worker(json!({"management_url": nowhere}), 2).await;
}

/// The emulator's counts are exact, so a fake gives the approximate ones.
async fn flickering_counts_start_workers_once(counts: &'static [u32], expected: usize) {
    let asked = Arc::new(AtomicUsize::new(0));
    let reply = move || {
        let visible = counts[asked.fetch_add(1, Ordering::Relaxed) % counts.len()].to_string();
        let attributes = json!({"ApproximateNumberOfMessages": visible, "ApproximateNumberOfMessagesNotVisible": "0"});
        std::future::ready(Json(json!({"Attributes": attributes})))
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/123456789012/jobs", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().route("/", post(reply))).into_future());
    let queue = Queue::new(Broker::RedisList).await;
    let workers = Workers::new(Kind::Process, &queue).await;

    let source = json!({"type": "sqs", "queue_url": url});
    let settings = json!({"source": source, "latency": "10s", "throughput": "1/s", "scale_in": null, "cooldown": null, "poll": null});
    let _daemon = workers.daemon(settings).await;

    workers.reach(expected).await;
    let steps = async || queue.ledger().await.steps();
    eventually_eq("steps", vec![Step::Launched; expected], steps).await;
    throughout(2 * PAST_COOLDOWN, "steps", vec![Step::Launched; expected], steps).await;
}

#[tokio::test]
async fn an_sqs_count_that_flickers_between_one_and_none_starts_one_worker_once() {
    flickering_counts_start_workers_once(&[1, 0, 1, 0, 0], 1).await;
}

#[tokio::test]
async fn an_sqs_backlog_that_reads_as_none_now_and_then_keeps_its_workers() {
    flickering_counts_start_workers_once(&[50, 0, 50], 4).await;
}

#[tokio::test]
async fn a_fifo_queue_with_two_groups_settles_on_about_two_workers() {
    let queue = Queue::new(Broker::Sqs).await;
    let name = format!("{}.fifo", queue.name());
    let settings = json!({"QueueName": name, "Attributes": {"FifoQueue": "true"}});
    let url = moto::sqs(DEFAULT_ACCOUNT, "CreateQueue", settings).await["QueueUrl"].take();
    for first in (0..100).step_by(10) {
        let entry = |job: u32| {
            let (id, group) = (job.to_string(), (job % 2).to_string());
            json!({"Id": id, "MessageDeduplicationId": id, "MessageGroupId": group, "MessageBody": format!("{job} 3000")})
        };
        let entries: Value = (first..first + 10).map(entry).collect();
        moto::sqs(DEFAULT_ACCOUNT, "SendMessageBatch", json!({"QueueUrl": url, "Entries": entries})).await;
    }
    let workers = Workers::new(Kind::Process, &queue).await;
    let on_fifo = workers.pools(json!({"throughput": "20/min", "max": 8})).to_string().replace(queue.name(), &name);
    let pools: Value = serde_json::from_str(&on_fifo).unwrap();

    let _daemon = Daemon::start(json!({"jobs": pools[&name]})).await;

    let about_two = async || (2..=3).contains(&workers.running().await.len());
    let mut in_a_row = 0;
    eventually("the pool to settle on about two workers", async || {
        in_a_row = if about_two().await { in_a_row + 1 } else { 0 };
        (in_a_row == 40).then_some(())
    })
    .await;
    moto::sqs(DEFAULT_ACCOUNT, "DeleteQueue", json!({"QueueUrl": url})).await;
}

#[tokio::test]
async fn delayed_sqs_messages_get_no_worker_until_they_appear() {
    let queue = Queue::new(Broker::Sqs).await;
    let workers = Workers::new(Kind::Process, &queue).await;
    let daemon = workers.daemon(json!({"poll": "1s"})).await;
    let delay = json!({"QueueUrl": queue.source()["queue_url"], "Attributes": {"DelaySeconds": "15"}});
    moto::sqs(DEFAULT_ACCOUNT, "SetQueueAttributes", delay).await;
    let due = std::time::SystemTime::now() + Duration::from_secs(15);

    queue.publish(10, Duration::ZERO).await;

    daemon.shows(queue.name(), "delayed", 10).await;
    assert!(queue.all_handled().await.entries[0].at >= due, "{}", daemon.log());
}

#[tokio::test]
async fn sources_are_summed_and_one_that_fails_never_shrinks_the_pool() {
    let (first, second) = (Queue::new(Broker::RedisList).await, Queue::new(Broker::RabbitMq).await);
    let (proxy, proxied) = second.proxied().await;
    first.publish(10, Duration::ZERO).await;
    second.publish(30, Duration::ZERO).await;
    // The workers read neither, so the counts stand still.
    let other = Queue::new(Broker::RedisList).await;
    let workers = Workers::new(Kind::Process, &other).await;
    let daemon =
        workers.daemon(json!({"source": [first.source(), proxied], "latency": "10s", "throughput": "1/s"})).await;
    daemon.shows(other.name(), "waiting", 40).await;
    workers.reach(4).await;

    proxy.cut();
    assert_mentions(&daemon.error(other.name()).await, &["RabbitMQ"]);
    first.take(10).await.ack().await;
    second.take(30).await.ack().await;
    workers.stay_at(4).await;

    proxy.restore();
    workers.reach(0).await;
}
