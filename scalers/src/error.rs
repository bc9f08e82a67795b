use regex::Regex;

/// Why a reading failed. The text names the cause and what to do, and holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ReadError(pub String);

impl ReadError {
    /// An error with this text. Keep it the same for as long as the cause is: it is logged when it changes.
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }
}

/// A source's settings cannot work, whatever the broker's state.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem}")]
pub struct InvalidSource {
    /// The config key at fault.
    pub key: &'static str,
    /// What is wrong with it. It holds no secret.
    pub problem: String,
}

impl InvalidSource {
    pub(crate) fn new(key: &'static str, problem: impl Into<String>) -> Self {
        Self { key, problem: problem.into() }
    }
}

/// The name that `key` gives. An empty one is usually a variable that was left blank.
pub(crate) fn named(key: &'static str, name: &str) -> Result<String, InvalidSource> {
    if name.is_empty() {
        return Err(InvalidSource::new(key, format!("`{key}` is empty; give a name")));
    }
    Ok(name.to_owned())
}

/// The regular expression that `key` gives.
pub(crate) fn pattern(key: &'static str, text: &str) -> Result<Regex, InvalidSource> {
    Regex::new(&named(key, text)?).map_err(|error| {
        // The lines before the last draw the pattern and a caret.
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        InvalidSource::new(key, format!("`{key}` is not a regular expression: {cause}"))
    })
}
