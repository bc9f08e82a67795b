//! The config's JSON Schema: what the types say, widened by the loader's conventions.

use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};
use tidegate_scalers::SourceConfig;

use super::yaml::{entries, items};
use crate::{config::DaemonSettings, engine::Policy, targets::TargetConfig};

const VARIABLE: &str = r"\$\{[A-Za-z0-9_]+(:-[^}]*)?\}";

/// The whole file as the types alone describe it.
pub(super) fn of_types() -> Value {
    let mut generator = SchemaGenerator::default();
    let mut root = DaemonSettings::json_schema(&mut generator).to_value();
    let mut pool = Policy::json_schema(&mut generator).to_value();
    pool["description"] = "One queue, its workers, and the promise between them.".into();
    pool["properties"]["source"] = json!({
        "description": "Where work waits. Several sources are summed. A pool with `metrics`, or a schedule with a `min`, may have none.",
        "type": "array",
        "items": generator.subschema_for::<SourceConfig>(),
    });
    pool["properties"]["target"] = generator.subschema_for::<TargetConfig>().to_value();
    pool["properties"]["target"]["description"] = "What runs the workers.".into();
    pool["properties"]["latency"]["default"] = Policy::up_to(0).latency.to_string().into();
    pool["required"] = [json!("target")].iter().chain(items(&pool["required"])).cloned().collect();
    pool["anyOf"] = ["source", "metrics", "schedules"].map(|key| json!({ "required": [key] })).into();
    root["properties"]["pools"] = json!({
        "description": "The pools, by name. A name is up to 63 letters, digits, `.`, `_` and `-`.",
        "type": "object",
        "propertyNames": { "pattern": "^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$" },
        "additionalProperties": { "$ref": "#/$defs/Pool" },
    });
    root["$defs"] = generator.take_definitions(true).into();
    root["$defs"]["Pool"] = pool;
    root
}

/// The schema of a config file, for editors.
pub fn of_file() -> Value {
    let mut root = of_types();
    let plain = root["$defs"].take();
    let mut definitions = plain.clone();
    for (name, definition) in entries(&plain) {
        let variants = variants(definition);
        if variants.is_empty() {
            widen(&mut definitions[name]);
        } else {
            definitions[name] = tagged(&variants);
        }
    }
    for (tag, settings) in entries(&plain).flat_map(|(_, definition)| variants(definition)) {
        definitions[settings]["properties"]["type"] = json!({ "const": tag });
    }
    // A bare number is a rate or a share, but no length of time.
    definitions["Span"]["anyOf"] = json!([{ "type": "string", "pattern": "[A-Za-z]|^0$" }, { "const": 0 }]);
    widen(&mut root);
    root["$schema"] = "https://json-schema.org/draft/2020-12/schema".into();
    root["title"] = "Tidegate config".into();
    root["description"] = "The daemon's settings, and its pools.".into();
    root["patternProperties"] = json!({ "^x-": { "description": "Ignored; a place for YAML anchors." } });
    root["$defs"] = definitions;
    root
}

/// For an enum whose variants have settings: each `type`, and the name of its settings' definition.
pub(super) fn variants(definition: &Value) -> Vec<(&str, &str)> {
    let variants = items(&definition["oneOf"]).iter().flat_map(|variant| entries(&variant["properties"]));
    variants.filter_map(|(tag, settings)| Some((tag.as_str(), referred(settings)?))).collect()
}

pub(super) fn referred(schema: &Value) -> Option<&str> {
    schema["$ref"].as_str()?.strip_prefix("#/$defs/")
}

pub(super) fn has_type(schema: &Value, name: &str) -> bool {
    items(&schema["type"]).iter().any(|kind| kind == name)
}

/// With `if` rather than `oneOf`, an editor names the wrong key and not every other variant.
fn tagged(variants: &[(&str, &str)]) -> Value {
    let tags = Vec::from_iter(variants.iter().map(|(tag, _)| tag));
    let cases = variants.iter().map(|(tag, settings)| {
        json!({
            "if": { "properties": { "type": { "const": tag } }, "required": ["type"] },
            "then": { "$ref": format!("#/$defs/{settings}") },
        })
    });
    json!({
        "type": "object",
        "required": ["type"],
        "properties": { "type": { "anyOf": [{ "enum": tags }, variable()] } },
        "allOf": Vec::from_iter(cases),
    })
}

fn variable() -> Value {
    json!({ "type": "string", "pattern": VARIABLE })
}

fn widen(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    for (keyword, inner) in keywords.iter_mut() {
        match (keyword.as_str(), inner) {
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(widen),
            ("anyOf", Value::Array(choices)) => choices.iter_mut().for_each(widen),
            ("items" | "additionalProperties", inner) => widen(inner),
            _ => {}
        }
    }
    if let Some(choices) = keywords.remove("oneOf") {
        schema["anyOf"] = items(&choices).iter().cloned().chain([variable()]).collect();
    } else if has_type(schema, "array") {
        let list = json!({ "type": ["array", "null"], "items": schema["items"] });
        schema["anyOf"] = json!([list, schema["items"]]);
        if let Some(keywords) = schema.as_object_mut() {
            keywords.retain(|key, _| key != "type" && key != "items");
        }
    } else if has_type(schema, "object") {
        allow(schema, &["null"]);
        allow_secret_files(schema);
    } else if has_type(schema, "string") {
        allow(schema, &["number", "boolean"]);
    } else {
        // In quotes, these are still read as what their key needs.
        for (kind, quoted) in [("integer", "[0-9]+"), ("number", "[0-9.]+"), ("boolean", "true|false")] {
            if has_type(schema, kind) {
                allow(schema, &["string"]);
                schema["pattern"] = format!("^({quoted})$|{VARIABLE}").into();
            }
        }
    }
}

fn allow(schema: &mut Value, types: &[&str]) {
    let added = types.iter().filter(|name| !has_type(schema, name)).map(|name| Value::from(*name));
    schema["type"] = items(&schema["type"]).iter().cloned().chain(added).collect();
}

/// The `_file` key that may stand for `key`, unless the object has a key of that name itself.
pub(super) fn file_key(object: &Value, key: &str) -> Option<String> {
    let file = format!("{key}_file");
    (crate::config::SECRET_KEYS.iter().any(|ending| key.ends_with(ending)) && object["properties"][&file].is_null())
        .then_some(file)
}

fn allow_secret_files(object: &mut Value) {
    let secrets = entries(&object["properties"]).filter_map(|(key, _)| Some((key.clone(), file_key(object, key)?)));
    for (key, file) in Vec::from_iter(secrets) {
        object["properties"][&file] = json!({ "type": "string", "description": format!("A file that holds `{key}`.") });
        if items(&object["required"]).iter().any(|required| *required == key) {
            object["required"] = items(&object["required"]).iter().filter(|other| **other != key).cloned().collect();
            let either = json!({ "oneOf": [{ "required": [key] }, { "required": [file] }] });
            object["allOf"] = items(&object["allOf"]).iter().cloned().chain([either]).collect();
        }
    }
}
