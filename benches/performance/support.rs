//! What the parts of the benchmark share.

use std::{
    fs,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use redis::aio::MultiplexedConnection;
use serde_json::{Value, json};
use testkit::{
    Daemon,
    docker::{Containers, worker_image},
    eventually, servers,
};

pub fn row(measure: &str, result: String, floor: String, target: &str, met: bool) {
    println!("| {measure} | {result} | {floor} | {target} | {} |", if met { "yes" } else { "**no**" });
}

pub fn ms(time: Duration) -> String {
    let milliseconds = time.as_secs_f64() * 1000.0;
    format!("{milliseconds:.*} ms", usize::from(milliseconds < 20.0))
}

pub fn median(mut samples: Vec<Duration>) -> Duration {
    samples.sort();
    samples[samples.len() / 2]
}

pub async fn timed(work: impl Future) -> Duration {
    let began = Instant::now();
    work.await;
    began.elapsed()
}

pub async fn redis() -> MultiplexedConnection {
    let config = redis::AsyncConnectionConfig::new().set_response_timeout(None);
    redis::Client::open(servers::redis_url())
        .unwrap()
        .get_multiplexed_async_connection_with_config(&config)
        .await
        .unwrap()
}

pub fn list(key: &str) -> Value {
    json!({"type": "redis", "url": servers::redis_url(), "list": key})
}

pub const WAIT_FOR_SIGNAL: [&str; 3] = ["/bin/sh", "-c", "trap 'exit 0' TERM; sleep 3600 & wait"];

/// Containers that only wait, on Docker's default network.
pub async fn idlers(warm: u32) -> Value {
    json!({"type": "docker", "image": worker_image().await, "command": WAIT_FOR_SIGNAL, "warm": warm})
}

/// Removes a pool's containers on drop.
pub struct Cleanup(pub Containers);

impl Cleanup {
    pub fn of(pool: &str) -> Self {
        Self(Containers::labelled(&[format!("tidegate.pool={pool}")]))
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        self.0.remove();
    }
}

pub async fn all_read(daemon: &Daemon) {
    let read = |pool: &Value| pool["waiting"].is_number() && pool["workers"].is_number();
    eventually("every pool to be read", async || {
        daemon.pools().await["pools"].as_array()?.iter().all(read).then_some(())
    })
    .await;
}

/// What a process used over a stretch of time.
pub struct Usage {
    pub millicores: f64,
    pub resident_mib: f64,
    pub sockets: usize,
}

pub async fn usage(daemon: &Daemon, during: impl Future) -> Usage {
    let folder = format!("/proc/{}", daemon.pid());
    let cpu_ms = || {
        let stat = fs::read_to_string(format!("{folder}/stat")).unwrap();
        10.0 * stat
            .rsplit(')')
            .next()
            .unwrap()
            .split(' ')
            .skip(12)
            .take(2)
            .map(|ticks| ticks.parse::<f64>().unwrap())
            .sum::<f64>()
    };
    let before = cpu_ms();
    let time = timed(during).await;
    let status = fs::read_to_string(format!("{folder}/status")).unwrap();
    let resident_kib: f64 = status.split("VmRSS:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap();
    let links = fs::read_dir(format!("{folder}/fd")).unwrap().flatten().filter_map(|fd| fs::read_link(fd.path()).ok());
    let tcp = fs::read_to_string("/proc/net/tcp").unwrap();
    let established: Vec<String> = tcp
        .lines()
        .map(|row| Vec::from_iter(row.split_whitespace()))
        .filter(|row| row[3] == "01")
        .map(|row| format!("socket:[{}]", row[9]))
        .collect();
    let sockets = links.filter(|link| established.iter().any(|socket| link.as_os_str() == socket.as_str())).count();
    Usage { millicores: (cpu_ms() - before) / time.as_secs_f64(), resident_mib: resident_kib / 1024.0, sockets }
}

/// The age of each pool's latest decision, with any that failed taken as infinitely old.
pub async fn ages(daemon: &Daemon) -> Vec<(String, Duration)> {
    let asked = Timestamp::now();
    let age = |pool: &Value| {
        let decided: Option<Timestamp> =
            pool["decided_at"].as_str().filter(|_| pool["waiting"].is_number()).and_then(|at| at.parse().ok());
        let age = decided.map_or(Duration::MAX, |at| asked.duration_since(at).try_into().unwrap_or_default());
        (pool["name"].as_str().unwrap().to_owned(), age)
    };
    daemon.pools().await["pools"].as_array().unwrap().iter().map(age).collect()
}

/// The oldest that a lone pool's decision gets until `done`.
pub async fn longest_gap(daemon: &Daemon, mut done: impl AsyncFnMut() -> bool) -> Duration {
    let mut longest = Duration::ZERO;
    while !done().await {
        longest = longest.max(ages(daemon).await[0].1);
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    longest
}

/// With a poll of 1 s, a decision older than this has missed its turn.
pub const ON_TIME: Duration = Duration::from_millis(1500);
