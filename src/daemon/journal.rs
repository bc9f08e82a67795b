//! One log line for each change, and none for what stays the same.

use jiff::Timestamp;

use super::PoolStatus;
use crate::store::Change;

/// Gives the change of count, if a new one was decided. `acting` is whether it is being carried out.
pub fn log_changes(before: &PoolStatus, after: &PoolStatus, acting: bool) -> Option<Change> {
    let pool = &after.name;
    // While workers come or go one by one toward the same count, there is no new decision.
    let under_way = before.desired == after.desired && before.workers.is_some() && before.workers != before.desired;
    let change = after.workers.zip(after.desired).filter(|(from, to)| from != to && !under_way);
    let change = change.map(|(from, to)| Change { at: Timestamp::now(), from, to, reasons: after.reasons.join("; ") });
    if let Some(Change { from, to, reasons, .. }) = &change {
        let verb = if acting { "scaling" } else { "would scale" };
        tracing::info!(pool, from, to, "{verb} {from} → {to}: {reasons}");
    }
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
    change
}

/// A message whose count moves with each reading, or that names one replica after another, is still the same message.
fn same_but_for_numbers(a: &str, b: &str) -> bool {
    a.chars().filter(|c| !c.is_ascii_digit()).eq(b.chars().filter(|c| !c.is_ascii_digit()))
}
