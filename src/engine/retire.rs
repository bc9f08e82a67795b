//! Which workers stop, and when.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use super::{
    Decision, Hint, Plan, Policy, Reason, Seconds, StopOrder, Terms, Warning, Worker, WorkerState,
    grace::{Holding, InHand, Risk},
};
use crate::units::Span;

/// A program needs a moment to set its signal handler, and a container's first process ignores a signal until it has.
const TOO_YOUNG: Duration = Duration::from_secs(1);
/// A hint never vetoes a stop: it may be a stale file, or the entry of a consumer long dead.
const LONGEST_WAIT: Seconds = 3600.0;
/// A job taken sooner after the signal may have been on its way already, or be shown late.
const STILL_TAKING: Duration = Duration::from_secs(12);
const SLOW_TO_STOP: Seconds = 15.0;

/// What the rest of the engine knows that bears on stops.
pub struct Situation<'a> {
    pub now: Seconds,
    /// How many of the newest workers are not ready yet.
    pub unready: u32,
    /// `None` where the queue cannot be read.
    pub waiting: Option<f64>,
    pub job_time: Option<Seconds>,
    /// A worker that took a job this long ago may still be shown as idle.
    pub hints_lag: Seconds,
    /// The most that may be active, however busy they are.
    pub ceiling: u32,
    /// A worker that is not ready by this age is not merely starting.
    pub slowest_start: Seconds,
    pub orchestrated: Option<&'a (Terms, InHand)>,
}

/// In the order in which they go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    NotWorking,
    Idle,
    Unknown,
    AlwaysFed,
    NotReady,
    InLongJob,
}

#[derive(Clone, Copy, Debug)]
struct Watch {
    since: Seconds,
    hint: Hint,
    took_another: bool,
    /// The job in hand was seen to begin.
    from_start: bool,
}

impl Watch {
    fn holding(&self, now: Seconds) -> Option<Holding> {
        self.hint.holding.then_some(Holding { held_for: now - self.since, from_start: self.from_start })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Retirement {
    watches: HashMap<String, Watch>,
    /// Signalled workers that go on taking jobs.
    lingering: Vec<String>,
    /// Workers that were idle when they were signalled.
    stopped_idle: Vec<String>,
    surplus_since: Option<Seconds>,
    not_idle: Option<u32>,
}

impl Retirement {
    pub fn lingering(&self) -> u32 {
        self.lingering.len() as u32
    }

    /// How many workers the last hints left in doubt or showed at work.
    pub fn not_idle(&self) -> Option<u32> {
        self.not_idle
    }

    pub fn was_idle(&self, id: &str) -> bool {
        self.stopped_idle.iter().any(|idle| idle == id)
    }

    pub fn wants_hints(&self, desired: u32, workers: &[Worker]) -> bool {
        let active = workers.iter().filter(|worker| worker.state != WorkerState::Draining);
        active.clone().count() + self.lingering.len() > desired as usize && active.clone().next().is_some()
            || workers.iter().any(|worker| worker.outdated || worker.signalled >= Some(STILL_TAKING))
    }

    pub fn plan(
        &mut self,
        policy: &Policy,
        situation: &Situation<'_>,
        workers: &[Worker],
        hints: &HashMap<String, Hint>,
        decision: &mut Decision,
    ) -> Plan {
        let (draining, mut active): (Vec<&Worker>, Vec<&Worker>) =
            workers.iter().partition(|worker| worker.state == WorkerState::Draining);
        let wanted = decision.desired.saturating_sub(self.lingering()) as usize;
        self.watch(situation.now, hints);
        self.stopped_idle.retain(|id| draining.iter().any(|worker| worker.id == *id));

        active.sort_by_key(|worker| worker.age);
        let rank = |(newness, worker): (usize, &Worker)| {
            let order = if policy.scale_in.order == Some(StopOrder::Oldest) { usize::MAX - newness } else { newness };
            let unready = newness < situation.unready as usize;
            (self.standing(worker, unready, policy, situation), !worker.outdated, order, newness)
        };
        let mut ranks: Vec<_> = active.iter().copied().enumerate().map(rank).collect();
        ranks.sort_unstable();
        self.not_idle = (!hints.is_empty()).then(|| ranks.iter().filter(|rank| rank.0 > Standing::Idle).count() as u32);

        let surplus = active.len().saturating_sub(wanted);
        self.surplus_since = (surplus > 0).then(|| self.surplus_since.unwrap_or(situation.now));
        let hints_are_in = self.surplus_since.is_none_or(|since| situation.now - since >= situation.hints_lag);
        if let Some((terms, in_hand)) = situation.orchestrated {
            let ranked = Vec::from_iter(ranks.iter().map(|&(standing, .., index)| (active[index], standing)));
            let risk = Risk::new(policy, terms, *in_hand);
            let safe = self.safe_to_stop(situation, &risk, &ranked);
            let ids = Vec::from_iter(ranked.iter().map(|(worker, _)| worker.id.as_str()));
            let stop = terms.choose(&ids, if hints_are_in { surplus } else { 0 }, &safe);
            match (surplus - stop.len()) as u32 {
                0 => {}
                kept if !hints_are_in => decision.raise_to(decision.desired + kept, Reason::CountsLate),
                kept => decision.raise_to(decision.desired + kept, risk.reason(kept, safe.len() == ids.len())),
            }
            return Plan { count: wanted as u32, stop, kill: Vec::new() };
        }
        let forced = active.len().saturating_sub(situation.ceiling as usize);
        // Replacing a quarter at a time, and only when the last round is over, keeps most of the capacity.
        let calm = situation.unready == 0 && draining.iter().all(|worker| worker.signalled >= Some(STILL_TAKING));
        let mut renewals = if calm { active.len().div_ceil(4) } else { 0 };
        let (mut stop, mut spared) = (Vec::new(), [0, 0]);
        for (place, &(standing, _, _, index)) in ranks.iter().enumerate() {
            let worker = active[index];
            // A worker may be unhealthy only because the broker is down, and a new one would do no better.
            let unfit = worker.state == WorkerState::Unhealthy && situation.waiting.is_some();
            let renew = place >= surplus && worker.outdated && renewals > 0 && standing < Standing::NotReady;
            let may_go = standing < Standing::NotReady && (hints_are_in || standing == Standing::NotWorking);
            let signal = place < surplus && may_go || place < forced && worker.age >= Some(TOO_YOUNG) || unfit || renew;
            renewals -= usize::from(renew);
            if signal {
                stop.push(worker.id.clone());
                self.stopped_idle.extend((standing <= Standing::Idle).then(|| worker.id.clone()));
            } else if place < surplus && hints_are_in {
                spared[usize::from(standing == Standing::InLongJob)] += 1;
            }
        }
        decision.reasons.extend((!hints_are_in).then_some(Reason::CountsLate));
        decision.reasons.extend((spared[0] > 0).then_some(Reason::NotReadyToStop { count: spared[0] }));
        decision.reasons.extend((spared[1] > 0).then_some(Reason::InLongJob { count: spared[1] }));

        self.follow_drains(situation, &draining, decision);
        let overdue = |worker: &&Worker| {
            worker.signalled.zip(policy.drain_timeout).is_some_and(|(since, limit)| since >= limit.0)
        };
        let kill = draining.iter().copied().filter(overdue).map(|worker| worker.id.clone()).collect();
        // What is being replaced still counts toward the ceiling, so its successor waits for the next decision.
        Plan { count: wanted.min(active.len() - stop.len() + wanted.saturating_sub(active.len())) as u32, stop, kill }
    }

    /// The ids of the `active` workers that an orchestrator could take without costing a job.
    fn safe_to_stop<'a>(
        &self,
        situation: &Situation<'_>,
        risk: &Risk,
        active: &[(&'a Worker, Standing)],
    ) -> HashSet<&'a str> {
        let job_of = |id: &String| self.watches.get(id)?.holding(situation.now);
        let ids = HashSet::<&String>::from_iter(active.iter().map(|(worker, _)| &worker.id));
        let holders_shown = self.watches.values().any(|watch| watch.hint.holding);
        // A job that is not known to be an active worker's could be that of any of them.
        let strangers = self.watches.keys().filter(|id| !ids.contains(id)).filter_map(job_of);
        let unknown_is_safe = risk.allows_unknown(holders_shown.then_some(strangers));
        let is_safe = |&&(worker, standing): &&(&Worker, Standing)| match (worker.age, job_of(&worker.id)) {
            (None, _) => true,
            (_, Some(job)) => risk.allows(job),
            // One that is still starting may miss its signal, and be in a job when the kill comes.
            (Some(age), None) if standing == Standing::NotReady && age.as_secs_f64() < situation.slowest_start => false,
            _ => unknown_is_safe || standing == Standing::Idle && risk.trusts_idleness(),
        };
        active.iter().filter(is_safe).map(|(worker, _)| worker.id.as_str()).collect()
    }

    fn watch(&mut self, now: Seconds, hints: &HashMap<String, Hint>) {
        let follow = |(id, &hint): (&String, &Hint)| {
            let before = self.watches.get(id);
            let took_another =
                before.is_some_and(|before| before.hint.takes.zip(hint.takes).is_some_and(|(old, new)| old != new));
            let since = before.filter(|before| before.hint.holding && !took_another).map_or(now, |before| before.since);
            let from_start = took_another || before.is_some_and(|before| before.from_start || !before.hint.holding);
            (id.clone(), Watch { since, hint, took_another, from_start })
        };
        self.watches = hints.iter().map(follow).collect();
    }

    fn standing(&self, worker: &Worker, unready: bool, policy: &Policy, situation: &Situation<'_>) -> Standing {
        if worker.age.is_none() || matches!(worker.state, WorkerState::Unhealthy | WorkerState::Stalled) {
            return Standing::NotWorking;
        }
        match self.watches.get(&worker.id) {
            Some(&Watch { hint: Hint { holding: true, takes, .. }, since, took_another, .. }) => {
                let fed = took_another || takes.is_none() && situation.waiting > Some(0.0) && situation.now > since;
                if fed || situation.now - since > LONGEST_WAIT { Standing::AlwaysFed } else { Standing::InLongJob }
            }
            _ if worker.age < Some(TOO_YOUNG) => Standing::NotReady,
            Some(watch) if watch.hint.waiting >= policy.concurrency => Standing::Idle,
            _ if unready => Standing::NotReady,
            Some(watch) if watch.hint.empty => Standing::Idle,
            _ => Standing::Unknown,
        }
    }

    fn follow_drains(&mut self, situation: &Situation<'_>, draining: &[&Worker], decision: &mut Decision) {
        self.lingering.retain(|id| draining.iter().any(|worker| worker.id == *id));
        let slow = situation.job_time.map_or(SLOW_TO_STOP, |job| SLOW_TO_STOP.max(3.0 * job));
        for worker in draining {
            let Some(since) = worker.signalled.filter(|since| *since >= STILL_TAKING) else { continue };
            let watch = self.watches.get(&worker.id);
            if watch.is_some_and(|watch| watch.took_another || watch.hint.waiting > 0)
                && !self.lingering.contains(&worker.id)
            {
                self.lingering.push(worker.id.clone());
            }
            let (name, trap) = (worker.name.clone(), worker.signal_trap);
            if self.lingering.contains(&worker.id) {
                decision.warnings.push(Warning::IgnoresSignal { name, trap });
            } else if since.as_secs_f64() >= slow && watch.is_none_or(|watch| !watch.hint.holding) {
                decision.warnings.push(Warning::SlowToStop { name, after: Span::rounded(slow), trap });
            }
        }
        let at_ceiling = decision.reasons.iter().any(|reason| matches!(reason, Reason::Draining { .. }));
        let stuck = decision.warnings.iter().filter(|warning| warning.is_about_stopping()).count() as u32;
        if stuck > 0 && (at_ceiling || self.lingering() > decision.desired) {
            decision.warnings.push(Warning::Blocked { count: stuck });
        }
    }
}
