//! A pool's Prometheus queries, read in the background so that a slow server delays no decision.

use std::{sync::Arc, time::Duration};

use tidegate_scalers::{Prometheus, ReadError};
use tokio::{sync::watch, task::JoinSet};

use super::board::Slot;
use crate::engine::Policy;

/// Scrapes come less often still.
const USUAL_PERIOD: Duration = Duration::from_secs(5);

type Latest = watch::Receiver<Option<Result<f64, ReadError>>>;

pub struct Queries {
    /// In the order of the policy's metrics. `None` for one that is no query.
    latest: Vec<Option<Latest>>,
    _readers: JoinSet<()>,
}

impl Queries {
    /// Each new result calls the pool at `slot` to a turn.
    pub fn start(policy: &Policy, period: Option<Duration>, slot: &Arc<Slot>) -> Self {
        let mut readers = JoinSet::new();
        let mut follow = |reader: Prometheus| {
            let ((sender, latest), slot) = (watch::channel(None), slot.clone());
            readers.spawn(async move {
                loop {
                    let result = Some(reader.read().await);
                    if sender.send_replace(result.clone()) != result {
                        slot.orders.notify_one();
                    }
                    tokio::time::sleep(period.unwrap_or(USUAL_PERIOD)).await;
                }
            });
            latest
        };
        let latest = policy.metrics.iter().map(|metric| Some(follow(metric.prometheus()?.reader().ok()?))).collect();
        Self { latest, _readers: readers }
    }

    pub async fn first_results(&mut self) {
        for latest in self.latest.iter_mut().flatten() {
            let _ = latest.wait_for(Option::is_some).await;
        }
    }

    /// The latest values, and why any is missing.
    pub fn read(&self) -> (Vec<Option<f64>>, Vec<String>) {
        let results = Vec::from_iter(self.latest.iter().map(|latest| latest.as_ref()?.borrow().clone()));
        let errors =
            results.iter().flatten().filter_map(|result| result.as_ref().err().map(ToString::to_string)).collect();
        (results.into_iter().map(|result| result?.ok()).collect(), errors)
    }
}
