//! Why a call failed, in words that hold no secret and do not change from one try to the next.

use std::io::{self, ErrorKind};

use bollard::errors::Error;

use super::{Endpoint, FOUND, ssh};
use crate::{lock, targets::TargetError};

type Cause = dyn std::error::Error + 'static;

/// What is missing on this side, such as a file, and says so itself.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Lack(pub String);

impl From<Lack> for Error {
    fn from(lack: Lack) -> Self {
        io::Error::other(lack).into()
    }
}

impl From<Error> for TargetError {
    fn from(error: Error) -> Self {
        match (&error, &*lock(&FOUND)) {
            (Error::DockerResponseServerError { message, .. } | Error::DockerStreamError { error: message }, _) => {
                Self(message.trim().to_owned())
            }
            (Error::RequestTimeoutError, _) => {
                Self("the Docker engine did not answer in time; check that it is healthy".into())
            }
            // The parser's own message can quote a container's environment.
            (Error::JsonDataError { .. } | Error::JsonSerdeError { .. }, _) => {
                Self("the Docker engine's reply could not be understood".into())
            }
            (_, Some(endpoint)) => {
                Self(format!("cannot reach the Docker engine at {endpoint}: {}", explain(endpoint, &error)))
            }
            (_, None) => Self(error.to_string()),
        }
    }
}

fn explain(endpoint: &Endpoint, error: &Error) -> String {
    if let Error::IOError { err } = error
        && let Some(problem) = err.get_ref().filter(|problem| problem.is::<Lack>())
    {
        return problem.to_string();
    }
    let (known, advice) = match endpoint {
        Endpoint::Socket(_) => {
            (None, "that it runs, that its socket is mounted or DOCKER_HOST is set, and that this user may open it")
        }
        Endpoint::Plain(_) => (None, "that it listens there, and set DOCKER_TLS_VERIFY if it wants TLS"),
        Endpoint::Tls(_, certificates) => (
            causes(error).find_map(|cause| cause.downcast_ref()).map(|cause| certificates.explain(cause)),
            "that it listens there, and that it accepts the client certificate",
        ),
        Endpoint::Ssh(_) => (
            causes(error).find_map(|cause| ssh::explain(&cause.to_string())).map(str::to_owned),
            "that `ssh` gets there and can run `docker version`",
        ),
    };
    known.unwrap_or_else(|| format!("{}; check {advice}", what_happened(error)))
}

fn what_happened(error: &Error) -> String {
    use ErrorKind::{ConnectionRefused, HostUnreachable, NetworkUnreachable, NotFound, PermissionDenied};
    if let Error::SocketNotFoundError(_) = error {
        return "there is no such socket".into();
    }
    let root = causes(error).last();
    match root.and_then(|root| root.downcast_ref()).map(io::Error::kind) {
        Some(kind @ (NotFound | PermissionDenied | ConnectionRefused | HostUnreachable | NetworkUnreachable)) => {
            kind.to_string()
        }
        _ if causes(error).any(|cause| cause.to_string() == "dns error") => "its name does not resolve".into(),
        // How a connection breaks is a matter of timing, and the log should not change with it.
        _ => "the connection failed".into(),
    }
}

/// The client's I/O error is transparent, and so would be passed over.
fn causes(error: &Error) -> impl Iterator<Item = &Cause> {
    crate::causes(if let Error::IOError { err } = error { err } else { error })
}
