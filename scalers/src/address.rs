//! URLs from the config. They may hold passwords, so no error quotes one.

use url::{Position, Url};

use crate::InvalidSource;

/// Parses the URL that `key` gives. It must have a host and one of `schemes`.
pub(crate) fn parse(key: &'static str, text: &str, schemes: &[&str]) -> Result<Url, InvalidSource> {
    const ESCAPE: &str = "in a password or a path, write @ as %40, / as %2F, ? as %3F and # as %23";
    let invalid = |problem: String| InvalidSource::new(key, format!("`{key}` {problem}"));

    let starts: Vec<_> = schemes.iter().map(|scheme| format!("{scheme}://")).collect();
    if !starts.iter().any(|start| text.trim_start().to_ascii_lowercase().starts_with(start)) {
        return Err(invalid(format!("must start with {}", starts.join(" or "))));
    }
    let hint = if text.contains('@') { format!("; {ESCAPE}") } else { String::new() };
    let url = Url::parse(text).map_err(|error| invalid(format!("is not a valid URL ({error}){hint}")))?;
    if url.host_str().is_none_or(str::is_empty) {
        return Err(invalid("has no host".into()));
    }
    // In `redis://me:12/34@cache`, the start of the password would pass for a port, and be logged as one.
    if url[Position::BeforePath..].contains('@') {
        return Err(invalid(format!("has an @ after its host; {ESCAPE}")));
    }
    Ok(url)
}

/// Parses an `http` or `https` URL.
pub(crate) fn parse_http(key: &'static str, text: &str) -> Result<Url, InvalidSource> {
    parse(key, text, &["http", "https"])
}

/// The only part of an HTTP URL that is safe to show.
pub(crate) fn host_and_port(url: &Url) -> String {
    format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default())
}
