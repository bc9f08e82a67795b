//! Other tools' YAML, read within limits.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use serde_json::Value;

use super::Unusable;

const LARGEST_FILE: u64 = 8 << 20;
/// Counted after aliases are expanded.
const MOST_NODES: usize = 500_000;
const MOST_DOCUMENTS: usize = 10_000;

/// The text of a file, or for `-` of the standard input.
pub fn read(path: &Path) -> Result<String, Unusable> {
    let unreadable = |error: io::Error| {
        let advice = if error.kind() == io::ErrorKind::InvalidData { "; save it as UTF-8" } else { "" };
        Unusable::file(path, format!("cannot be read: {error}{advice}"))
    };
    let input: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path).map_err(unreadable)?) };
    let text = crate::config::read_bounded(input, LARGEST_FILE);
    Ok(text.map_err(unreadable)?.trim_start_matches('\u{feff}').to_owned())
}

pub fn documents(path: &Path) -> Result<Vec<Value>, Unusable> {
    let options = serde_saphyr::options! {
        // A snippet would print the line, and the line may hold a password.
        with_snippet: false,
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        budget: serde_saphyr::budget! {
            max_nodes: MOST_NODES,
            max_events: 2 * MOST_NODES,
            max_documents: MOST_DOCUMENTS,
            enforce_alias_anchor_ratio: false,
        },
    };
    let text = read(path)?;
    serde_saphyr::from_str_multiple_with_options(&text, options).map_err(|error| {
        let advice = if text.contains("{{") { "; if it is a template, render it first" } else { "" };
        let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
        Unusable::file(path, format!("not valid YAML: {message}{advice}"))
    })
}

/// A scalar that is not blank, whether or not it was quoted.
pub fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// A list's items; a single value stands for a list of one.
pub fn items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        _ => std::slice::from_ref(value),
    }
}

pub fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

pub fn comma_separated(text: &str) -> Vec<String> {
    text.split(',').map(str::trim).filter(|part| !part.is_empty()).map(str::to_owned).collect()
}
