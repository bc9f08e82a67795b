//! Jobs, budgets, schedules and forecasts, and the orchestrators.

use std::time::{Duration, Instant, SystemTime};

use bollard::{models::ContainerCreateBody, query_parameters::UpdateServiceOptions};
use futures::{StreamExt, stream};
use serde_json::{Map, json};
use testkit::{
    Broker, Daemon, Proxy, Queue, Step, Tidegate, Worker, docker::worker_image, eventually_eq, kubernetes,
    swarm::Service,
};
use tidegate::targets::docker::connect;

use crate::{
    support::{Cleanup, ON_TIME, ages, all_read, idlers, median, ms, row, timed, usage},
    waking::{ratio_row, until_job_is_held},
};

const SAMPLES: u32 = 5;

async fn until_all_are_done(queue: &Queue, began: SystemTime) -> Duration {
    let ledger = queue.all_handled().await;
    let last = ledger.entries.iter().rfind(|entry| matches!(entry.step, Step::Finished(_))).unwrap();
    last.at.duration_since(began).unwrap()
}

pub async fn jobs() {
    const JOBS: u32 = 100;
    let (docker, queue) = (connect().await.unwrap(), Queue::new(Broker::RedisStream).await);
    let (_cleanup, image) = (Cleanup::of(queue.name()), worker_image().await);
    let env = queue.worker_env(&Worker { once: true, ..Worker::default() });
    let target = json!({"type": "docker", "image": image, "network": "host", "env": env});
    let daemon =
        Daemon::start(json!({queue.name(): {"source": queue.source(), "target": target, "mode": "job", "max": 8}}))
            .await;
    all_read(&daemon).await;
    let began = SystemTime::now();
    queue.publish(JOBS, Duration::ZERO).await;
    let ours = until_all_are_done(&queue, began).await;
    drop(daemon);

    let env = Vec::from_iter(env.iter().map(|(name, value)| format!("{name}={value}")));
    let body = json!({"Image": image, "Env": env, "HostConfig": {"NetworkMode": "host"}, "Labels": {"tidegate.pool": queue.name()}});
    let body: ContainerCreateBody = serde_json::from_value(body).unwrap();
    let run = async |_| {
        let id = docker.create_container(None, body.clone()).await.unwrap().id;
        docker.start_container(&id, None).await.unwrap();
        docker.wait_container(&id, None).count().await;
        docker.remove_container(&id, None).await.unwrap();
    };
    let began = SystemTime::now();
    stream::iter(queue.publish(JOBS, Duration::ZERO).await).for_each_concurrent(8, run).await;
    ratio_row(
        "100 jobs in a container each, 8 at a time",
        ours,
        until_all_are_done(&queue, began).await,
        "the engine alone",
    );
}

pub async fn crowded_budget() {
    let (queue, target) = (Queue::new(Broker::RedisList).await, idlers(0).await);
    queue.publish(600, Duration::ZERO).await;
    let pool = |index: u32| {
        let night = json!({"start": "22:00", "end": "06:00", "timezone": "Europe/Berlin", "min": 1});
        let pool = json!({
            "source": queue.source(), "target": target, "throughput": "1/s", "max": 20,
            "uses": {"db": 1 + index % 3}, "priority": index % 4, "schedules": night, "forecast": "scale",
        });
        (format!("pool-{index}"), pool)
    };
    let tidegate = Tidegate::new(json!({}));
    tidegate.write_config(&format!("budgets: {{ db: 9000 }}\npools: {}\n", json!(Map::from_iter((0..1000).map(pool)))));
    let daemon = tidegate.start_with(tidegate.command(&["run", "--dry-run", "--log-level", "off"])).await;
    tokio::time::sleep(Duration::from_secs(10)).await;
    let used = usage(&daemon, tokio::time::sleep(Duration::from_secs(10))).await;
    let on_time = ages(&daemon).await.iter().filter(|(_, age)| *age <= ON_TIME).count();
    let result = format!("{:.0} millicores, {:.0} MiB; {}% on time", used.millicores, used.resident_mib, on_time / 10);
    row(
        "1,000 active pools on one short budget, each with a schedule and a forecast",
        result,
        String::new(),
        "all on time",
        on_time == 1000,
    );
}

pub async fn swarm() {
    let (docker, queue) = (connect().await.unwrap(), Queue::new(Broker::RedisStream).await);
    let service = Service::new(&queue, &Worker::default(), &[]).await;
    let pools =
        json!({"jobs": {"source": queue.source(), "target": {"type": "swarm", "service": queue.name()}, "max": 1}});
    let scale = async |replicas: i64| {
        let found = docker.inspect_service(queue.name(), None).await.unwrap();
        let (mut spec, version) = (found.spec.unwrap(), found.version.unwrap().index.unwrap());
        spec.mode.as_mut().unwrap().replicated.as_mut().unwrap().replicas = Some(replicas);
        let options = UpdateServiceOptions { version: version as _, ..Default::default() };
        docker.update_service(queue.name(), spec, options, None).await.unwrap();
    };
    let empty = async || {
        scale(0).await;
        eventually_eq("containers", 0, async || service.containers().all().await.len()).await;
    };
    let (mut ours, mut bare) = (Vec::new(), Vec::new());
    for _ in 0..SAMPLES {
        let daemon = Daemon::start(pools.clone()).await;
        all_read(&daemon).await;
        let began = SystemTime::now();
        ours.push(until_job_is_held(&queue, queue.publish(1, Duration::ZERO).await.start, began).await);
        drop(daemon);
        empty().await;

        let (job, began) = (queue.publish(1, Duration::ZERO).await.start, SystemTime::now());
        scale(1).await;
        bare.push(until_job_is_held(&queue, job, began).await);
        empty().await;
    }
    ratio_row("Publish to a Swarm task holding the job", median(ours), median(bare), "a bare update");
}

pub async fn kubernetes() {
    let (proxy, server) = Proxy::for_url("https://127.0.0.1:26400").await;
    let (mut wakes, mut publishes) = (Vec::new(), Vec::new());
    for _ in 0..SAMPLES {
        let queue = Queue::new(Broker::RedisStream).await;
        let _workload = kubernetes::Workload::new("Deployment", &queue, &Worker::default(), 30).await;
        let target = json!({"type": "kubernetes", "deployment": queue.name()});
        let tidegate = Tidegate::new(json!({"jobs": {"source": queue.source(), "target": target, "max": 1}}));
        let (kubeconfig, direct) =
            (tidegate.folder().join("kubeconfig"), std::fs::read_to_string(kubernetes::file("tidegate")));
        std::fs::write(&kubeconfig, direct.unwrap().replace("https://127.0.0.1:26400", &server)).unwrap();
        let mut command = tidegate.command(&["run"]);
        command.env("KUBECONFIG", kubeconfig);
        let daemon = tidegate.start_with(command).await;
        all_read(&daemon).await;
        tokio::time::sleep(Duration::from_secs(1)).await;

        let (sent, began) = (proxy.bytes_sent(), Instant::now());
        publishes.push(timed(queue.publish(1, Duration::ZERO)).await);
        while proxy.bytes_sent() == sent {
            tokio::task::yield_now().await;
        }
        wakes.push(began.elapsed());
    }
    let (wake, floor) = (median(wakes), format!("{} to publish", ms(median(publishes))));
    row("Publish to scale request: Redis, Kubernetes", ms(wake), floor, "10 ms", wake.as_millis() < 10);
}
