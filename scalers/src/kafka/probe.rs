//! The async side of a source: it hands readings to a blocking thread, and waits for a record in between.

use std::{future::pending, sync::Arc, time::Duration};

use tokio::{
    sync::Mutex,
    time::{Instant, timeout_at},
};

use super::{
    cluster::Cluster,
    fault::no_answer,
    reader::Reader,
    watch::{Bell, Ends},
};
use crate::{
    Reading, async_trait,
    probe::{Fault, Probe},
};

/// With a fetch waiting, a reading has only new partitions and moved commits to find.
const WATCHED_POLL: Duration = Duration::from_secs(10);
/// However many pools sleep on a cluster, they are read at most 50 times a second in all.
const SLEEPING_POLL_PER_POOL: Duration = Duration::from_millis(20);
/// A watch that failed, as it does without the right to Read, is not tried again at once.
const WATCH_PAUSE: Duration = Duration::from_secs(30);
/// A reading stops this much early, to report librdkafka's cause rather than a bare timeout.
const MARGIN: Duration = Duration::from_millis(750);
/// A reading that gets its turn with less time than this would only waste it.
const SHORTEST_TURN: Duration = Duration::from_secs(2);

pub(super) struct KafkaProbe {
    brokers: String,
    cluster: Arc<Cluster>,
    /// Shared with the blocking thread, which may outlast a reading that was cancelled.
    reader: Arc<Mutex<Reader>>,
    /// As of the last reading, if that succeeded.
    ends: Option<Ends>,
    bell: Option<Arc<Bell>>,
    watch_after: Instant,
}

impl KafkaProbe {
    pub fn new(brokers: String, cluster: Arc<Cluster>, reader: Reader) -> Self {
        let reader = Arc::new(Mutex::new(reader));
        Self { brokers, cluster, reader, ends: None, bell: None, watch_after: Instant::now() }
    }

    async fn read(&self, woken: bool, deadline: Instant) -> Result<(Reading, Ends), Fault> {
        if let Some(tokens) = &self.cluster.connector.tokens {
            tokens.renew().await?;
        }
        let mut reader = self.reader.clone().lock_owned().await;
        // A wake does not queue behind routine readings.
        let turn = self.cluster.turns.clone().acquire_many_owned(if woken { 0 } else { 1 });
        let turn = timeout_at(deadline - SHORTEST_TURN, turn).await.map_err(|_| no_answer())?;
        let reading = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            reader.read(woken, deadline.into_std())
        });
        reading.await.unwrap_or_else(|_| Err(Fault::new("the client failed on the broker's reply", "See the log")))
    }
}

#[async_trait]
impl Probe for KafkaProbe {
    fn place(&self) -> String {
        format!("Kafka at {}", self.brokers)
    }

    async fn probe(&mut self, deadline: Instant) -> Result<Reading, Fault> {
        self.ends = None;
        let bell = self.bell.take();
        let woken = bell.as_ref().is_some_and(|bell| bell.has_rung());
        let (reading, ends) = self.read(woken, deadline - MARGIN).await?;
        let unmoved = bell.filter(|bell| bell.ends == ends);
        if woken && unmoved.is_some() {
            self.watch_after = Instant::now() + WATCH_PAUSE;
        }
        self.bell = unmoved.filter(|_| !woken);
        self.ends = Some(ends);
        Ok(reading)
    }

    async fn arrival(&mut self) {
        let Some(ends) = &self.ends else { return pending().await };
        if self.bell.is_none() && Instant::now() < self.watch_after {
            return pending().await;
        }
        self.bell.get_or_insert_with(|| self.cluster.watcher().bell(ends.clone())).rings().await;
    }

    fn sleeping_poll(&self) -> Duration {
        let is_watched = self.bell.as_ref().is_some_and(|bell| bell.is_reliable());
        let poll = if is_watched { WATCHED_POLL } else { self.default_poll() };
        poll.max(SLEEPING_POLL_PER_POOL * self.cluster.pools() as u32)
    }
}
