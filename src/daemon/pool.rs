//! The loop for one pool: read, observe, decide, act.

use std::time::Duration;

use tidegate_scalers::{InvalidSource, Scaler, SourceConfig};
use tokio::{sync::watch, time::Instant};

use super::{PoolStatus, journal, sources::Sources};
use crate::{
    config::PoolConfig,
    engine::{Engine, Fleet, Plan, Policy},
    targets::{Target, TargetConfig},
    units::Span,
};

/// How long a failed start or a death stays in the status, so that it is seen between retries.
const FAILURE_SHOWN_FOR: Duration = Duration::from_secs(90);
/// Timers hasten a reading, but never into a busy loop.
const SHORTEST_SLEEP: Duration = Duration::from_millis(10);

/// One pool, ready to run.
pub struct Pool {
    sources: Sources,
    target: Box<dyn Target>,
    engine: Engine,
    max: u32,
    poll: Duration,
    dry_run: bool,
    epoch: Instant,
    last_fleet: Fleet,
    last_failure: Option<(Instant, String)>,
    status: watch::Sender<PoolStatus>,
}

/// What one look at the queue and the workers came to.
struct Assessment {
    status: PoolStatus,
    /// `None` when the workers could not be seen.
    plan: Option<Plan>,
    wake_in: Option<Duration>,
}

impl Pool {
    /// The pool that a config describes.
    pub fn new(name: &str, config: &PoolConfig) -> Result<Self, InvalidSource> {
        let scalers = config.sources.iter().map(SourceConfig::scaler).collect::<Result<_, _>>()?;
        Ok(Self::with_sources(name, &config.policy, Sources(scalers), &config.target))
    }

    /// A pool that follows a scaler of your own.
    pub fn with_scaler(name: &str, policy: &Policy, scaler: Box<dyn Scaler>, target: &TargetConfig) -> Self {
        Self::with_sources(name, policy, Sources(vec![scaler]), target)
    }

    fn with_sources(name: &str, policy: &Policy, sources: Sources, target: &TargetConfig) -> Self {
        let poll = policy.poll.unwrap_or_else(|| Span(sources.default_poll()));
        Self {
            poll: poll.0,
            sources,
            target: target.target(name, policy.drain_timeout.map(|timeout| timeout.0)),
            engine: Engine::new(Policy { poll: Some(poll), ..policy.clone() }),
            max: policy.max,
            dry_run: false,
            epoch: Instant::now(),
            last_fleet: Fleet::default(),
            last_failure: None,
            status: watch::Sender::new(PoolStatus { name: name.to_owned(), ..PoolStatus::default() }),
        }
    }

    /// With `true`, the pool decides and logs, and touches no worker.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    /// Follows the pool's status.
    pub fn status(&self) -> watch::Receiver<PoolStatus> {
        self.status.subscribe()
    }

    /// Reads the source and the target once, and says what a daemon would do first. It changes nothing.
    pub async fn check(mut self) -> PoolStatus {
        self.assess().await.status
    }

    /// Scales until `shutdown` resolves. Containers are left running; processes are stopped and waited for.
    pub async fn run(mut self, shutdown: impl Future<Output = ()>) {
        tokio::select! {
            () = shutdown => {}
            () = async { loop { self.turn().await } } => {}
        }
        self.target.release().await;
    }

    async fn turn(&mut self) {
        let began = Instant::now();
        let Assessment { mut status, plan, wake_in } = self.assess().await;
        if let Some(plan) = plan.filter(|_| !self.dry_run)
            && let Err(error) = self.target.apply(&plan).await
        {
            status.error.get_or_insert(error.to_string());
        }
        journal::log_changes(&self.status.borrow(), &status, self.dry_run);
        self.status.send_replace(status);
        let next_poll = began + self.poll;
        let timer = wake_in.map(|delay| Instant::now() + delay.max(SHORTEST_SLEEP));
        tokio::time::sleep_until(timer.map_or(next_poll, |timer| timer.min(next_poll))).await;
    }

    async fn assess(&mut self) -> Assessment {
        // The queue comes first: workers seen before a slow reading might be gone by the time it is acted on.
        let sum = self.sources.read().await;
        let read_at = self.epoch.elapsed();
        let observed = self.target.observe().await;
        let mut errors = sum.errors.clone();
        let mut warnings: Vec<String> = sum.warnings().collect();
        match &observed {
            Ok(seen) => {
                self.last_fleet = seen.fleet();
                warnings.extend(seen.warnings.iter().cloned());
                errors.extend(seen.only_one.clone().filter(|_| self.max > 1));
                if let Some(cause) = seen.failures.last() {
                    self.last_failure = Some((Instant::now(), cause.clone()));
                }
            }
            Err(error) => {
                self.last_fleet.failures = 0;
                errors.push(error.to_string());
            }
        }
        self.last_failure.take_if(|(at, _)| at.elapsed() > FAILURE_SHOWN_FOR);
        errors.extend(self.last_failure.iter().map(|(_, cause)| cause.clone()));

        let decision = self.engine.step(read_at, sum.queue(), &self.last_fleet);
        let (reading, seen, figures) = (sum.whole(), observed.ok(), decision.figures);
        let status = PoolStatus {
            name: self.status.borrow().name.clone(),
            waiting: reading.map(|reading| reading.waiting),
            in_flight: reading.and_then(|reading| reading.in_flight),
            delayed: reading.and_then(|reading| reading.delayed),
            arrival_rate: figures.arrival_rate,
            throughput: figures.throughput,
            max_useful: figures.max_useful,
            by_backlog: figures.by_backlog,
            by_arrivals: figures.by_arrivals,
            desired: (reading.is_some() || seen.is_some()).then_some(decision.desired),
            workers: seen.as_ref().map(|_| self.last_fleet.active()),
            draining: seen.as_ref().map(|_| self.last_fleet.draining),
            frozen: false,
            reasons: decision.reasons.iter().map(ToString::to_string).collect(),
            warnings,
            error: (!errors.is_empty()).then(|| errors.join("; ")),
        };
        Assessment {
            status,
            plan: seen.map(|seen| Plan::toward(decision.desired, &seen.workers)),
            wake_in: decision.wake_in,
        }
    }
}
