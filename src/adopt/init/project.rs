//! A Compose project's services, read without Compose so that `init` also runs in the image.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde_json::{Map, Value};

use super::variables::{Variables, interpolate, is_secret, read_env_file};
use crate::adopt::{
    Unusable,
    yaml::{self, entries, items, text},
};

/// In the order in which Compose prefers them.
const FILE_NAMES: [&str; 4] = ["compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml"];
/// Bounds `include` and `extends`, which may go round in a circle.
const MOST_LINKS: usize = 1000;
const LONGEST_CHAIN: usize = 16;
const MOST_SERVICES: usize = 1000;

pub struct Service {
    pub name: String,
    pub spec: Value,
    /// The entrypoint and the command, also from inside `sh -c "…"`.
    pub words: Vec<String>,
    pub environment: Variables,
}

impl Service {
    /// The names in `depends_on` or `networks`, each of which is a list or a map.
    pub fn names(&self, key: &str) -> Vec<String> {
        entries(&self.spec[key]).map(|(name, _)| name.clone()).collect()
    }

    pub fn has_word(&self, word: &str) -> bool {
        self.after(word).is_some()
    }

    /// The words that follow the program or subcommand `word`, in the last shell command that has it.
    pub fn after(&self, word: &str) -> Option<&[String]> {
        let mut commands = self.words.rsplit(|word| word.starts_with(['&', '|', ';', '>']) || word.starts_with("2>"));
        commands.find_map(|words| {
            words.iter().position(|other| other.rsplit('/').next() == Some(word)).map(|at| &words[at + 1..])
        })
    }

    /// A variable whose name ends in one of `endings`, unless it may be a secret or is not known.
    pub fn setting(&self, endings: &[&str]) -> Option<&str> {
        let usable = self.environment.iter().filter(|(name, value)| {
            !is_secret(name) && !value.is_empty() && !value.contains(['$', '@']) && !value.contains("://")
        });
        let ending_in = |ending: &&str| {
            usable.clone().filter(|(name, _)| name.to_uppercase().ends_with(ending)).min_by_key(|(name, _)| name.len())
        };
        endings.iter().find_map(ending_in).map(|(_, value)| value.as_str())
    }
}

/// The file that Compose would take in `folder`, and its override.
pub fn find_files(folder: &Path) -> Result<Vec<PathBuf>, Unusable> {
    let first =
        |infix: &str| FILE_NAMES.iter().map(|name| folder.join(name.replace(".y", infix))).find(|path| path.is_file());
    let advice = format!("has none of {}; name the Compose file with -f", FILE_NAMES.join(", "));
    let main = first(".y").ok_or_else(|| Unusable::file(folder, advice))?;
    Ok([main].into_iter().chain(first(".override.y")).collect())
}

pub fn load(files: &[PathBuf], folder: &Path) -> Result<Vec<Service>, Unusable> {
    let mut loader = Loader::default();
    let mut services = Value::Null;
    for file in files {
        merge(&mut services, loader.services(file, 0)?);
    }
    if entries(&services).count() > MOST_SERVICES {
        return Err(Unusable::file(&files[0], format!("has more than the limit of {MOST_SERVICES} services")));
    }
    let variables = read_env_file(&folder.join(".env"))?;
    entries(&services).map(|(name, spec)| service(name, spec, folder, &variables)).collect()
}

#[derive(Default)]
struct Loader {
    files: BTreeMap<PathBuf, Value>,
    links: usize,
}

impl Loader {
    fn file(&mut self, path: &Path, depth: usize) -> Result<&Value, Unusable> {
        self.links += usize::from(depth > 0);
        if depth > LONGEST_CHAIN || self.links > MOST_LINKS {
            return Err(Unusable::file(path, "`extends` or `include` goes round in a circle, or too far"));
        }
        if !self.files.contains_key(path) {
            let mut whole = Value::Null;
            yaml::documents(path)?.into_iter().for_each(|document| merge(&mut whole, document));
            self.files.insert(path.to_owned(), whole);
        }
        Ok(&self.files[path])
    }

    fn services(&mut self, path: &Path, depth: usize) -> Result<Value, Unusable> {
        let file = self.file(path, depth)?.clone();
        if !file["services"].is_object() && file["include"].is_null() {
            return Err(Unusable::file(path, "has no `services`; is it a Compose file?"));
        }
        let mut services = Value::Object(Map::new());
        let included = items(&file["include"]).iter().flat_map(|entry| items(entry.get("path").unwrap_or(entry)));
        for other in included.filter_map(text) {
            merge(&mut services, self.services(&path.with_file_name(other), depth + 1)?);
        }
        for (name, _) in entries(&file["services"]) {
            merge(&mut services[name], self.extended(path, name, 0)?);
        }
        Ok(services)
    }

    fn extended(&mut self, path: &Path, name: &str, depth: usize) -> Result<Value, Unusable> {
        let mut own = self.file(path, depth)?["services"][name].clone();
        for key in ["environment", "depends_on", "networks"] {
            if let Some(list) = own.get_mut(key).filter(|value| value.is_array()) {
                *list = items(list).iter().filter_map(text).map(list_entry).collect();
            }
        }
        let extends = &own["extends"];
        let Some(parent) = text(extends.get("service").unwrap_or(extends)) else { return Ok(own) };
        let file = text(&extends["file"]).map_or_else(|| path.to_owned(), |file| path.with_file_name(file));
        let mut spec = self.extended(&file, &parent, depth + 1)?;
        merge(&mut spec, own);
        Ok(spec)
    }
}

fn list_entry(entry: String) -> (String, Value) {
    entry.split_once('=').map_or((entry.clone(), Value::Null), |(name, value)| (name.to_owned(), value.into()))
}

fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.into_iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (base, over) => *base = over,
    }
}

fn service(name: &str, spec: &Value, folder: &Path, variables: &Variables) -> Result<Service, Unusable> {
    let mut environment = Variables::new();
    for file in items(&spec["env_file"]).iter().filter_map(|entry| text(entry.get("path").unwrap_or(entry))) {
        environment.extend(read_env_file(&folder.join(interpolate(&file, variables)))?);
    }
    for (name, value) in entries(&spec["environment"]) {
        let value = if value.is_null() { format!("${{{name}}}") } else { text(value).unwrap_or_default() };
        environment.insert(name.clone(), value);
    }
    environment.values_mut().for_each(|value| *value = interpolate(value, variables));
    let parts = ["entrypoint", "command"].iter().flat_map(|key| items(&spec[key])).filter_map(text);
    let command = interpolate(&Vec::from_iter(parts).join(" "), variables).replace(';', " ; ");
    // What Compose leaves alone, the container's shell expands.
    let command = interpolate(&command, &environment);
    let words = command.split_whitespace().map(|word| word.replace(['"', '\'', '\\'], ""));
    let words = words.filter(|word| !word.is_empty()).collect();
    Ok(Service { name: name.to_owned(), spec: spec.clone(), words, environment })
}
