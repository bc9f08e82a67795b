//! Redis and Valkey: a list, a sorted set of due times, a stream with a consumer group, or a job framework's queue.

mod clients;
mod cluster;
mod config;
mod endpoint;
mod entries;
mod fault;
mod frameworks;
mod members;
mod node;
mod queue;
mod server;
mod session;
mod similar;
mod sorted_set;
mod stream;
mod survey;
mod watch;

use std::{sync::Arc, time::Duration};

use redis::RedisResult;
use tokio::time::{Instant, timeout_at};

use self::{
    clients::Clients, endpoint::Endpoint, queue::Queue, server::Server, session::Session, similar::Unseen, watch::Watch,
};
pub use self::{
    config::RedisConfig,
    frameworks::{Framework, FrameworkOptions},
};
use crate::{
    Consumer, Reading, async_trait,
    probe::{Fault, Probe},
};

/// While the server reports writes, readings of a sleeping pool are only a safety net.
const TRACKED_POLL: Duration = Duration::from_secs(30);
/// A cluster does not report that the slot of an empty queue has moved to another node.
const TRACKED_CLUSTER_POLL: Duration = Duration::from_secs(5);

struct RedisProbe {
    endpoint: Endpoint,
    queue: Queue,
    /// The queue's main key.
    home: String,
    /// It needs a runtime, so it is made for the first reading.
    attached: Option<Attached>,
    clients: Clients,
    last: Last,
}

/// A source's share of a server.
struct Attached {
    server: Arc<Server>,
    watch: Watch,
    /// Until a key of the queue is seen to exist.
    unseen: Option<Unseen>,
}

/// What the last reading leaves to know.
#[derive(Default)]
struct Last {
    tracked_poll: Option<Duration>,
    due_at: Option<Instant>,
    delayed: Option<u64>,
}

impl RedisProbe {
    fn new(endpoint: Endpoint, queue: Queue) -> Self {
        let home = queue.keys().into_iter().next().unwrap_or_default();
        Self { endpoint, queue, home, attached: None, clients: Clients::default(), last: Last::default() }
    }
}

impl Attached {
    fn new(endpoint: &Endpoint, queue: &Queue) -> Self {
        let server = Server::shared(endpoint);
        let (own, shared): (Vec<_>, _) = queue.keys().into_iter().partition(|key| queue.owns(key));
        let unseen = Some(Unseen::new(&server, &own, queue.framework_queue()));
        Self { watch: Watch::new(server.watchers.clone(), own, shared), server, unseen }
    }
}

#[async_trait]
impl Probe for RedisProbe {
    fn place(&self) -> String {
        let kind = if self.endpoint.sentinel.is_some() { "Redis through the Sentinel" } else { "Redis" };
        let over = if self.endpoint.login.tls.is_some() { " over TLS" } else { "" };
        format!("{kind} at {}{over}", self.endpoint.host)
    }

    async fn probe(&mut self, _deadline: Instant) -> Result<Reading, Fault> {
        let delayed_before = std::mem::take(&mut self.last).delayed;
        let Attached { server, watch, unseen } =
            self.attached.get_or_insert_with(|| Attached::new(&self.endpoint, &self.queue));
        watch.begin_reading();
        let mut session = Session::new(server, &self.home).await?;
        let outcome = self.queue.read(&mut session).await;
        let mut reading = session.explain(outcome)?;

        let entry = session.entry.clone();
        // Putting off a job is a write too, but gives no worker anything to do.
        let was_put_off = delayed_before.is_some() && reading.delayed > delayed_before;
        reading.written = watch.end_reading(entry.tracks).map(|written| written && !was_put_off);
        self.last = Last {
            tracked_poll: entry.tracks.then_some(if entry.is_cluster() { TRACKED_CLUSTER_POLL } else { TRACKED_POLL }),
            due_at: reading.next_due.and_then(|wait| Instant::now().checked_add(wait)),
            delayed: reading.delayed,
        };

        if let Some(keys) = unseen {
            let outcome = exists(&self.queue, &reading, watch.own_keys(), &mut session).await;
            if session.explain(outcome)? {
                *unseen = None;
            } else {
                let warning = keys.warning(server, &entry, reading.written == Some(true)).await;
                reading.warnings.extend(warning);
            }
        }
        Ok(reading)
    }

    async fn consumers(&mut self) -> Result<Vec<Consumer>, Fault> {
        let attached = self.attached.get_or_insert_with(|| Attached::new(&self.endpoint, &self.queue));
        let mut session = Session::new(&attached.server, &self.home).await?;
        let listed = self.queue.consumers(&mut session).await;
        let blocked = self.clients.blocked(&mut session, self.queue.waits()).await;
        Ok([session.explain(listed)?, session.explain(blocked)?].concat())
    }

    async fn arrival(&mut self) {
        let Some(Attached { watch, .. }) = &mut self.attached else { return std::future::pending().await };
        match self.last.due_at {
            // Nothing is written when a delayed job falls due.
            Some(due_at) => _ = timeout_at(due_at, watch.changed()).await,
            None => watch.changed().await,
        }
        self.last.due_at = None;
    }

    fn sleeping_poll(&self) -> Duration {
        self.last.tracked_poll.unwrap_or(self.default_poll())
    }
}

/// Whether any of a queue's own keys exists. Mostly its reading tells.
async fn exists(queue: &Queue, reading: &Reading, keys: &[String], session: &mut Session<'_>) -> RedisResult<bool> {
    let has_jobs = [Some(reading.waiting), reading.in_flight, reading.delayed].into_iter().any(|count| count > Some(0));
    if has_jobs || matches!(queue, Queue::List(_) | Queue::SortedSet(_)) {
        return Ok(has_jobs);
    }
    let mut batch = redis::pipe();
    for key in keys {
        batch.exists(key);
    }
    Ok(!batch.is_empty() && batch.query_async::<Vec<bool>>(session).await?.contains(&true))
}
