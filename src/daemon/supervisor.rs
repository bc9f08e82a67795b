//! The pools' tasks, kept in step with the config.

use std::collections::BTreeMap;

use tidegate_scalers::InvalidSource;
use tokio::{sync::watch, task::JoinSet};

use super::{Board, Pool, claims::Claims, discovery::Pools, neighbourhood::Neighbourhood};
use crate::{config::PoolConfig, engine::Amounts, lock};

pub struct Supervisor {
    board: Board,
    claims: Claims,
    neighbourhood: Neighbourhood,
    dry_run: bool,
    /// Dropping a pool's sender ends its task.
    configs: BTreeMap<String, watch::Sender<PoolConfig>>,
    ending: watch::Sender<bool>,
    tasks: JoinSet<()>,
}

impl Supervisor {
    pub fn new(board: Board, claims: Claims, neighbourhood: Neighbourhood, dry_run: bool) -> Self {
        Self {
            neighbourhood,
            board,
            claims,
            dry_run,
            configs: BTreeMap::new(),
            ending: watch::Sender::new(false),
            tasks: JoinSet::new(),
        }
    }

    /// Starts, changes and ends pools. Those whose config is the same are not disturbed.
    pub fn apply(&mut self, Pools { valid: pools, refused }: Pools, budgets: &Amounts) -> Result<(), InvalidSource> {
        while self.tasks.try_join_next().is_some() {}
        self.board.set_refused(refused);
        let mut commons = lock(&self.neighbourhood.commons);
        commons.set_budgets(budgets);
        pools.iter().for_each(|(name, config)| commons.join(name, &config.policy));
        drop(commons);
        let mut board = self.board.slots();
        self.configs.retain(|name, _| pools.contains_key(name));
        board.retain(|name, _| pools.contains_key(name));
        for (name, config) in pools {
            if let Some(running) = self.configs.get(&name) {
                running.send_if_modified(|old| std::mem::replace(old, config) != *old);
                continue;
            }
            let pool = Pool::new(&name, &config)?
                .dry_run(self.dry_run)
                .among(&self.neighbourhood)
                .within(&self.board, &self.claims);
            board.insert(name.clone(), pool.slot.clone());
            let (sender, configs) = watch::channel(config);
            self.configs.insert(name, sender);
            self.tasks.spawn(tend(Box::new(pool), configs, self.ending.subscribe()));
        }
        Ok(())
    }

    pub async fn stop(self) {
        self.ending.send_replace(true);
        drop(self.configs);
        self.tasks.join_all().await;
        self.board.store.flush().await;
    }
}

/// Boxed, because a future holds a copy of each argument that it takes by value.
async fn tend(mut pool: Box<Pool>, mut configs: watch::Receiver<PoolConfig>, ending: watch::Receiver<bool>) {
    while pool.run_until(configs.changed()).await.is_ok() {
        let config = configs.borrow_and_update().clone();
        if let Err(error) = pool.reconfigure(&config).await {
            tracing::error!("a pool keeps its old settings: {error}");
        }
    }
    let daemon_ends = *ending.borrow();
    pool.release(daemon_ends).await;
}
