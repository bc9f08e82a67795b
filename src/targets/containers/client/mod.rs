//! The connection to the Docker engine.

mod endpoint;
mod fault;
mod place;
mod ssh;
mod tls;

use std::{
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use bollard::{API_DEFAULT_VERSION, Docker, errors::Error};
use tokio::sync::OnceCell;

use self::endpoint::Endpoint;
pub use self::place::{engine_name, is_local};
use crate::{lock, targets::TargetError};

/// For calls that only read.
pub const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// In seconds, for other calls. A start may take long on a busy host.
const CALL_TIMEOUT: u64 = 120;

/// Where the engine was last looked for. The client's errors do not say.
static FOUND: Mutex<Option<Endpoint>> = Mutex::new(None);
static PODMAN: AtomicBool = AtomicBool::new(false);

/// Finds the engine as the `docker` CLI does, and agrees on an API version with it.
pub async fn connect() -> Result<Docker, TargetError> {
    let endpoint = Endpoint::find().map_err(TargetError)?;
    *lock(&FOUND) = Some(endpoint.clone());
    let docker = match &endpoint {
        Endpoint::Socket(path) => Docker::connect_with_unix(path, CALL_TIMEOUT, API_DEFAULT_VERSION),
        Endpoint::Plain(url) => Docker::connect_with_http(url.as_str(), CALL_TIMEOUT, API_DEFAULT_VERSION),
        Endpoint::Tls(url, certificates) => certificates.client(url),
        Endpoint::Ssh(url) => ssh::client(url),
    }?;
    within_timeout(async {
        let docker = docker.negotiate_version().await?;
        let parts = docker.version().await?.components.unwrap_or_default();
        PODMAN.store(parts.iter().any(|part| part.name.starts_with("Podman")), Ordering::Relaxed);
        Ok(docker)
    })
    .await
}

/// The client that all pools share.
pub async fn shared() -> Result<Docker, TargetError> {
    static CLIENT: OnceCell<Docker> = OnceCell::const_new();
    within_timeout(CLIENT.get_or_try_init(connect)).await.cloned()
}

/// Whether the engine that answered is Podman.
pub fn is_podman() -> bool {
    PODMAN.load(Ordering::Relaxed)
}

pub async fn within_timeout<T>(call: impl Future<Output = Result<T, TargetError>>) -> Result<T, TargetError> {
    tokio::time::timeout(READ_TIMEOUT, call).await.unwrap_or_else(|_| Err(Error::RequestTimeoutError.into()))
}

/// The engine's answer that there is no such thing, as `None`.
pub fn if_present<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::DockerResponseServerError { status_code: 404, .. }) => Ok(None),
        other => other.map(Some),
    }
}
