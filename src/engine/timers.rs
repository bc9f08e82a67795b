//! The times that follow from how long a start takes, unless the user has set them.

use super::{Engine, Seconds};
use crate::units::Span;

/// How early workers are started for a known time, while nothing is known of how long they take.
const BLIND_LEAD: Seconds = 30.0;

impl Engine {
    pub(super) fn knows_startup(&self) -> bool {
        self.policy.startup.is_some() || self.model.readiness.measured_startup().is_some()
    }

    /// How long before they are needed workers must be ordered.
    pub(super) fn lead(&self) -> Seconds {
        let startup = self.model.readiness.startup();
        if self.knows_startup() { startup + (0.1 * startup).max(2.0) + self.model.poll } else { BLIND_LEAD }
    }

    pub(super) fn cooldown(&self) -> Seconds {
        self.policy.cooldown.map_or(60f64.max(4.0 * self.model.readiness.startup()), Span::seconds)
    }

    /// A start costs more the longer it takes, and more again where the queue cannot cover for it.
    pub(super) fn scale_in_window(&self) -> Seconds {
        let startup = self.model.readiness.startup();
        let uncovered = (2.0 * startup - self.policy.latency.seconds()).max(0.0);
        let derived = 3.0 + 0.5 * startup + 2.0 * uncovered;
        // Where work in hand is unseen, a worker that took a job within a job's time may still be in it.
        let unseen = self.model.throughput.working().filter(|_| self.model.in_hand.is_none());
        let job_time = unseen.map_or(0.0, |rate| f64::from(self.policy.concurrency) / rate);
        self.policy.scale_in.window.map_or(derived.min(self.cooldown()).max(job_time.min(3600.0)), Span::seconds)
    }
}
