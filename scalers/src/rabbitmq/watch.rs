//! Quick passive declares while a pool sleeps. AMQP has no way to hear of a message without taking it.

use std::{
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::Duration,
};

use futures::future::join_all;
use tokio::time::{Instant, sleep};

use super::amqp::{Broker, Presence};
use crate::READ_TIMEOUT;

/// A message waits half of this for the next declare, on average.
const QUICKEST: Duration = Duration::from_millis(100);
/// Each watched queue adds this much to the pause, so one connection makes 250 such declares a second at most.
const SPACING: Duration = Duration::from_millis(4);

/// How many queues are being watched over one connection.
#[derive(Default)]
pub(super) struct Watchers(AtomicU32);

struct Watching<'a> {
    watchers: &'a Watchers,
    queues: u32,
}

impl Watchers {
    fn join(&self, queues: u32) -> Watching<'_> {
        self.0.fetch_add(queues, Relaxed);
        Watching { watchers: self, queues }
    }

    /// Waits for the next round. Pools that fall asleep meanwhile lengthen the wait.
    async fn pause(&self) {
        let began = Instant::now();
        while let Some(rest) = QUICKEST.max(SPACING * self.0.load(Relaxed)).checked_sub(began.elapsed()) {
            sleep(rest.max(Duration::from_millis(1))).await;
        }
    }
}

impl Drop for Watching<'_> {
    fn drop(&mut self) {
        self.watchers.0.fetch_sub(self.queues, Relaxed);
    }
}

/// Resolves when one of the queues has more ready messages than given, or can no longer be counted.
pub(super) async fn growth(broker: &Broker, queues: &[(String, u64)]) {
    if queues.is_empty() {
        return std::future::pending().await;
    }
    let _watching = broker.watchers.join(queues.len() as u32);
    loop {
        broker.watchers.pause().await;
        let Ok(session) = broker.session().await else { return };
        let deadline = Instant::now() + READ_TIMEOUT;
        let found = join_all(queues.iter().map(|(name, _)| session.look_up(name, deadline))).await;
        let mut pairs = found.iter().zip(queues);
        if !pairs.all(|(found, (_, before))| matches!(found, Ok(Presence::Present { ready, .. }) if ready <= before)) {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn queues_that_others_watch_lengthen_the_pause_until_they_wake() {
        let (watchers, began) = (Watchers::default(), Instant::now());
        let (_, others) = tokio::join!(biased; watchers.pause(), async { watchers.join(100) });
        assert!(began.elapsed() >= 100 * SPACING);
        drop(others);
        assert_eq!(watchers.0.load(Relaxed), 0);
    }
}
