//! One pool's life: how it is made, takes new settings, and ends.

mod turn;

use std::{
    panic::AssertUnwindSafe,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::FutureExt;
use tidegate_scalers::{InvalidSource, Scaler};
use tokio::{sync::watch, time::Instant};

use super::{
    Board, PoolStatus,
    assessment::Look,
    board::Slot,
    claims::{Claim, Claims},
    detail::Detail,
    history::History,
    journal::Journal,
    neighbourhood::Neighbourhood,
    queries::Queries,
    recorder::{self, Recorder},
    rhythm::Rhythm,
    sources::Sources,
    troubles::Troubles,
};
use crate::{
    config::PoolConfig,
    engine::{Engine, Fleet, Mode, Policy, Worker},
    lock,
    targets::{Role, Target, TargetConfig},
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

    pub(super) async fn release(&mut self, daemon_ends: bool) {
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
}
