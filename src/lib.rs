//! Tidegate keeps a promise of the form "no message waits longer than 30 seconds" with the fewest
//! workers that can keep it, and with none when there is no work.
//!
//! Data goes one way: a [`scalers::Scaler`] reads a queue, the [`engine`] decides a count, and a
//! [`targets::Target`] moves the workers toward it. The [`daemon`] runs that loop for each pool.
#![warn(missing_docs)]

mod adopt;
pub mod calendar;
pub mod cli;
pub mod config;
pub mod daemon;
mod demo;
pub mod engine;
mod http;
pub mod sim;
mod store;
pub mod targets;
pub mod units;

pub use tidegate_scalers as scalers;

/// A setting that cannot work.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{key}: {problem}")]
pub struct InvalidSetting {
    /// The config key at fault.
    pub key: &'static str,
    /// What is wrong with it.
    pub problem: String,
    /// The list, and the place in it, of the map that holds the key.
    pub within: Option<(&'static str, usize)>,
}

impl InvalidSetting {
    fn new(key: &'static str, problem: impl std::fmt::Display) -> Self {
        Self { key, problem: problem.to_string(), within: None }
    }

    fn unless(valid: bool, key: &'static str, problem: impl std::fmt::Display) -> Result<(), Self> {
        if valid { Ok(()) } else { Err(Self::new(key, problem)) }
    }

    fn within(self, list: &'static str, index: usize) -> Self {
        Self { within: Some((list, index)), ..self }
    }
}

/// A short name for some text, the same in every release, from which the text cannot be read back.
fn fingerprint(text: &str) -> String {
    use sha2::Digest;
    sha2::Sha256::digest(text)[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The name that `written` was most likely meant to be.
fn nearest<T: AsRef<str>>(written: &str, names: impl IntoIterator<Item = T>) -> Option<T> {
    let scored = |name: T| (strsim::jaro_winkler(&written.to_lowercase(), &name.as_ref().to_lowercase()), name);
    names
        .into_iter()
        .map(scored)
        .filter(|(score, _)| *score >= 0.7)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|best| best.1)
}

/// An error and those behind it, outermost first. Unlike `source`, it does not pass over one that an `io::Error` wraps.
fn causes<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |&cause| {
        let wrapped = cause
            .downcast_ref()
            .and_then(std::io::Error::get_ref)
            .filter(|inner| inner.is::<std::io::Error>() || inner.is::<rustls::Error>());
        wrapped.map(|inner| inner as _).or(cause.source())
    })
}

/// A panic in one pool must not take the others' shared state with it.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
