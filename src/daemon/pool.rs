//! The loop for one pool: read, observe, decide, act.

use std::{collections::HashMap, panic::AssertUnwindSafe, time::Duration};

use futures::FutureExt;
use tidegate_scalers::{InvalidSource, Scaler};
use tokio::{sync::watch, time::Instant};

use super::{
    PoolStatus,
    claims::{Claim, Claims},
    journal::{self, Journal},
    recorder::{self, Recorder},
    rhythm::Rhythm,
    sources::{Sources, Sum},
    troubles::Troubles,
};
use crate::{
    config::PoolConfig,
    engine::{Decision, Engine, Fleet, Plan, Policy},
    store::Store,
    targets::{Observation, Target, TargetConfig, TargetError},
    units::Span,
};

const AFTER_PANIC: Duration = Duration::from_secs(5);

/// One pool, ready to run.
pub struct Pool {
    name: String,
    policy: Policy,
    rhythm: Rhythm,
    sources: Sources,
    target: Box<dyn Target>,
    target_config: TargetConfig,
    engine: Engine,
    dry_run: bool,
    epoch: Instant,
    last_fleet: Fleet,
    troubles: Troubles,
    journal: Journal,
    claims: Claims,
    claim: Option<Claim>,
    recorder: Option<Recorder>,
    status: watch::Sender<PoolStatus>,
}

/// What one look at the queue and the workers came to.
struct Assessment {
    sum: Sum,
    observed: Result<Observation, TargetError>,
    decision: Decision,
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
        Self {
            rhythm,
            name: name.to_owned(),
            engine: Engine::new(policy.clone()),
            policy,
            sources,
            target: target.target(name),
            target_config: target.clone(),
            dry_run: false,
            epoch: Instant::now(),
            last_fleet: Fleet::default(),
            troubles: Troubles::default(),
            journal: Journal::default(),
            claims: Claims::default(),
            claim: None,
            recorder: None,
            status: watch::Sender::new(PoolStatus { name: name.to_owned(), ..PoolStatus::default() }),
        }
    }

    /// With `true`, the pool decides and logs, and touches no worker.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    /// Takes over what an earlier daemon left in `store`, and keeps other daemons off the pool.
    pub(super) fn within(mut self, store: &Store, claims: &Claims) -> Self {
        let memory = store.recall(&self.name);
        if let Some((_, learned)) = memory.learned.filter(|(basis, _)| *basis == recorder::basis(&self.policy)) {
            self.engine.recall(learned);
        }
        self.target.recall(memory.signals);
        Self { recorder: Some(Recorder::new(store.clone(), &self.name)), claims: claims.clone(), ..self }
    }

    /// Follows the pool's status.
    pub fn status(&self) -> watch::Receiver<PoolStatus> {
        self.status.subscribe()
    }

    /// Reads the source and the target once, and says what a daemon would do first. It changes nothing.
    pub async fn check(mut self) -> PoolStatus {
        let assessment = self.assess().await;
        self.describe(&assessment)
    }

    /// Scales until `shutdown` resolves. Containers are left running; processes are stopped and waited for.
    pub async fn run(mut self, shutdown: impl Future<Output = ()>) {
        self.run_until(shutdown).await;
        self.release().await;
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

    pub(super) async fn release(mut self) {
        if let Some(recorder) = self.recorder.as_mut().filter(|_| self.claim.is_some()) {
            recorder.learned(&self.policy, self.engine.learned(), true);
        }
        self.target.release(self.policy.drain_timeout.map(|timeout| timeout.0)).await;
    }

    /// Keeps what the change leaves valid: the connections, the workers, and what was learned.
    pub(super) async fn reconfigure(&mut self, config: &PoolConfig) -> Result<(), InvalidSource> {
        self.sources.reconfigure(&config.sources)?;
        if config.target != self.target_config && !self.target.reconfigure(&config.target) {
            let mut old = std::mem::replace(&mut self.target, config.target.target(&self.name));
            self.claim = None;
            old.release(self.policy.drain_timeout.map(|timeout| timeout.0)).await;
        }
        self.target_config = config.target.clone();
        self.rhythm = Rhythm::new(config.policy.poll, &self.sources);
        let old =
            std::mem::replace(&mut self.policy, Policy { poll: Some(Span(self.rhythm.poll)), ..config.policy.clone() });
        self.restart_engine(recorder::basis(&old) == recorder::basis(&self.policy));
        Ok(())
    }

    fn restart_engine(&mut self, keep_learned: bool) {
        let learned = std::mem::replace(&mut self.engine, Engine::new(self.policy.clone())).learned();
        if keep_learned {
            self.engine.recall(learned);
        }
    }

    async fn recover_from_panic(&mut self) {
        let error = "an internal fault interrupted this pool; its workers are held, and it starts afresh";
        tracing::error!(pool = self.name, "{error}");
        self.status.send_modify(|status| status.error = Some(error.into()));
        self.restart_engine(false);
        tokio::time::sleep(AFTER_PANIC).await;
    }

    async fn turn(&mut self) {
        let began = Instant::now();
        let mut assessment = self.assess().await;
        let error = self.act(&mut assessment).await.err();
        let mut status = self.describe(&assessment);
        status.error = error.map(|error| error.0).or(status.error);
        let asleep = [status.desired, status.workers, status.draining] == [Some(0); 3]
            && status.waiting == Some(0)
            && status.error.is_none();
        self.publish(status, assessment.observed.ok());
        self.rhythm.rest(began, asleep, assessment.decision.wake_in, &mut self.sources, &self.target.changes()).await;
    }

    async fn assess(&mut self) -> Assessment {
        // The queue comes first: workers seen before a slow reading might be gone by the time it is acted on.
        let sum = self.sources.read().await;
        let read_at = self.epoch.elapsed();
        let observed = self.target.observe().await;
        self.last_fleet.failures = 0;
        if let Ok(seen) = &observed {
            self.last_fleet = seen.fleet();
            let wants_workers = self.status.borrow().waiting != Some(0) || self.last_fleet.active() < self.policy.min;
            self.troubles.note(seen, &self.engine, wants_workers);
        }
        let decision = self.engine.step(read_at, sum.queue(), &self.last_fleet);
        Assessment { sum, observed, decision }
    }

    async fn act(&mut self, Assessment { observed, decision, .. }: &mut Assessment) -> Result<(), TargetError> {
        let Ok(seen) = observed else { return Ok(()) };
        if self.dry_run {
            return Ok(());
        }
        self.claim(seen)?;
        if seen.holding_off {
            return self.target.apply(&Plan::default()).await;
        }
        let mut hints = HashMap::new();
        if self.engine.wants_hints(decision, &seen.workers) {
            hints = self.target.hints(self.sources.consumers().await).await;
        }
        let plan: Plan = self.engine.plan(decision, &seen.workers, &hints);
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

    fn describe(&self, Assessment { sum, observed, decision }: &Assessment) -> PoolStatus {
        let mut status = PoolStatus::of(&self.name, sum, observed, decision, self.policy.max);
        status.warnings.extend(self.troubles.warning());
        status.error = status.error.into_iter().chain(self.troubles.error()).reduce(|a, b| format!("{a}; {b}"));
        status
    }

    fn publish(&mut self, status: PoolStatus, seen: Option<Observation>) {
        let before = self.status.send_replace(status.clone());
        let acting = self.dry_run || self.claim.is_some() && seen.as_ref().is_some_and(|seen| !seen.holding_off);
        let change = acting.then(|| self.journal.decision(&status, self.dry_run)).flatten();
        journal::log_troubles(&before, &status);
        if let Some(recorder) = self.recorder.as_mut().filter(|_| self.claim.is_some() || self.dry_run) {
            seen.into_iter().for_each(|seen| recorder.signals(&seen.workers));
            change.into_iter().for_each(|change| recorder.change(change));
            recorder.learned(&self.policy, self.engine.learned(), false);
            recorder.history(&before);
        }
    }
}
