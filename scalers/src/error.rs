/// Why a reading failed. The text names the cause and what to do, and holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ReadError(pub String);

/// A source's settings cannot work, whatever the broker's state.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem}")]
pub struct InvalidSource {
    /// The config key at fault.
    pub key: &'static str,
    /// What is wrong with it. It holds no secret.
    pub problem: String,
}
