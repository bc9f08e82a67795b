//! Compose and the `docker` command change the service while Tidegate scales it.

use std::time::Duration;

use serde_json::{Value, json};
use testkit::docker::{docker, inspect, worker_image};
use testkit::{Broker, Compose, Daemon, Project, Queue, Step, Tidegate, Worker};
use testkit::{eventually, eventually_eq, throughout, unique};

use crate::support::{PAST_COOLDOWN, jobs_pool, reach, recorded, under_each_compose, with};

/// The engine does not say what a prune removed, so one test's prune would explain another's removal.
static PRUNING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

/// A project whose worker has never run, and that worker's service.
async fn project(compose: Compose, queue: &Queue, settings: Value) -> (Project, Value) {
    // Without `init`, a worker would miss a signal that Compose sends in the moment of its start.
    let patient = json!({"stop_grace_period": "60s", "init": true});
    let service = with(Project::worker_service(queue, &Worker::default()).await, patient);
    let service = with(service, settings);
    let project = Project::new(compose, json!({"worker": service}));
    project.compose(&["up", "--no-start"]).await;
    (project, service)
}

/// Gives the pool more work than `max` workers finish in any test.
async fn overload(queue: &Queue, project: &Project, max: usize) -> Daemon {
    queue.publish(3_000, Duration::from_millis(500)).await;
    Daemon::start(jobs_pool(queue, project, json!({"max": max, "latency": "2s", "throughput": "2/s"}))).await
}

/// Asserts that every worker but those that run has left of its own accord.
async fn assert_none_was_killed(queue: &Queue, running: &[String]) {
    let ledger = queue.ledger().await;
    for last in ledger.lives().iter().filter_map(|life| life.last()) {
        assert!(last.step == Step::Exited || running.contains(&last.worker), "{last:?}");
    }
}

/// The workers' image with another id.
struct NewImage(String);

impl NewImage {
    async fn build() -> Self {
        let (folder, tag) = (tempfile::tempdir().unwrap(), unique("tidegate-test/release"));
        let recipe = format!("FROM {}\nENV RELEASE={tag}\n", worker_image().await);
        std::fs::write(folder.path().join("Dockerfile"), recipe).unwrap();
        docker(&["build", "--quiet", "--tag", &tag, folder.path().to_str().unwrap()]).await;
        Self(tag)
    }
}

impl Drop for NewImage {
    fn drop(&mut self) {
        let _ = std::process::Command::new("docker").args(["rmi", &self.0]).output();
    }
}

async fn no_old_worker_comes_back_after_a_deploy_under_load(compose: Compose) {
    let (image, queue) = (NewImage::build().await, Queue::new(Broker::RedisStream).await);
    let (project, service) = project(compose, &queue, json!({})).await;
    let _daemon = overload(&queue, &project, 3).await;
    recorded(&queue, Step::Launched, 3).await;

    project.write(&json!({"services": {"worker": with(service, json!({"image": image.0}))}}));
    project.compose(&["up", "--detach"]).await;

    let running = reach(&project, 3).await;
    for id in &running {
        assert_eq!(docker(&["exec", id, "sh", "-c", "echo $RELEASE"]).await, image.0);
    }
    throughout(PAST_COOLDOWN, "the workers", running.clone(), async || project.containers("worker").running().await)
        .await;
    assert_eq!(queue.ledger().await.count(Step::Launched), 6, "a worker was started during the deploy");
    assert_none_was_killed(&queue, &running).await;
}

async fn replicas_that_up_trimmed_come_back_and_are_not_called_failures(compose: Compose) {
    let queue = Queue::new(Broker::RedisStream).await;
    let (project, _) = project(compose, &queue, json!({})).await;
    let daemon = overload(&queue, &project, 3).await;
    recorded(&queue, Step::Launched, 3).await;

    project.compose(&["up", "--detach"]).await;

    recorded(&queue, Step::Launched, 5).await;
    assert_eq!(daemon.pool("jobs").await["error"], Value::Null);
    assert_eq!(queue.ledger().await.peak(), 3);
    assert_none_was_killed(&queue, &reach(&project, 3).await).await;
}

async fn assert_stays_gone(project: &Project) {
    let containers = async || project.containers("worker").all().await;
    eventually_eq("the service's containers", [""; 0], containers).await;
    throughout(PAST_COOLDOWN, "the service's containers", [""; 0], containers).await;
}

async fn down_in_the_middle_of_a_scale_out_leaves_nothing(compose: Compose) {
    let queue = Queue::new(Broker::RedisStream).await;
    let (project, _) = project(compose, &queue, json!({})).await;
    let _daemon = overload(&queue, &project, 10).await;
    eventually("the first worker", async || queue.ledger().await.entries.pop()).await;

    project.compose(&["down"]).await;
    let _alone = PRUNING.lock().await;
    project.prune().await;

    assert_stays_gone(&project).await;
    assert_eq!(queue.ledger().await.unfinished(), [0; 0]);
}

async fn a_service_that_was_removed_at_zero_is_not_brought_back(compose: Compose) {
    let queue = Queue::new(Broker::RedisList).await;
    let (project, _) = project(compose, &queue, json!({})).await;
    let daemon = Daemon::start(jobs_pool(&queue, &project, json!({}))).await;
    daemon.shows("jobs", "workers", 0).await;
    let _alone = PRUNING.lock().await;

    project.compose(&["rm", "--force"]).await;
    queue.publish(3, Duration::ZERO).await;

    daemon.complaint("jobs", &["compose up"]).await;
    assert_stays_gone(&project).await;
    project.prune().await;
    assert_stays_gone(&project).await;
}

async fn a_template_that_was_pruned_at_zero_is_made_again_from_memory(compose: Compose) {
    let queue = Queue::new(Broker::RedisList).await;
    let mut environment = queue.worker_env(&Worker::default());
    environment.insert("PASSWORD".into(), "hunter2".into());
    let (project, _) = project(compose, &queue, json!({"environment": environment})).await;
    let tidegate = Tidegate::new(jobs_pool(&queue, &project, json!({})));
    let daemon = tidegate.start().await;
    daemon.shows("jobs", "workers", 0).await;
    let pruned = project.containers("worker").all().await.remove(0);
    let _alone = PRUNING.lock().await;

    project.prune().await;

    let remade = eventually("a new template", async || project.containers("worker").all().await.pop()).await;
    assert_ne!(remade, pruned);
    assert!(inspect(&remade).await["Config"]["Env"].to_string().contains("PASSWORD=hunter2"));
    queue.publish(3, Duration::ZERO).await;
    queue.all_handled().await;
    reach(&project, 0).await;

    let mut kept = daemon.log() + &daemon.pools().await.to_string();
    for file in std::fs::read_dir(tidegate.state_dir()).unwrap() {
        kept += &String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap_or_default());
    }
    assert!(!kept.contains("hunter2"), "the service's secret was stored or shown");
    project.compose(&["down"]).await;
    assert_stays_gone(&project).await;
}

under_each_compose!(
    no_old_worker_comes_back_after_a_deploy_under_load,
    replicas_that_up_trimmed_come_back_and_are_not_called_failures,
    down_in_the_middle_of_a_scale_out_leaves_nothing,
    a_service_that_was_removed_at_zero_is_not_brought_back,
    a_template_that_was_pruned_at_zero_is_made_again_from_memory
);
