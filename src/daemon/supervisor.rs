//! The pools' tasks, kept in step with the config.

use std::{
    collections::BTreeMap,
    sync::{Arc, PoisonError, RwLock},
};

use tidegate_scalers::InvalidSource;
use tokio::{sync::watch, task::JoinSet};

use super::{Pool, PoolStatus, Report, claims::Claims};
use crate::{config::PoolConfig, store::Store};

/// The latest status of every pool.
#[derive(Clone, Default)]
pub struct Board(Arc<RwLock<BTreeMap<String, watch::Receiver<PoolStatus>>>>);

impl Board {
    pub fn report(&self) -> Report {
        let pools = self.0.read().unwrap_or_else(PoisonError::into_inner);
        Report { pools: pools.values().map(|status| status.borrow().clone()).collect() }
    }
}

pub struct Supervisor {
    pub board: Board,
    store: Store,
    claims: Claims,
    dry_run: bool,
    /// Dropping a pool's sender ends its task.
    configs: BTreeMap<String, watch::Sender<PoolConfig>>,
    tasks: JoinSet<()>,
}

impl Supervisor {
    pub fn new(store: Store, claims: Claims, dry_run: bool) -> Self {
        Self { board: Board::default(), store, claims, dry_run, configs: BTreeMap::new(), tasks: JoinSet::new() }
    }

    /// Starts, changes and ends pools. Those whose config is the same are not disturbed.
    pub fn apply(&mut self, pools: BTreeMap<String, PoolConfig>) -> Result<(), InvalidSource> {
        while self.tasks.try_join_next().is_some() {}
        let mut board = self.board.0.write().unwrap_or_else(PoisonError::into_inner);
        self.configs.retain(|name, _| pools.contains_key(name));
        board.retain(|name, _| pools.contains_key(name));
        for (name, config) in pools {
            if let Some(running) = self.configs.get(&name) {
                running.send_if_modified(|old| std::mem::replace(old, config) != *old);
                continue;
            }
            let pool = Pool::new(&name, &config)?.dry_run(self.dry_run).within(&self.store, &self.claims);
            board.insert(name.clone(), pool.status());
            let (sender, configs) = watch::channel(config);
            self.configs.insert(name, sender);
            self.tasks.spawn(tend(pool, configs));
        }
        Ok(())
    }

    pub async fn stop(self) {
        drop(self.configs);
        self.tasks.join_all().await;
        self.store.flush().await;
    }
}

async fn tend(mut pool: Pool, mut configs: watch::Receiver<PoolConfig>) {
    while pool.run_until(configs.changed()).await.is_ok() {
        let config = configs.borrow_and_update().clone();
        if let Err(error) = pool.reconfigure(&config).await {
            tracing::error!("a pool keeps its old settings: {error}");
        }
    }
    pool.release().await;
}
