//! A trigger's parameters, wherever KEDA would find them. What is never taken is what was not carried over.

use std::collections::BTreeMap;

use serde_json::Value;

use super::objects::{self, Objects};
use crate::adopt::{
    draft::{Pool, variable_name},
    keys::{Setting, escaped},
    yaml::{entries, items, text},
};

pub enum Parameter {
    Plain(String),
    /// Kept outside the trigger. Its value may steer a choice, but is never written.
    Hidden {
        variable: String,
        origin: String,
        value: Option<String>,
    },
}

impl Parameter {
    pub fn value(&self) -> Option<&str> {
        match self {
            Self::Plain(value) => Some(value),
            Self::Hidden { value, .. } => value.as_deref(),
        }
    }
}

pub struct Parameters<'a> {
    pub pool: &'a mut Pool,
    /// Starts the names of variables for secrets that the trigger itself holds.
    owner: String,
    left: BTreeMap<String, Parameter>,
}

impl<'a> Parameters<'a> {
    pub fn of(trigger: &Value, scaled: &Value, objects: &Objects, pool: &'a mut Pool) -> Self {
        let earlier = pool.sources.len() + pool.metrics.len();
        let number = if earlier == 0 { String::new() } else { format!("_{}", earlier + 1) };
        let mut parameters =
            Self { owner: objects.qualified(&objects::name(scaled), scaled) + &number, left: BTreeMap::new(), pool };
        for (key, value) in entries(&trigger["metadata"]).filter_map(|(key, value)| Some((key, text(value)?))) {
            match key.strip_suffix("FromEnv") {
                Some(key) => drop(parameters.left.entry(key.to_owned()).or_insert(from_environment(&value))),
                None => drop(parameters.left.insert(key.clone(), Parameter::Plain(value))),
            }
        }
        let reference = &trigger["authenticationRef"];
        if let Some(name) = text(&reference["name"]) {
            let kind = reference["kind"].as_str().unwrap_or("TriggerAuthentication");
            match objects.find(kind, &name, scaled) {
                Some(authentication) => parameters.authenticate(authentication, objects),
                None => parameters.note(format!("Not carried over: the {kind} `{name}`, which is not in the files.")),
            }
        }
        parameters
    }

    fn authenticate(&mut self, authentication: &Value, objects: &Objects) {
        for (method, references) in entries(&authentication["spec"]) {
            let kind = match method.as_str() {
                "secretTargetRef" => "Secret",
                "configMapTargetRef" => "ConfigMap",
                _ => method,
            };
            // A vault's parameters are in a list of its own.
            let references = references.get("secrets").unwrap_or(references);
            for reference in items(references) {
                let field = |key: &str| text(&reference[key]).unwrap_or_default();
                let (parameter, name, key) = (field("parameter"), field("name"), field("key"));
                let value = objects.find(kind, &name, authentication).and_then(|object| objects::stored(object, &key));
                let found = match (kind, value) {
                    _ if parameter.is_empty() => {
                        self.note(format!("Not carried over: `{method}` of `{}`.", objects::name(authentication)));
                        continue;
                    }
                    ("env", _) => from_environment(&name),
                    ("ConfigMap", Some(value)) => Parameter::Plain(value),
                    ("Secret" | "ConfigMap", value) => {
                        let name = objects.qualified(&name, authentication);
                        let origin = format!("`{key}` of the {kind} `{name}`");
                        Parameter::Hidden { variable: variable_name(&[&name, &key]), origin, value }
                    }
                    _ => {
                        let variable = variable_name(&[&objects::name(authentication), &parameter]);
                        Parameter::Hidden { variable, origin: format!("`{parameter}` from {method}"), value: None }
                    }
                };
                self.left.insert(parameter, found);
            }
        }
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.pool.notes.push(note.into());
    }

    pub fn take(&mut self, key: &str) -> Option<Parameter> {
        self.left.remove(key)
    }

    pub fn peek(&self, key: &str) -> Option<&str> {
        self.left.get(key)?.value()
    }

    /// A value that must be in the trigger itself, since it is read and not just passed on.
    pub fn plain(&mut self, key: &str) -> Result<String, String> {
        let Some(Parameter::Plain(value)) = self.left.get(key) else {
            return Err(format!("it has no `{key}` in its metadata"));
        };
        let value = value.clone();
        self.take(key);
        Ok(value)
    }

    /// A choice such as `tls: enable`, in lower case. One whose value is not in the files stays, to be listed.
    pub fn choice(&mut self, key: &str) -> Option<String> {
        let value = self.peek(key)?.to_lowercase();
        self.take(key).map(|_| value)
    }

    pub fn is_on(&mut self, key: &str) -> bool {
        matches!(self.choice(key).as_deref(), Some("true" | "enable"))
    }

    /// Text for the config: the value itself, or a reference that falls back on `placeholder`.
    pub fn template(&mut self, parameter: Parameter, placeholder: &str) -> String {
        match parameter {
            Parameter::Plain(value) => escaped(&value),
            Parameter::Hidden { variable, origin, .. } => {
                let placeholder = placeholder.replace("HOST", &format!("set-{}.invalid", variable.replace('_', "-")));
                let reference = format!("${{{variable}:-{placeholder}}}");
                self.pool.variables.insert(variable, origin);
                reference
            }
        }
    }

    pub fn optional(&mut self, key: &str, placeholder: &str) -> Option<Setting> {
        self.take(key).map(|parameter| Setting::Template(self.template(parameter, placeholder)))
    }

    pub fn required(&mut self, key: &str, placeholder: &str) -> Result<Setting, String> {
        self.optional(key, placeholder).ok_or_else(|| missing(key))
    }

    /// A reference, even where the trigger has the value in plain text.
    pub fn secret(&mut self, key: &str) -> Option<Setting> {
        let parameter = self.take(key)?;
        Some(self.concealed(parameter, key, ""))
    }

    /// A reference to a secret that must be given.
    pub fn required_secret(&mut self, key: &str) -> Result<Setting, String> {
        let parameter = self.take(key).ok_or_else(|| missing(key))?;
        Ok(self.concealed(parameter, key, "unset"))
    }

    /// A URL, which is written out only if it has neither a login nor a query.
    pub fn required_url(&mut self, key: &str, placeholder: &str) -> Result<Setting, String> {
        match self.take(key).ok_or_else(|| missing(key))? {
            Parameter::Plain(url) if !url.contains(['@', '?']) => Ok(url.into()),
            secret => Ok(self.concealed(secret, key, placeholder)),
        }
    }

    pub fn concealed(&mut self, parameter: Parameter, key: &str, placeholder: &str) -> Setting {
        Setting::Template(self.hidden_template(parameter, key, placeholder))
    }

    pub fn hidden_template(&mut self, parameter: Parameter, key: &str, placeholder: &str) -> String {
        let parameter = match parameter {
            Parameter::Plain(_) => self.unwritten(key, &format!("the `{key}` in the trigger")),
            hidden => hidden,
        };
        self.template(parameter, placeholder)
    }

    /// A parameter that the user must supply.
    pub fn unwritten(&self, name: &str, origin: &str) -> Parameter {
        let origin = format!("{origin} of `{}`", self.owner);
        Parameter::Hidden { variable: variable_name(&[&self.owner, name]), origin, value: None }
    }

    pub fn untaken(self) -> Vec<String> {
        self.left.into_keys().collect()
    }
}

fn from_environment(name: &str) -> Parameter {
    let origin = format!("the value of {name} in the workers' container");
    Parameter::Hidden { variable: variable_name(&[name]), origin, value: None }
}

pub fn missing(key: &str) -> String {
    format!("it has no `{key}`; is its TriggerAuthentication among the files?")
}
