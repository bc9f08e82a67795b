//! The kit's own worker, on each broker.
//!
//! Cargo builds a package's programs only for that package's tests. This file shares its name with
//! the black-box suite so that `cargo test --workspace --test e2e` builds `test-worker` too.

use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use testkit::{Broker, Queue, Step, Worker, eventually_eq};
use tokio::process::{Child, Command};

fn spawn(queue: &Queue, options: &Worker) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_test-worker"));
    command.envs(queue.worker_env(options)).stdout(std::process::Stdio::null()).kill_on_drop(true).spawn().unwrap()
}

fn terminate(worker: &Child) {
    kill(Pid::from_raw(worker.id().unwrap().cast_signed()), Signal::SIGTERM).unwrap();
}

#[tokio::test]
async fn the_test_worker_finishes_its_job_on_sigterm_and_leaves_acknowledged_ones_alone() {
    let on = async |broker| {
        let queue = Queue::new(broker).await;
        queue.publish(2, Duration::ZERO).await;
        queue.take(2).await.ack().await;
        queue.publish(1, Duration::from_secs(2)).await;

        let mut worker = spawn(&queue, &Worker::default());
        eventually_eq(&format!("jobs started on {broker:?}"), [2], async || queue.ledger().await.starts()).await;
        terminate(&worker);

        assert!(worker.wait().await.unwrap().success(), "{broker:?}");
        assert_eq!(queue.ledger().await.finished(), [2].into(), "{broker:?}");
    };
    futures::future::join_all(Broker::ALL.map(on)).await;
}

#[tokio::test]
async fn the_test_worker_can_ignore_sigterm_and_run_several_jobs_at_once() {
    let queue = Queue::new(Broker::RedisStream).await;
    let worker = spawn(&queue, &Worker { concurrency: 3, ack_first: true, ignore_signal: true, ..Worker::default() });
    eventually_eq("launches", 1, async || queue.ledger().await.count(Step::Launched)).await;
    terminate(&worker);
    eventually_eq("signals", 1, async || queue.ledger().await.count(Step::Signalled)).await;

    queue.publish(4, Duration::from_secs(3600)).await;

    eventually_eq("jobs in hand", 3, async || queue.ledger().await.unfinished().len()).await;
}
