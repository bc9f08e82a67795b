//! Where the pools show their state and are given orders.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};

use super::{
    PoolStatus, Report,
    detail::{Detail, Explanation},
    freezes::Freezes,
};
use crate::{
    lock,
    store::{Freeze, Store},
    units::Span,
};

/// One pool's place on the board.
pub struct Slot {
    pub status: watch::Sender<PoolStatus>,
    pub detail: Mutex<Detail>,
    pub orders: Notify,
}

#[derive(Clone)]
pub struct Board {
    slots: Arc<Mutex<BTreeMap<String, Arc<Slot>>>>,
    /// Pools whose labels are wrong, and why.
    refused: Arc<Mutex<BTreeMap<String, String>>>,
    freezes: Arc<Mutex<Freezes>>,
    pub store: Store,
}

/// The body of `POST /api/freeze` and `POST /api/resume`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Order {
    /// By default, every pool.
    pub pool: Option<String>,
    pub at: Option<u32>,
    #[serde(rename = "for")]
    pub length: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Receipt {
    pub pools: usize,
    /// Whether it will outlast a restart.
    pub saved: bool,
}

impl Board {
    pub fn new(store: Store) -> Self {
        let freezes = Arc::new(Mutex::new(Freezes(store.recall_freezes())));
        Self { slots: Arc::default(), refused: Arc::default(), freezes, store }
    }

    pub fn slots(&self) -> MutexGuard<'_, BTreeMap<String, Arc<Slot>>> {
        lock(&self.slots)
    }

    pub fn set_refused(&self, refused: BTreeMap<String, String>) {
        let before = std::mem::replace(&mut *lock(&self.refused), refused.clone());
        for (pool, error) in refused.iter().filter(|(pool, error)| before.get(*pool) != Some(error)) {
            tracing::error!(pool, "{error}");
        }
    }

    pub fn freeze_of(&self, pool: &str) -> Option<Freeze> {
        lock(&self.freezes).of(pool)
    }

    /// With the freeze as it is now, though the pool may not have had its turn since.
    pub fn status_of(&self, slot: &Slot) -> PoolStatus {
        let status = slot.status.borrow().clone();
        PoolStatus { frozen: self.freeze_of(&status.name).is_some(), ..status }
    }

    pub fn report(&self) -> Report {
        let pools = self.slots().values().map(|slot| self.status_of(slot)).collect();
        Report { pools }.with_refused(&lock(&self.refused))
    }

    fn slot(&self, pool: &str) -> Result<Arc<Slot>, String> {
        let slots = self.slots();
        let unknown = || match slots.keys().max_by(|a, b| strsim::jaro(a, pool).total_cmp(&strsim::jaro(b, pool))) {
            Some(nearest) => format!("there is no pool `{pool}`; did you mean `{nearest}`?"),
            None => "there are no pools".into(),
        };
        slots.get(pool).cloned().ok_or_else(|| lock(&self.refused).get(pool).cloned().unwrap_or_else(unknown))
    }

    pub async fn explain(&self, pool: &str) -> Result<Explanation, String> {
        let slot = self.slot(pool)?;
        let (decisions, history) = self.store.past(pool).await;
        let status = self.status_of(&slot);
        Ok(lock(&slot.detail).explain(status, decisions, history))
    }

    /// Freezes or resumes. No pool begins a start or a stop against it once this returns.
    pub async fn obey(&self, order: Order, freeze: bool) -> Result<Receipt, String> {
        let slots = match &order.pool {
            Some(pool) => vec![self.slot(pool)?],
            None => self.slots().values().cloned().collect(),
        };
        if let (Some(at), Some(_)) = (order.at, &order.pool)
            && let max = lock(&slots[0].detail).policy.max
            && at > max
        {
            return Err(format!("{at} is above the pool's `max` ({max})"));
        }
        let until =
            order.length.map(|length| length.parse().map(|Span(length)| Timestamp::now() + length)).transpose()?;
        let saved = {
            let names: Vec<String> = self.slots().keys().cloned().collect();
            let mut freezes = lock(&self.freezes);
            freezes.set(order.pool.as_deref(), freeze.then_some(Freeze { at: order.at, until }), names.iter());
            self.store.save_freezes(freezes.0.clone())
        };
        slots.iter().for_each(|slot| slot.orders.notify_one());
        let until = until.map(|until| until.to_string());
        tracing::info!(
            pool = order.pool.as_deref().unwrap_or("*"),
            at = order.at,
            until,
            "{}",
            if freeze { "frozen" } else { "resumed" }
        );
        Ok(Receipt { pools: slots.len(), saved: saved.await })
    }
}
