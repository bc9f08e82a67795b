//! The daemon is killed, has a rival, or loses a broker or the engine.

use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use testkit::{Broker, Proxy, Queue, Step, Tidegate};

use crate::support::{Kind, Workers, assert_mentions, recorded, with};

#[tokio::test]
async fn daemons_that_are_killed_in_a_scale_out_leave_a_fleet_that_the_next_adopts() {
    let case = async |kind| {
        let queue = Queue::new(Broker::RedisStream).await;
        let workers = Workers::new(kind, &queue).await;
        let tidegate = Tidegate::new(workers.pools(json!({"latency": "2s", "throughput": "2/s"})));
        queue.publish(100, Duration::from_millis(500)).await;
        for millis in [0, 50, 100, 200, 400, 800] {
            let mut doomed = tidegate.start().await;
            tokio::time::sleep(Duration::from_millis(millis)).await;
            doomed.stop(Signal::SIGKILL).await;
        }

        let _daemon = tidegate.start().await;
        queue.all_handled().await;
        workers.reach(0).await;

        let ledger = queue.ledger().await;
        assert_eq!([Step::Launched, Step::Signalled, Step::Exited].map(|step| ledger.count(step)), [4; 3], "{kind:?}");
    };
    tokio::join!(case(Kind::Compose), case(Kind::Docker));
}

#[tokio::test]
async fn a_second_daemon_on_a_pool_stands_by_and_takes_over_when_the_first_dies() {
    let case = async |kind| {
        let queue = Queue::new(Broker::RedisList).await;
        let workers = Workers::new(kind, &queue).await;
        let mut first = workers.daemon(json!({"min": 2})).await;
        workers.reach(2).await;

        let second = workers.daemon(json!({})).await;
        assert_mentions(&second.error(queue.name()).await, &["another Tidegate"]);
        workers.stay_at(2).await;
        assert_eq!(queue.ledger().await.count(Step::Signalled), 0, "{kind:?}");
        assert_eq!(first.pool(queue.name()).await["error"], Value::Null);

        first.stop(Signal::SIGKILL).await;
        workers.reach(0).await;
        second.shows(queue.name(), "error", Value::Null).await;
    };
    tokio::join!(case(Kind::Compose), case(Kind::Docker));
}

#[tokio::test]
async fn a_pool_scales_while_the_broker_of_one_neighbour_and_the_engine_of_another_hang() {
    let queues = futures::future::join_all([Broker::RedisList; 3].map(Queue::new)).await;
    let (sound, no_broker, no_engine) = tokio::join!(
        Workers::new(Kind::Process, &queues[0]),
        Workers::new(Kind::Process, &queues[1]),
        Workers::new(Kind::Docker, &queues[2]),
    );
    let ((broker, source), engine) = (queues[1].proxied().await, Proxy::engine().await);
    broker.freeze();
    engine.freeze();
    let hung = with(no_broker.pools(json!({"source": source})), no_engine.pools(json!({})));
    let daemon = Tidegate::new(with(sound.pools(json!({})), hung)).start_behind(&engine).await;

    for queue in &queues {
        queue.publish(3, Duration::ZERO).await;
    }
    queues[0].all_handled().await;
    sound.reach(0).await;
    daemon.error(queues[1].name()).await;
    assert_mentions(&daemon.error(queues[2].name()).await, &["Docker engine"]);

    broker.restore();
    engine.restore();
    for queue in &queues {
        queue.all_handled().await;
    }
}

#[tokio::test]
async fn a_drain_outlives_the_loss_of_the_engine_and_scaling_resumes_unaided() {
    let (queue, engine) = (Queue::new(Broker::RedisList).await, Proxy::engine().await);
    let workers = Workers::new(Kind::Compose, &queue).await;
    let daemon = Tidegate::new(workers.pools(json!({}))).start_behind(&engine).await;
    queue.publish(1, Duration::from_secs(20)).await;
    recorded(&queue, Step::Signalled, 1).await;

    engine.cut();
    assert_mentions(&daemon.error(queue.name()).await, &["Docker engine"]);
    engine.restore();

    workers.reach(0).await;
    let ledger = queue.ledger().await;
    assert_eq!([Step::Signalled, Step::Finished(0)].map(|step| ledger.count(step)), [1, 1]);
    queue.publish(3, Duration::ZERO).await;
    queue.all_handled().await;
}
