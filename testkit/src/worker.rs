//! The `test-worker` program: it takes numbered jobs, sleeps through each, and keeps a [`crate::Ledger`].
//!
//! On SIGTERM or SIGINT it finishes the jobs in hand and exits 0. It reconnects to its broker for ever.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use redis::AsyncCommands;
use redis::aio::MultiplexedConnection;
use serde::{Deserialize, Serialize};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::brokers::{Address, Consumer, redis::connect};
use crate::{Entry, Step, ledger, servers};

const VARIABLE: &str = "TEST_WORKER";
pub(crate) const NAME_VARIABLE: &str = "TEST_WORKER_NAME";

/// How a worker behaves. [`crate::Queue::worker_env`] turns it into an environment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Worker {
    /// Jobs at once, each on a consumer of its own.
    pub concurrency: u16,
    /// RabbitMQ's prefetch for each consumer; 0 is unlimited.
    pub prefetch: u16,
    /// Acknowledges a job before it does it, so that no broker shows the work.
    pub ack_first: bool,
    /// Time before it connects.
    pub startup: Duration,
    /// Goes on consuming after its stop signal.
    pub ignore_signal: bool,
    /// Exits with 143 on its stop signal, as a program with no handler does.
    pub dies_of_signal: bool,
    /// A file that exists, and holds the job's number, while it works.
    pub busy_file: Option<String>,
    /// Claims a stream's entries that have been pending for this long.
    pub reclaim_after: Option<Duration>,
    /// Kafka's `auto.offset.reset` is `latest`, not `earliest`.
    pub from_latest: bool,
    /// Does one job, if there is one, and exits.
    pub once: bool,
}

impl Default for Worker {
    fn default() -> Self {
        Self {
            concurrency: 1,
            prefetch: 1,
            ack_first: false,
            startup: Duration::ZERO,
            ignore_signal: false,
            dies_of_signal: false,
            busy_file: None,
            reclaim_after: None,
            from_latest: false,
            once: false,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Assignment {
    pub queue: Address,
    pub options: Worker,
}

impl Assignment {
    pub fn to_env(&self) -> BTreeMap<String, String> {
        let assignment = serde_json::to_string(self).expect("plain data");
        BTreeMap::from([(VARIABLE.into(), assignment), (servers::REDIS_VARIABLE.into(), servers::redis_url())])
    }
}

/// On the wire, `NUMBER MILLISECONDS`.
pub(crate) struct Job {
    pub number: u32,
    pub duration: Duration,
}

impl Job {
    pub fn encode(&self) -> String {
        format!("{} {}", self.number, self.duration.as_millis())
    }

    fn decode(body: &str) -> Result<Self> {
        let (number, millis) = body.split_once(' ').with_context(|| format!("{body:?} is not a job"))?;
        Ok(Self { number: number.parse()?, duration: Duration::from_millis(millis.parse()?) })
    }
}

/// A worker's name: as a container's command, that container's short id; in a pod, the pod's name; otherwise its pid.
///
/// The host name would not do, since containers on the host's network all share it.
pub fn name() -> String {
    let mounts = std::fs::read_to_string("/proc/self/mountinfo").unwrap_or_default();
    let container =
        mounts.split_once("/hostname /etc/hostname ").and_then(|(path, _)| path.rsplit('/').next()?.get(..12));
    let given = std::env::var(NAME_VARIABLE).ok().or(container.filter(|_| in_container()).map(str::to_owned));
    given.unwrap_or_else(|| std::process::id().to_string())
}

fn in_container() -> bool {
    let under_init = || std::fs::read_to_string("/proc/1/cmdline").is_ok_and(|line| line.contains("test-worker"));
    std::process::id() == 1 || std::os::unix::process::parent_id() == 1 && under_init()
}

/// Runs the worker that the environment describes, until it is stopped.
pub async fn main() -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let assignment: Assignment = serde_json::from_str(&std::env::var(VARIABLE).context(VARIABLE)?)?;
    let ledger = connect(&servers::redis_url()).await?;
    let shift = Shift { assignment, ledger, name: name(), stop: watch::Sender::new(false) };
    let options = &shift.assignment.options;

    shift.record(Step::Launched).await?;
    let work = async {
        shift.pause(options.startup).await;
        futures::future::join_all((0..options.concurrency).map(|_| shift.work())).await;
    };
    tokio::pin!(work);
    loop {
        tokio::select! {
            () = &mut work => return shift.record(Step::Exited).await,
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        shift.stop.send_replace(!options.ignore_signal);
        shift.record(Step::Signalled).await?;
        if options.dies_of_signal {
            std::process::exit(143);
        }
    }
}

struct Shift {
    assignment: Assignment,
    ledger: MultiplexedConnection,
    name: String,
    stop: watch::Sender<bool>,
}

impl Shift {
    fn stopping(&self) -> bool {
        *self.stop.borrow()
    }

    /// Sleeps, unless it is told to stop.
    async fn pause(&self, period: Duration) {
        let _ = timeout(period, self.stop.subscribe().wait_for(|&stop| stop)).await;
    }

    async fn record(&self, step: Step) -> Result<()> {
        // A child process would print into the test run's own output.
        if in_container() {
            println!("worker {}: {step:?}", self.name);
        }
        let entry = serde_json::to_string(&Entry { worker: self.name.clone(), step, at: SystemTime::now() })?;
        Ok(self.ledger.clone().rpush(ledger::key(&self.assignment.queue.name), entry).await?)
    }

    async fn work(&self) {
        while !self.stopping() {
            if let Err(error) = self.consume().await {
                eprintln!("worker {}: {error:#}", self.name);
                self.pause(Duration::from_millis(500)).await;
            }
        }
    }

    async fn consume(&self) -> Result<()> {
        let Assignment { queue, options, .. } = &self.assignment;
        let mut consumer = queue.broker.client().consumer(queue, options).await?;
        while !self.stopping() {
            self.do_next_job(consumer.as_mut()).await?;
        }
        consumer.close().await
    }

    async fn do_next_job(&self, consumer: &mut dyn Consumer) -> Result<()> {
        let delivery = consumer.next().await?;
        self.stop.send_modify(|stop| *stop |= self.assignment.options.once);
        let Some(delivery) = delivery else { return Ok(()) };
        let job = Job::decode(&delivery.body)?;
        let Worker { ack_first, ref busy_file, .. } = self.assignment.options;
        if ack_first {
            consumer.ack(&delivery).await?;
        }
        busy_file.iter().try_for_each(|path| std::fs::write(path, job.number.to_string()))?;
        self.record(Step::Started(job.number)).await?;
        sleep(job.duration).await;
        self.record(Step::Finished(job.number)).await?;
        busy_file.iter().try_for_each(std::fs::remove_file)?;
        if self.stopping() {
            consumer.cancel().await?;
        }
        // Kafka refuses a commit during a rebalance. Reconnecting for that would start another.
        if !ack_first && let Err(error) = consumer.ack(&delivery).await {
            eprintln!("worker {}: job {} will come again: {error:#}", self.name, job.number);
        }
        Ok(())
    }
}
