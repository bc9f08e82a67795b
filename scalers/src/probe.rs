//! What every built-in scaler shares: the time limit, the retry and the form of an error.

use std::{error::Error, fmt, iter, time::Duration};

use tokio::time::{Instant, timeout, timeout_at};

use crate::{Consumer, ReadError, Reading, Scaler, async_trait};

/// The longest that a built-in scaler takes over one reading, connecting included.
pub const READ_TIMEOUT: Duration = Duration::from_secs(5);
pub(crate) const DEFAULT_POLL: Duration = Duration::from_secs(1);

/// The part of a scaler that is particular to its broker.
#[async_trait]
pub(crate) trait Probe: Send {
    /// The broker, as errors name it: "Redis at cache:6379".
    fn place(&self) -> String;

    /// Takes one reading. The future is dropped at `deadline`, so take a connection out of `self`
    /// and put it back on success: one that failed or hung is then never used again.
    async fn probe(&mut self, deadline: Instant) -> Result<Reading, Fault>;

    /// What the broker shows of its consumers. This future too is dropped when it takes too long.
    async fn consumers(&mut self) -> Result<Vec<Consumer>, Fault> {
        Ok(Vec::new())
    }

    /// See [`Scaler::default_poll`].
    fn default_poll(&self) -> Duration {
        DEFAULT_POLL
    }

    /// See [`Scaler::arrival`].
    async fn arrival(&mut self) {
        std::future::pending().await
    }

    /// See [`Scaler::sleeping_poll`].
    fn sleeping_poll(&self) -> Duration {
        self.default_poll()
    }
}

/// Why a probe failed, and what the operator can do about it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Fault {
    cause: String,
    advice: &'static str,
    /// The connection failed, so a new one may work.
    in_transport: bool,
}

impl Fault {
    /// The broker answered, but not with a count.
    pub fn new(cause: impl Into<String>, advice: &'static str) -> Self {
        Self { cause: cause.into(), advice, in_transport: false }
    }

    /// The broker could not be reached, or the connection broke.
    pub fn unreachable(cause: impl Into<String>) -> Self {
        let cause = cause.into();
        let advice = if cause.contains("certificate") {
            "Check the host name, and that the certificate's authority is trusted (SSL_CERT_FILE)"
        } else {
            "Check the address, and that the server is running and reachable from here"
        };
        Self { cause, advice, in_transport: true }
    }

    /// The broker could not be reached. Only the innermost error is quoted: outer ones may hold the URL.
    pub fn transport(error: &(dyn Error + 'static)) -> Self {
        // How a dropped connection shows is a matter of timing, and the text must not change with it.
        const DROPPED: [&str; 7] = ["reset", "broken pipe", "aborted", "closed", "was not ready", "end of file", "eof"];
        let cause = causes(error).last().unwrap_or(error).to_string();
        let was_dropped = DROPPED.iter().any(|words| cause.to_lowercase().contains(words));
        if was_dropped { Self::closed() } else { Self::unreachable(cause) }
    }

    pub fn closed() -> Self {
        Self::unreachable("the connection was closed")
    }

    /// The same fault, in a `part` of the broker other than the one that the config names.
    pub fn of(self, part: impl fmt::Display) -> Self {
        Self { cause: format!("{part}: {}", self.cause), ..self }
    }

    pub fn advice(&self) -> &'static str {
        self.advice
    }

    pub fn advising(self, advice: &'static str) -> Self {
        Self { advice, ..self }
    }

    pub fn timed_out() -> Self {
        Self::unreachable(format!("no answer within {} s", READ_TIMEOUT.as_secs()))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. {}.", self.cause.trim_end_matches('.'), self.advice)
    }
}

/// An error and those behind it, outermost first.
pub(crate) fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    iter::successors(Some(error), |&error| error.source())
}

/// Makes a [`Scaler`] of a [`Probe`].
pub(crate) struct Bounded<P> {
    probe: P,
    was_connected: bool,
}

impl<P> Bounded<P> {
    pub fn new(probe: P) -> Self {
        Self { probe, was_connected: false }
    }
}

#[async_trait]
impl<P: Probe> Scaler for Bounded<P> {
    async fn read(&mut self) -> Result<Reading, ReadError> {
        let started = Instant::now();
        let deadline = started + READ_TIMEOUT;
        let attempts = async {
            match self.probe.probe(deadline).await {
                // Servers and proxies close idle connections. That is no outage unless a new one fails too.
                Err(fault) if fault.in_transport && self.was_connected && started.elapsed() < READ_TIMEOUT / 2 => {
                    self.probe.probe(deadline).await
                }
                outcome => outcome,
            }
        };
        let outcome = timeout_at(deadline, attempts).await.unwrap_or_else(|_| Err(Fault::timed_out()));
        self.was_connected = outcome.is_ok();
        outcome.map_err(|fault| ReadError::new(format!("cannot read {}: {fault}", self.probe.place())))
    }

    async fn consumers(&mut self) -> Vec<Consumer> {
        let outcome = timeout(READ_TIMEOUT, self.probe.consumers()).await.unwrap_or_else(|_| Err(Fault::timed_out()));
        outcome.unwrap_or_else(|fault| {
            tracing::debug!("cannot list the consumers of {}: {fault}", self.probe.place());
            Vec::new()
        })
    }

    fn default_poll(&self) -> Duration {
        self.probe.default_poll()
    }

    async fn arrival(&mut self) {
        self.probe.arrival().await
    }

    fn sleeping_poll(&self) -> Duration {
        // After a failure nothing is listening for arrivals.
        if self.was_connected { self.probe.sleeping_poll() } else { self.probe.default_poll() }
    }
}
