//! The connection to the Docker engine.

use std::{
    io::{
        self,
        ErrorKind::{ConnectionRefused, NotFound, PermissionDenied},
    },
    time::Duration,
};

use bollard::{Docker, errors::Error};
use tokio::sync::OnceCell;

use super::rival::OWN_CONTAINER;
use crate::targets::{TargetError, host};

/// For calls that only read. A start may take longer on a busy host, and keeps the client's own limit.
pub const READ_TIMEOUT: Duration = Duration::from_secs(10);

/// Finds the engine as the `docker` CLI does, and agrees on an API version with it.
pub async fn connect() -> Result<Docker, TargetError> {
    let docker = Docker::connect_with_defaults()?;
    within_timeout(async { Ok(docker.negotiate_version().await?) }).await
}

/// The client that all pools share.
pub async fn shared() -> Result<Docker, TargetError> {
    static CLIENT: OnceCell<Docker> = OnceCell::const_new();
    within_timeout(CLIENT.get_or_try_init(connect)).await.cloned()
}

/// Whether the engine's containers draw on this machine's memory. Docker Desktop's, behind a local socket, do not.
pub async fn is_local(docker: &Docker) -> bool {
    static LOCAL: OnceCell<bool> = OnceCell::const_new();
    let ask = async || {
        let by_socket = std::env::var("DOCKER_HOST").ok().is_none_or(|host| host.starts_with("unix://"));
        let hosts_us = match OWN_CONTAINER.as_deref() {
            Some(own) => if_present(docker.inspect_container(own, None).await)?.is_some(),
            None => false,
        };
        let theirs = docker.info().await.ok().and_then(|info| info.mem_total);
        let same =
            theirs.zip(host::memory()).is_some_and(|(theirs, ours)| (theirs as f64 / ours.total - 1.0).abs() < 0.01);
        Ok::<_, Error>(hosts_us || by_socket && same)
    };
    LOCAL.get_or_try_init(ask).await.is_ok_and(|local| *local)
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

impl From<Error> for TargetError {
    fn from(error: Error) -> Self {
        Self(match &error {
            Error::DockerResponseServerError { message, .. } | Error::DockerStreamError { error: message } => {
                message.trim().to_owned()
            }
            Error::RequestTimeoutError => "the Docker engine did not answer in time; check that it is healthy".into(),
            // The parser's own message can quote a container's environment.
            Error::JsonDataError { .. } | Error::JsonSerdeError { .. } => {
                "the Docker engine's reply could not be understood".into()
            }
            _ => {
                let cause = crate::causes(&error).skip(1).last();
                let cause = match cause.map(|cause| cause.downcast_ref::<io::Error>().map(io::Error::kind)) {
                    None => error.to_string(),
                    Some(Some(kind @ (NotFound | PermissionDenied | ConnectionRefused))) => kind.to_string(),
                    // How a connection breaks is a matter of timing, and the log should not change with it.
                    Some(_) => "the connection failed".into(),
                };
                format!(
                    "cannot reach the Docker engine ({cause}); check that it runs, that its socket is mounted or \
                     DOCKER_HOST is set, and that this user may open it"
                )
            }
        })
    }
}
