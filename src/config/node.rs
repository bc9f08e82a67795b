//! A config as a tree of text in which every value knows its line.

use std::{collections::HashSet, fmt};

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_saphyr::Spanned;

use super::problem::Problem;

/// Counted after aliases are expanded. A pool takes about 25.
const MOST_NODES: usize = 500_000;
const MOST_DEPTH: usize = 32;

#[derive(Clone, Debug)]
pub struct Node {
    pub line: u64,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub enum Value {
    Null,
    /// Every scalar stays text until its field's type is known, so `010` and `no` survive in an `env`.
    Text(String),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    pub line: u64,
    pub node: Node,
}

impl Entry {
    /// Whether this is the key `name`, in any letter case and with `-` for `_`.
    pub fn is(&self, name: &str) -> bool {
        same_name(&self.key, name)
    }
}

pub fn same_name(written: &str, name: &str) -> bool {
    let fold = |byte: u8| if byte == b'-' { b'_' } else { byte.to_ascii_lowercase() };
    written.bytes().map(fold).eq(name.bytes().map(fold))
}

impl Node {
    pub fn from_yaml(text: &str) -> Result<Self, Problem> {
        let text = text.trim_start_matches('\u{feff}');
        let options = serde_saphyr::options! {
            // A snippet would print the line, and the line may hold a password.
            with_snippet: false,
            // Or `password: !x` would be a tag and no password.
            reject_unsupported_tags: true,
            budget: serde_saphyr::budget! {
                max_nodes: MOST_NODES,
                max_events: 2 * MOST_NODES,
                max_depth: MOST_DEPTH,
                max_merge_keys: MOST_NODES,
                enforce_alias_anchor_ratio: false,
            },
        };
        let root = serde_saphyr::from_str_with_options(text, options).map_err(|error| {
            let mut message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
            if message.contains("tag") {
                message = "put quotes around a value that starts with `!`".into();
            }
            Problem::new(format!("not valid YAML: {message}")).at(error.location().map_or(1, |at| at.line()))
        })?;
        Ok(Self::located(root, text))
    }

    fn located(parsed: Spanned<Yaml>, text: &str) -> Self {
        let value = match parsed.value {
            Yaml::Null => Value::Null,
            Yaml::Text(text) => Value::Text(text),
            Yaml::Typed(rendered) => {
                let span = parsed.defined.span();
                let written = span
                    .byte_offset()
                    .zip(span.byte_len())
                    .and_then(|(start, length)| text.get(start as usize..)?.get(..length as usize));
                Value::Text(written.map_or(rendered, str::to_owned))
            }
            Yaml::List(items) => Value::List(items.into_iter().map(|item| Self::located(item, text)).collect()),
            Yaml::Map(entries) => Value::Map(
                entries
                    .into_iter()
                    .map(|(key, node)| Entry {
                        line: key.defined.line(),
                        key: key.value,
                        node: Self::located(node, text),
                    })
                    .collect(),
            ),
        };
        Self { line: parsed.defined.line().max(1), value }
    }

    pub fn entries(&self) -> Result<&[Entry], Problem> {
        match &self.value {
            Value::Map(entries) => Ok(entries),
            Value::Null => Ok(&[]),
            Value::Text(_) | Value::List(_) => Err(Problem::new("expected `key: value` pairs").at(self.line)),
        }
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries().ok()?.iter().find(|entry| entry.is(key))
    }

    /// The line of `key`, or this node's own where the key was left out.
    pub fn line_of(&self, key: &str) -> u64 {
        self.entry(key).map_or(self.line, |entry| entry.line)
    }

    /// A list's items; a single value stands for a list of one.
    pub fn items(&self) -> &[Node] {
        match &self.value {
            Value::List(items) => items,
            Value::Null => &[],
            Value::Text(_) | Value::Map(_) => std::slice::from_ref(self),
        }
    }

    /// The map without the keys that are read separately, each of which may be there only once.
    pub fn without(&self, unwanted: impl Fn(&Entry) -> bool) -> Result<Self, Problem> {
        let (dropped, kept): (Vec<&Entry>, Vec<&Entry>) = self.entries()?.iter().partition(|entry| unwanted(entry));
        let mut names = HashSet::new();
        if let Some(again) = dropped.iter().find(|entry| !names.insert(entry.key.to_lowercase())) {
            return Err(Problem::new(format!("`{}` is given twice", again.key.to_lowercase())).at(again.line));
        }
        Ok(Self { line: self.line, value: Value::Map(kept.into_iter().cloned().collect()) })
    }
}

enum Yaml {
    Null,
    Text(String),
    /// A scalar that YAML took for a number or a boolean.
    Typed(String),
    List(Vec<Spanned<Yaml>>),
    Map(Vec<(Spanned<String>, Spanned<Yaml>)>),
}

impl<'de> Deserialize<'de> for Yaml {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(YamlVisitor)
    }
}

struct YamlVisitor;

macro_rules! visit_typed {
    ($($method:ident: $kind:ty),*) => {$(
        fn $method<E: Error>(self, value: $kind) -> Result<Yaml, E> {
            Ok(Yaml::Typed(value.to_string()))
        }
    )*};
}

impl<'de> Visitor<'de> for YamlVisitor {
    type Value = Yaml;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value, a list or a map")
    }

    visit_typed!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128, visit_f64: f64);

    fn visit_unit<E: Error>(self) -> Result<Yaml, E> {
        Ok(Yaml::Null)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Yaml, E> {
        Ok(Yaml::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Yaml, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Yaml::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Yaml, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose()).collect::<Result<_, _>>().map(Yaml::Map)
    }
}
