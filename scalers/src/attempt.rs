//! One attempt to connect, whose outcome every source that needs the connection shares.

use std::{sync::Arc, time::Duration};

use futures::future::{BoxFuture, FutureExt, Shared};
use tokio::time::{Instant, timeout};

use crate::{READ_TIMEOUT, probe::Fault};

/// A failure is every source's answer for this long, so that a thousand pools do not each try a broker that is down.
const RETRY_AFTER: Duration = Duration::from_millis(250);

/// A failure has its time.
type Outcome<T> = Result<Arc<T>, (Fault, Instant)>;

pub(crate) struct Attempt<T>(Shared<BoxFuture<'static, Outcome<T>>>);

impl<T: Send + Sync + 'static> Attempt<T> {
    /// It runs as a task, so that it ends on time though every reading that waited for it has given up.
    pub fn start(connect: impl Future<Output = Result<Arc<T>, Fault>> + Send + 'static) -> Self {
        let task = tokio::spawn(async {
            let outcome = timeout(READ_TIMEOUT, connect).await.unwrap_or_else(|_| Err(Fault::timed_out()));
            outcome.map_err(|fault| (fault, Instant::now()))
        });
        let panicked = |_| Err((Fault::unreachable("the client failed"), Instant::now()));
        Self(task.map(move |joined| joined.unwrap_or_else(panicked)).boxed().shared())
    }

    /// Whether it is time for a new one.
    pub fn is_spent(&self, is_usable: impl FnOnce(&T) -> bool) -> bool {
        match self.0.clone().now_or_never() {
            Some(Ok(connection)) => !is_usable(&connection),
            Some(Err((_, failed_at))) => failed_at.elapsed() >= RETRY_AFTER,
            None => false,
        }
    }

    pub fn connection(&self) -> impl Future<Output = Result<Arc<T>, Fault>> + use<T> {
        self.0.clone().map(|outcome| outcome.map_err(|(fault, _)| fault))
    }
}
