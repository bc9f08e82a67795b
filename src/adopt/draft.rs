//! A config on its way to being written, with its comments.

use std::{collections::BTreeMap, fmt, path::Path};

use crate::config::Config;

const LONGEST_POOL_NAME: usize = 59;

/// Keys in the order of writing.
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
        value.into_iter().fold(self, |keys, value| keys.with(key, value))
    }

    /// Sets a key, in place of any value that it had.
    pub fn explained(mut self, key: &str, value: impl Into<Setting>, comment: &'static str) -> Self {
        self.0.retain(|(other, ..)| other != key);
        self.0.push((key.to_owned(), value.into(), comment));
        self
    }

    /// These keys as one value, if there are any.
    pub fn nested(self) -> Option<Setting> {
        (!self.0.is_empty()).then_some(Setting::Map(self))
    }

    fn lines(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(key, value, comment)| match *comment {
            "" => format!("{key}: {value}"),
            _ => format!("{:<17} # {comment}", format!("{key}: {value}")),
        })
    }
}

/// A pool that scales a Compose service.
#[derive(Default)]
pub struct Pool {
    pub service: String,
    /// The target's other keys.
    pub target: Keys,
    pub sources: Vec<Keys>,
    pub metrics: Vec<Keys>,
    pub schedules: Vec<Keys>,
    pub policy: Keys,
    /// What the reader should know about this pool.
    pub notes: Vec<String>,
    /// The variables that it refers to, and what each must hold.
    pub variables: BTreeMap<String, String>,
}

impl Pool {
    pub fn add_source(&mut self, source: Keys) {
        if !self.sources.contains(&source) {
            self.sources.push(source);
        }
    }

    /// Whether the loader takes `entry` as one of a pool's `metrics` or `schedules`.
    pub fn accepts(key: &str, entry: &Keys) -> Result<(), String> {
        let mut lines = section(key, std::slice::from_ref(entry));
        lines.extend(["target: { type: compose, service: any }".into(), "max: 1".into()]);
        load("any", &lines)
    }

    fn lines(&self) -> Vec<String> {
        let mut target = Keys::of_type("compose").with("service", &self.service);
        target.0.extend(self.target.0.clone());
        let mut lines = Vec::from_iter(self.notes.iter().map(|note| comment(note)));
        lines.extend(section("source", &self.sources));
        lines.push(format!("target: {}", Setting::Map(target)));
        lines.extend(self.policy.lines());
        lines.extend(section("metrics", &self.metrics));
        lines.extend(section("schedules", &self.schedules));
        lines
    }
}

/// A key that holds one map, or a list of them.
fn section(key: &str, entries: &[Keys]) -> Vec<String> {
    let lead = |index| match (entries.len(), index) {
        (1, _) => "  ",
        (_, 0) => "  - ",
        _ => "    ",
    };
    let lines = entries.iter().flat_map(|entry| entry.lines().enumerate());
    let heading = (!entries.is_empty()).then(|| format!("{key}:"));
    heading.into_iter().chain(lines.map(|(index, line)| format!("{}{line}", lead(index)))).collect()
}

fn block(name: &str, lines: &[String]) -> String {
    format!("  {}:\n    {}\n", quoted(name), lines.join("\n    "))
}

/// What the loader says of a pool, without the place.
fn load(name: &str, lines: &[String]) -> Result<(), String> {
    Config::parse(&format!("pools:\n{}", block(name, lines)), Path::new("")).map(drop).map_err(|error| {
        let located = error.to_string();
        located.split_once(&format!("pools.{name}.")).map_or(&*located, |(_, cause)| cause).to_owned()
    })
}

#[derive(Default)]
pub struct Draft {
    pub pools: BTreeMap<String, Pool>,
    /// What became no pool, and why.
    pub left_out: Vec<String>,
}

impl Draft {
    /// Keeps the pool only if the loader accepts it, so that what is written always loads.
    pub fn add(&mut self, wanted_name: &str, pool: Pool) {
        let name = self.free_name(wanted_name);
        let problem = match self.pools.iter().find(|(_, other)| other.service == pool.service) {
            Some((other, _)) => Some(format!("the pool `{other}` already scales a service named `{}`", pool.service)),
            None => load(&name, &pool.lines()).err(),
        };
        match problem {
            Some(problem) => self.left_out.push(format!("{wanted_name}: {problem}")),
            None => drop(self.pools.insert(name, pool)),
        }
    }

    fn free_name(&self, wanted: &str) -> String {
        let name = wanted.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "-");
        let name = String::from_iter(name.trim_start_matches(['.', '_', '-']).chars().take(LONGEST_POOL_NAME));
        let numbered = (1..).map(|n| if n == 1 { name.clone() } else { format!("{name}-{n}") });
        numbered.into_iter().find(|name| !self.pools.contains_key(name)).unwrap_or_default()
    }

    pub fn variables(&self) -> BTreeMap<&String, &String> {
        self.pools.values().flat_map(|pool| &pool.variables).collect()
    }

    pub fn yaml(&self, heading: &str) -> String {
        let mut head = Vec::from_iter(heading.lines().map(comment));
        head.extend(self.variables().iter().map(|(name, what)| comment(&format!("Set {name} to {what}."))));
        head.extend(self.left_out.iter().map(|what| comment(&format!("Left out: {what}"))));
        let pools = Vec::from_iter(self.pools.iter().map(|(name, pool)| block(name, &pool.lines())));
        format!("{}\npools:\n{}", head.join("\n"), pools.join("\n"))
    }

    /// All that the comments say, for the terminal.
    pub fn report(&self) -> String {
        let mut lines = Vec::new();
        let mut section = |title: &str, points: Vec<String>| {
            lines.extend((!points.is_empty()).then(|| format!("{title}:")));
            lines.extend(points.iter().map(|point| format!("  - {}", one_line(point))));
        };
        for (name, pool) in &self.pools {
            section(&format!("Pool {name}"), pool.notes.clone());
        }
        section("Left out", self.left_out.clone());
        section("Variables to set", self.variables().iter().map(|(name, what)| format!("{name}: {what}")).collect());
        lines.join("\n")
    }
}

pub fn variable_name(parts: &[&str]) -> String {
    let name = parts.join("_").to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if name.starts_with(|c: char| c.is_ascii_digit()) { format!("_{name}") } else { name }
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

fn comment(text: &str) -> String {
    format!("# {}", one_line(text))
}

fn one_line(text: &str) -> String {
    text.replace(|c: char| c.is_control() || c.is_whitespace(), " ")
}
