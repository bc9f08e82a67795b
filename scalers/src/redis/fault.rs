//! Redis's errors, in words that say what to do.

use redis::{ErrorKind, RedisError};

use super::endpoint::Login;
use crate::probe::Fault;

const LOGIN: &str = "Check `username` and `password`";

impl From<RedisError> for Fault {
    fn from(error: RedisError) -> Self {
        // A pipeline's error lists every command that failed; the first tells the cause.
        let first = error.clone().into_server_errors().and_then(|errors| Some(errors.first()?.1.clone().into()));
        let error: RedisError = first.unwrap_or(error);
        let detail = error.detail().unwrap_or_default();
        match (error.kind(), error.code()) {
            (ErrorKind::Io, _) => transport(&error),
            (ErrorKind::AuthenticationFailed, _) | (_, Some("WRONGPASS")) => Self::new("the login was refused", LOGIN),
            (_, Some("NOAUTH")) => Self::new("it needs a password", LOGIN),
            (_, Some("NOPERM")) => Self::new(error.to_string(), "Give the user +@read +@connection on the key"),
            (_, Some("WRONGTYPE")) => Self::new(
                "the key holds another type of value",
                "Use `list` for a list, `sorted_set` for a sorted set, and `stream` with `group` for a stream",
            ),
            (_, Some("MOVED" | "ASK" | "TRYAGAIN")) => Self::new(
                "the cluster's redirections lead to no node that holds the key",
                "Check the cluster's state; it needs Redis 6 or later",
            ),
            (_, Some("CLUSTERDOWN")) => Self::new("the cluster is down", "See CLUSTER INFO on one of its nodes"),
            (_, Some("LOADING")) => Self::new("it is still loading its data", "Wait for it to finish"),
            _ if detail.contains("DB index") || detail.contains("SELECT is not allowed") => {
                Self::new("it has no such database", "Check the number at the end of `url`; a cluster has only 0")
            }
            (ErrorKind::Parse | ErrorKind::UnexpectedReturnType, _) => {
                Self::new("the reply is not one that Redis gives", "Check the port, and whether it needs rediss://")
            }
            _ => Self::new(error.to_string(), "Check `url`, and see the server's log"),
        }
    }
}

fn transport(error: &RedisError) -> Fault {
    let text = error.to_string();
    if text.contains("received fatal alert") {
        Fault::new("it refused the TLS handshake", "If it wants a client certificate, check `cert_file` and `key_file`")
    } else if text.contains("certificate") {
        Fault::new(text, "Check the host name, and give the certificate of the server's authority in `ca_file`")
    } else if text.contains("corrupt message") {
        Fault::new("it does not speak TLS", "Check the port, or use redis://")
    } else {
        Fault::transport(error)
    }
}

impl Fault {
    /// A Sentinel has a login of its own.
    pub(super) fn at_sentinel(self) -> Self {
        if self.advice() == LOGIN { self.advising("Check `sentinel_username` and `sentinel_password`") } else { self }
    }

    /// A TLS port just drops a client that speaks without TLS, or that it wants a certificate from.
    pub(super) fn with_scheme_advice(self, login: &Login) -> Self {
        match login.tls {
            _ if self != Self::closed() => self,
            None => self.advising("Check the address, that the server is running, and whether it needs rediss://"),
            Some(_) => self.advising("Check that the server is running, and whether it wants a client `cert_file`"),
        }
    }
}
