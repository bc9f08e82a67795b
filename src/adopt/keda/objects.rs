//! The Kubernetes objects in the files, and how they refer to each other.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use crate::adopt::{
    Unusable,
    yaml::{self, items, text},
};

#[derive(Default)]
pub struct Objects {
    pub all: Vec<Value>,
    by_kind_and_name: HashMap<(String, String), Vec<usize>>,
    namespaces: HashSet<String>,
}

impl Objects {
    pub fn read(files: &[PathBuf]) -> Result<Self, Unusable> {
        let mut objects = Self::default();
        for file in files {
            yaml::documents(file)?.iter().flat_map(items).for_each(|document| objects.add(document));
        }
        Ok(objects)
    }

    fn add(&mut self, object: &Value) {
        if kind(object).ends_with("List") {
            return items(&object["items"]).iter().for_each(|item| self.add(item));
        }
        self.by_kind_and_name.entry((kind(object).to_owned(), name(object))).or_default().push(self.all.len());
        self.namespaces.extend(namespace(object));
        self.all.push(object.clone());
    }

    /// `name`, made unique where objects of one name may be in several namespaces.
    pub fn qualified(&self, name: &str, beside: &Value) -> String {
        let namespace = namespace(beside).filter(|_| self.namespaces.len() > 1);
        namespace.map_or_else(|| name.to_owned(), |namespace| format!("{namespace}/{name}"))
    }

    /// The object that `from` means. One with no namespace gets its own when it is applied, so it may be in any.
    pub fn find(&self, kind: &str, name: &str, from: &Value) -> Option<&Value> {
        let mut named = self.by_kind_and_name.get(&(kind.to_owned(), name.to_owned()))?.iter().map(|at| &self.all[*at]);
        let exact = named.clone().find(|object| namespace(object) == namespace(from));
        exact.or_else(|| named.find(|object| namespace(object).is_none() || namespace(from).is_none()))
    }
}

pub fn kind(object: &Value) -> &str {
    object["kind"].as_str().unwrap_or_default()
}

pub fn name(object: &Value) -> String {
    text(&object["metadata"]["name"]).unwrap_or_default()
}

pub fn namespace(object: &Value) -> Option<String> {
    text(&object["metadata"]["namespace"])
}

/// A value of a Secret or a ConfigMap.
pub fn stored(object: &Value, key: &str) -> Option<String> {
    let data = text(&object["data"][key]);
    if kind(object) != "Secret" {
        return data;
    }
    let decoded = || String::from_utf8(BASE64_STANDARD.decode(data?).ok()?).ok();
    text(&object["stringData"][key]).or_else(|| Some(decoded()?.trim().to_owned()))
}
