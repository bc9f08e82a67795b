//! `import keda`: ScaledObjects and ScaledJobs as pools, with a list of all that was not carried over.

mod metrics;
mod objects;
mod parameters;
mod policy;
mod triggers;

use std::path::PathBuf;

use serde_json::Value;

use self::{objects::Objects, parameters::Parameters};
use super::{
    Unusable,
    draft::{Draft, Pool},
    keys::{Keys, Setting},
    yaml::{entries, items, text},
};

const HEADING: &str = "\
Imported from KEDA. Each pool scales the Compose service that has its workload's name.
Host names are still the cluster's. `tidegate check` tries them.";
const LATENCY: &str = "how long a message may wait; it replaces KEDA's target per replica";
const SCALED: [&str; 2] = ["ScaledObject", "ScaledJob"];
const MOST_SCALED_OBJECTS: usize = 1000;
const TARGETS: [&str; 9] = [
    "lagThreshold",
    "value",
    "queueLength",
    "listLength",
    "pendingEntriesCount",
    "streamLength",
    "lagCount",
    "targetQueryValue",
    "targetValue",
];
const ACTIVATIONS: [&str; 7] = [
    "activationLagThreshold",
    "activationValue",
    "activationQueueLength",
    "activationListLength",
    "activationLagCount",
    "activationTargetQueryValue",
    "activationTargetValue",
];

/// Returns the config, and the report for the terminal.
pub fn import(files: &[PathBuf]) -> Result<(String, String), Unusable> {
    let objects = Objects::read(files)?;
    if objects.all.iter().filter(|object| SCALED.contains(&objects::kind(object))).count() > MOST_SCALED_OBJECTS {
        return Err(Unusable(format!(
            "the limit is {MOST_SCALED_OBJECTS} ScaledObjects and ScaledJobs; import them in parts"
        )));
    }
    let mut draft = Draft::default();
    for object in &objects.all {
        let name = objects::name(object);
        match objects::kind(object) {
            kind if SCALED.contains(&kind) => match pool(object, &objects) {
                Ok(pool) => draft.add(&name, pool),
                Err(why) => draft.left_out.push(format!("{name}: {why}")),
            },
            "TriggerAuthentication" | "ClusterTriggerAuthentication" | "Secret" | "ConfigMap" => {}
            "" => draft.left_out.push("a document with no `kind`".into()),
            kind => draft.left_out.push(format!("{name}: a {kind}")),
        }
    }
    if draft.pools.is_empty() {
        let report = draft.report();
        return Err(Unusable(
            format!("the files hold no ScaledObject or ScaledJob that can be a pool\n{report}").trim_end().into(),
        ));
    }
    Ok((draft.yaml(HEADING), draft.report()))
}

/// What a pool's triggers are read with.
struct Workload<'a> {
    scaled: &'a Value,
    objects: &'a Objects,
    is_job: bool,
    max: u64,
}

/// The numbers of a trigger that became a source.
struct Levels {
    activation: u64,
    /// In a ScaledJob, the messages for which one job starts.
    batch: Option<u64>,
}

fn pool(scaled: &Value, objects: &Objects) -> Result<Pool, String> {
    let mut pool = Pool::default();
    let mut spec = Value::from_iter(entries(&scaled["spec"]).map(|(key, value)| (key.clone(), value.clone())));
    let target = spec["scaleTargetRef"].take();
    pool.service = text(&target["name"]).or(text(&target["deploymentName"])).unwrap_or_else(|| objects::name(scaled));

    let (is_job, max) = (objects::kind(scaled) == "ScaledJob", policy::take_max(&mut spec));
    let (workload, triggers) = (Workload { scaled, objects, is_job, max }, spec["triggers"].take());
    let levels = Vec::from_iter(items(&triggers).iter().filter_map(|it| add_trigger(it, &workload, &mut pool)));
    if pool.sources.is_empty() && (is_job || pool.metrics.is_empty() && pool.schedules.is_empty()) {
        let lack = if is_job { "queue" } else { "trigger" };
        return Err(format!("it has no {lack} that Tidegate can read. {}", pool.notes.join(" ")));
    }
    if pool.sources.len() > 1 {
        pool.notes.push("Tidegate sums these sources, where KEDA followed the largest.".into());
    }
    let keys = match (is_job, pool.sources.is_empty()) {
        (true, _) => as_jobs(&mut spec, &levels, &mut pool),
        (_, true) => Keys::default(),
        _ => Keys::default().explained("latency", "30s", LATENCY),
    };
    pool.policy = policy::take(keys, &mut spec, max, levels.iter().map(|levels| levels.activation).min());
    let annotations = entries(&scaled["metadata"]["annotations"]).map(|(key, _)| key.clone());
    let mut rest = policy::untaken(&spec, "spec");
    rest.extend(annotations.filter(|key| key.starts_with("autoscaling.keda.sh/")));
    if rest.iter().any(|key| key.contains("/paused")) {
        pool.notes.push("It may be paused in KEDA. This pool scales unless you `tidegate freeze` it.".into());
    }
    note_left_out(&mut pool, "", &rest);
    Ok(pool)
}

fn as_jobs(spec: &mut Value, levels: &[Levels], pool: &mut Pool) -> Keys {
    spec.pointer_mut("/jobTargetRef/template").map(Value::take);
    let service = &pool.service;
    pool.notes.push(format!("Write the job's pod template as the service `{service}`, with no `restart` policy."));
    pool.target = policy::take_history(spec);
    let batch = Setting::number(levels.iter().filter_map(|levels| levels.batch).min().unwrap_or(1));
    Keys::default().with("mode", "job").explained("concurrency", batch, "the messages that one job takes")
}

/// Returns the trigger's levels, if it became a source.
fn add_trigger(trigger: &Value, workload: &Workload<'_>, pool: &mut Pool) -> Option<Levels> {
    let kind = text(&trigger["type"]).unwrap_or_default();
    let variables_before = pool.variables.clone();
    let mut given = Parameters::of(trigger, workload.scaled, workload.objects, pool);
    let is_metric = ["cpu", "memory", "prometheus"].contains(&&*kind);
    let carried = match &*kind {
        "cron" => triggers::schedule(&mut given, workload.max).map(|schedule| {
            given.pool.schedules.push(schedule);
            None
        }),
        _ if is_metric && workload.is_job => Err("jobs start for messages in a queue, and follow no metric".into()),
        _ if is_metric => add_metric(&kind, trigger, &mut given).map(|()| None),
        _ => add_source(&kind, workload.is_job, &mut given).map(Some),
    };
    let levels = match carried {
        Ok(levels) => levels,
        Err(why) => {
            pool.variables = variables_before;
            pool.notes.push(format!("Not carried over: the `{kind}` trigger: {why}."));
            return None;
        }
    };
    let is_replaced = |key: &String| levels.is_some() && !workload.is_job && TARGETS.contains(&&**key);
    let (targets, mut rest): (Vec<_>, Vec<_>) = given.untaken().into_iter().partition(is_replaced);
    let is_read = |key: &str| {
        ["type", "name", "metadata", "authenticationRef"].contains(&key) || is_metric && key == "metricType"
    };
    rest.extend(entries(trigger).map(|(key, _)| key.clone()).filter(|key| !is_read(key)));
    pool.notes.extend(targets.iter().map(|key| format!("Not carried over: `{key}`; set `latency` in its place.")));
    note_left_out(pool, &format!(" from the `{kind}` trigger"), &rest);
    if rest.iter().any(|key| ["ca", "cert", "key"].contains(&&**key)) {
        let place = if is_metric { "metric" } else { "source" };
        pool.notes.push(format!("Save the certificates as files, and name those in the {place}."));
    }
    levels
}

fn add_metric(kind: &str, trigger: &Value, given: &mut Parameters<'_>) -> Result<(), String> {
    let metric_type = text(&trigger["metricType"]).map(|name| name.to_lowercase());
    let metric = match kind {
        "prometheus" => metrics::prometheus(metric_type, given)?,
        _ => metrics::resource(kind, metric_type, given)?,
    };
    Pool::accepts("metrics", &metric).map(|()| given.pool.metrics.push(metric))
}

fn add_source(kind: &str, is_job: bool, given: &mut Parameters<'_>) -> Result<Levels, String> {
    let source = triggers::source(kind, given)?;
    given.pool.add_source(source);
    // RabbitMQ's other modes measure rates, so their levels are no counts of messages.
    if given.peek("mode").is_some_and(|mode| !mode.eq_ignore_ascii_case("queuelength")) {
        return Ok(Levels { activation: 0, batch: None });
    }
    given.choice("mode");
    let mut count = |keys: &[&str]| keys.iter().find_map(|key| given.choice(key)?.parse::<f64>().ok());
    let activation = count(&ACTIVATIONS).unwrap_or(0.0) as u64;
    let batch = is_job.then(|| count(&TARGETS)).flatten();
    Ok(Levels { activation, batch: batch.map(|batch| (batch as u64).max(1)) })
}

fn note_left_out(pool: &mut Pool, place: &str, keys: &[String]) {
    pool.notes.extend((!keys.is_empty()).then(|| format!("Not carried over{place}: `{}`.", keys.join("`, `"))));
}

#[cfg(all(test, feature = "kafka"))]
mod tests {
    use serde_json::json;

    #[test]
    fn a_token_endpoint_with_a_login_or_a_query_is_not_written_out() {
        for url in ["https://me:hunter2@id/token", "https://id/token?key=hunter2"] {
            let metadata = json!({
                "bootstrapServers": "kafka:9092", "topic": "t", "consumerGroup": "g",
                "sasl": "oauthbearer", "username": "me", "password": "p", "oauthTokenEndpointUri": url,
            });
            let spec = json!({"triggers": [{"type": "kafka", "metadata": metadata}]});
            let scaled = json!({"kind": "ScaledObject", "metadata": {"name": "jobs"}, "spec": spec});
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, scaled.to_string()).unwrap();

            let (config, report) = super::import(&[file.path().to_owned()]).unwrap();
            assert!(config.contains("token_url") && !(config + &report).contains("hunter2"), "{url}");
        }
    }
}
