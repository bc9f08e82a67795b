//! A worker service's pool, with what was guessed and what stands in the way.

use super::{
    broker::{Broker, Kind},
    project::Service,
    worker::{Worker, options},
};
use crate::adopt::{
    draft::Pool,
    keys::{Keys, Setting},
    yaml::{entries, items, text},
};

const FIRST_MAX: u32 = 10;

pub fn guess(service: &Service, worker: &Worker, broker: &Broker<'_>) -> Pool {
    let mut pool = Pool { service: service.name.clone(), ..Pool::default() };
    let kind = worker.framework.map_or_else(|| "a worker".into(), |name| format!("the framework {name}"));
    pool.notes.push(format!("Guessed: {kind}, on {} (from {}).", broker.kind.name(), broker.evidence));
    let mut unknown = add_sources(&mut pool, service, worker, broker);
    unknown.extend((!broker.is_sure(service)).then_some("broker's URL"));
    let obstacle = obstacle_to_replicas(service);

    let mut policy = Keys::default().explained("latency", "30s", "how long a message may wait");
    if let Some(count) = worker.concurrency.filter(|count| *count > 1) {
        policy = policy.explained("concurrency", Setting::number(count), "jobs that one worker runs at once");
    }
    // With a wrong name the queue would look empty for ever, and no worker would run.
    if !unknown.is_empty() {
        pool.notes
            .push(format!("The Compose file does not give the {}; correct that below.", unknown.join(" or the ")));
        policy = policy.explained("min", "1", "remove this to scale to zero, once `tidegate check` counts your jobs");
    }
    let max = if obstacle.is_some() { 1 } else { FIRST_MAX.max(replicas(service).unwrap_or(0)) };
    pool.policy = policy.explained("max", Setting::number(max), "the most workers");
    pool.notes.extend(
        obstacle.map(|what| format!("It cannot have replicas while it has {what}; remove that, then raise `max`.")),
    );
    pool.notes.extend(worker.caveat.into_iter().chain(advice(service)).map(str::to_owned));
    pool
}

/// Returns what had to be made up.
fn add_sources(pool: &mut Pool, service: &Service, worker: &Worker, broker: &Broker<'_>) -> Vec<&'static str> {
    let connection = broker.connection(service, pool);
    if let Some(url) = broker.queue_url() {
        pool.add_source(connection.with("queue_url", url));
        return Vec::new();
    }
    let mut unknown = Vec::new();
    let mut queues = worker.queues.clone();
    queues.retain(|queue| !queue.contains('$'));
    if queues.is_empty() || queues != worker.queues {
        unknown.push(if broker.kind == Kind::Kafka { "topic" } else { "queue's name" });
    }
    if queues.is_empty() {
        queues.push(worker.default_queue.into());
    }
    let is_stream = broker.kind == Kind::Redis && service.setting(&["STREAM", "STREAM_NAME"]).is_some();
    let group = options(&service.words, &["--group"]).last().filter(|group| !group.contains('$'));
    let group = group.or(service.setting(&["GROUP_ID", "GROUP", "GROUP_NAME"]));
    let prefix = service.setting(&["REDIS_PREFIX"]).filter(|_| worker.framework == Some("laravel"));
    unknown.extend(match (broker.kind, worker.framework) {
        (Kind::Redis, Some("laravel")) if prefix.is_none() => {
            Some("`prefix` of Laravel's keys, such as shop-database-")
        }
        (Kind::Redis, None) if !is_stream => Some("`framework` (if any)"),
        (Kind::Redis, None) | (Kind::Kafka, _) if group.is_none() => Some("consumer group"),
        (Kind::Sqs, _) => Some("account in the queue's URL"),
        _ => None,
    });
    let group = group.unwrap_or(&service.name);
    for queue in &queues {
        let keys = connection.clone();
        pool.add_source(match (broker.kind, worker.framework) {
            (Kind::Redis, Some(framework)) => {
                keys.with("framework", framework).with("queue", queue).maybe("prefix", prefix)
            }
            (Kind::Redis, None) if is_stream => keys.with("stream", queue).with("group", group),
            (Kind::Redis, None) => keys.with("list", queue),
            (Kind::Rabbitmq, _) => keys.with("queue", queue),
            (Kind::Sqs, _) => keys.with("queue_url", broker.queue_url_of(queue)),
            (Kind::Kafka, _) => keys
                .with("topic", Setting::list(&queues))
                .with("group", group)
                .maybe("offset_reset", service.setting(&["OFFSET_RESET"])),
        });
    }
    unknown
}

fn replicas(service: &Service) -> Option<u32> {
    text(&service.spec["deploy"]["replicas"]).or(text(&service.spec["scale"]))?.parse().ok()
}

fn obstacle_to_replicas(service: &Service) -> Option<&'static str> {
    let is_fixed = |port: &serde_json::Value| {
        let short = text(port).and_then(|port| port.replace(":-", "").rsplit(':').nth(1).map(str::to_owned));
        short.or(text(&port["published"])).is_some_and(|host| !host.is_empty() && host != "0" && !host.contains('-'))
    };
    let has_address =
        |network: &serde_json::Value| !network["ipv4_address"].is_null() || !network["ipv6_address"].is_null();
    let obstacles = [
        (!service.spec["container_name"].is_null(), "a `container_name`"),
        (items(&service.spec["ports"]).iter().any(is_fixed), "a fixed host port"),
        (entries(&service.spec["networks"]).any(|(_, network)| has_address(network)), "a static address"),
    ];
    obstacles.into_iter().find_map(|(applies, what)| applies.then_some(what))
}

fn advice(service: &Service) -> impl Iterator<Item = &'static str> {
    let spec = &service.spec;
    [
        (
            spec["stop_grace_period"].is_null(),
            "Give it a `stop_grace_period` above its longest job: `docker compose up` kills after 10 s.",
        ),
        (spec["restart"] == "always", "Change its `restart: always` to `unless-stopped`."),
        (replicas(service).is_some_and(|count| count != 1), "Leave its replica count at 1; Tidegate makes the others."),
        (!spec["profiles"].is_null(), "It is in a profile, and can be scaled only while that is active."),
    ]
    .into_iter()
    .filter_map(|(applies, advice)| applies.then_some(advice))
}
