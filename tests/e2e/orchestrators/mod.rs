//! The `swarm` and `kubernetes` targets, through the binary.

mod kubernetes;
mod swarm;

use std::time::Duration;

use serde_json::json;
use testkit::{Broker, Daemon, Queue, Step, Tidegate, Worker, eventually, throughout};

use crate::support::{Kind, Workers, recorded};

async fn says(daemon: &Daemon, pool: &str, phrase: &str) {
    let said = async || daemon.pool(pool).await["reasons"].to_string().contains(phrase).then_some(());
    eventually(&format!("a reason with {phrase:?}"), said).await;
}

/// Three workers with a grace of 2 s, of which one is in a job of 12 s when the pool wants only that one.
/// Gives how many ran while the job did.
async fn beside_a_long_job(kind: Kind, broker: Broker) -> usize {
    let queue = Queue::new(broker).await;
    let workers = Workers::with_grace(kind, &queue, &Worker::default(), 2).await;
    let tidegate = Tidegate::new(workers.pools(json!({"min": 3})));
    let _daemon = tidegate.start().await;
    recorded(&queue, Step::Launched, 3).await;
    queue.publish(1, Duration::from_secs(12)).await;
    recorded(&queue, Step::Started(0), 1).await;

    tidegate.configure(workers.pools(json!({})));
    workers.reach(0).await;

    let steps = queue.ledger().await.steps();
    assert_eq!(
        steps.iter().filter(|step| matches!(step, Step::Started(0) | Step::Finished(0))).count(),
        2,
        "{steps:?}"
    );
    3 - steps.iter().take_while(|step| **step != Step::Finished(0)).filter(|step| **step == Step::Signalled).count()
}

#[tokio::test]
async fn swarm_is_not_asked_to_shrink_while_it_might_pick_a_long_job() {
    let (stream, sqs) =
        tokio::join!(beside_a_long_job(Kind::Swarm, Broker::RedisStream), beside_a_long_job(Kind::Swarm, Broker::Sqs));
    assert_eq!([stream, sqs], [3, 3]);
}

#[tokio::test]
async fn kubernetes_takes_the_idle_pods_and_leaves_the_long_job() {
    let (deployment, _) = tokio::join!(
        beside_a_long_job(Kind::Deployment, Broker::RedisStream),
        beside_a_long_job(Kind::StatefulSet, Broker::RedisStream)
    );
    assert_eq!(deployment, 1);
}

#[tokio::test]
async fn a_source_that_hides_work_in_hand_needs_a_drain_timeout_within_the_grace() {
    let queue = Queue::new(Broker::RedisList).await;
    let workers = Workers::with_grace(Kind::Swarm, &queue, &Worker::default(), 20).await;
    let tidegate = Tidegate::new(workers.pools(json!({})));
    let refused = tidegate.call(&["check"]).await;
    assert!(refused.code == Some(1) && refused.stdout.contains("`drain_timeout: 20s`"), "{refused:?}");
    let daemon = tidegate.start().await;
    queue.publish(1, Duration::ZERO).await;
    queue.all_handled().await;
    says(&daemon, queue.name(), "1 stay until").await;

    tidegate.configure(workers.pools(json!({"drain_timeout": "21s"})));
    daemon.complaint(queue.name(), &["kills a worker after 20s"]).await;
    says(&daemon, queue.name(), "1 stay until").await;
    throughout(Duration::from_secs(1), "workers", 1, async || workers.running().await.len()).await;

    tidegate.configure(workers.pools(json!({"drain_timeout": "20s"})));
    workers.reach(0).await;
    daemon.shows(queue.name(), "error", json!(null)).await;
}
