//! The state file helps when it is sound, and never stands in the way of scaling.

use std::fs;
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;
use testkit::{Broker, Daemon, Queue, Tidegate, eventually};

use crate::support::{Kind, Workers, assert_mentions};

#[tokio::test]
async fn learned_throughput_survives_a_restart() {
    let queue = Queue::new(Broker::RedisStream).await;
    let workers = Workers::new(Kind::Process, &queue).await;
    let tidegate = Tidegate::new(workers.pools(json!({"max": 1})));
    let throughput = async |daemon: &Daemon| daemon.pool(queue.name()).await["throughput"].as_f64();
    let mut first = tidegate.start().await;
    queue.publish(100, Duration::from_millis(100)).await;
    queue.all_handled().await;
    workers.reach(0).await;
    let learned = throughput(&first).await.expect("a learned rate");

    first.stop(Signal::SIGTERM).await;
    let second = tidegate.start().await;

    let recalled = eventually("a rate", async || throughput(&second).await).await;
    assert!((recalled / learned - 1.0).abs() < 0.05, "{learned} became {recalled}");
}

/// Starts a daemon after `spoil` has had its way with the state, and checks that it scales.
async fn scales_in_spite_of(spoil: impl FnOnce(&Tidegate)) -> (Tidegate, String) {
    let queue = Queue::new(Broker::RedisList).await;
    let workers = Workers::new(Kind::Process, &queue).await;
    let tidegate = Tidegate::new(workers.pools(json!({})));
    spoil(&tidegate);
    let daemon = tidegate.start().await;
    queue.publish(3, Duration::ZERO).await;
    queue.all_handled().await;
    workers.reach(0).await;
    (tidegate, daemon.log())
}

#[tokio::test]
async fn a_damaged_file_is_set_aside_with_a_warning() {
    let rubbish = "no database ".repeat(1_000);
    let (tidegate, log) = scales_in_spite_of(|tidegate| {
        fs::create_dir(tidegate.state_dir()).unwrap();
        fs::write(tidegate.state_dir().join("state.db"), &rubbish).unwrap();
    })
    .await;

    assert_mentions(&log, &["WARN", "state.db.damaged-"]);
    let mut files = fs::read_dir(tidegate.state_dir()).unwrap().map(|file| file.unwrap().path());
    let aside = files.find(|path| path.to_string_lossy().contains("state.db.damaged-")).unwrap();
    assert_eq!(fs::read_to_string(aside).unwrap(), rubbish);
    assert!(fs::read(tidegate.state_dir().join("state.db")).unwrap().starts_with(b"SQLite"));
}

#[tokio::test]
async fn a_folder_that_cannot_be_written_only_warns() {
    // Permissions would not stop root, but a file in the folder's place does.
    let (tidegate, log) = scales_in_spite_of(|tidegate| fs::write(tidegate.state_dir(), "").unwrap()).await;

    assert_mentions(&log, &["WARN", tidegate.state_dir().to_str().unwrap()]);
}

#[tokio::test]
async fn a_file_from_a_newer_version_is_refused_untouched() {
    let queue = Queue::new(Broker::RedisList).await;
    let tidegate = Tidegate::new(Workers::new(Kind::Process, &queue).await.pools(json!({})));
    let path = tidegate.state_dir().join("state.db");
    fs::create_dir(tidegate.state_dir()).unwrap();
    rusqlite::Connection::open(&path).unwrap().execute_batch("CREATE TABLE t (c); PRAGMA user_version = 999").unwrap();
    let before = fs::read(&path).unwrap();

    let outcome = tidegate.call(&["run"]).await;

    assert_eq!(outcome.code, Some(1), "{outcome:#?}");
    assert_mentions(&outcome.stderr, &["state.db", "newer"]);
    assert!(fs::read(&path).unwrap() == before, "the file was changed");
}
