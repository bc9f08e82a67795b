//! When a pool takes its next turn.

use std::time::Duration;

use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until},
};

use super::sources::Sources;
use crate::units::Span;

/// Timers and signals hasten a turn, but never into a busy loop.
const SHORTEST_REST: Duration = Duration::from_millis(10);
/// A batch of starts is many events, and one look at them all will do.
const EVENTS_GATHER: Duration = Duration::from_millis(100);

pub struct Rhythm {
    pub poll: Duration,
    /// The user set `poll`, so it holds in sleep too.
    fixed: bool,
    woken: Option<Instant>,
}

impl Rhythm {
    pub fn new(poll: Option<Span>, sources: &Sources) -> Self {
        Self { poll: poll.map_or_else(|| sources.default_poll(), |poll| poll.0), fixed: poll.is_some(), woken: None }
    }

    /// The time between readings, if the user chose it.
    pub fn chosen(&self) -> Option<Duration> {
        self.fixed.then_some(self.poll)
    }

    pub fn longest_rest(&self, sources: &Sources) -> Duration {
        self.poll.max(sources.sleeping_poll())
    }

    /// Waits for the next poll after a turn that `began`, or for whatever calls for a turn sooner.
    pub async fn rest(
        &mut self,
        began: Instant,
        asleep: bool,
        timer: Option<Duration>,
        sources: &mut Sources,
        changes: &Notify,
        orders: &Notify,
    ) {
        let poll = match self.woken {
            _ if asleep && !self.fixed => sources.sleeping_poll(),
            // The message that woke the pool may be the first of a burst, so the next looks come quickly, then ever less so.
            Some(woken) if !asleep => (began - woken).clamp(SHORTEST_REST, self.poll),
            _ => self.poll,
        };
        let next = timer.map_or(began + poll, |timer| (began + poll).min(Instant::now() + timer.max(SHORTEST_REST)));
        let signal = async {
            if let Some(woken) = self.woken.filter(|woken| woken.elapsed() < SHORTEST_REST) {
                sleep_until(woken + SHORTEST_REST).await;
            }
            sources.arrival().await;
        };
        let events = async {
            changes.notified().await;
            sleep(EVENTS_GATHER).await;
        };
        tokio::select! {
            () = signal, if asleep => self.woken = Some(Instant::now()),
            () = events => {}
            () = orders.notified() => {}
            () = sleep_until(next) => {}
        }
    }
}
