//! A count, with the trail of asks and rules that led to it.

use std::time::Duration;

use super::{Minute, Reason, Seconds, Warning};

/// A count, and how it was reached.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Decision {
    /// The workers to run, not counting those that drain.
    pub desired: u32,
    /// The largest ask, then each rule that changed it, in order.
    pub reasons: Vec<Reason>,
    /// Every ask for workers. A schedule, a metric or the forecast is here even while it asks for none.
    pub asks: Vec<(u32, Reason)>,
    /// Every ceiling, whether it bound or not.
    pub ceilings: Vec<(u32, Reason)>,
    /// What the operator should know.
    pub warnings: Vec<Warning>,
    /// The numbers behind it.
    pub figures: Figures,
    /// When the decision may change with no new message, if a timer is running.
    pub wake_in: Option<Duration>,
    /// When to decide again at the latest, though nothing is expected to change.
    pub turn_in: Option<Duration>,
    /// The minutes of history that have just ended, for a pool with a forecast.
    pub history: Vec<Minute>,
}

/// The numbers behind a decision. `None` is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Figures {
    /// Messages arriving each second.
    pub arrival_rate: Option<f64>,
    /// Messages that one worker handles each second.
    pub throughput: Option<f64>,
    /// The most workers that can be given work.
    pub max_useful: Option<u32>,
    /// Waiting ÷ latency ÷ throughput.
    pub by_backlog: Option<u32>,
    /// Arrival rate ÷ throughput.
    pub by_arrivals: Option<u32>,
    /// Seconds from a start request to a ready worker.
    pub startup: f64,
    /// Seconds that the oldest message has waited.
    pub oldest_age: Option<f64>,
    /// That, or the wait ahead of a message that arrives now if it is longer.
    pub expected_wait: Option<f64>,
}

impl Decision {
    /// Enters an ask; the largest wins, and among equals the first.
    pub(super) fn ask(&mut self, count: u32, reason: Reason) {
        if count > 0 {
            self.asks.push((count, reason.clone()));
        }
        if count > self.desired {
            self.desired = count;
            self.reasons.clear();
            self.reasons.push(reason);
        }
    }

    /// Shows an ask that takes no part.
    pub(super) fn mention(&mut self, count: u32, reason: Reason) {
        self.asks.push((count, reason));
    }

    /// Enters a count that was reached on its own as one ask.
    pub(super) fn absorb(&mut self, other: Self) {
        // Among equals, one that calls for the count says more than one that a window keeps there.
        let plainer =
            self.reasons.is_empty() || other.reasons.len() == 1 && self.reasons.iter().any(Reason::is_a_delay);
        if other.desired > self.desired || other.desired == self.desired && !other.reasons.is_empty() && plainer {
            (self.desired, self.reasons) = (other.desired, other.reasons);
        }
        self.asks.extend(other.asks);
        self.warnings.extend(other.warnings);
        self.wake_in = self.wake_in.into_iter().chain(other.wake_in).min();
    }

    pub(super) fn raise_to(&mut self, floor: u32, reason: Reason) {
        if floor > self.desired {
            self.desired = floor;
            self.reasons.push(reason);
        }
    }

    pub(super) fn lower_to(&mut self, ceiling: u32, reason: Reason) {
        if ceiling < self.desired {
            self.desired = ceiling;
            self.reasons.push(reason);
        }
    }

    pub(super) fn cap(&mut self, ceiling: u32, reason: Reason) {
        self.ceilings.push((ceiling, reason.clone()));
        self.lower_to(ceiling, reason);
    }

    pub(super) fn turn_within(&mut self, delay: Seconds) {
        self.turn_in = Duration::try_from_secs_f64(delay).ok();
    }

    pub(super) fn wake_within(&mut self, delay: Seconds) {
        let delay = Duration::try_from_secs_f64(delay).unwrap_or_default();
        self.wake_in = Some(self.wake_in.map_or(delay, |sooner| sooner.min(delay)));
    }
}
