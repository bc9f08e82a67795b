//! What is wrong with a config, and where.

use std::{
    fmt,
    path::{Path, PathBuf},
};

/// A config that cannot be used. It never holds a secret.
#[derive(Debug, thiserror::Error)]
#[error("{}{}: {problem}", path.display(), problem.line.filter(|line| *line > 0).map(|line| format!(":{line}")).unwrap_or_default())]
pub struct ConfigError {
    path: PathBuf,
    problem: Box<Problem>,
}

impl ConfigError {
    pub(super) fn new(path: &Path, problem: Problem) -> Self {
        Self { path: path.to_owned(), problem: Box::new(problem) }
    }
}

#[derive(Debug)]
pub struct Problem {
    line: Option<u64>,
    /// From the innermost key outwards.
    keys: Vec<String>,
    cause: Cause,
}

#[derive(Debug)]
enum Cause {
    Unknown { what: &'static str, written: String, valid: Vec<&'static str> },
    Other(String),
}

impl Problem {
    pub fn new(message: impl fmt::Display) -> Self {
        Self { line: None, keys: Vec::new(), cause: Cause::Other(message.to_string()) }
    }

    fn unknown(what: &'static str, written: &str, valid: &[&'static str]) -> Self {
        let cause = Cause::Unknown { what, written: written.to_owned(), valid: valid.to_vec() };
        Self { line: None, keys: Vec::new(), cause }
    }

    /// Sets the line, unless a more exact one is known.
    pub fn at(mut self, line: u64) -> Self {
        self.line.get_or_insert(line);
        self
    }

    pub fn under(mut self, key: &str) -> Self {
        self.keys.push(key.to_owned());
        self
    }

    /// Adds keys that are valid in this map but were read separately.
    pub fn also_valid(mut self, keys: &[&'static str]) -> Self {
        if let (Cause::Unknown { valid, .. }, []) = (&mut self.cause, &self.keys[..]) {
            valid.extend(keys);
        }
        self
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.keys.is_empty() {
            let path: Vec<&str> = self.keys.iter().rev().map(String::as_str).collect();
            write!(f, "{}: ", path.join("."))?;
        }
        match &self.cause {
            Cause::Other(message) => f.write_str(message),
            Cause::Unknown { what, written, valid } => {
                write!(f, "unknown {what} `{written}`")?;
                if let Some(nearest) = crate::nearest(written, valid) {
                    write!(f, "; did you mean `{nearest}`?")?;
                }
                write!(f, " (valid: {})", valid.join(", "))
            }
        }
    }
}

impl std::error::Error for Problem {}

impl serde::de::Error for Problem {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message)
    }

    fn unknown_field(field: &str, expected: &'static [&'static str]) -> Self {
        Self::unknown("key", field, expected)
    }

    fn unknown_variant(variant: &str, expected: &'static [&'static str]) -> Self {
        match tidegate_scalers::SourceConfig::LEFT_OUT.iter().find(|name| name.eq_ignore_ascii_case(variant)) {
            Some(name) => Self::new(format!("this build has no `{name}` source; build it with that Cargo feature")),
            None => Self::unknown("choice", variant, expected),
        }
    }

    fn missing_field(field: &'static str) -> Self {
        Self::new(format!("`{field}` is required"))
    }

    fn duplicate_field(field: &'static str) -> Self {
        Self::new(format!("`{field}` is given twice"))
    }
}
