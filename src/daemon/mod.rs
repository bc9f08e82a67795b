//! The daemon: one task for each pool, and the status API beside them.

mod claims;
mod journal;
mod pool;
mod recorder;
mod reload;
mod rhythm;
mod sources;
mod status;
mod supervisor;
mod troubles;

use std::{
    io,
    net::SocketAddr,
    path::{Path, PathBuf},
    pin::pin,
};

use tidegate_scalers::InvalidSource;
use tokio::net::TcpListener;

pub(crate) use self::supervisor::Board;
use self::{claims::Claims, reload::Reloads, supervisor::Supervisor};
pub use self::{
    pool::Pool,
    status::{PoolStatus, Report},
};
use crate::{
    config::{Config, DaemonSettings},
    http,
    store::Store,
};

/// The status address is taken or not allowed.
#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {0}: {1}; is Tidegate running already? If not, set `listen` to another address")]
struct CannotListen(SocketAddr, io::Error);

/// Scales the pools of the config at `path`, following changes to it, until `shutdown` resolves.
pub async fn run(path: &Path, dry_run: bool, shutdown: impl Future<Output = ()>) -> anyhow::Result<()> {
    let mut reloads = Reloads::watch(path)?;
    let Config { daemon: settings, pools } = Config::load(path)?;
    let listener = TcpListener::bind(settings.listen).await.map_err(|error| CannotListen(settings.listen, error))?;
    let state_dir = state_dir(&settings, path).filter(|_| !dry_run);
    let store = Store::open(state_dir.as_deref())?;
    let claims = if dry_run { Claims::default() } else { Claims::open(state_dir.as_deref()) };
    let listen = listener.local_addr()?.to_string();
    tracing::info!(pools = pools.len(), listen, dry_run, "Tidegate {} started", env!("CARGO_PKG_VERSION"));
    let mut supervisor = Supervisor::new(store, claims, dry_run);
    supervisor.apply(pools)?;
    let server = tokio::spawn(http::serve(listener, supervisor.board.clone()));

    let mut shutdown = pin!(shutdown);
    loop {
        tokio::select! {
            () = &mut shutdown => break,
            () = reloads.next() => {}
        }
        match reload(path.to_owned(), &settings, &mut supervisor).await {
            Ok(pools) => tracing::info!(pools, "the config was reloaded"),
            Err(error) => tracing::error!("the new config was rejected, and the old one runs on: {error}"),
        }
    }
    supervisor.stop().await;
    server.abort();
    tracing::info!("stopped");
    Ok(())
}

async fn reload(path: PathBuf, settings: &DaemonSettings, supervisor: &mut Supervisor) -> anyhow::Result<usize> {
    let config = tokio::task::spawn_blocking(move || Config::load(&path)).await??;
    if config.daemon != *settings {
        tracing::warn!("settings outside `pools` take effect only at a restart");
    }
    let count = config.pools.len();
    supervisor.apply(config.pools)?;
    Ok(count)
}

/// By default each config file has a folder of its own, since two may well use the same pool names.
pub(crate) fn state_dir(settings: &DaemonSettings, config: &Path) -> Option<PathBuf> {
    let platform = || {
        let name = crate::fingerprint(&std::path::absolute(config).ok()?.to_string_lossy());
        Some(dirs::state_dir().or_else(dirs::data_local_dir)?.join("tidegate").join(name))
    };
    settings.state_dir.clone().or_else(|| std::env::var_os("TIDEGATE_STATE_DIR").map(PathBuf::from)).or_else(platform)
}

/// Reads every source and target once. It changes nothing.
pub async fn check(config: &Config) -> Result<Report, InvalidSource> {
    let checks = config.pools.iter().map(|(name, pool)| Pool::new(name, pool).map(Pool::check));
    Ok(Report { pools: futures::future::join_all(checks.collect::<Result<Vec<_>, _>>()?).await })
}
