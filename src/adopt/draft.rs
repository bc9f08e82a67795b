//! A config on its way to being written, with its comments.

use std::{collections::BTreeMap, path::Path};

use super::keys::{Keys, Setting, quoted};
use crate::config::Config;

const LONGEST_POOL_NAME: usize = 59;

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
        let target = Keys::of_type("compose").with("service", &self.service).and(&self.target);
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
        let mut numbered = (1..).map(|n| if n == 1 { name.clone() } else { format!("{name}-{n}") });
        numbered.find(|name| !self.pools.contains_key(name)).unwrap_or_default()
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

fn comment(text: &str) -> String {
    format!("# {}", one_line(text))
}

fn one_line(text: &str) -> String {
    text.replace(|c: char| c.is_control() || c.is_whitespace(), " ")
}
