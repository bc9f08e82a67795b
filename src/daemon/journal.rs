//! One log line for each change, and none for what stays the same.

use jiff::Timestamp;

use super::PoolStatus;
use crate::store::Change;

#[derive(Default)]
pub struct Journal {
    /// The count that the workers are still on their way to.
    under_way: Option<u32>,
}

impl Journal {
    /// Logs and gives the change of count, if a new one was decided.
    pub fn decision(&mut self, status: &PoolStatus, dry_run: bool) -> Option<Change> {
        let (from, to) = status.workers.zip(status.desired)?;
        let before = std::mem::replace(&mut self.under_way, (from != to).then_some(to));
        self.under_way.filter(|_| self.under_way != before)?;
        let (verb, reasons) = (if dry_run { "would scale" } else { "scaling" }, status.reasons.join("; "));
        tracing::info!(pool = status.name, from, to, "{verb} {from} → {to}: {reasons}");
        Some(Change { at: Timestamp::now(), from, to, reasons })
    }
}

pub fn log_troubles(before: &PoolStatus, after: &PoolStatus) {
    let pool = &after.name;
    match &after.error {
        Some(error) if before.error.as_ref().is_some_and(|old| same_but_for_numbers(old, error)) => {}
        None if before.error.is_none() => {}
        Some(error) => tracing::error!(pool, "{error}"),
        None => tracing::info!(pool, "recovered"),
    }
    for warning in
        after.warnings.iter().filter(|warning| !before.warnings.iter().any(|old| same_but_for_numbers(old, warning)))
    {
        tracing::warn!(pool, "{warning}");
    }
}

/// A message whose count moves with each reading, or that names one replica after another, is still the same message.
fn same_but_for_numbers(a: &str, b: &str) -> bool {
    a.chars().filter(|c| !c.is_ascii_digit()).eq(b.chars().filter(|c| !c.is_ascii_digit()))
}
