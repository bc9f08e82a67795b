//! A pool from a service's labels, through the same types and errors as the file.

mod trust;

use std::{collections::BTreeMap, path::Path};

use self::trust::permit;
use super::{
    ConfigError, PoolConfig,
    node::{Entry, Node, Value, same_name},
    problem::Problem,
    read_pool,
    reader::Surroundings,
};
use crate::{engine::Amounts, targets::TargetConfig};

/// Their own keys may hold dots.
const FREE_MAPS: [&str; 2] = ["properties", "headers"];
/// A number after one of these picks an item, as in `source.1.list`.
const LISTS: [&str; 4] = ["source", "schedules", "metrics", "steps"];
const MOST_DEPTH: usize = 5;

impl PoolConfig {
    /// The pool for a service of `project`. `labels` are its `tidegate.` labels, without that prefix.
    pub fn from_labels(
        project: &str,
        service: &str,
        labels: &BTreeMap<String, String>,
        budgets: &Amounts,
    ) -> Result<Self, ConfigError> {
        let read = || {
            let mut root = map();
            for (path, value) in [("target.type", "compose"), ("target.project", project), ("target.service", service)]
            {
                insert(&mut root, &split(path), value)?;
            }
            for (name, value) in labels {
                // `name:value` in a list of labels is all name, and may hold a password.
                if let Some((start, _)) = name.split_once(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c)) {
                    return Err(Problem::new("write a label as `name: value`, or in a list as name=value").under(start));
                }
                let path = split(name);
                let is_index = |at: usize| at > 0 && is_list(path[at - 1]) && path[at].parse::<u8>().is_ok();
                let keys = Vec::from_iter((0..path.len()).filter(|at| !is_index(*at)).map(|at| path[at]));
                permit(&keys, value)
                    .and_then(|()| insert(&mut root, &path, value))
                    .map_err(|problem| problem.under(name))?;
            }
            gather_lists(&mut root)?;
            read_pool(&root, budgets, Surroundings::none())
        };
        read().map_err(|problem| {
            ConfigError::new(Path::new(&format!("the labels of `{service}`")), problem.under("tidegate"))
        })
    }

    /// Whether its target is a Compose service of this name.
    pub fn scales_service(&self, service: &str) -> bool {
        matches!(&self.target, TargetConfig::Compose(compose) if compose.service == service)
    }
}

fn map() -> Node {
    Node { line: 0, value: Value::Map(Vec::new()) }
}

fn is_list(key: &str) -> bool {
    LISTS.iter().any(|list| same_name(key, list))
}

/// Turns the maps whose keys are numbers into the lists that they stand for.
fn gather_lists(node: &mut Node) -> Result<(), Problem> {
    let Value::Map(entries) = &mut node.value else { return Ok(()) };
    for Entry { key, node, .. } in entries {
        gather_lists(node)?;
        let (true, Value::Map(items)) = (is_list(key), &node.value) else { continue };
        let numbered = BTreeMap::from_iter(
            items.iter().filter_map(|item| Some((item.key.parse::<u8>().ok()?, item.node.clone()))),
        );
        match numbered.len() {
            0 => {}
            count if count == items.len() => node.value = Value::List(numbered.into_values().collect()),
            _ => return Err(Problem::new("give each of these labels a number of its own, or none of them").under(key)),
        }
    }
    Ok(())
}

fn split(name: &str) -> Vec<&str> {
    let free_map = name.split('.').take(3).position(|key| FREE_MAPS.iter().any(|map| same_name(key, map)));
    let uses = name.split('.').next().is_some_and(|top| same_name(top, "uses")).then_some(0);
    name.splitn(uses.or(free_map).map_or(MOST_DEPTH, |at| at + 2), '.').collect()
}

fn insert(node: &mut Node, path: &[&str], value: &str) -> Result<(), Problem> {
    let clash = || Problem::new("clashes with another label");
    let (Value::Map(entries), [key, rest @ ..]) = (&mut node.value, path) else { return Err(clash()) };
    let index = entries.iter().position(|entry| entry.is(key));
    if !rest.is_empty() {
        let index = index.unwrap_or_else(|| {
            entries.push(Entry { key: key.to_string(), line: 0, node: map() });
            entries.len() - 1
        });
        return insert(&mut entries[index].node, rest, value);
    }
    // A label is one string, so a list is written as JSON.
    let text = |text: String| Node { line: 0, value: Value::Text(text) };
    let node = match serde_json::from_str::<Vec<String>>(value) {
        Ok(items) if !["url", "queue_url", "region"].iter().any(|name| same_name(key, name)) => {
            Node { line: 0, value: Value::List(items.into_iter().map(text).collect()) }
        }
        _ => text(value.to_owned()),
    };
    index.map_or(Ok(()), |_| Err(clash()))?;
    entries.push(Entry { key: key.to_string(), line: 0, node });
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    fn from(more: &[(&str, &str)]) -> Result<PoolConfig, String> {
        let usual =
            [("source.type", "http"), ("source.url", "http://queue/depth"), ("source.pointer", "/n"), ("max", "5")];
        let labels = usual.iter().chain(more).map(|(name, value)| (name.to_string(), value.to_string())).collect();
        PoolConfig::from_labels("shop", "worker", &labels, &Amounts::from([("db.main".into(), "9".parse().unwrap())]))
            .map_err(|error| error.to_string())
    }

    #[test]
    fn labels_give_the_pool_that_the_file_would() {
        let file = "pools: {worker: {source: {type: http, url: 'http://queue/depth', pointer: '/$${HOME}'}, max: 5, scale_in: {window: 5s}, \
                    target: {type: compose, project: shop, service: worker, busy: {command: [test, -e, /x]}}}}";
        let labels = [
            ("scale_in.window", "5s"),
            ("target.busy.command", r#"["test", "-e", "/x"]"#),
            ("source.pointer", "/${HOME}"),
        ];
        assert_eq!(from(&labels).unwrap(), Config::parse(file, Path::new("")).unwrap().pools["worker"]);
        assert!(
            from(&[("latancy", "5s")])
                .unwrap_err()
                .starts_with("the labels of `worker`: tidegate: unknown key `latancy`; did you mean `latency`?")
        );
    }

    #[test]
    fn numbered_sources_are_a_list_and_a_mistyped_label_shows_no_secret() {
        let source = |n| {
            [("type", "http".into()), ("url", format!("http://q/{n}")), ("pointer", "/n".into())]
                .map(|(key, value)| (format!("source.{n}.{key}"), value))
        };
        let labels = [1, 2].into_iter().flat_map(source).chain([("max".into(), "1".into())]).collect();
        assert_eq!(PoolConfig::from_labels("shop", "worker", &labels, &Amounts::new()).unwrap().sources.len(), 2);
        assert!(!from(&[("source.url:redis://:hunter2@redis", "")]).unwrap_err().contains("hunter2"));
    }

    #[test]
    fn labels_give_schedules_bands_and_budgets() {
        let policy = from(&[
            ("schedules.start", "0 22 * * *"),
            ("schedules.end", "0 6 * * *"),
            ("schedules.max", "0"),
            ("metrics.1.type", "cpu"),
            ("metrics.1.steps.10.below", "9%"),
            ("metrics.1.steps.10.remove", "50%"),
            ("metrics.1.steps.2.above", "70%"),
            ("metrics.1.steps.2.add", "1"),
            ("uses.db.main", "3"),
        ])
        .unwrap()
        .policy;
        assert_eq!((policy.schedules[0].max, policy.uses["db.main"].0), (Some(0), 3.0));
        assert_eq!(
            Vec::from_iter(policy.metrics[0].steps.iter().map(|band| band.add.or(band.remove).unwrap().workers(8))),
            [1, 4]
        );
        assert!(from(&[("uses.db.mian", "3")]).unwrap_err().contains("did you mean `db.main`?"));
        assert!(from(&[("source.1.type", "http")]).unwrap_err().contains("a number of its own"));
    }

    #[test]
    fn a_label_reaches_nothing_of_the_daemon_or_of_another_project() {
        for label in [
            ("target.type", "process"),
            ("Target.Project", "other"),
            ("target.command", "id"),
            ("target", "x"),
            ("source.password_file", "/etc/hostname"),
            ("source.ca_file", "/etc/hostname"),
            ("source.headers.x.token_file", "/etc/hostname"),
            ("source.properties.sasl.kerberos.kinit.cmd", "id"),
            ("source.properties.ssl.key.location", "/etc/hostname"),
            ("source.properties.sasl.mechanism", "GSSAPI"),
            ("source.endpoint", "http://127.0.0.1:1"),
            ("source.queue_url", "http://127.0.0.1:1/1/q"),
            ("source.url", "postgres://%2Frun%2Fpostgresql/db"),
            ("source.url", "postgres://db/db?host=/run"),
            ("source.url", "postgres://db/db#?host=/run"),
            ("source.2.ca_file", "/etc/hostname"),
            ("metrics.1.ca_file", "/etc/hostname"),
            ("metrics.token_file", "/etc/hostname"),
        ] {
            let error = from(&[label]).unwrap_err();
            assert!(error.contains(&format!("tidegate.{}: ", label.0)) && !error.contains("unknown key"), "{error}");
        }
    }
}
