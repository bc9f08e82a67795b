//! A ScaledObject's or a ScaledJob's bounds and timers, as a pool's keys.

use serde_json::Value;

use crate::adopt::{
    keys::{Keys, Setting},
    yaml::{entries, items, text},
};

const KEDA_MAX: u64 = 100;

pub fn take_max(spec: &mut Value) -> u64 {
    take_number(spec, "/maxReplicaCount").unwrap_or(KEDA_MAX)
}

/// A ScaledJob's history limits, as the target's keys. `warm` counts jobs that failed and jobs that went well apart.
pub fn take_history(spec: &mut Value) -> Keys {
    let limits = ["/successfulJobsHistoryLimit", "/failedJobsHistoryLimit"].map(|limit| take_number(spec, limit));
    Keys::default().maybe("warm", limits.into_iter().flatten().max().map(Setting::number))
}

/// Takes what it can carry over out of `spec`, and adds it to `keys`.
pub fn take(keys: Keys, spec: &mut Value, max: u64, activation: Option<u64>) -> Keys {
    let min = take_number(spec, "/minReplicaCount").unwrap_or(0);
    // KEDA rests at the idle count, and Tidegate has no second floor for busy times.
    let min = match number(spec, "/idleReplicaCount") {
        Some(idle) if idle < min => {
            // The minimum goes back, to be listed as not carried over.
            spec["minReplicaCount"] = min.into();
            spec["idleReplicaCount"] = Value::Null;
            idle
        }
        _ => min,
    };
    let fallback = match spec["fallback"]["behavior"].as_str() {
        None | Some("static") => {
            take_number(spec, "/fallback/replicas").map(|count| Setting::number(count.min(max).max(min)))
        }
        Some("currentReplicas") => Some("hold".into()),
        Some(_) => None,
    };
    if fallback.is_some() {
        spec["fallback"] = serde_json::json!({ "failureThreshold": spec["fallback"]["failureThreshold"] });
    }
    keys.maybe("min", (min > 0).then(|| Setting::number(min)))
        .with("max", Setting::number(max))
        .maybe("activation", activation.filter(|level| *level > 0).map(Setting::number))
        .maybe("cooldown", take_number(spec, "/cooldownPeriod").map(seconds))
        .maybe("poll", take_number(spec, "/pollingInterval").filter(|interval| *interval > 0).map(seconds))
        .maybe("fallback", fallback)
        .maybe("scale_in", pacing(spec, "scaleDown"))
        .maybe("scale_out", pacing(spec, "scaleUp"))
}

fn pacing(spec: &mut Value, direction: &str) -> Option<Setting> {
    let rules = spec.pointer_mut(&format!("/advanced/horizontalPodAutoscalerConfig/behavior/{direction}"))?;
    let limit = match items(&rules["policies"]) {
        [only] if rules["selectPolicy"] != "Disabled" => limit(only),
        _ => None,
    };
    if limit.is_some() {
        (rules["policies"], rules["selectPolicy"]) = (Value::Null, Value::Null);
    }
    let tolerance =
        rules.get_mut("tolerance").filter(|share| text(share).is_some_and(|text| text.parse::<f64>().is_ok()));
    let tolerance = tolerance.and_then(|share| text(&share.take()));
    let window = take_number(rules, "/stabilizationWindowSeconds").map(seconds);
    Keys::default().maybe("window", window).maybe("limit", limit).maybe("tolerance", tolerance).nested()
}

fn limit(policy: &Value) -> Option<String> {
    let unit = if policy["type"] == "Percent" { "%" } else { "" };
    Some(format!("{}{unit}/{}s", number(policy, "/value")?, number(policy, "/periodSeconds")?))
}

fn seconds(count: u64) -> String {
    format!("{count}s")
}

fn number(object: &Value, pointer: &str) -> Option<u64> {
    text(object.pointer(pointer)?)?.parse().ok()
}

fn take_number(object: &mut Value, pointer: &str) -> Option<u64> {
    let number = number(object, pointer)?;
    object.pointer_mut(pointer)?.take();
    Some(number)
}

/// The paths of the values that are still there.
pub fn untaken(value: &Value, path: &str) -> Vec<String> {
    match value {
        Value::Null => Vec::new(),
        Value::Object(_) => entries(value).flat_map(|(key, inner)| untaken(inner, &format!("{path}.{key}"))).collect(),
        _ => vec![path.to_owned()],
    }
}
