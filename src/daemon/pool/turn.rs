//! One turn of a pool's loop: look, decide, act, publish, rest.

use std::collections::HashMap;

use jiff::Timestamp;
use tokio::time::Instant;

use super::Pool;
use crate::{
    daemon::{
        PoolStatus,
        assessment::{Assessment, Look},
        journal,
        queries::Queries,
    },
    engine::{Decision, Fleet, Plan, Reach, Sight, Worker},
    lock,
    store::Freeze,
    targets::{Observation, TargetError},
};

impl Pool {
    pub(super) async fn turn(&mut self) {
        let began = Instant::now();
        let look = self.look().await;
        let mut assessment = self.assess(look);
        let error = self.act(&mut assessment).await.err();
        let mut status = assessment.status(&self.name, &self.policy, &self.troubles);
        error.into_iter().for_each(|error| status.add_error(error.0));
        let asleep = [status.desired, status.workers, status.draining] == [Some(0); 3]
            && status.waiting == Some(0)
            && status.error.is_none()
            && !self.history.is_coming()
            && assessment.look.observed.as_ref().is_ok_and(|seen| !seen.holding_off);
        let timer = assessment.decision.wake_in.into_iter().chain(assessment.decision.turn_in).min();
        self.publish(status, assessment);
        self.rhythm.rest(began, asleep, timer, &mut self.sources, &self.target.changes(), &self.slot.orders).await;
    }

    pub(super) fn freeze(&self) -> Option<Freeze> {
        self.board.as_ref()?.freeze_of(&self.name)
    }

    pub(super) fn queries(&mut self) -> &mut Queries {
        self.queries.get_or_insert_with(|| Queries::start(&self.policy, self.rhythm.chosen(), &self.slot))
    }

    pub(super) async fn look(&mut self) -> Look {
        // The queue comes first: workers seen before a slow reading might be gone by the time it is acted on.
        let sum = self.sources.read().await;
        let at = self.epoch.elapsed();
        let observed = self.target.observe().await;
        match (&observed, &mut self.last_seen) {
            (Ok(seen), _) => {
                let fleet = self.last_seen.insert((seen.fleet(), seen.workers.clone())).0;
                let wants_workers = self.slot.status.borrow().waiting != Some(0) || fleet.active() < self.policy.min;
                self.troubles.note(seen, &self.engine, wants_workers);
            }
            (Err(_), Some((fleet, _))) if !self.target.is_known_empty() => (fleet.failures, fleet.successes) = (0, 0),
            (Err(_), last) => *last = self.target.is_known_empty().then(Default::default),
        }
        let (queries, query_errors) = self.queries().read();
        Look { at, sum, observed, queries, query_errors, freeze: self.freeze() }
    }

    pub(in crate::daemon) fn decide(&mut self, look: &Look) -> Decision {
        let (fleet, workers) = self.last_seen.as_ref().map_or((Fleet::default(), &[][..]), |seen| (seen.0, &seen.1));
        let measured = look.observed.as_ref().is_ok_and(|seen| seen.local) && self.engine.learned().footprint.is_some();
        let sight = Sight {
            pool: &self.name,
            now: look.at,
            clock: Timestamp::now(),
            queue: look.sum.queue(),
            fleet,
            reach: match (&look.observed, &self.last_seen) {
                (Ok(_), _) => Reach::Full,
                (Err(_), Some(_)) => Reach::Lost,
                (Err(_), None) => Reach::Never,
            },
            workers,
            terms: look.observed.as_ref().ok().and_then(|seen| seen.terms.as_ref()),
            queries: &look.queries,
            free_memory: measured.then(|| self.neighbourhood.free_memory()).flatten(),
        };
        self.history.hand_over(&mut self.engine);
        self.engine.pin(look.freeze.map(|freeze| freeze.at.unwrap_or(fleet.active())));
        self.engine.step(&sight, &mut lock(&self.neighbourhood.commons))
    }

    pub(super) fn assess(&mut self, look: Look) -> Assessment {
        let mut decision = self.decide(&look);
        let thaw = look.freeze.and_then(|freeze| Timestamp::now().duration_until(freeze.until?).try_into().ok());
        decision.wake_in = decision.wake_in.into_iter().chain(thaw).min();
        Assessment { look, decision, hints: HashMap::new() }
    }

    async fn act(
        &mut self,
        Assessment { look: Look { observed, freeze, .. }, decision, hints }: &mut Assessment,
    ) -> Result<(), TargetError> {
        let Some(seen) = observed.as_ref().ok().filter(|_| !self.dry_run) else { return Ok(()) };
        self.claim(seen)?;
        if seen.holding_off || freeze.is_some_and(|freeze| freeze.at.is_none()) {
            // An orchestrator would not take the same workers.
            let cancellable = |worker: &&Worker| worker.age.is_none() && seen.terms.is_none();
            let unstarted: Vec<String> =
                seen.workers.iter().filter(cancellable).map(|worker| worker.id.clone()).collect();
            return self.target.apply(&Plan { stop: unstarted, ..Plan::default() }).await;
        }
        if self.engine.wants_hints(decision, &seen.workers) {
            *hints = self.target.hints(self.sources.consumers().await).await;
        }
        if self.freeze() != *freeze {
            return Ok(());
        }
        let plan = self.engine.plan(decision, &seen.workers, hints);
        for worker in seen.workers.iter().filter(|worker| plan.kill.contains(&worker.id)) {
            tracing::warn!(pool = self.name, "killing {}, which has outlasted `drain_timeout`", worker.name);
        }
        self.target.apply(&plan).await
    }

    fn claim(&mut self, seen: &Observation) -> Result<(), TargetError> {
        // A workload that was deleted and made again has another name.
        self.claim.take_if(|claim| seen.rival.is_some() || claim.workers != seen.claim);
        if seen.rival.is_none() && self.claim.is_none() {
            self.claim = self.claims.take(&self.name, seen.claim.as_deref());
        }
        let place = seen.rival.as_deref().unwrap_or("on this machine");
        self.claim.as_ref().map(drop).ok_or_else(|| {
            TargetError(format!("another Tidegate, {place}, scales this pool; this one stands by until it ends"))
        })
    }

    fn publish(&mut self, status: PoolStatus, assessment: Assessment) {
        let conditions = assessment.conditions(&self.policy, &self.troubles);
        let seen = assessment.look.observed.ok();
        let in_charge = self.dry_run || self.claim.is_some();
        let acting = in_charge && seen.as_ref().is_some_and(|seen| !seen.holding_off);
        let change = acting.then(|| self.journal.decision(&status, self.dry_run)).flatten();
        if let Some(recorder) = self.recorder.as_mut().filter(|_| in_charge) {
            seen.iter().for_each(|seen| recorder.signals(&seen.workers));
            change.iter().for_each(|change| recorder.change(change.clone()));
            recorder.learned(&self.policy, self.engine.learned(), false);
            recorder.history(&self.slot.status.borrow());
            recorder.arrivals(&assessment.decision.history);
        }
        journal::log_troubles(&self.slot.status.borrow(), &status);

        let mut detail = lock(&self.slot.detail);
        detail.advance(&status, self.rhythm.longest_rest(&self.sources));
        detail.totals.scale_outs += u64::from(change.as_ref().is_some_and(|change| change.to > change.from));
        detail.totals.scale_ins += u64::from(change.is_some_and(|change| change.to < change.from));
        detail.totals.failures += seen.as_ref().map_or(0, |seen| seen.failures.len() as u64);
        detail.footprint = self.engine.learned().footprint;
        self.history.redraw(&self.engine, &mut detail.forecast);
        (detail.decision, detail.hints, detail.conditions) = (assessment.decision, assessment.hints, conditions);
        seen.into_iter().for_each(|seen| detail.workers = seen.workers);
        drop(detail);
        self.slot.status.send_replace(status);
    }
}
