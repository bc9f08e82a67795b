//! What the `swarm` and `kubernetes` targets share: a replica count that someone else turns into workers.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use tidegate_scalers::Consumer;
use tokio::sync::Notify;

use super::{
    Observation, Target, TargetError,
    hints::{self, Identity},
};
use crate::engine::{Hint, Plan, Terms, Worker, WorkerState};

const TIMEOUT: Duration = Duration::from_secs(10);
/// A replica that the orchestrator has not begun on by now is not on its way.
const SLOWEST_ORDER: Duration = Duration::from_secs(15);
/// A worker that outlasts its grace by this much is on a node that is gone.
pub const LOST_AFTER: Duration = Duration::from_secs(60);

/// One replicated workload.
#[async_trait]
pub trait Orchestrator: Send {
    async fn view(&mut self) -> Result<View, TargetError>;

    /// Sets the count of the workload that was last viewed, with the workers `leaving` going first if that can be had.
    async fn scale(&mut self, replicas: u32, leaving: &[String]) -> Result<(), TargetError>;
}

#[derive(Default)]
pub struct View {
    /// Names the workload in the same words for any daemon.
    pub claim: String,
    /// The count that the orchestrator has been given.
    pub replicas: u32,
    pub workers: Vec<Worker>,
    pub identities: Vec<Identity>,
    pub terms: Terms,
    /// Each death that the orchestrator still remembers: a key of its own, and the cause.
    pub deaths: Vec<(String, String)>,
    pub warnings: Vec<String>,
    /// Names for the replicas that are yet to be made, where it matters which they are. They are in `terms` already.
    pub missing: Vec<String>,
    /// Why replicas might not have been made at all.
    pub shortfall: String,
    /// The count must be left alone for now.
    pub holding_off: bool,
}

pub struct Replicated<O> {
    orchestrator: O,
    wake: Arc<Notify>,
    /// The count at the last observation, and the count that has been set since. `None` while it must be left alone.
    replicas: Option<(u32, u32)>,
    identities: Vec<Identity>,
    leaving: Vec<String>,
    /// `None` until the first observation, whose deaths are old.
    deaths: Option<HashSet<String>>,
    short_since: Option<Instant>,
}

impl<O> Replicated<O> {
    pub fn new(orchestrator: O, wake: Arc<Notify>) -> Self {
        let (identities, leaving) = Default::default();
        Self { orchestrator, wake, replicas: None, identities, leaving, deaths: None, short_since: None }
    }

    /// An orchestrator follows its count with a delay. This makes the active workers as many as the count says.
    fn even_out(&mut self, View { replicas, workers, warnings, shortfall, terms, missing, .. }: &mut View) {
        let mut active = Vec::from_iter(workers.iter_mut().filter(|worker| worker.state != WorkerState::Draining));
        let (have, want) = (active.len(), *replicas as usize);
        active.sort_by_key(|worker| (!self.leaving.contains(&worker.id), worker.age));
        active.into_iter().take(have.saturating_sub(want)).for_each(|worker| worker.state = WorkerState::Draining);
        let gone =
            HashSet::<&String>::from_iter(workers.iter().filter(|w| w.state == WorkerState::Draining).map(|w| &w.id));
        terms.first.retain(|id| !gone.contains(id));

        self.short_since = (have < want).then(|| self.short_since.unwrap_or_else(Instant::now));
        let overdue = self.short_since.is_some_and(|since| since.elapsed() > SLOWEST_ORDER);
        warnings.extend(overdue.then(|| format!("{} replicas have not been made: {shortfall}", want - have)));
        let ordered = Vec::from_iter((have + missing.len()..want).map(|number| format!("(replica {})", number + 1)));
        let state = if overdue { WorkerState::Unplaced } else { WorkerState::Starting };
        workers.extend(ordered.iter().chain(&*missing).map(|name| Worker::new(name, name, state, None)));
        terms.first.splice(..0, ordered);
    }
}

async fn in_time<T>(call: impl Future<Output = Result<T, TargetError>>) -> Result<T, TargetError> {
    let late = |_| Err(TargetError("the orchestrator did not answer in time; check that it is healthy".into()));
    tokio::time::timeout(TIMEOUT, call).await.unwrap_or_else(late)
}

#[async_trait]
impl<O: Orchestrator> Target for Replicated<O> {
    async fn observe(&mut self) -> Result<Observation, TargetError> {
        self.replicas = None;
        let mut view = in_time(self.orchestrator.view()).await?;
        self.even_out(&mut view);
        self.replicas = (!view.holding_off).then_some((view.replicas, view.replicas));
        self.identities = view.identities;
        let known = self.deaths.replace(view.deaths.iter().map(|(key, _)| key.clone()).collect());
        let new = view.deaths.into_iter().filter(|(key, _)| known.as_ref().is_some_and(|known| !known.contains(key)));
        Ok(Observation {
            workers: view.workers,
            failures: new.map(|(_, cause)| cause).collect(),
            warnings: view.warnings,
            holding_off: view.holding_off,
            claim: Some(view.claim),
            terms: Some(view.terms),
            ..Observation::default()
        })
    }

    async fn hints(&mut self, consumers: Vec<Consumer>) -> HashMap<String, Hint> {
        // Behind a cluster's address translation, a consumer that cannot be placed may be any of the workers.
        let (workers, strangers) = hints::attribute(std::mem::take(&mut self.identities), consumers).await;
        workers.into_iter().chain(strangers).collect()
    }

    async fn apply(&mut self, plan: &Plan) -> Result<(), TargetError> {
        let Some((observed, set)) = self.replicas else { return Ok(()) };
        let replicas = plan.count.max(observed.saturating_sub(plan.stop.len() as u32));
        if replicas != set {
            in_time(self.orchestrator.scale(replicas, &plan.stop)).await?;
            (self.replicas, self.leaving, self.short_since) = (Some((observed, replicas)), plan.stop.clone(), None);
        }
        Ok(())
    }

    fn changes(&self) -> Arc<Notify> {
        self.wake.clone()
    }

    async fn release(&mut self, _drain_timeout: Option<Duration>) {}
}
