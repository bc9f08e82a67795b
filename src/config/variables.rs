//! `${VAR}`, `${VAR:-default}` and `$$` in values.

use super::problem::Problem;

/// Looks up an environment variable.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

pub fn expand(text: &str, variables: Variables<'_>) -> Result<String, Problem> {
    let mut expanded = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('$') {
        expanded.push_str(before);
        rest = match after.strip_prefix('{') {
            Some(reference) => {
                let (reference, after) = reference.split_once('}').ok_or_else(malformed)?;
                expanded.push_str(&resolve(reference, variables)?);
                after
            }
            None => {
                expanded.push('$');
                after.strip_prefix('$').unwrap_or(after)
            }
        };
    }
    Ok(expanded + rest)
}

fn resolve(reference: &str, variables: Variables<'_>) -> Result<String, Problem> {
    let (name, default) = reference.split_once(":-").map_or((reference, None), |(name, default)| (name, Some(default)));
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_name || default.is_some_and(|default| default.contains("${")) {
        return Err(malformed());
    }
    match (variables(name), default) {
        (Some(value), Some(default)) if value.is_empty() => Ok(default.to_owned()),
        (Some(value), _) => Ok(value),
        (None, Some(default)) => Ok(default.to_owned()),
        (None, None) => Err(Problem::new(format!(
            "the variable {name} is not set; set it, or give a default with ${{{name}:-default}}"
        ))),
    }
}

fn malformed() -> Problem {
    Problem::new("a `${` must start ${NAME} or ${NAME:-default}, not nested; write `$$` for a literal `$`")
}
