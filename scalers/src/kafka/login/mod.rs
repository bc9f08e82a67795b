//! Tokens for SASL OAUTHBEARER. librdkafka asks for one in a callback that must not wait, so readings keep one ready.

mod msk;
mod oauth;

use std::{
    path::PathBuf,
    sync::Mutex,
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

pub use msk::MskIam;
pub use oauth::Oauth;
use rdkafka::client::OAuthToken;

use crate::{Secret, lock, probe::Fault};

/// librdkafka is told that a token lasts no longer than this, so that it soon comes back for a newer one.
const LENT_FOR: Duration = Duration::from_secs(60);
const TIME_LIMIT: Duration = Duration::from_secs(3);
const RETRY_AFTER: Duration = Duration::from_secs(2);

/// Where tokens come from.
#[derive(Clone, PartialEq)]
pub(super) enum Login {
    File(PathBuf),
    ClientCredentials(Box<oauth::ClientCredentials>),
    Msk(MskIam),
}

struct Token {
    value: Secret,
    expires: SystemTime,
}

pub(super) struct Tokens {
    login: Login,
    token: Mutex<Option<Token>>,
    /// Pools wait here for one request rather than each make their own.
    renewal: tokio::sync::Mutex<Renewal>,
    signer: msk::Signer,
}

struct Renewal {
    due: Instant,
    last: Result<(), Fault>,
}

impl Tokens {
    pub fn new(login: Login) -> Self {
        Self {
            login,
            token: Mutex::default(),
            renewal: Renewal { due: Instant::now(), last: Ok(()) }.into(),
            signer: msk::Signer::default(),
        }
    }

    /// Gets a new token once half of the last one's life has passed. A failure matters only when that one has expired.
    pub async fn renew(&self) -> Result<(), Fault> {
        let mut renewal = self.renewal.lock().await;
        if Instant::now() >= renewal.due || (renewal.last.is_ok() && self.current().is_none()) {
            let late = |_| Err(Fault::new("no token was obtained in time", "Check `oauth`, or the AWS credentials"));
            *renewal = match tokio::time::timeout(TIME_LIMIT, self.obtain()).await.unwrap_or_else(late) {
                Ok(token) => {
                    let life = token.expires.duration_since(SystemTime::now()).unwrap_or_default();
                    *lock(&self.token) = Some(token);
                    let rest = if matches!(self.login, Login::File(_)) { RETRY_AFTER } else { life / 2 };
                    Renewal { due: Instant::now() + rest, last: Ok(()) }
                }
                Err(fault) => Renewal { due: Instant::now() + RETRY_AFTER, last: Err(fault) },
            };
        }
        if self.current().is_some() { Ok(()) } else { renewal.last.clone() }
    }

    async fn obtain(&self) -> Result<Token, Fault> {
        match &self.login {
            Login::File(path) => oauth::read_token(path).await,
            Login::ClientCredentials(client) => client.request_token().await,
            Login::Msk(msk) => self.signer.token(&msk.region).await,
        }
    }

    pub fn current(&self) -> Option<OAuthToken> {
        let (token, now) = (lock(&self.token), SystemTime::now());
        let token = token.as_ref().filter(|token| token.expires > now)?;
        let until = token.expires.min(now + LENT_FOR).duration_since(UNIX_EPOCH).ok()?;
        let (token, lifetime_ms) = (token.value.expose().to_owned(), until.as_millis() as i64);
        Some(OAuthToken { token, principal_name: "tidegate".into(), lifetime_ms })
    }
}
