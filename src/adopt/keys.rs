//! Settings, written as YAML that the loader reads back as the same text.

use std::fmt;

/// Keys in the order of writing, each with its value and its comment.
#[derive(Clone, Default, PartialEq)]
pub struct Keys(Vec<(String, Setting, &'static str)>);

#[derive(Clone, PartialEq)]
pub enum Setting {
    /// Text in which `${…}` is a reference.
    Template(String),
    List(Vec<String>),
    Map(Keys),
}

impl<T: AsRef<str>> From<T> for Setting {
    fn from(literal: T) -> Self {
        Self::Template(escaped(literal.as_ref()))
    }
}

impl Setting {
    pub fn number(number: impl fmt::Display) -> Self {
        Self::Template(number.to_string())
    }

    pub fn list(literals: &[String]) -> Self {
        Self::List(literals.iter().map(|literal| escaped(literal)).collect())
    }

    /// With a default, so that the config can be checked before its variables are set.
    pub fn variable(name: &str, default: &str) -> Self {
        Self::Template(format!("${{{name}:-{default}}}"))
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Template(text) => f.write_str(&quoted(text)),
            Self::List(items) => write!(f, "[{}]", Vec::from_iter(items.iter().map(|item| quoted(item))).join(", ")),
            Self::Map(keys) => {
                let pairs = keys.0.iter().map(|(key, value, _)| format!("{}: {value}", quoted(key)));
                write!(f, "{{ {} }}", Vec::from_iter(pairs).join(", "))
            }
        }
    }
}

impl Keys {
    pub fn of_type(kind: &str) -> Self {
        Self::default().with("type", kind)
    }

    pub fn with(self, key: &str, value: impl Into<Setting>) -> Self {
        self.explained(key, value, "")
    }

    pub fn maybe(self, key: &str, value: Option<impl Into<Setting>>) -> Self {
        match value {
            Some(value) => self.with(key, value),
            None => self,
        }
    }

    /// Sets a key, in place of any value that it had.
    pub fn explained(mut self, key: &str, value: impl Into<Setting>, comment: &'static str) -> Self {
        self.0.retain(|(other, ..)| other != key);
        self.0.push((key.to_owned(), value.into(), comment));
        self
    }

    pub fn and(mut self, more: &Self) -> Self {
        self.0.extend_from_slice(&more.0);
        self
    }

    /// These keys as one value, if there are any.
    pub fn nested(self) -> Option<Setting> {
        (!self.0.is_empty()).then_some(Setting::Map(self))
    }

    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(key, value, comment)| match *comment {
            "" => format!("{key}: {value}"),
            _ => format!("{:<17} # {comment}", format!("{key}: {value}")),
        })
    }
}

pub fn escaped(literal: &str) -> String {
    literal.replace('$', "$$")
}

/// A YAML scalar that stays this text, also inside `{ }`.
pub fn quoted(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-/%".contains(c))
        && !text.eq_ignore_ascii_case("null");
    if is_plain { text.to_owned() } else { serde_json::Value::from(text).to_string() }
}
