//! The schema, the reference, the examples and the docs' snippets, each against the real loader.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;
use testkit::{binary, run};
use tidegate::config::PoolConfig;
use tokio::process::Command;

use super::Folder;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const SOURCE: &str = "source: { type: redis, url: 'redis://r', list: q }";
const TARGET: &str = "target: { type: compose, service: w }";

/// What the loader and then the schema find wrong with each config.
async fn faults(configs: &[String]) -> Vec<(Option<String>, Option<String>)> {
    let folder = Folder::with(&[("secret", "redis://from-a-file")]);
    folder.write("schema.json", &folder.succeed(&["schema"]).await.stdout);
    let mut validate = Command::new(binary("tidegate").with_file_name("../servers/schema/bin/python"));
    validate.current_dir(folder.path()).arg(format!("{ROOT}/tests/e2e/adopting/validate.py")).arg("schema.json");
    let mut of_loader = Vec::new();
    for (number, config) in configs.iter().enumerate() {
        let name = format!("{number}.yaml");
        folder.write(&name, config);
        of_loader
            .push(Some(folder.call(&["check", "--offline", "-c", &name]).await.stderr).filter(|it| !it.is_empty()));
        validate.arg(name);
    }
    let of_schema: Vec<Option<String>> = serde_json::from_str(&run(&mut validate).await).unwrap();
    of_loader.into_iter().zip(of_schema).collect()
}

/// A config around some of a pool's keys.
fn with_pool_keys(keys: &str) -> String {
    let has = |line: &str| keys.lines().any(|given| given.split(':').next() == line.split(':').next());
    let missing = [SOURCE, TARGET, "max: 9"].into_iter().filter(|line| !has(line));
    format!("pools:\n  jobs:\n{}", String::from_iter(keys.lines().chain(missing).map(|line| format!("    {line}\n"))))
}

/// The snippet with a value for each variable and each secret file that it expects.
fn with_surroundings(snippet: &str) -> String {
    let is_end = |c: char| c.is_whitespace() || ",}\"'".contains(c);
    let mut parts = snippet.split("/run/secrets/");
    let head = parts.next().unwrap().to_owned();
    let text = parts.fold(head, |text, part| text + "secret" + part.trim_start_matches(|c| !is_end(c)));
    let mut parts = text.split("${");
    let head = parts.next().unwrap().to_owned();
    parts.fold(head, |text, part| match part.split_once('}') {
        Some((name, rest)) if !name.contains(":-") => format!("{text}${{{name}:-sixteen-characters}}{rest}"),
        _ => format!("{text}${{{part}"),
    })
}

fn files_under(folder: &Path, ending: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let within = |path: PathBuf| if path.is_dir() { files_under(&path, ending) } else { vec![path] };
    paths.flat_map(within).filter(|path| path.to_string_lossy().ends_with(ending)).collect()
}

fn check_labels(compose: &Value) {
    for (name, service) in compose["services"].as_object().unwrap() {
        let labels = service["labels"].as_object().into_iter().flatten().filter_map(|(label, value)| {
            Some((label.strip_prefix("tidegate.")?.to_owned(), value.as_str().map_or(value.to_string(), str::to_owned)))
        });
        let labels = BTreeMap::from_iter(labels);
        if !labels.is_empty() {
            PoolConfig::from_labels("docs", name, &labels, &Default::default()).unwrap();
        }
    }
}

#[tokio::test]
async fn every_example_and_every_snippet_passes_the_loader_and_the_schema() {
    let root = Path::new(ROOT);
    let read = |path: &PathBuf| fs::read_to_string(path).unwrap();
    let mut configs = Vec::from_iter(files_under(&root.join("examples"), "tidegate.yaml").iter().map(read));
    let pages = [
        files_under(&root.join("docs"), ".md"),
        files_under(&root.join("examples"), ".md"),
        vec![root.join("README.md")],
    ];
    for page in pages.concat().iter().map(read) {
        for snippet in page.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next()) {
            let keys: Value = serde_saphyr::from_str(snippet).unwrap_or_else(|error| panic!("{error} in\n{snippet}"));
            let has = |names: &[&str]| names.iter().any(|name| keys.get(name).is_some());
            let snippet = with_surroundings(snippet);
            if has(&["services"]) {
                check_labels(&keys);
            } else if has(&["pools"]) {
                configs.push(snippet);
            } else if has(&["listen", "state_dir", "project", "token", "token_file", "alerts"]) {
                configs.push(snippet + &with_pool_keys(""));
            } else {
                configs.push(with_pool_keys(&snippet));
            }
        }
    }

    assert!(configs.len() > 15, "only {} configs were found", configs.len());
    for (config, faults) in configs.iter().zip(faults(&configs).await) {
        assert_eq!(faults, (None, None), "\n{config}");
    }
}

#[tokio::test]
async fn the_schema_and_the_loader_agree_on_the_conventions() {
    let right = [
        "max: ${MAX:-4}\nlatency: ${WAIT:-5s}\nscale_in: { order: '${ORDER:-oldest}', tolerance: 0.1 }",
        "max: '4'\nthroughput: 2.5\nfallback: 3\ndrain_timeout: none\ncooldown: 0\nscale_out:",
        "source: { type: redis, url_file: secret, sentinel_master: m, sentinel_password_file: secret, list: 404 }",
        "source: [{ type: kafka, brokers: 'k:1', topic: [a, b], group: g, properties: { sasl.password_file: secret } }]",
        "source: { type: http, url: 'http://h', pointer: /n, token_file: secret }",
        "source: { type: sqs, queue_url: 'http://127.0.0.1:1/1/q', cloudwatch: '${WATCH:-false}' }",
        "target: { type: docker, image: i, command: work, env: { A: 1, B: true }, cpus: 0.5, memory: 1g }",
    ];
    let wrong = [
        "latancy: 5s",
        "latency: 30",
        "max: many",
        "max: -1",
        "scale_in: { order: random }",
        "x-pool: 1",
        "source: { url: 'redis://r', list: q }",
        "source: { type: nats, url: 'nats://n' }",
        "source: { type: redis, list: q }",
        "source: { type: redis, url: 'redis://r', url_file: secret, list: q }",
        "source: { type: redis, url: 'redis://r', list_file: secret }",
        "target: { type: compose, service: w, image: i }",
    ];
    let configs = right.iter().chain(&wrong).map(|keys| format!("x-note: [1]\n{}", with_pool_keys(keys)));
    let configs = Vec::from_iter(configs);

    for (number, (of_loader, of_schema)) in faults(&configs).await.into_iter().enumerate() {
        let is_wrong = number >= right.len();
        let verdicts = (of_loader.is_some(), of_schema.is_some());
        assert_eq!(verdicts, (is_wrong, is_wrong), "{}{of_loader:?}\n{of_schema:?}", configs[number]);
    }
}

#[tokio::test]
async fn the_reference_is_what_the_config_types_give() {
    let generated = Folder::with(&[]).succeed(&["schema", "--markdown"]).await.stdout;

    let page = fs::read_to_string(format!("{ROOT}/docs/reference.md")).unwrap();
    assert!(
        page == generated,
        "docs/reference.md is out of date; run `cargo run -- schema --markdown > docs/reference.md`"
    );
    assert!(!generated.contains("|  |"), "a key has no comment:\n{generated}");
}
