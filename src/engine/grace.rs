//! Shrinking under an orchestrator, which has its own say in who stops, and kills after a grace period.

use std::{collections::HashSet, time::Duration};

use tidegate_scalers::Reading;

use super::{Decision, Engine, Policy, Queue, Reason, Seconds, Sight, Warning};
use crate::units::Span;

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
    /// No other for now.
    Nobody,
}

impl Terms {
    /// Whether the user has said that every job fits in the grace.
    fn vouched(&self, policy: &Policy) -> bool {
        policy.drain_timeout.is_some_and(|timeout| !timeout.0.is_zero() && timeout.0 <= self.grace)
    }

    /// What is wrong with `drain_timeout`, for a source that can or cannot show work in hand.
    fn objection(&self, policy: &Policy, unseen: bool) -> Option<Warning> {
        let grace = Span(self.grace);
        match policy.drain_timeout {
            Some(timeout) if timeout > grace => Some(Warning::BeyondGrace { timeout, grace }),
            _ if unseen && !self.vouched(policy) => Some(Warning::NeedsDrainTimeout { grace }),
            _ => None,
        }
    }

    /// The workers to give up, of `ranked` in the engine's own order: as many of `surplus` as cannot cost a job.
    pub(super) fn choose(&self, ranked: &[&str], surplus: usize, safe: &HashSet<&str>) -> Vec<String> {
        let mut order = Vec::from_iter(self.first.iter().map(String::as_str));
        let placed = HashSet::<&str>::from_iter(order.iter().copied());
        let rest = ranked.iter().filter(|id| !placed.contains(*id));
        match self.then {
            Pick::Ours => order.extend(rest.filter(|id| safe.contains(*id))),
            Pick::Theirs if rest.clone().all(|id| safe.contains(id)) => order.extend(rest),
            Pick::Theirs | Pick::Nobody => {}
        }
        order.into_iter().take_while(|id| safe.contains(id)).take(surplus).map(str::to_owned).collect()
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

/// Judges whether a stop could kill a job. Any job may turn out long, so only the user's word covers one in hand.
pub struct Risk {
    grace: Span,
    vouched: bool,
    in_hand: InHand,
}

impl Risk {
    pub fn new(policy: &Policy, terms: &Terms, in_hand: InHand) -> Self {
        Self { grace: Span(terms.grace), vouched: terms.vouched(policy), in_hand }
    }

    pub fn allows(&self, job: Holding) -> bool {
        self.vouched && job.from_start && job.held_for <= self.grace.seconds()
    }

    /// For a worker of which nothing is shown. `strays` are the jobs that it might hold, if the broker lists holders.
    pub fn allows_unknown(&self, strays: Option<impl Iterator<Item = Holding>>) -> bool {
        match (self.in_hand, strays) {
            (InHand::Unseen, _) | (InHand::Moving, None) => self.vouched,
            (_, Some(mut strays)) => strays.all(|job| self.allows(job)),
            (in_hand, None) => in_hand == InHand::Nothing,
        }
    }

    /// Without the user's word, a source that hides work in hand is not relied on for who is idle either.
    pub fn trusts_idleness(&self) -> bool {
        self.in_hand != InHand::Unseen
    }

    /// Why `count` workers stay.
    pub fn reason(&self, count: u32, all_are_safe: bool) -> Reason {
        if all_are_safe {
            Reason::OneAtATime
        } else {
            Reason::MightKill { count, grace: self.grace, vouched: self.vouched }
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
