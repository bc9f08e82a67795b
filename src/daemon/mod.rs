//! The daemon: one task for each pool, and the status API beside them.

mod alerts;
mod assessment;
mod board;
mod claims;
mod detail;
mod discovery;
mod freezes;
mod history;
mod journal;
mod neighbourhood;
mod pool;
mod queries;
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

use futures::future::OptionFuture;
use tokio::{net::TcpListener, task::JoinSet};

pub(crate) use self::{
    board::{Board, Order, Receipt},
    detail::{Condition, Explanation, Term, Totals},
};
use self::{
    claims::Claims, discovery::Discovery, neighbourhood::Neighbourhood, reload::Reloads, supervisor::Supervisor,
};
pub use self::{
    pool::Pool,
    status::{PoolStatus, Report},
};
use crate::{
    config::{Config, DaemonSettings},
    http::{self, control},
    lock,
    store::Store,
};

/// The status address is taken or not allowed.
#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {0}: {1}; is Tidegate running already? If not, set `listen` to another address")]
struct CannotListen(SocketAddr, io::Error);

/// Scales the pools of the config at `path`, following changes to it, until `shutdown` resolves.
pub async fn run(path: &Path, dry_run: bool, shutdown: impl Future<Output = ()>) -> anyhow::Result<()> {
    let mut reloads = Reloads::watch(path)?;
    let mut config = Config::load(path)?;
    let listener = listen(config.daemon.listen, dry_run).await?;
    let address = listener.local_addr()?;
    let state_dir = state_dir(&config.daemon, path).filter(|_| !dry_run);
    let board = Board::new(Store::open(state_dir.as_deref())?);
    let claims = if dry_run { Claims::default() } else { Claims::open(state_dir.as_deref()) };
    tracing::info!(
        pools = config.pools.len(),
        listen = address.to_string(),
        dry_run,
        "Tidegate {} started",
        env!("CARGO_PKG_VERSION")
    );
    let mut supervisor = Supervisor::new(board.clone(), claims, Neighbourhood::of(&config.daemon), dry_run);
    let mut discovery = Discovery::of(&config);
    if !config.daemon.budgets.is_empty() {
        // A pool that labels describe may hold a part of a budget already.
        OptionFuture::from(discovery.as_mut().map(Discovery::follow)).await;
    }
    supervisor.apply(Discovery::merged(discovery.as_ref(), &config.pools), &config.daemon.budgets)?;

    let mut services = JoinSet::new();
    services.spawn(http::serve(listener, board.clone(), config.daemon.token.clone()));
    services
        .spawn(control::serve(control::socket_paths(state_dir.as_deref(), address.port()).collect(), board.clone()));
    for alert in config.daemon.alerts.iter().filter(|_| !dry_run) {
        services.spawn(alerts::run(alert.clone(), board.clone()));
    }

    let mut shutdown = pin!(shutdown);
    loop {
        let reloaded = tokio::select! {
            () = &mut shutdown => break,
            () = reloads.next() => match reload(path.to_owned(), &config.daemon).await {
                Some(reloaded) => Some(reloaded),
                None => continue,
            },
            Some(()) = OptionFuture::from(discovery.as_mut().map(Discovery::follow)) => None,
        };
        let announce = reloaded.is_some();
        if let Some(reloaded) = reloaded {
            (config.pools, config.daemon.budgets) = (reloaded.pools, reloaded.daemon.budgets);
            discovery.iter_mut().for_each(|discovery| discovery.set_budgets(&config.daemon.budgets));
        }
        supervisor.apply(Discovery::merged(discovery.as_ref(), &config.pools), &config.daemon.budgets)?;
        if announce {
            tracing::info!(pools = config.pools.len(), "the config was reloaded");
        }
    }
    supervisor.stop().await;
    tracing::info!("stopped");
    Ok(())
}

/// A dry run is meant to stand beside the real daemon, so it gives way.
async fn listen(address: SocketAddr, dry_run: bool) -> Result<TcpListener, CannotListen> {
    let listener = match TcpListener::bind(address).await {
        Err(error) if dry_run && error.kind() == io::ErrorKind::AddrInUse => TcpListener::bind((address.ip(), 0)).await,
        bound => bound,
    };
    listener.map_err(|error| CannotListen(address, error))
}

async fn reload(path: PathBuf, running: &DaemonSettings) -> Option<Config> {
    let loaded = tokio::task::spawn_blocking(move || Config::load_again(&path)).await.ok()?;
    let config = loaded
        .inspect_err(|error| tracing::error!("the new config was rejected, and the old one runs on: {error}"))
        .ok()?;
    if (DaemonSettings { budgets: running.budgets.clone(), ..config.daemon.clone() }) != *running {
        tracing::warn!("settings outside `pools` and `budgets` take effect only at a restart");
    }
    Some(config)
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
pub async fn check(config: &Config) -> anyhow::Result<Report> {
    let mut discovery = Discovery::of(config);
    let refreshed = OptionFuture::from(discovery.as_mut().map(Discovery::refresh)).await;
    let pools = Discovery::merged(discovery.as_ref(), &config.pools);
    if pools.valid.is_empty() && pools.refused.is_empty() {
        refreshed.transpose()?;
        anyhow::bail!("no pools: the config has none, and no service of the project has `tidegate.` labels");
    }
    let neighbourhood = Neighbourhood::of(&config.daemon);
    lock(&neighbourhood.commons).set_budgets(&config.daemon.budgets);
    let look = |(name, config): (&String, _)| {
        let mut pool = Pool::new(name, config)?.among(&neighbourhood);
        anyhow::Ok(tokio::spawn(async move { (pool.first_look().await, pool) }))
    };
    let mut looks = futures::future::try_join_all(pools.valid.iter().map(look).collect::<Result<Vec<_>, _>>()?).await?;
    // Twice, since a pool's share of a budget depends on what all the others want.
    looks.iter_mut().filter(|(_, pool)| pool.uses_budgets()).for_each(|(look, pool)| drop(pool.decide(look)));
    let statuses = looks.into_iter().map(|(look, mut pool)| pool.report(look)).collect();
    Ok(Report { pools: statuses }.with_refused(&pools.refused))
}
