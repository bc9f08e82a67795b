//! The client's errors in words that name the cause. Its own can quote a kubeconfig, or what a login plugin printed.

use kube::{Error, config::KubeconfigError, runtime::watcher};

use crate::targets::TargetError;

pub fn of_config(error: &KubeconfigError) -> TargetError {
    TargetError(match error {
        KubeconfigError::Parse(_) => "the kubeconfig is not valid YAML; try it with `kubectl config view`".into(),
        KubeconfigError::LoadContext(name) => format!("the kubeconfig has no context `{name}`"),
        _ => format!("no way to reach Kubernetes ({error}); set KUBECONFIG, or run in a pod with a service account"),
    })
}

pub fn of_watch(error: watcher::Error) -> TargetError {
    use watcher::Error::{InitialListFailed, NoResourceVersion, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => error.into(),
        WatchError(status) => Error::Api(status).into(),
        NoResourceVersion => TargetError(error.to_string()),
    }
}

impl From<Error> for TargetError {
    fn from(error: Error) -> Self {
        Self(match &error {
            Error::Api(status) if status.code == 401 => {
                "Kubernetes refuses the credentials: the token or certificate has expired or was revoked; renew it"
                    .into()
            }
            Error::Api(status) if status.code == 403 => {
                format!("a right is missing: {}; add it to the Role", status.message)
            }
            Error::Api(status) => format!("Kubernetes answered {}: {}", status.code, status.message),
            Error::ProxyProtocolUnsupported { .. } | Error::ProxyProtocolDisabled { .. } => {
                "the proxy for the Kubernetes API is of a kind that cannot be used; give an http:// or socks5:// one"
                    .into()
            }
            Error::SerdeError(_) => "the Kubernetes API's reply could not be understood".into(),
            _ if crate::causes(&error).any(|cause| cause.is::<kube::client::AuthError>()) => {
                "the kubeconfig's login failed or its token has expired; try `kubectl auth whoami`".into()
            }
            _ => {
                let cause = crate::causes(&error).last().map(ToString::to_string).unwrap_or_default();
                format!("cannot reach the Kubernetes API ({cause}); check the server's address and certificate")
            }
        })
    }
}
