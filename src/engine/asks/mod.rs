//! What the queue calls for, whether it can be read or not.

mod deadline;
mod messages;

use tidegate_scalers::Reading;

use super::{Decision, Engine, Fallback, Fleet, Mode, Queue, Reason, Seconds, Sight};
use crate::units::Span;

/// A group that rebalances for longer is not waited for.
const LONGEST_REBALANCE: Seconds = 60.0;

impl Engine {
    pub(super) fn ask_for_queue(&mut self, sight: &Sight<'_>, decision: &mut Decision) {
        let fleet = &sight.fleet;
        match (sight.queue.reading(), self.policy.mode) {
            (Some(reading), Mode::Service) => self.follow(reading, fleet, decision),
            (Some(reading), Mode::Job) => self.ask_for_jobs(reading, fleet, decision),
            (None, _) if matches!(sight.queue, Queue::Absent) => {
                self.pace.smooth(self.now, &self.policy, self.scale_in_window(), fleet.active(), decision);
            }
            (None, _) => self.do_without(fleet, decision),
        }
        if let Queue::Partial(_) = sight.queue {
            decision.raise_to(fleet.active(), Reason::Unreadable);
        }
    }

    fn follow(&mut self, reading: &Reading, fleet: &Fleet, decision: &mut Decision) {
        let (active, window, cooldown) = (fleet.active(), self.scale_in_window(), self.cooldown());
        let quiet = self.model.flow.quiet_for(self.now);
        decision.figures = self.figures(reading);
        self.ask_for_messages(reading, fleet, decision);
        self.pace.smooth(self.now, &self.policy, window, active, decision);
        if quiet > 0.0 && quiet >= cooldown.max(self.policy.scale_in.window.map_or(0.0, Span::seconds)) {
            // All that could still ask for workers is the memory of past arrivals.
            *decision = Decision { figures: decision.figures, ..Decision::default() };
        }
        self.ask_to_keep(reading, fleet, decision);
        self.pace.tolerate(&self.policy, active, decision);
        self.rebalancing_since = reading.rebalancing.then(|| self.rebalancing_since.unwrap_or(self.now));
        if active > 0 && self.rebalancing_since.is_some_and(|since| self.now - since < LONGEST_REBALANCE) {
            // Any change would start it again.
            decision.raise_to(active, Reason::Rebalancing);
            decision.lower_to(active, Reason::Rebalancing);
        }
        if quiet < cooldown && active > 0 && decision.desired == 0 {
            decision.raise_to(1, Reason::Cooldown { left: Span::rounded(cooldown - quiet) });
            decision.wake_within(cooldown - quiet);
        }
    }

    fn do_without(&mut self, fleet: &Fleet, decision: &mut Decision) {
        decision.figures.throughput = self.model.throughput.known();
        let (count, reason) = match self.policy.fallback {
            Fallback::Hold => (fleet.active().max(self.informed.unwrap_or(0)), Reason::Unreadable),
            Fallback::Workers(count) => (count, Reason::Fallback { count }),
        };
        (decision.desired, decision.reasons) = (count, vec![reason]);
        self.pace.smooth(self.now, &self.policy, self.scale_in_window(), fleet.active(), decision);
    }
}

/// Rounds up, but not for the dust that floating point leaves on an exact quotient.
pub fn workers_for(rate: f64, throughput: f64) -> u32 {
    (rate / throughput * (1.0 - 1e-9)).ceil() as u32
}
