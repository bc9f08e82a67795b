//! `import keda`: ScaledObjects as pools, with a list of all that was not carried over.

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
    yaml::{entries, items, text},
};

const HEADING: &str = "\
Imported from KEDA. Each pool scales the Compose service that has its workload's name.
Host names are still the cluster's. `tidegate check` tries them.";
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
    if objects.all.iter().filter(|object| objects::kind(object) == "ScaledObject").count() > MOST_SCALED_OBJECTS {
        return Err(Unusable(format!("the limit is {MOST_SCALED_OBJECTS} ScaledObjects; import them in parts")));
    }
    let mut draft = Draft::default();
    for object in &objects.all {
        let name = objects::name(object);
        match objects::kind(object) {
            "ScaledObject" => match pool(object, &objects) {
                pool if pool.sources.is_empty() => {
                    draft
                        .left_out
                        .push(format!("{name}: it has no trigger that Tidegate can read. {}", pool.notes.join(" ")));
                }
                pool => draft.add(&name, pool),
            },
            "ScaledJob" => {
                draft.left_out.push(format!("{name}: a ScaledJob; Tidegate scales workers that take job after job."))
            }
            "TriggerAuthentication" | "ClusterTriggerAuthentication" | "Secret" | "ConfigMap" => {}
            "" => draft.left_out.push("a document with no `kind`".into()),
            kind => draft.left_out.push(format!("{name}: a {kind}")),
        }
    }
    if draft.pools.is_empty() {
        let report = draft.report();
        return Err(Unusable(format!("the files hold no ScaledObject that can be a pool\n{report}").trim_end().into()));
    }
    Ok((draft.yaml(HEADING), draft.report()))
}

fn pool(scaled: &Value, objects: &Objects) -> Pool {
    let mut pool = Pool::default();
    let mut spec = Value::from_iter(entries(&scaled["spec"]).map(|(key, value)| (key.clone(), value.clone())));
    let target = spec["scaleTargetRef"].take();
    pool.service = text(&target["name"]).or(text(&target["deploymentName"])).unwrap_or_else(|| objects::name(scaled));

    let triggers = spec["triggers"].take();
    let activations = items(&triggers).iter().filter_map(|trigger| add_trigger(trigger, scaled, objects, &mut pool));
    let activation = activations.min();
    if pool.sources.is_empty() {
        return pool;
    }
    if pool.sources.len() > 1 {
        pool.notes.push("Tidegate sums these sources, where KEDA followed the largest.".into());
    }
    pool.policy = policy::take(&mut spec, activation);
    let annotations = entries(&scaled["metadata"]["annotations"]).map(|(key, _)| key.clone());
    let mut rest = policy::untaken(&spec, "spec");
    rest.extend(annotations.filter(|key| key.starts_with("autoscaling.keda.sh/")));
    if rest.iter().any(|key| key.contains("/paused")) {
        pool.notes.push("It may be paused in KEDA. This pool scales unless you `tidegate freeze` it.".into());
    }
    list(&mut pool, "", &rest);
    pool
}

/// Returns the trigger's activation level, if it became a source.
fn add_trigger(trigger: &Value, scaled: &Value, objects: &Objects, pool: &mut Pool) -> Option<u64> {
    let kind = text(&trigger["type"]).unwrap_or_default();
    let variables = pool.variables.clone();
    let mut given = Parameters::of(trigger, scaled, objects, pool);
    let source = match triggers::source(&kind, &mut given) {
        Ok(source) => source,
        Err(why) => {
            pool.variables = variables;
            pool.notes.push(format!("Not carried over: the `{kind}` trigger: {why}."));
            return None;
        }
    };
    // RabbitMQ's other modes measure rates, so their activation level is no count of messages.
    let mode = given.choice("mode").filter(|mode| mode != "queuelength");
    let activation =
        ACTIVATIONS.iter().filter(|_| mode.is_none()).find_map(|key| given.choice(key)?.parse::<f64>().ok());
    let (targets, mut rest): (Vec<_>, Vec<_>) = given.untaken().into_iter().partition(|key| TARGETS.contains(&&**key));
    rest.extend(mode.map(|_| "mode".into()));
    let own_keys = entries(trigger).map(|(key, _)| key.clone());
    rest.extend(own_keys.filter(|key| !["type", "name", "metadata", "authenticationRef"].contains(&&**key)));
    pool.notes.extend(targets.iter().map(|key| format!("Not carried over: `{key}`; set `latency` in its place.")));
    list(pool, &format!(" from the `{kind}` trigger"), &rest);
    if rest.iter().any(|key| ["ca", "cert", "key"].contains(&&**key)) {
        pool.notes.push("Save the certificates as files, and name those in the source.".into());
    }
    pool.add_source(source);
    Some(activation.unwrap_or(0.0) as u64)
}

fn list(pool: &mut Pool, place: &str, keys: &[String]) {
    pool.notes.extend((!keys.is_empty()).then(|| format!("Not carried over{place}: `{}`.", keys.join("`, `"))));
}
