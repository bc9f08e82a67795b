//! What every target must do, driven through the library. A new target adds one line at the end.

use std::path::Path;
use std::time::Duration;

use serde_json::json;
use testkit::{Broker, Queue, Step, Worker, eventually, eventually_eq, throughout};
use tidegate::config::Config;
use tidegate::engine::{Fleet, Pick, Plan};
use tidegate::targets::{Observation, Role, Target};

use crate::support::{Kind, PAST_DOCKERS_GRACE, Workers, recorded};

/// A target, with every failure that it has reported.
struct Driver {
    target: Box<dyn Target>,
    failures: Vec<String>,
}

impl Driver {
    fn new(workers: &Workers) -> Self {
        let text = json!({"pools": workers.pools(json!({}))}).to_string();
        let (name, pool) = Config::parse(&text, Path::new("tidegate.yaml")).unwrap().pools.pop_first().unwrap();
        Self { target: pool.target.target(&name, Role::of(&pool.policy)), failures: Vec::new() }
    }

    async fn observe(&mut self) -> Observation {
        let seen = self.target.observe().await.unwrap();
        self.failures.extend(seen.failures.iter().cloned());
        seen
    }

    /// One turn of the daemon's loop. Returns what it saw before it acted.
    async fn step(&mut self, count: u32) -> Fleet {
        let seen = self.observe().await;
        self.target.apply(&Plan::toward(count, &seen.workers)).await.unwrap();
        Fleet::of(&seen.workers)
    }

    async fn settle(&mut self, running: u32) {
        eventually_eq("the fleet", Fleet { running, ..Fleet::default() }, async || self.step(running).await).await;
    }
}

const ONE_DRAINING: Fleet =
    Fleet { starting: 0, running: 0, healthy: 0, failing: 0, draining: 1, failures: 0, successes: 0, limit: None };

async fn goes_from_zero_to_a_count_and_back(kind: Kind, queue: Queue) {
    let workers = Workers::new(kind, &queue).await;
    let mut driver = Driver::new(&workers);
    assert_eq!(
        Observation { claim: None, local: false, terms: None, ..driver.observe().await },
        Observation::default()
    );
    assert_eq!(workers.running().await, [""; 0]);

    let mut launched = 0;
    for (count, new) in [(3, 3), (1, 0), (2, 1), (0, 0), (1, 1)] {
        driver.settle(count).await;
        launched += new;
        recorded(&queue, Step::Launched, launched).await;
        assert_eq!(workers.running().await.len(), count as usize);
    }

    queue.publish(3, Duration::ZERO).await;
    queue.all_handled().await;
    assert_eq!(driver.failures, [""; 0]);
}

async fn does_no_more_for_a_plan_applied_twice(kind: Kind, queue: Queue) {
    let workers = Workers::new(kind, &queue).await;
    let mut driver = Driver::new(&workers);

    for count in [3, 1] {
        let plan = Plan::toward(count, &driver.observe().await.workers);
        driver.target.apply(&plan).await.unwrap();
        driver.target.apply(&plan).await.unwrap();
        assert_eq!(driver.observe().await.fleet().active(), count, "workers on their way count at once");
        driver.settle(count).await;
        recorded(&queue, Step::Launched, 3).await;
    }

    let ledger = queue.ledger().await;
    assert_eq!([ledger.count(Step::Launched), ledger.count(Step::Signalled)], [3, 2]);
}

async fn stops_the_workers_that_a_plan_names_or_says_that_it_cannot(kind: Kind, queue: Queue) {
    let workers = Workers::new(kind, &queue).await;
    let mut driver = Driver::new(&workers);
    driver.settle(3).await;
    recorded(&queue, Step::Launched, 3).await;
    let ids = |seen: Observation| {
        let mut ids: Vec<_> = seen.workers.into_iter().map(|worker| worker.id).collect();
        ids.sort();
        ids
    };
    let mut kept = ids(driver.observe().await);

    // A StatefulSet gives up its last pod, whatever the plan.
    let stop = vec![kept.remove(if kind == Kind::StatefulSet { 2 } else { 1 })];
    driver.target.apply(&Plan { count: 2, stop, kill: Vec::new() }).await.unwrap();

    if kind == Kind::Swarm {
        assert_eq!(driver.observe().await.terms.unwrap().then, Pick::Theirs, "it must own up to choosing for itself");
        driver.settle(2).await;
    } else {
        eventually_eq("the workers", kept, async || ids(driver.observe().await)).await;
    }
    assert_eq!(workers.running().await.len(), 2);
}

async fn signals_once_and_lets_a_long_job_finish(kind: Kind, queue: Queue) {
    let workers = Workers::new(kind, &queue).await;
    let mut driver = Driver::new(&workers);
    queue.publish(1, PAST_DOCKERS_GRACE + Duration::from_secs(8)).await;
    driver.settle(1).await;
    recorded(&queue, Step::Started(0), 1).await;

    driver.step(0).await;
    assert_eq!(driver.step(0).await, ONE_DRAINING);
    driver.settle(0).await;

    let steps = queue.ledger().await.steps();
    assert_eq!(steps, [Step::Launched, Step::Started(0), Step::Signalled, Step::Finished(0), Step::Exited]);
    assert_eq!(driver.failures, [""; 0]);
}

async fn kills_only_when_a_plan_says_so_or_after_the_grace_that_it_reports(kind: Kind, queue: Queue) {
    let deaf = Worker { ignore_signal: true, ..Worker::default() };
    let workers = Workers::with_grace(kind, &queue, &deaf, 8).await;
    let mut driver = Driver::new(&workers);
    driver.settle(1).await;
    recorded(&queue, Step::Launched, 1).await;

    driver.step(0).await;
    throughout(Duration::from_secs(2), "the fleet", ONE_DRAINING, async || driver.step(0).await).await;
    let mut seen = driver.observe().await;
    assert_eq!(seen.terms.map(|terms| terms.grace.as_secs()), kind.is_orchestrated().then_some(8));
    let kill = vec![seen.workers.remove(0).id];
    driver.target.apply(&Plan { kill, ..Plan::default() }).await.unwrap();
    driver.settle(0).await;

    assert_eq!(workers.running().await, [""; 0]);
    let ledger = queue.ledger().await;
    assert_eq!([ledger.count(Step::Signalled), ledger.count(Step::Exited)], [1, 0]);
}

async fn reports_a_death_once_and_leaves_the_replacing_to_the_plan_or_the_orchestrator(kind: Kind, queue: Queue) {
    let workers = Workers::new(kind, &queue).await;
    let mut driver = Driver::new(&workers);
    driver.settle(2).await;
    recorded(&queue, Step::Launched, 2).await;

    workers.crash(&workers.running().await[0]).await;
    eventually("a failure", async || driver.observe().await.failures.pop()).await;
    let left = if kind.is_orchestrated() { 2 } else { 1 };
    throughout(Duration::from_secs(2), "workers", left, async || driver.observe().await.workers.len()).await;

    driver.settle(2).await;
    recorded(&queue, Step::Launched, 3).await;
    assert_eq!(driver.failures.len(), 1, "{:?}", driver.failures);
}

async fn leaves_containers_for_adoption_and_stops_processes_on_release(kind: Kind, queue: Queue) {
    let workers = Workers::new(kind, &queue).await;
    let mut driver = Driver::new(&workers);
    driver.settle(2).await;
    recorded(&queue, Step::Launched, 2).await;

    driver.target.release(None).await;
    drop(driver);

    if kind != Kind::Process {
        let mut successor = Driver::new(&workers);
        assert_eq!(successor.observe().await.fleet().running, 2);
        assert_eq!(queue.ledger().await.count(Step::Signalled), 0);
        successor.settle(0).await;
    }
    recorded(&queue, Step::Exited, 2).await;
}

async fn sees_no_workers_of_another_pool(kind: Kind, queue: Queue) {
    let other_queue = Queue::new(Broker::RedisList).await;
    let (ours, theirs) = tokio::join!(Workers::new(kind, &queue), Workers::new(kind, &other_queue));
    let mut other = Driver::new(&theirs);
    other.settle(1).await;

    assert_eq!(Driver::new(&ours).step(0).await, Fleet::default());

    assert_eq!(theirs.running().await.len(), 1);
}

macro_rules! conforms {
    ($target:ident: $kind:expr) => {
        conforms!($target: $kind =>
            goes_from_zero_to_a_count_and_back,
            does_no_more_for_a_plan_applied_twice,
            stops_the_workers_that_a_plan_names_or_says_that_it_cannot,
            signals_once_and_lets_a_long_job_finish,
            kills_only_when_a_plan_says_so_or_after_the_grace_that_it_reports,
            reports_a_death_once_and_leaves_the_replacing_to_the_plan_or_the_orchestrator,
            leaves_containers_for_adoption_and_stops_processes_on_release,
            sees_no_workers_of_another_pool
        );
    };
    ($target:ident: $kind:expr => $($rule:ident),*) => {
        mod $target {
            use super::*;
            $(
                #[tokio::test]
                async fn $rule() {
                    super::$rule($kind, Queue::new(Broker::RedisList).await).await;
                }
            )*
        }
    };
}

conforms!(compose: Kind::Compose);
conforms!(docker: Kind::Docker);
conforms!(process: Kind::Process);
conforms!(swarm: Kind::Swarm);
conforms!(kubernetes_deployment: Kind::Deployment);
conforms!(kubernetes_statefulset: Kind::StatefulSet);
