//! KEDA's `cpu`, `memory` and `prometheus` triggers, as metrics.

use super::parameters::{Parameter, Parameters, missing};
use crate::adopt::{
    draft::Pool,
    keys::{Keys, Setting, escaped},
    yaml::comma_separated,
};

type Metric = Result<Keys, String>;

const STAND_IN_HEADER: &str = "X-Name-This-Header";
const KIB: f64 = 1024.0;

/// `metric_type` is the trigger's own, in lower case.
pub fn resource(kind: &str, metric_type: Option<String>, given: &mut Parameters<'_>) -> Metric {
    // Older versions had it among the metadata.
    let metric_type = metric_type.or(given.choice("type"));
    let value = given.plain("value")?;
    let value = quantity(&value).filter(|value| *value > 0.0).ok_or("its `value` is not a quantity above zero")?;
    let (target, note) = match (kind, metric_type.as_deref().unwrap_or("utilization")) {
        ("cpu", "utilization") => (
            percentage(value),
            "KEDA's `cpu` percentage was of the pod's request. Here it is of the service's `cpus` limit, or of one core if it has none.",
        ),
        ("cpu", "averagevalue") => (
            percentage(100.0 * value),
            "The `cpu` target is a percentage of one core. If the service has a `cpus` limit, divide the target by it.",
        ),
        (_, "utilization") => (
            percentage(value),
            "KEDA's `memory` percentage was of the pod's request. Here it is of the service's `mem_limit`, which must be set.",
        ),
        (_, "averagevalue") => return Ok(Keys::of_type(kind).with("target", memory(value))),
        _ => return Err("its `metricType` is neither Utilization nor AverageValue".into()),
    };
    given.note(note);
    Ok(Keys::of_type(kind).with("target", target))
}

/// A Kubernetes quantity, in which `m` is a thousandth, `M` a million and `Mi` a power of 1024.
fn quantity(text: &str) -> Option<f64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = &text[number.len()..];
    let power = |units: &[&str]| units.iter().position(|known| *known == unit).map(|power| power as i32);
    let decimal = power(&["n", "u", "m", "", "k", "M", "G", "T"]).map(|power| 1000f64.powi(power - 3));
    let scale = decimal.or(power(&["", "Ki", "Mi", "Gi", "Ti"]).map(|power| KIB.powi(power)))?;
    Some(number.parse::<f64>().ok()? * scale).filter(|value| value.is_finite())
}

fn percentage(hundredths: f64) -> String {
    format!("{}%", (hundredths * 1000.0).round() / 1000.0)
}

fn memory(bytes: f64) -> String {
    match (bytes / KIB).ceil() {
        kib if kib % KIB == 0.0 => format!("{}m", kib / KIB),
        kib => format!("{kib}k"),
    }
}

pub fn prometheus(metric_type: Option<String>, given: &mut Parameters<'_>) -> Metric {
    let is_total = match metric_type.as_deref() {
        None | Some("averagevalue") => true,
        Some("value") => false,
        Some(_) => return Err("its `metricType` is neither AverageValue nor Value".into()),
    };
    let threshold: f64 = given.plain("threshold")?.parse().map_err(|_| "its `threshold` is not a number")?;
    let modes = comma_separated(&given.choice("authModes").unwrap_or_default());
    let uses = |mode: &str| modes.iter().any(|used| used == mode);
    if !modes.iter().all(|mode| ["basic", "bearer", "custom", "tls"].contains(&&**mode)) {
        return Err("Tidegate lacks one of its `authModes`".into());
    }
    let query = given.plain("query")?;
    let keys = Keys::of_type("prometheus")
        .with("url", server(given, uses("basic"))?)
        .with("query", &query)
        .maybe("total", is_total.then_some("true"))
        .with("target", Setting::number(threshold))
        .maybe("token", uses("bearer").then(|| given.required_secret("bearerToken")).transpose()?)
        .maybe("headers", headers(given, uses("custom"))?);
    if given.choice("ignoreNullValues").as_deref() == Some("false") {
        return Ok(keys);
    }
    // `>= 0` drops NaN. Without `on()`, a result that has labels would get the zero as a second series.
    let comment_end = if query.contains('#') { "\n" } else { "" };
    let guarded = keys.clone().with("query", format!("({query}{comment_end}) >= 0 or on() vector(0)"));
    // A scalar is never empty, and takes no `or`.
    Ok(if Pool::accepts("metrics", &guarded).is_ok() { guarded } else { keys })
}

fn server(given: &mut Parameters<'_>, logs_in: bool) -> Result<Setting, String> {
    let url = match given.take("serverAddress").ok_or_else(|| missing("serverAddress"))? {
        Parameter::Plain(url) if !url.contains(['@', '?']) => url,
        secret => {
            if logs_in {
                given.note("Put the login for Prometheus in its URL, as `user:password@`.");
            }
            return Ok(given.concealed(secret, "serverAddress", "http://HOST"));
        }
    };
    if !logs_in {
        return Ok(url.into());
    }
    let (scheme, place) = url.split_once("://").ok_or("its `serverAddress` is not a URL")?;
    let user = given.take("username").ok_or_else(|| missing("username"))?;
    let user = given.hidden_template(user, "username", "unset");
    let password = given.take("password").map(|password| given.hidden_template(password, "password", ""));
    given.note("The login for Prometheus is part of a URL, so percent-encode any `/`, `?`, `#` or `%` in it.");
    Ok(Setting::Template(format!("{}://{user}:{}@{}", escaped(scheme), password.unwrap_or_default(), escaped(place))))
}

fn headers(given: &mut Parameters<'_>, logs_in: bool) -> Result<Option<Setting>, String> {
    let mut headers = Keys::default();
    for pair in comma_separated(&given.plain("customHeaders").unwrap_or_default()) {
        let name = pair.split_once('=').ok_or("its `customHeaders` are not name=value pairs")?.0.trim();
        let value = given.unwritten(name, &format!("the header `{name}` in the trigger"));
        headers = headers.with(name, given.concealed(value, "", "unset"));
    }
    if logs_in {
        let name = match given.take("customAuthHeader").ok_or_else(|| missing("customAuthHeader"))? {
            Parameter::Plain(name) => name,
            known if known.value().is_some_and(|name| name.eq_ignore_ascii_case("authorization")) => {
                "Authorization".into()
            }
            Parameter::Hidden { origin, .. } => {
                given.note(format!("Replace `{STAND_IN_HEADER}` with {origin}."));
                STAND_IN_HEADER.into()
            }
        };
        headers = headers.with(&name, given.required_secret("customAuthValue")?);
    }
    Ok(headers.nested())
}
