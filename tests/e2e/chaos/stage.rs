//! The brokers, the projects and the daemon, and how each fault is done to them.

use std::time::{Duration, SystemTime};

use futures::future::join_all;
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use testkit::{Broker, Compose, Daemon, Project, Proxy, Queue, RedisServer, Tidegate, Worker, output, servers};
use tokio::sync::Mutex;
use tokio::time::sleep;

use super::audit::Up;
use super::script::{Act, Blow, Fault, POOLS};
use crate::support::{pool, reach, with};

pub const MAX: usize = 4;

pub struct Pool {
    pub name: &'static str,
    project: Project,
    pub queue: Queue,
    source: Value,
    service: Value,
    pub ups: Mutex<Vec<Up>>,
}

impl Pool {
    async fn new(name: &'static str, compose: Compose, queue: Queue, source: Value, options: Worker) -> Self {
        // Compose kills at the end of this period, so it is longer than any job and outage together.
        // Without `init`, a worker would miss a signal that Compose sends in the moment of its start.
        let settings = json!({"stop_grace_period": "60s", "init": true, "restart": "unless-stopped"});
        let service = with(Project::worker_service(&queue, &options).await, settings);
        let project = Project::new(compose, json!({"worker": service}));
        project.compose(&["up", "--no-start"]).await;
        Self { name, project, queue, source, service, ups: Mutex::default() }
    }

    async fn up(&self, changed: bool) {
        let mut ups = self.ups.lock().await;
        if changed {
            let service = with(self.service.clone(), json!({"labels": {"release": ups.len().to_string()}}));
            self.project.write(&json!({"services": {"worker": service}}));
        }
        let began = SystemTime::now();
        let outcome = output(&mut self.project.command(&["up", "--detach"])).await;
        ups.push(Up { began, ended: SystemTime::now(), failure: (outcome.code != Some(0)).then_some(outcome.stderr) });
    }
}

/// Faults overlap, but each part suffers one at a time. Fields are in the order of their clean-up.
pub struct Stage {
    pub daemon: Mutex<Daemon>,
    tidegate: Tidegate,
    pub pools: [Pool; POOLS],
    engine: Mutex<()>,
    engine_link: Proxy,
    broker_links: Mutex<[Proxy; 3]>,
    redis: Mutex<RedisServer>,
}

impl Stage {
    pub async fn new() -> Self {
        let redis = RedisServer::new().await;
        let stream = Queue::at(Broker::RedisStream, redis.url()).await;
        // A list forgets a job whose delivery is cut, whoever scales it. So only the daemon loses this one.
        let (list, rabbit) = (Queue::new(Broker::RedisList).await, Queue::new(Broker::RabbitMq).await);
        let ((list_link, list_source), (amqp_link, rabbit_source)) = (list.proxied().await, rabbit.proxied().await);
        let (management_link, management_url) = Proxy::for_url(&servers::rabbitmq_management_url()).await;
        let rabbit_source = with(rabbit_source, json!({"management_url": management_url}));

        let newest = if Compose::V5.program().exists() { Compose::V5 } else { Compose::System };
        println!("the stream and RabbitMQ pools run under {newest:?}, the list under the system's Compose");
        let reclaiming = Worker { reclaim_after: Some(Duration::from_secs(17)), ..Worker::default() };
        let stream_source = stream.source();
        let pools: [Pool; POOLS] = tokio::join!(
            Pool::new("stream", newest, stream, stream_source, reclaiming),
            Pool::new("list", Compose::System, list, list_source, Worker { ack_first: true, ..Worker::default() }),
            Pool::new("rabbitmq", newest, rabbit, rabbit_source, Worker::default()),
        )
        .into();

        let (tidegate, engine_link) = (Tidegate::new(config(&pools, Duration::ZERO)), Proxy::engine().await);
        Self {
            daemon: tidegate.start_behind(&engine_link).await.into(),
            tidegate,
            pools,
            engine: Mutex::default(),
            engine_link,
            broker_links: [list_link, amqp_link, management_link].into(),
            redis: redis.into(),
        }
    }

    /// Plays an act, then waits until every job is done and every pool is at zero.
    pub async fn play(&self, act: &Act) {
        let waves = act.waves.iter().map(async |wave| {
            sleep(wave.at).await;
            let queue = &self.pools[wave.pool].queue;
            let _up = if queue.broker() == Broker::RedisStream { Some(self.redis.lock().await) } else { None };
            queue.publish_each(&wave.jobs).await;
        });
        tokio::join!(join_all(waves), join_all(act.blows.iter().map(|blow| self.strike(blow))));
        for pool in &self.pools {
            pool.queue.all_handled().await;
        }
        self.rest().await;
    }

    /// Leaves a new daemon at rest. It has lost its brokers once, since the AMQP library then starts one
    /// runtime for the rest of the process, which is no leak.
    pub async fn renew_daemon(&self) {
        self.kill_daemon(Duration::ZERO).await;
        self.rest().await;
        interrupt(&*self.broker_links.lock().await, true, Duration::from_secs(1)).await;
        self.rest().await;
    }

    async fn rest(&self) {
        let daemon = self.daemon.lock().await;
        for pool in &self.pools {
            for field in ["waiting", "desired", "workers", "draining"] {
                daemon.shows(pool.name, field, 0).await;
            }
            daemon.shows(pool.name, "error", Value::Null).await;
            reach(&pool.project, 0).await;
        }
    }

    async fn kill_daemon(&self, down_for: Duration) {
        let mut daemon = self.daemon.lock().await;
        let status = daemon.stop(Signal::SIGKILL).await;
        assert_eq!(status.code(), None, "the daemon had ended by itself");
        // The harness shows this only when the run fails.
        eprintln!("--- the log of a killed daemon ---\n{}", daemon.log());
        assert!(!daemon.log().contains("panicked"));
        sleep(down_for).await;
        *daemon = self.tidegate.start_behind(&self.engine_link).await;
    }

    async fn strike(&self, blow: &Blow) {
        sleep(blow.at).await;
        eprintln!("{} {blow:?}", jiff::Timestamp::now());
        match blow.fault {
            Fault::KillDaemon => self.kill_daemon(blow.lasts.min(Duration::from_secs(2))).await,
            Fault::Reload => self.reload(config(&self.pools, blow.lasts), "reloaded").await,
            Fault::BadReload => self.reload(json!({"stream": {"max": "many"}}), "rejected").await,
            Fault::KillRedis => {
                let mut redis = self.redis.lock().await;
                redis.kill();
                sleep(blow.lasts).await;
                redis.start().await;
            }
            Fault::FreezeRedis => {
                let redis = self.redis.lock().await;
                redis.freeze();
                sleep(blow.lasts).await;
                redis.thaw();
            }
            Fault::CutBrokers | Fault::FreezeBrokers => {
                interrupt(&*self.broker_links.lock().await, blow.fault == Fault::CutBrokers, blow.lasts).await;
            }
            Fault::CutEngine | Fault::FreezeEngine => {
                let _alone = self.engine.lock().await;
                interrupt(std::slice::from_ref(&self.engine_link), blow.fault == Fault::CutEngine, blow.lasts).await;
            }
            Fault::ComposeUp | Fault::Deploy => self.pools[blow.pool].up(blow.fault == Fault::Deploy).await,
        }
    }

    /// Offers a config and waits for the verdict. A bad one is then taken back, so that the next daemon can start.
    async fn reload(&self, pools: Value, verdict: &str) {
        let mut daemon = self.daemon.lock().await;
        let (before, sound) = (daemon.log().matches(verdict).count(), std::fs::read(self.tidegate.config_path()));
        self.tidegate.configure(pools);
        daemon.signal(Signal::SIGHUP);
        daemon.logs(verdict, before + 1).await;
        if verdict == "rejected" {
            std::fs::write(self.tidegate.config_path(), sound.unwrap()).unwrap();
        }
    }
}

async fn interrupt(links: &[Proxy], cut: bool, period: Duration) {
    links.iter().for_each(if cut { Proxy::cut } else { Proxy::freeze });
    sleep(period).await;
    links.iter().for_each(Proxy::restore);
}

/// Every pool's latency depends on `variation`, so that a reload changes them all.
fn config(pools: &[Pool], variation: Duration) -> Value {
    let latency = format!("{}ms", 2_000 + variation.as_millis() % 1_000);
    let settings = json!({"max": MAX, "latency": latency, "throughput": "10/s"});
    let entry = |each: &Pool| (each.name, pool(each.source.clone(), each.project.target("worker"), settings.clone()));
    pools.iter().map(entry).collect()
}
