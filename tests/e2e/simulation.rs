//! `simulate`, and whether real workers bear out what it and the engine's model say.

use std::time::{Duration, Instant, SystemTime};

use serde_json::{Value, json};
use testkit::{Broker, Daemon, Queue, Step, Tidegate, Worker, eventually, throughout};

use crate::support::{Kind, Workers, assert_mentions};

fn with_trace(pools: Value, counts: &[u32]) -> Tidegate {
    let tidegate = Tidegate::new(pools);
    let rows: String = counts.iter().enumerate().map(|(second, count)| format!("{second},{count}\n")).collect();
    std::fs::write(tidegate.folder().join("trace.csv"), format!("seconds,arrivals\n{rows}")).unwrap();
    tidegate
}

async fn simulate(tidegate: &Tidegate, args: &[&str]) -> Value {
    let outcome = tidegate.call(&[&["simulate", "--trace", "trace.csv", "--json"], args].concat()).await;
    serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{}", outcome.stderr))
}

fn step_load() -> Tidegate {
    with_trace(json!({"jobs": {"throughput": "10/s", "max": 50}}), &[vec![0; 20], vec![200; 200]].concat())
}

#[tokio::test]
async fn the_timeline_and_the_plot_agree_with_the_figures() {
    let tidegate = step_load();
    let figures = simulate(&tidegate, &["--pool", "jobs", "--timeline", "out.csv", "--plot", "out.svg"]).await;
    let timeline = std::fs::read_to_string(tidegate.folder().join("out.csv")).unwrap();
    let rows: Vec<Vec<f64>> =
        timeline.lines().skip(1).map(|row| row.split(',').map(|n| n.parse().unwrap()).collect()).collect();
    let sum = |column: usize| rows.iter().map(|row| row[column]).sum::<f64>();

    assert!(timeline.starts_with("seconds,arrivals,backlog,workers\n0,0,0,0\n"));
    assert_eq!((sum(1), &rows.last().unwrap()[2..]), (40_000.0, &[0.0, 0.0][..]));
    assert!((sum(3) / figures["worker_seconds"].as_f64().unwrap() - 1.0).abs() < 0.01, "{figures}");
    assert_eq!(figures["late_share"], 0.0);
    assert_mentions(
        &std::fs::read_to_string(tidegate.folder().join("out.svg")).unwrap(),
        &["<svg", "Backlog", "Workers"],
    );
    assert_eq!(simulate(&tidegate, &[]).await, figures, "the same seed gives the same run");
}

#[tokio::test]
async fn keda_at_its_defaults_is_later_and_wastes_more() {
    let tidegate = step_load();
    let (ours, keda) = (simulate(&tidegate, &[]).await, simulate(&tidegate, &["--policy", "keda"]).await);
    assert!(keda["late_share"].as_f64() > Some(0.1), "{keda}");
    assert!(keda["waste"].as_f64().unwrap() > 2.0 * ours["waste"].as_f64().unwrap(), "{ours} {keda}");
}

#[tokio::test]
async fn a_wrong_call_is_refused_and_overwrites_nothing() {
    let tidegate = with_trace(json!({"jobs": {"max": 5}}), &[1]);
    std::fs::write(tidegate.folder().join("bad.csv"), "seconds,arrivals\n0,1\n1,x\n").unwrap();
    for (args, expected) in [
        ("--trace trace.csv", "--worker-rate"),
        ("--trace trace.csv --pool job", "has no pool `job`"),
        ("--trace bad.csv --worker-rate 1", "bad.csv: line 3"),
        ("--trace trace.csv --worker-rate 1 --timeline ./trace.csv", "would be overwritten"),
    ] {
        let outcome = tidegate.call(&Vec::from_iter(["simulate"].into_iter().chain(args.split(' ')))).await;
        assert_eq!(outcome.code, Some(2), "{args}");
        assert_mentions(&outcome.stderr, &[expected]);
    }
    assert_eq!(simulate(&tidegate, &["--worker-rate", "1"]).await["messages"], 1);
}

/// Publishes each second's count in five even parts.
async fn play(queue: &Queue, counts: &[u32], job: Duration) {
    let began = Instant::now();
    for (part, count) in counts.iter().flat_map(|count| (0..5).map(move |part| (count + part) / 5)).enumerate() {
        tokio::time::sleep_until((began + Duration::from_millis(200) * part as u32).into()).await;
        if count > 0 {
            queue.publish(count, job).await;
        }
    }
}

#[tokio::test]
async fn real_containers_on_real_redis_use_the_worker_seconds_that_were_simulated() {
    let counts = [vec![120], vec![0; 14], vec![10; 30], vec![3; 15]].concat();
    let queue = Queue::new(Broker::RedisStream).await;
    let workers = Workers::new(Kind::Compose, &queue).await;
    let settings =
        json!({"latency": "20s", "throughput": "2/s", "max": 12, "cooldown": "10s", "poll": null, "scale_in": null});
    let tidegate = with_trace(workers.pools(settings), &counts);
    let _daemon = tidegate.start().await;
    play(&queue, &counts, Duration::from_millis(500)).await;
    queue.all_handled().await;
    workers.reach(0).await;

    let ledger = queue.ledger().await;
    let sum_of_times = |step| {
        let times = ledger.entries.iter().filter(|entry| entry.step == step).map(|entry| entry.at);
        times.map(|at| at.duration_since(SystemTime::UNIX_EPOCH).unwrap()).sum::<Duration>()
    };
    let live = (sum_of_times(Step::Exited) - sum_of_times(Step::Launched)).as_secs_f64();
    let simulated =
        simulate(&tidegate, &["--startup", "500ms", "--spread", "0"]).await["worker_seconds"].as_f64().unwrap();
    println!("worker-seconds: {live:.0} live, {simulated:.0} simulated");
    assert!((live / simulated - 1.0).abs() < 0.15, "{live} live, {simulated} simulated");
}

async fn desired(daemon: &Daemon, queue: &Queue) -> u64 {
    daemon.pool(queue.name()).await["desired"].as_u64().unwrap_or(0)
}

#[tokio::test]
async fn a_steady_load_on_rabbitmq_settles_just_above_what_it_needs() {
    let queue = Queue::new(Broker::RabbitMq).await;
    let workers = Workers::new(Kind::Process, &queue).await;
    let daemon = workers
        .daemon(
            json!({"latency": "10s", "throughput": "4/s", "max": 30, "poll": null, "scale_in": null, "cooldown": null}),
        )
        .await;
    let watch = async {
        tokio::time::sleep(Duration::from_secs(45)).await;
        let settled = async || (5..=7).contains(&desired(&daemon, &queue).await);
        eventually("the pool to settle", async || settled().await.then_some(())).await;
        throughout(Duration::from_secs(20), "5 to 7 workers", true, settled).await;
    };
    tokio::select! { () = play(&queue, &[20; 120], Duration::from_millis(245)) => panic!("the load ended"), () = watch => {} }
}

#[tokio::test]
async fn quick_jobs_that_never_show_in_a_redis_list_keep_their_worker() {
    let queue = Queue::new(Broker::RedisList).await;
    let workers = Workers::new(Kind::Process, &queue).await;
    let _daemon = workers.daemon(json!({"poll": "1s"})).await;
    play(&queue, &[2; 15], Duration::from_millis(5)).await;
    let ledger = queue.all_handled().await;
    assert_eq!([Step::Launched, Step::Signalled].map(|step| ledger.count(step)), [1, 0]);
    workers.reach(0).await;
}

#[tokio::test]
async fn a_slow_start_behind_steady_arrivals_is_timed_from_a_redis_list() {
    let queue = Queue::new(Broker::RedisList).await;
    let slow = Worker { startup: Duration::from_secs(20), ..Worker::default() };
    let workers = Workers::behaving(Kind::Process, &queue, &slow).await;
    queue.publish(600, Duration::from_millis(100)).await;
    let tidegate =
        Tidegate::new(workers.pools(json!({"latency": "10s", "throughput": "10/s", "max": 6, "poll": "1s"})));
    let _daemon = tidegate.start().await;
    let startup = async || {
        let explained: Value =
            serde_json::from_str(&tidegate.call(&["explain", queue.name(), "--json"]).await.stdout).ok()?;
        explained["startup"].as_f64().filter(|time| *time > 2.0)
    };
    tokio::select! {
        () = play(&queue, &[20; 90], Duration::from_millis(100)) => panic!("the load ended"),
        startup = eventually("a start to be timed", startup) => assert!(startup >= 17.0, "{startup}"),
    }
}

#[tokio::test]
async fn a_dump_on_sqs_gets_the_workers_that_its_promise_needs() {
    let queue = Queue::new(Broker::Sqs).await;
    let workers = Workers::new(Kind::Process, &queue).await;
    queue.publish(200, Duration::from_secs(3)).await;
    for (latency, bounds) in [("60s", 10..=12), ("600s", 1..=2)] {
        let tidegate = Tidegate::new(workers.pools(json!({"latency": latency, "throughput": "20/min", "max": 100})));
        let report: Value = serde_json::from_str(&tidegate.call(&["check", "--json"]).await.stdout).unwrap();
        assert!(bounds.contains(&report["pools"][0]["desired"].as_u64().unwrap()), "{report}");
    }
}

#[tokio::test]
async fn the_throughput_of_workers_on_a_redis_list_is_learned() {
    let queue = Queue::new(Broker::RedisList).await;
    let workers = Workers::new(Kind::Process, &queue).await;
    let daemon = workers.daemon(json!({"latency": "30s", "max": 40, "poll": null})).await;
    queue.publish(1500, Duration::from_millis(100)).await;
    eventually("about 10/s to be learned", async || {
        daemon.pool(queue.name()).await["throughput"].as_f64().filter(|rate| (7.0..=11.0).contains(rate))
    })
    .await;
    let peak = queue.all_handled().await.peak();
    assert!((4..=16).contains(&peak), "{peak}");
}
