//! Tidegate's containers are replicas that Compose takes for its own.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};
use testkit::docker::{docker, inspect};
use testkit::{Broker, Compose, Daemon, Project, Queue, eventually, eventually_eq, throughout};

use crate::support::{PAST_COOLDOWN, pool, with};

/// Workers that take no job, so that the queue alone sets their number: each waiting job asks for one.
async fn scale(project: &Project, queue: &Queue) -> Daemon {
    let settings = json!({"latency": "1s", "throughput": "1/s", "max": 3});
    Daemon::start(json!({"jobs": pool(queue.source(), project.target("worker"), settings)})).await
}

async fn reach(project: &Project, count: usize) -> Vec<String> {
    eventually_eq("workers running", count, async || project.running("worker").await).await;
    project.containers("worker").running().await
}

async fn ps_logs_and_down_see_every_replica(compose: Compose) {
    let queue = Queue::new(Broker::RedisStream).await;
    let service = with(Project::idle_service().await, json!({"networks": {"default": {"aliases": ["mailer"]}}}));
    let project = Project::new(compose, json!({"worker": service, "web": Project::idle_service().await}));
    project.compose(&["up", "--detach"]).await;
    let web = project.containers("web").running().await;
    queue.publish(3, Duration::ZERO).await;
    let daemon = scale(&project, &queue).await;
    let replicas = reach(&project, 3).await;

    let listed = project.compose(&["ps", "--quiet", "worker"]).await;
    assert_eq!(
        listed.lines().map(|id| &id[..12]).collect::<BTreeSet<_>>(),
        replicas.iter().map(String::as_str).collect()
    );

    eventually("each replica to greet under its own host name in `logs`", async || {
        let logs = project.compose(&["logs", "worker"]).await;
        replicas.iter().all(|id| logs.contains(&format!("hello from {id}"))).then_some(())
    })
    .await;

    let (mut numbers, mut addresses) = (BTreeSet::new(), BTreeSet::new());
    for id in &replicas {
        let container = inspect(id).await;
        let number = text(&container["Config"]["Labels"]["com.docker.compose.container-number"]);
        assert_eq!(text(&container["Name"]).replace('_', "-"), format!("/{}-worker-{number}", project.name()));
        numbers.insert(number);
        addresses.insert(text(
            &container["NetworkSettings"]["Networks"][format!("{}_default", project.name())]["IPAddress"],
        ));
    }
    assert_eq!((numbers.len(), addresses.len()), (3, 3));
    for name in ["worker", "mailer"] {
        assert_eq!(resolve(&web[0], name).await, addresses, "the addresses of `{name}`");
    }
    assert_eq!(project.containers("web").running().await, web, "another service was touched");

    drop(daemon);
    project.compose(&["down"]).await;
    assert_eq!(project.containers("worker").all().await, [""; 0]);
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

/// The addresses that the engine's DNS gives a container for a name.
async fn resolve(container: &str, name: &str) -> BTreeSet<String> {
    let answer = docker(&["exec", container, "nslookup", "-type=a", &format!("{name}.")]).await;
    answer.lines().filter_map(|line| line.strip_prefix("Address: ")).map(str::to_owned).collect()
}

async fn a_stopped_template_stays_at_zero(compose: Compose) {
    let queue = Queue::new(Broker::RedisStream).await;
    let project = Project::new(compose, json!({"worker": Project::idle_service().await}));
    project.compose(&["up", "--detach"]).await;
    let template = project.containers("worker").all().await.remove(0);
    let _daemon = scale(&project, &queue).await;
    reach(&project, 0).await;

    queue.publish(3, Duration::ZERO).await;
    let first = reach(&project, 3).await;
    assert!(first.contains(&template), "the stopped container was not started");
    queue.take(3).await.ack().await;
    reach(&project, 0).await;
    let kept = async || project.containers("worker").all().await.contains(&template);
    throughout(PAST_COOLDOWN, "whether the template is kept", true, kept).await;

    let stopped = project.containers("worker").all().await;
    queue.publish(3, Duration::ZERO).await;
    let second = reach(&project, 3).await;
    assert!(stopped.iter().all(|id| second.contains(id)), "{second:?} were made while {stopped:?} were stopped");
}

#[tokio::test]
async fn ps_logs_and_down_see_every_replica_under_the_system_compose() {
    ps_logs_and_down_see_every_replica(Compose::System).await;
}

#[tokio::test]
async fn ps_logs_and_down_see_every_replica_under_compose_5() {
    ps_logs_and_down_see_every_replica(Compose::V5).await;
}

#[tokio::test]
async fn a_stopped_template_stays_at_zero_and_starts_first_under_the_system_compose() {
    a_stopped_template_stays_at_zero(Compose::System).await;
}

#[tokio::test]
async fn a_stopped_template_stays_at_zero_and_starts_first_under_compose_5() {
    a_stopped_template_stays_at_zero(Compose::V5).await;
}

#[tokio::test]
async fn a_service_of_the_same_name_in_another_project_is_left_alone() {
    let queue = Queue::new(Broker::RedisStream).await;
    let services = json!({"worker": with(Project::idle_service().await, json!({"network_mode": "none"}))});
    let [ours, theirs] = [(); 2].map(|()| Project::new(Compose::System, services.clone()));
    tokio::join!(ours.compose(&["up", "--detach"]), theirs.compose(&["up", "--detach"]));

    let daemon = scale(&ours, &queue).await;
    reach(&ours, 0).await;
    daemon.shows("jobs", "workers", 0).await;

    assert_eq!(theirs.running("worker").await, 1);
}
