//! What one pool costs, and what very many do.

use std::{process::Command, time::Duration};

use nix::sys::signal::Signal;
use serde_json::{Map, Value, json};
use testkit::{Broker, Daemon, Queue, Tidegate, binary, servers, unique};

use crate::support::{ON_TIME, ages, all_read, idlers, list, median, ms, row, timed, usage};

async fn idle_pools(count: usize) -> Value {
    let target = idlers(0).await;
    Map::from_iter(
        (0..count)
            .map(|_| unique("idle"))
            .map(|name| (name.clone(), json!({"source": list(&name), "target": target, "max": 1}))),
    )
    .into()
}

pub async fn idle(count: usize) {
    let daemon = Daemon::start(idle_pools(count).await).await;
    all_read(&daemon).await;
    tokio::time::sleep(Duration::from_secs(3)).await;
    let used = usage(&daemon, tokio::time::sleep(Duration::from_secs(if count == 1 { 30 } else { 60 }))).await;
    // One of its connections is the benchmark's.
    let connections = used.sockets - 1;
    let result = format!("{:.1} MiB, {:.1} millicores; connections: {connections}", used.resident_mib, used.millicores);
    let (title, mib, millicores) =
        if count == 1 { ("One idle pool", 25.0, 2.0) } else { ("1,000 idle pools on one Redis", 80.0, 16.0) };
    let met = used.resident_mib <= mib && used.millicores <= millicores && connections <= 10;
    row(title, result, String::new(), &format!("{mib} MiB, {millicores} millicores"), met);
}

/// Gives what the daemon used, and the share of each broker's pools that were on time.
async fn active_pools(count: usize, queues: &[Queue]) -> (f64, String, bool) {
    let target = idlers(0).await;
    let pool = |(index, queue): (usize, &Queue)| {
        (
            format!("{:?}-{index}", queue.broker()),
            json!({"source": queue.source(), "target": target, "throughput": "1/s", "max": 9}),
        )
    };
    let tidegate = Tidegate::new(Map::from_iter(queues.iter().cycle().take(count).enumerate().map(pool)).into());
    let daemon = tidegate.start_with(tidegate.command(&["run", "--dry-run", "--log-level", "off"])).await;
    tokio::time::sleep(Duration::from_secs(10 + count as u64 / 500)).await;
    let used = usage(&daemon, tokio::time::sleep(Duration::from_secs(10))).await;
    let ages = ages(&daemon).await;
    let on_time = |broker: &str| {
        let own = ages.iter().filter(|(name, _)| name.starts_with(broker));
        format!("{broker} {}%", 100 * own.clone().filter(|(_, age)| *age <= ON_TIME).count() / own.count())
    };
    let shares = ["Redis", "RabbitMq", "Kafka", "Sqs"].map(on_time).join(", ");
    let text = format!("{:.0} millicores, {:.0} MiB; on time: {shares}", used.millicores, used.resident_mib);
    (used.millicores, text, ages.iter().all(|(_, age)| *age <= ON_TIME))
}

pub async fn active() {
    let mut queues = Vec::new();
    for broker in [Broker::RedisList, Broker::RabbitMq, Broker::Kafka, Broker::Sqs].repeat(25) {
        queues.push(Queue::new(broker).await);
        queues[queues.len() - 1].publish(6, Duration::ZERO).await;
    }
    let (thousand, text, on_time) = active_pools(1000, &queues).await;
    row("1,000 active pools over four brokers", text, String::new(), "all on time", on_time);
    let (ten_thousand, text, on_time) = active_pools(10_000, &queues).await;
    let ratio = ten_thousand / thousand;
    row("10,000 of them", format!("{ratio:.1}x: {text}"), String::new(), "12x, all on time", ratio <= 12.0 && on_time);
}

async fn typical<F: Future>(mut work: impl FnMut() -> F) -> Duration {
    let mut samples = Vec::new();
    for _ in 0..7 {
        samples.push(timed(work()).await);
    }
    median(samples)
}

pub async fn commands(count: usize) {
    let pools = idle_pools(count).await;
    let name = pools.as_object().unwrap().keys().next().unwrap().clone();
    let tidegate = Tidegate::new(pools);
    let mut daemon = tidegate.start().await;
    all_read(&daemon).await;
    let call = async |args: &[&str]| assert_eq!(tidegate.call(args).await.code, Some(0), "{args:?}");
    let floor = format!("{} for `--version`", ms(typical(|| call(&["--version"])).await));
    let check = typical(|| call(&["check"])).await;
    row(&format!("`check`, {count} pools"), ms(check), floor.clone(), "1 s", check.as_millis() <= 1000);

    let explain = ["explain", name.as_str()];
    let mut times = vec![
        ("`status`".to_owned(), typical(|| call(&["status"])).await),
        ("`explain`".into(), typical(|| call(&explain)).await),
    ];
    let http = servers::http_client();
    for path in ["/api/pools", "/metrics", "/"] {
        let get =
            async || http.get(tidegate.url() + path).send().await.unwrap().error_for_status().unwrap().bytes().await;
        times.push((format!("`{path}`"), typical(get).await));
    }
    let reload = async {
        daemon.signal(Signal::SIGHUP);
        while !daemon.log().contains("reloaded") {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    times.push(("a reload".into(), timed(reload).await));
    let result = Vec::from_iter(times.iter().map(|(what, time)| format!("{what} {}", ms(*time)))).join(", ");
    row(
        &format!("Commands, {count} pools"),
        result,
        floor,
        "200 ms",
        times.iter().all(|(_, time)| time.as_millis() <= 200),
    );
}

/// The files that the Dockerfile puts on an empty base.
pub fn image() {
    let program = binary("tidegate").display().to_string();
    let libraries = String::from_utf8(Command::new("ldd").arg(&program).output().unwrap().stdout).unwrap();
    let files = libraries
        .split_whitespace()
        .filter(|word| word.starts_with('/'))
        .chain([&program, "/etc/ssl/certs/ca-certificates.crt"]);
    let megabytes = files.map(|file| std::fs::metadata(file).unwrap().len()).sum::<u64>() as f64 / 1e6;
    row("The image's files", format!("{megabytes:.0} MB"), String::new(), "50 MB", megabytes < 50.0);
}
