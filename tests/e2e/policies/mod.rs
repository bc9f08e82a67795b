//! Schedules, the forecast, metrics, jobs and budgets, through the binary.

mod budgets;
mod clock;
mod jobs;
mod metrics;
mod simulated;

use testkit::{Tidegate, eventually};

/// Waits until `tidegate explain` says `phrase`, and returns all that it says.
async fn explains(tidegate: &Tidegate, pool: &str, phrase: &str) -> String {
    let said = async || Some(tidegate.call(&["explain", pool]).await.stdout).filter(|text| text.contains(phrase));
    eventually(&format!("`explain` to say {phrase:?}"), said).await
}
