//! Shrinking under an orchestrator, which has its own say in who stops, and kills after a grace period.

use std::{collections::HashSet, time::Duration};

use tidegate_scalers::Reading;

use super::{Decision, Engine, Policy, Queue, Seconds, Sight, Warning};
use crate::units::Span;

/// After a job was seen to outlast the grace, a short mean is no evidence for this long.
const WARY_FOR: Seconds = 3600.0;

/// How an orchestrator stops workers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Terms {
    /// From the stop signal to the kill.
    pub grace: Duration,
    /// The ids of the workers that it takes first, in order.
    pub first: Vec<String>,
    /// Which it takes after those.
    pub then: Pick,
}

/// Who chooses the workers that stop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pick {
    /// The orchestrator, and there is no telling which.
    #[default]
    Theirs,
    /// The plan.
    Ours,
    /// Nobody for now, as during a rollout.
    Nobody,
}

impl Terms {
    /// Whether the user has said that every job fits in the grace.
    fn vouched(&self, policy: &Policy) -> bool {
        policy.drain_timeout.is_some_and(|timeout| timeout.0 <= self.grace)
    }

    /// What is wrong with `drain_timeout`, for a source that can or cannot show work in hand.
    fn objection(&self, policy: &Policy, unseen: bool) -> Option<Warning> {
        let grace = Span(self.grace);
        match policy.drain_timeout {
            Some(timeout) if !self.vouched(policy) => Some(Warning::BeyondGrace { timeout, grace }),
            None if unseen => Some(Warning::NeedsDrainTimeout { grace }),
            _ => None,
        }
    }

    /// The workers to give up, of `ranked` in the engine's own order: as many of `surplus` as cannot cost a job.
    pub(super) fn choose<'a>(
        &'a self,
        ranked: &[&'a str],
        surplus: usize,
        is_safe: impl Fn(&str) -> bool,
    ) -> Vec<&'a str> {
        let mut first = Vec::from_iter(self.first.iter().map(String::as_str));
        let placed = HashSet::<&str>::from_iter(first.iter().copied());
        let rest = Vec::from_iter(ranked.iter().copied().filter(|id| !placed.contains(id)));
        match self.then {
            Pick::Nobody => first.clear(),
            Pick::Ours => first.extend(rest.into_iter().filter(|id| is_safe(id))),
            Pick::Theirs if rest.iter().all(|id| is_safe(id)) => first.extend(rest),
            Pick::Theirs => {}
        }
        first.into_iter().take_while(|id| is_safe(id)).take(surplus).collect()
    }
}

/// What the queue shows of the jobs in hand, without saying who holds them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InHand {
    /// There are none.
    Nothing,
    /// There are some, and they come and go.
    Moving,
    /// There are some, and none has been taken lately.
    Standing,
    /// The source cannot show them.
    Unseen,
}

/// One job in a consumer's hands, as far as it has been watched.
#[derive(Clone, Copy, Debug)]
pub struct Holding {
    pub held_for: Seconds,
    /// It was seen to begin, so `held_for` is its whole age.
    pub from_start: bool,
}

/// Judges whether a stop could kill a job.
#[derive(Clone, Copy, Debug, Default)]
pub struct Risk {
    overran_at: Option<Seconds>,
    grace: Seconds,
    vouched: bool,
    jobs_fit: bool,
}

impl Risk {
    pub fn update(
        &mut self,
        now: Seconds,
        policy: &Policy,
        terms: &Terms,
        job_time: Option<Seconds>,
        longest_held: Seconds,
    ) {
        (self.grace, self.vouched) = (terms.grace.as_secs_f64(), terms.vouched(policy));
        self.overran_at =
            if longest_held > self.grace { Some(now) } else { self.overran_at.filter(|at| now - at < WARY_FOR) };
        self.jobs_fit =
            self.vouched || self.overran_at.is_none() && job_time.is_some_and(|time| 2.0 * time <= self.grace);
    }

    pub fn allows(&self, job: Holding) -> bool {
        self.jobs_fit && job.from_start && job.held_for <= self.grace
    }

    /// For a worker of which nothing is known. A long job could hide among short ones, so only the user's word will do.
    pub fn allows_blindly(&self, in_hand: InHand) -> bool {
        match in_hand {
            InHand::Nothing => true,
            InHand::Moving | InHand::Unseen => self.vouched,
            InHand::Standing => false,
        }
    }
}

impl Engine {
    pub(super) fn heed_terms(&mut self, sight: &Sight<'_>, decision: &mut Decision) {
        self.orchestrated = sight.terms.map(|terms| (terms.clone(), self.in_hand(sight.queue)));
        let unseen = matches!(sight.queue, Queue::Absent | Queue::Read(Reading { in_flight: None, .. }));
        decision.warnings.extend(sight.terms.and_then(|terms| terms.objection(&self.policy, unseen)));
    }

    fn in_hand(&self, queue: Queue<'_>) -> InHand {
        let Queue::Read(reading) = queue else { return InHand::Unseen };
        let lately = 2.0 * self.model.poll + self.model.job_time().unwrap_or(0.0);
        let flow = if self.model.flow.took_within(self.now, lately) { InHand::Moving } else { InHand::Standing };
        match reading.in_flight {
            Some(0) if self.model.flow.nothing_in_flight(self.now) => InHand::Nothing,
            Some(_) => flow,
            // Until it is committed, a job in hand looks like one that waits.
            None if reading.uncommitted_for.is_some()
                && self.model.in_hand.max(Some(self.model.waiting as u64)) > Some(0) =>
            {
                flow
            }
            None => InHand::Unseen,
        }
    }
}
