//! Counts that come as fractions or as text.

/// A number of 0 or more, rounded up.
pub(crate) fn of(number: f64) -> Option<u64> {
    (number.is_finite() && number >= 0.0).then(|| number.ceil() as u64)
}

pub(crate) fn parse(text: &str) -> Option<u64> {
    of(text.trim().parse().ok()?)
}
