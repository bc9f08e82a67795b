//! Windows, tolerances and rate limits: the brakes between an ask and a count.

use std::collections::VecDeque;

use super::{Decision, Policy, Reason, Seconds};
use crate::units::{Share, Span};

#[derive(Clone, Debug, Default)]
pub struct Pace {
    started: bool,
    highest_ask: Extreme<true>,
    lowest_ask: Extreme<false>,
    most_workers: Extreme<true>,
    fewest_workers: Extreme<false>,
}

impl Pace {
    /// Keeps the count where it is until a change has been called for throughout its window.
    pub fn smooth(&mut self, now: Seconds, policy: &Policy, window: Seconds, active: u32, decision: &mut Decision) {
        let out_window = policy.scale_out.window.map_or(0.0, Span::seconds);
        if !std::mem::replace(&mut self.started, true) {
            // Whoever chose the count before this engine existed may have had a reason.
            self.highest_ask.record(now, active, window);
            self.lowest_ask.record(now, active, out_window);
        }
        let (highest, left) = self.highest_ask.record(now, decision.desired, window);
        let (lowest, out_left) = self.lowest_ask.record(now, decision.desired, out_window);
        if highest.min(active) > decision.desired {
            decision.raise_to(
                highest.min(active),
                Reason::ScaleInWindow { count: highest.min(active), left: Span::rounded(left) },
            );
            decision.wake_within(left);
        }
        if lowest.max(active) < decision.desired {
            decision.lower_to(lowest.max(active), Reason::ScaleOutWindow { left: Span::rounded(out_left) });
            decision.wake_within(out_left);
        }
    }

    /// Drops a change that is too small to be worth making. The last step, to a ceiling or the floor, never is.
    pub fn tolerate(&self, policy: &Policy, active: u32, decision: &mut Decision) {
        let top = decision.figures.max_useful.unwrap_or(policy.max).min(policy.max);
        let change = f64::from(decision.desired.abs_diff(active));
        let within = |tolerance: &Share| change <= tolerance.0 * f64::from(active);
        if let Some(tolerance) = policy.scale_in.tolerance.filter(within).filter(|_| decision.desired > policy.min) {
            decision.raise_to(active, Reason::Tolerance { tolerance });
        }
        if let Some(tolerance) = policy.scale_out.tolerance.filter(within).filter(|_| decision.desired < top) {
            decision.lower_to(active, Reason::Tolerance { tolerance });
        }
    }

    /// Limits are measured against the counts that were really seen, so a change that failed uses none up.
    pub fn limit(&mut self, now: Seconds, policy: &Policy, active: u32, decision: &mut Decision) {
        if let Some(limit) = policy.scale_in.limit {
            let (base, left) = self.most_workers.record(now, active, limit.period.seconds());
            let floor = base.saturating_sub(limit.step.workers(base)).min(active);
            if floor > decision.desired {
                decision.raise_to(floor, Reason::ScaleInLimit { limit });
                decision.wake_within(left);
            }
        }
        if let Some(limit) = policy.scale_out.limit {
            let (base, left) = self.fewest_workers.record(now, active, limit.period.seconds());
            let ceiling = base.saturating_add(limit.step.workers(base)).max(active);
            if ceiling < decision.desired {
                decision.lower_to(ceiling, Reason::ScaleOutLimit { limit });
                decision.wake_within(left);
            }
        }
    }
}

/// The highest, or the lowest, count of a sliding window.
#[derive(Clone, Debug, Default)]
pub struct Extreme<const HIGHEST: bool> {
    /// Only the counts that may yet be the extreme, oldest first.
    contenders: VecDeque<(Seconds, u32)>,
}

impl<const HIGHEST: bool> Extreme<HIGHEST> {
    /// Adds a count. Gives the extreme, and the time until it leaves the window.
    pub fn record(&mut self, now: Seconds, count: u32, window: Seconds) -> (u32, Seconds) {
        while self.contenders.front().is_some_and(|&(at, _)| now - at >= window) {
            self.contenders.pop_front();
        }
        while self.contenders.back().is_some_and(|&(_, old)| if HIGHEST { old <= count } else { old >= count }) {
            self.contenders.pop_back();
        }
        self.contenders.push_back((now, count));
        let (at, extreme) = self.contenders[0];
        (extreme, at + window - now)
    }
}
