//! The config reference as Markdown, from the same types as the schema.

use serde_json::Value;

use super::{
    schema::{self, file_key, has_type, referred, variants},
    yaml::{entries, items, text},
};

const INTRODUCTION: &str = "\
# Config reference

Every key of the config file. [Configuration](configuration.md) says how values are written.
`tidegate schema --markdown` generates this page from the config types, so change their comments and not this file.

For completion and checks in an editor, run `tidegate schema > tidegate.schema.json` and start the config with
`# yaml-language-server: $schema=tidegate.schema.json`. The schema knows keys and choices only in lower case, and leaves
rules between keys to `tidegate check`.
";
/// Definitions that are values and not maps, by the name that the page gives them.
const QUANTITIES: [(&str, &str); 12] = [
    ("Span", "time"),
    ("Rate", "rate"),
    ("Share", "share"),
    ("StepLimit", "limit"),
    ("Bytes", "memory"),
    ("Fallback", "fallback"),
    ("When", "cron or date"),
    ("Zone", "zone"),
    ("Level", "level"),
    ("Step", "step"),
    ("Amount", "amount"),
    ("Reserve", "reserve"),
];

pub fn markdown() -> String {
    let root = schema::of_types();
    let definitions = &root["$defs"];
    let mut page = format!("{INTRODUCTION}\n## Top level\n\n{}", table(&root, definitions));
    page += &format!("\n## A pool\n\n{}", table(&definitions["Pool"], definitions));
    for (role, definition) in [("Source", "SourceConfig"), ("Target", "TargetConfig")] {
        for (tag, settings) in variants(&definitions[definition]) {
            page += &format!("\n## {role} `type: {tag}`\n\n{}", table(&definitions[settings], definitions));
        }
    }
    page += "\n## Values\n\n| Value | Meaning |\n|---|---|";
    page.extend(QUANTITIES.iter().map(|(name, shown)| format!("\n| {shown} | {} |", description(&definitions[name]))));
    page
}

fn table(object: &Value, definitions: &Value) -> String {
    format!("| Key | Value | Meaning |\n|---|---|---|\n{}", rows(object, "", definitions))
}

/// Required keys come first, and a nested map's keys follow their parent.
fn rows(object: &Value, prefix: &str, definitions: &Value) -> String {
    let is_required = |key: &str| items(&object["required"]).iter().any(|required| required == key);
    let mut properties = Vec::from_iter(entries(&object["properties"]));
    properties.sort_by_key(|(key, _)| !is_required(key));
    let row = |(key, property): (&String, &Value)| {
        let file = file_key(object, key).map(|file| format!(", `{prefix}{file}`")).unwrap_or_default();
        let required = if is_required(key) { ", required" } else { "" };
        let default = text(&property["default"]).map(|value| format!(" Default: `{value}`.")).unwrap_or_default();
        let (value, meaning) = (value_name(property, definitions), description(property));
        let nested =
            referred(element(property)).map(|name| rows(&definitions[name], &format!("{prefix}{key}."), definitions));
        format!("| `{prefix}{key}`{file} | {value}{required} | {meaning}{default} |\n{}", nested.unwrap_or_default())
    };
    properties.into_iter().map(row).collect()
}

/// What is inside an option or a list.
fn element(schema: &Value) -> &Value {
    items(&schema["anyOf"]).first().or(schema.get("items")).unwrap_or(schema)
}

fn value_name(schema: &Value, definitions: &Value) -> String {
    if has_type(schema, "array") {
        return format!("{}, or a list", value_name(&schema["items"], definitions));
    }
    if let Some(name) = referred(element(schema)) {
        let quantity = QUANTITIES.iter().find(|(quantity, _)| *quantity == name);
        return quantity.map_or_else(|| value_name(&definitions[name], definitions), |(_, shown)| shown.to_string());
    }
    let choices = Vec::from_iter(items(&schema["oneOf"]).iter().filter_map(|choice| text(&choice["const"])));
    if !choices.is_empty() {
        return format!("`{}`", choices.join("`, `"));
    }
    let names = [("string", "text"), ("integer", "whole number"), ("number", "number"), ("boolean", "`true`, `false`")];
    names.into_iter().find(|(kind, _)| has_type(schema, kind)).map_or("map", |(_, shown)| shown).to_owned()
}

fn description(schema: &Value) -> String {
    schema["description"].as_str().unwrap_or_default().replace('\n', " ").replace('|', "\\|")
}
