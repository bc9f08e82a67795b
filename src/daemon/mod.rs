//! The daemon: one task for each pool, and the status API beside them.

mod journal;
mod pool;
mod sources;
mod status;

use std::{io, net::SocketAddr, sync::Arc};

use futures::FutureExt;
use tidegate_scalers::InvalidSource;
use tokio::{net::TcpListener, sync::watch, task::JoinSet};

pub use self::{
    pool::Pool,
    status::{PoolStatus, Report},
};
use crate::{config::Config, http};

/// Why the daemon could not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The status address is taken or not allowed.
    #[error("cannot listen on {0}: {1}; is Tidegate running already? If not, set `listen` to another address")]
    Listen(SocketAddr, io::Error),
    /// A source's settings are wrong.
    #[error(transparent)]
    Source(#[from] InvalidSource),
}

/// The latest status of every pool.
#[derive(Clone)]
pub(crate) struct Board(Arc<[watch::Receiver<PoolStatus>]>);

impl Board {
    pub fn report(&self) -> Report {
        Report { pools: self.0.iter().map(|status| status.borrow().clone()).collect() }
    }
}

/// Scales every pool until `shutdown` resolves.
pub async fn run(
    config: Config,
    dry_run: bool,
    shutdown: impl Future<Output = ()> + Send + 'static,
) -> Result<(), StartError> {
    let address = config.daemon.listen;
    let listener = TcpListener::bind(address).await.map_err(|error| StartError::Listen(address, error))?;
    let pools = pools_of(&config)?;
    let board = Board(pools.iter().map(Pool::status).collect());
    let listen = listener.local_addr().unwrap_or(address).to_string();
    tracing::info!(pools = pools.len(), listen, dry_run, "Tidegate {} started", env!("CARGO_PKG_VERSION"));

    let server = tokio::spawn(http::serve(listener, board));
    let shutdown = shutdown.shared();
    let tasks: JoinSet<()> = pools.into_iter().map(|pool| pool.dry_run(dry_run).run(shutdown.clone())).collect();
    tasks.join_all().await;
    server.abort();
    tracing::info!("stopped");
    Ok(())
}

/// Reads every source and target once. It changes nothing.
pub async fn check(config: &Config) -> Result<Report, InvalidSource> {
    Ok(Report { pools: futures::future::join_all(pools_of(config)?.into_iter().map(Pool::check)).await })
}

fn pools_of(config: &Config) -> Result<Vec<Pool>, InvalidSource> {
    config.pools.iter().map(|(name, pool)| Pool::new(name, pool)).collect()
}
