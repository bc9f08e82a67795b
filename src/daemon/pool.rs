//! The loop for one pool: read, observe, decide, act.

use std::{
    collections::HashMap,
    panic::AssertUnwindSafe,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::FutureExt;
use jiff::Timestamp;
use tidegate_scalers::{InvalidSource, Scaler};
use tokio::{sync::watch, time::Instant};

use super::{
    Board, PoolStatus,
    assessment::{Assessment, Look},
    board::Slot,
    claims::{Claim, Claims},
    detail::Detail,
    freezes::Freeze,
    history::History,
    journal::{self, Journal},
    neighbourhood::Neighbourhood,
    queries::Queries,
    recorder::{self, Recorder},
    rhythm::Rhythm,
    sources::Sources,
    troubles::Troubles,
};
use crate::{
    config::PoolConfig,
    engine::{Decision, Engine, Fleet, Mode, Plan, Policy, Reach, Sight, Worker},
    lock,
    targets::{Observation, Role, Target, TargetConfig, TargetError},
    units::Span,
};

const AFTER_PANIC: Duration = Duration::from_secs(5);

/// One pool, ready to run.
pub struct Pool {
    name: String,
    policy: Policy,
    rhythm: Rhythm,
    sources: Sources,
    /// Started by the first look.
    queries: Option<Queries>,
    target: Box<dyn Target>,
    target_config: TargetConfig,
    engine: Engine,
    dry_run: bool,
    epoch: Instant,
    /// The last that the target showed, if it ever has.
    last_seen: Option<(Fleet, Vec<Worker>)>,
    neighbourhood: Neighbourhood,
    history: History,
    troubles: Troubles,
    journal: Journal,
    claims: Claims,
    claim: Option<Claim>,
    recorder: Option<Recorder>,
    board: Option<Board>,
    pub(super) slot: Arc<Slot>,
}

impl Pool {
    /// The pool that a config describes.
    pub fn new(name: &str, config: &PoolConfig) -> Result<Self, InvalidSource> {
        Ok(Self::with_sources(name, &config.policy, Sources::new(&config.sources)?, &config.target))
    }

    /// A pool that follows a scaler of your own.
    pub fn with_scaler(name: &str, policy: &Policy, scaler: Box<dyn Scaler>, target: &TargetConfig) -> Self {
        Self::with_sources(name, policy, Sources::custom(scaler), target)
    }

    fn with_sources(name: &str, policy: &Policy, sources: Sources, target: &TargetConfig) -> Self {
        let rhythm = Rhythm::new(policy.poll, &sources);
        let policy = Policy { poll: Some(Span(rhythm.poll)), ..policy.clone() };
        let status = watch::Sender::new(PoolStatus { name: name.to_owned(), ..PoolStatus::default() });
        let slot =
            Arc::new(Slot { status, detail: Mutex::new(Detail::new(policy.clone())), orders: Default::default() });
        Self {
            rhythm,
            name: name.to_owned(),
            engine: Engine::new(policy.clone()),
            target: target.target(name, Role::of(&policy)),
            policy,
            sources,
            queries: None,
            target_config: target.clone(),
            dry_run: false,
            epoch: Instant::now(),
            last_seen: None,
            neighbourhood: Neighbourhood::default(),
            history: History::default(),
            troubles: Troubles::default(),
            journal: Journal::default(),
            claims: Claims::default(),
            claim: None,
            recorder: None,
            board: None,
            slot,
        }
    }

    /// With `true`, the pool decides and logs, and touches no worker.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    pub(super) fn among(self, neighbourhood: &Neighbourhood) -> Self {
        lock(&neighbourhood.commons).join(&self.name, &self.policy);
        Self { neighbourhood: neighbourhood.clone(), ..self }
    }

    pub(super) fn uses_budgets(&self) -> bool {
        !self.policy.uses.is_empty()
    }

    /// Takes over what an earlier daemon left, obeys freezes, and keeps other daemons off the pool.
    pub(super) fn within(mut self, board: &Board, claims: &Claims) -> Self {
        let memory = board.store.recall(&self.name);
        if let Some((_, learned)) = memory.learned.filter(|(basis, _)| *basis == recorder::basis(&self.policy)) {
            self.engine.recall(learned);
        }
        self.target.recall(memory.signals);
        Self {
            history: History::fetch(&board.store, &self.name, &self.policy),
            recorder: Some(Recorder::new(board.store.clone(), &self.name)),
            board: Some(board.clone()),
            claims: claims.clone(),
            ..self
        }
    }

    /// Follows the pool's status.
    pub fn status(&self) -> watch::Receiver<PoolStatus> {
        self.slot.status.subscribe()
    }

    /// Reads the source and the target once, and says what a daemon would do first. It changes nothing.
    pub async fn check(mut self) -> PoolStatus {
        let look = self.first_look().await;
        self.report(look)
    }

    pub(super) async fn first_look(&mut self) -> Look {
        self.queries().first_results().await;
        self.look().await
    }

    pub(super) fn report(&mut self, look: Look) -> PoolStatus {
        self.assess(look).status(&self.name, &self.policy, &self.troubles)
    }

    /// Scales until `shutdown` resolves. Containers are left running; processes are stopped and waited for.
    pub async fn run(mut self, shutdown: impl Future<Output = ()>) {
        self.run_until(shutdown).await;
        self.release(true).await;
    }

    pub(super) async fn run_until<T>(&mut self, interruption: impl Future<Output = T>) -> T {
        let turns = async {
            loop {
                if AssertUnwindSafe(self.turn()).catch_unwind().await.is_err() {
                    self.recover_from_panic().await;
                }
            }
        };
        tokio::select! {
            biased;
            cause = interruption => cause,
            never = turns => never,
        }
    }

    pub(super) async fn release(mut self, daemon_ends: bool) {
        if daemon_ends && self.claim.is_some() && self.freeze().is_none() && self.policy.mode == Mode::Service {
            self.target.withdraw_newest().await;
        }
        if let Some(recorder) = self.recorder.as_mut().filter(|_| self.claim.is_some()) {
            recorder.learned(&self.policy, self.engine.learned(), true);
        }
        let leaving = lock(&self.neighbourhood.commons).retire(&self.name);
        self.target.release(self.policy.drain_timeout.map(|timeout| timeout.0)).await;
        lock(&self.neighbourhood.commons).leave(&leaving);
    }

    /// Keeps what the change leaves valid: the connections, the workers, and what was learned.
    pub(super) async fn reconfigure(&mut self, config: &PoolConfig) -> Result<(), InvalidSource> {
        self.sources.reconfigure(&config.sources)?;
        let role = Role::of(&config.policy);
        let changed = config.target != self.target_config || role != Role::of(&self.policy);
        if changed && !self.target.reconfigure(&config.target, role) {
            let mut old = std::mem::replace(&mut self.target, config.target.target(&self.name, role));
            self.claim = None;
            old.release(self.policy.drain_timeout.map(|timeout| timeout.0)).await;
        }
        self.target_config = config.target.clone();
        self.rhythm = Rhythm::new(config.policy.poll, &self.sources);
        let old =
            std::mem::replace(&mut self.policy, Policy { poll: Some(Span(self.rhythm.poll)), ..config.policy.clone() });
        lock(&self.slot.detail).policy = self.policy.clone();
        self.queries = None;
        self.restart_engine(recorder::basis(&old) == recorder::basis(&self.policy));
        Ok(())
    }

    fn restart_engine(&mut self, keep_learned: bool) {
        let learned = std::mem::replace(&mut self.engine, Engine::new(self.policy.clone())).learned();
        if keep_learned {
            self.engine.recall(learned);
        }
        if let Some(board) = &self.board {
            self.history = History::fetch(&board.store, &self.name, &self.policy);
        }
    }

    async fn recover_from_panic(&mut self) {
        let error = "an internal fault interrupted this pool; its workers are held, and it starts afresh";
        tracing::error!(pool = self.name, "{error}");
        self.slot.status.send_modify(|status| status.error = Some(error.into()));
        self.restart_engine(false);
        tokio::time::sleep(AFTER_PANIC).await;
    }

    async fn turn(&mut self) {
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

    fn freeze(&self) -> Option<Freeze> {
        self.board.as_ref()?.freeze_of(&self.name)
    }

    fn queries(&mut self) -> &mut Queries {
        self.queries.get_or_insert_with(|| Queries::start(&self.policy, self.rhythm.chosen(), &self.slot))
    }

    async fn look(&mut self) -> Look {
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

    pub(super) fn decide(&mut self, look: &Look) -> Decision {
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

    fn assess(&mut self, look: Look) -> Assessment {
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
            let unstarted: Vec<String> =
                seen.workers.iter().filter(|worker| worker.age.is_none()).map(|worker| worker.id.clone()).collect();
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
        if seen.rival.is_some() {
            self.claim = None;
        } else if self.claim.is_none() {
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
