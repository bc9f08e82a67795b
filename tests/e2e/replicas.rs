//! Tidegate's containers are replicas that Compose takes for its own.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};
use testkit::docker::{docker, inspect};
use testkit::{Broker, Compose, Daemon, Project, Queue, eventually, run, throughout};

use crate::support::{PAST_COOLDOWN, pool, reach, under_each_compose, with};

/// Workers that take no job, so that the queue alone sets their number: each waiting job asks for one.
async fn scale(project: &Project, queue: &Queue) -> Daemon {
    let settings = json!({"latency": "1s", "throughput": "1/s", "max": 3});
    Daemon::start(json!({"jobs": pool(queue.source(), project.target("worker"), settings)})).await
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

/// Brings `project` to three replicas, and returns what the engine says of each.
async fn three_replicas(project: &Project) -> Vec<Value> {
    let queue = Queue::new(Broker::RedisStream).await;
    queue.publish(3, Duration::ZERO).await;
    let _daemon = scale(project, &queue).await;
    futures::future::join_all(reach(project, 3).await.iter().map(|id| inspect(id))).await
}

async fn copies_join_every_network_and_get_volumes_of_their_own(compose: Compose) {
    let settings = json!({
        "restart": "always", "volumes": ["/scratch", "shared:/shared"],
        "networks": {"front": {"aliases": ["mailer"]}, "back": {"aliases": ["sender"]}},
    });
    let idle = Project::idle_service().await;
    let project = Project::new(compose, json!({}));
    let web = with(idle.clone(), json!({"networks": ["front", "back"]}));
    project.write(&json!({
        "services": {"worker": with(idle, settings), "web": web},
        "networks": {"front": {}, "back": {}}, "volumes": {"shared": {}},
    }));
    project.compose(&["up", "--detach"]).await;
    // From here on Compose names the anonymous volume in the container's own settings.
    project.compose(&["up", "--detach", "--force-recreate", "worker"]).await;
    let template = project.containers("worker").all().await.remove(0);

    let replicas = three_replicas(&project).await;

    let volumes_at = |path: &str| -> BTreeSet<_> {
        let mounts = replicas.iter().flat_map(|replica| replica["Mounts"].as_array().unwrap());
        mounts.filter(|mount| mount["Destination"] == path).map(|mount| text(&mount["Name"])).collect()
    };
    assert_eq!([volumes_at("/scratch").len(), volumes_at("/shared").len()], [3, 1]);

    let web = project.containers("web").running().await.remove(0);
    for (network, alias) in [("front", "mailer"), ("back", "sender")] {
        let network = format!("{}_{network}", project.name());
        let address = |replica: &Value| text(&replica["NetworkSettings"]["Networks"][&network]["IPAddress"]);
        assert_eq!(resolve(&web, alias).await, replicas.iter().map(address).collect(), "the addresses of `{alias}`");
    }

    // With `always`, a reboot would start every stopped copy.
    for copy in replicas.iter().filter(|replica| !text(&replica["Id"]).starts_with(&template)) {
        assert_eq!(copy["HostConfig"]["RestartPolicy"]["Name"], "unless-stopped");
    }
}

under_each_compose!(copies_join_every_network_and_get_volumes_of_their_own);

#[tokio::test]
async fn copies_get_the_secrets_and_configs_that_compose_5_copied_in() {
    let settings = json!({
        "network_mode": "none",
        "secrets": [{"source": "token", "uid": "7", "gid": "7", "mode": 0o400}],
        "configs": [{"source": "settings", "target": "/etc/app/settings.ini"}],
    });
    let project = Project::new(Compose::V5, json!({}));
    project.write(&json!({
        "services": {"worker": with(Project::idle_service().await, settings)},
        "secrets": {"token": {"environment": "TOKEN"}}, "configs": {"settings": {"content": "retries=3"}},
    }));
    run(project.command(&["up", "--detach"]).env("TOKEN", "hunter2")).await;

    for replica in three_replicas(&project).await {
        let script = "cat /run/secrets/token /etc/app/settings.ini; stat -c ' %u %a' /run/secrets/token";
        assert_eq!(docker(&["exec", &text(&replica["Id"]), "sh", "-c", script]).await, "hunter2retries=3 7 400");
    }
}
