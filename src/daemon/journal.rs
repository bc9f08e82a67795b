//! One log line for each change, and none for what stays the same.

use super::PoolStatus;

pub fn log_changes(before: &PoolStatus, after: &PoolStatus, dry_run: bool) {
    let pool = &after.name;
    if let (Some(from), Some(to)) = (after.workers, after.desired)
        && from != to
        && (before.desired, before.workers) != (after.desired, after.workers)
    {
        let verb = if dry_run { "would scale" } else { "scaling" };
        tracing::info!(pool, from, to, "{verb} {from} → {to}: {}", after.reasons.join("; "));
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
}

/// A message whose count moves with each reading, or that names one replica after another, is still the same message.
fn same_but_for_numbers(a: &str, b: &str) -> bool {
    a.chars().filter(|c| !c.is_ascii_digit()).eq(b.chars().filter(|c| !c.is_ascii_digit()))
}
