//! Compose's variables: where they come from, and how they expand.

use std::{collections::BTreeMap, path::Path};

use crate::adopt::{Unusable, yaml};

/// A longer value is no address or name, and is not expanded.
const LONGEST_VALUE: usize = 2048;

pub type Variables = BTreeMap<String, String>;

/// A fresh clone often lacks these files, so a missing one is empty.
pub fn read_env_file(path: &Path) -> Result<Variables, Unusable> {
    let text = if path.is_file() { yaml::read(path)? } else { String::new() };
    let pairs = text.lines().filter_map(|line| line.trim().trim_start_matches("export ").split_once('='));
    let unquoted = |value: &str| value.split(" #").next().unwrap_or(value).trim().trim_matches(['"', '\'']).to_owned();
    let pairs = pairs.filter(|(name, _)| !name.starts_with('#'));
    Ok(pairs.map(|(name, value)| (name.trim().to_owned(), unquoted(value))).collect())
}

pub fn is_secret(name: &str) -> bool {
    ["PASS", "PWD", "SECRET", "TOKEN", "KEY", "AUTH"].iter().any(|part| name.to_uppercase().contains(part))
}

/// Expands variables as Compose does, but leaves a secret or unknown one as `${NAME}`.
pub fn interpolate(text: &str, variables: &Variables) -> String {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('$').filter(|_| expanded.len() < LONGEST_VALUE) {
        expanded.push_str(before);
        let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let braced = after.strip_prefix('{').and_then(|inner| inner.split_once('}'));
        let (reference, next) = braced.unwrap_or(after.split_at(after.find(|c| !is_name(c)).unwrap_or(after.len())));
        let (name, modifier) = reference.split_at(reference.find(|c| !is_name(c)).unwrap_or(reference.len()));
        let default = modifier.trim_start_matches(':').strip_prefix('-');
        let value = variables.get(name).map(String::as_str).filter(|value| !value.is_empty()).or(default);
        match value.filter(|value| !is_secret(name) && value.len() <= LONGEST_VALUE) {
            _ if name.is_empty() => expanded.push('$'),
            Some(value) => expanded.push_str(value),
            None => expanded.push_str(&format!("${{{name}}}")),
        }
        rest = if reference.is_empty() { next.strip_prefix('$').unwrap_or(next) } else { next };
    }
    expanded + rest
}
