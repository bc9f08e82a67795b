use std::time::Duration;

use super::*;
use crate::units::{Rate, Span};

const CLEAN: &str = "\
pools:
  emails:
    source: { type: http, url: 'http://127.0.0.1:1/depth', pointer: /n }
    target: { type: compose, service: email-worker }
    latency: 30s
    throughput: 50/s
    max: 20
";

fn parse(text: &str) -> Result<Config, String> {
    let variables = |name: &str| [("MAX", "7"), ("EMPTY", "")].iter().find(|v| v.0 == name).map(|v| v.1.to_owned());
    with_document(text, Path::new("t.yaml"), &variables, read_whole).map_err(|error| error.to_string())
}

fn changed(from: &str, to: &str) -> Result<Config, String> {
    assert!(CLEAN.contains(from));
    parse(&CLEAN.replace(from, to))
}

fn process_env(env: &str) -> BTreeMap<String, String> {
    let config = changed("type: compose, service: email-worker", &format!("type: process, command: [w], env: {env}"));
    let TargetConfig::Process(process) = &config.unwrap().pools["emails"].target else { panic!() };
    process.env.iter().map(|(key, value)| (key.clone(), value.expose().to_owned())).collect()
}

#[test]
fn defaults_fill_what_is_left_out() {
    let config = parse(CLEAN).unwrap();
    let policy = &config.pools["emails"].policy;
    assert_eq!(config.daemon.listen.to_string(), "127.0.0.1:9470");
    assert_eq!((policy.min, policy.max, policy.concurrency), (0, 20, 1));
    assert_eq!((policy.latency, policy.throughput), (Span(Duration::from_secs(30)), Some(Rate(50.0))));
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let clean = parse(CLEAN);
    assert_eq!(parse(&format!("\u{feff}# pools\r\n\r\n{}", CLEAN.replace('\n', "\r\n"))), clean);
    assert_eq!(changed("type: compose", "Type: Compose"), clean);
    assert_eq!(changed("max: 20", "MAX: '20'"), clean);
    assert_eq!(parse(&format!("x-base: &base {{ max: 20 }}\n{}", CLEAN.replace("max: 20", "<<: *base"))), clean);
}

#[test]
fn each_mistake_is_named_with_its_line() {
    for (from, to, expected) in [
        ("latency", "latancy", "t.yaml:5: pools.emails: unknown key `latancy`; did you mean `latency`?"),
        ("source", "sorce", "t.yaml:3: pools.emails: unknown key `sorce`; did you mean `source`?"),
        ("pools", "pool", "t.yaml:1: unknown key `pool`; did you mean `pools`?"),
        ("service", "servce", "t.yaml:4: pools.emails.target: unknown key `servce`; did you mean `service`?"),
        ("compose", "compse", "t.yaml:4: pools.emails.target.type: unknown choice `compse`; did you mean `compose`?"),
        ("type: compose, ", "", "t.yaml:4: pools.emails.target: `type` is required"),
        ("latency: 30s", "min: 21", "t.yaml:5: pools.emails.min: 21 is above `max` (20)"),
        ("50/s", "0/s", "t.yaml:6: pools.emails.throughput: `0/s` is out of range; a rate must be above zero"),
        ("max: 20", "max: ${NOPE}", "t.yaml:7: pools.emails.max: the variable NOPE is not set"),
        ("max: 20", "max: -1", "t.yaml:7: pools.emails.max: expected a whole number"),
        ("max: 20", "min: 0", "t.yaml:3: pools.emails: `max` is required"),
        ("max: 20", "max: 20\n    max: 3", "t.yaml:8: not valid YAML"),
        ("max: 20", "max: 20\n    Source: x", "t.yaml:8: pools.emails: `source` is given twice"),
        (
            "source: {",
            "source: [&s { type: http, url: 'http://h', pointer: /n }, *s] #",
            "t.yaml:3: pools.emails.source: this source is listed twice",
        ),
        ("emails", "e mails", "t.yaml:2: pools.e mails: a pool's name"),
    ] {
        let error = changed(from, to).unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
    assert!(parse("").unwrap_err().starts_with("t.yaml:1: no pools"));
}

#[test]
fn two_pools_on_one_service_are_refused() {
    let second = CLEAN.replace("pools:\n", "").replace("emails", "other");
    let error = parse(&format!("{CLEAN}{second}")).unwrap_err();
    assert!(
        error.starts_with("t.yaml:10: pools.other.target: the service `email-worker` is already scaled"),
        "{error}"
    );
}

#[test]
fn variables_expand_and_other_dollars_stay() {
    assert_eq!(changed("max: 20", "max: ${MAX}").unwrap().pools["emails"].policy.max, 7);
    let env = process_env("{ A: '${EMPTY:-x}${NOPE:-y}', B: '$${MAX} $5 a$', C: '${EMPTY}' }");
    assert_eq!([&env["A"], &env["B"], &env["C"]], ["xy", "${MAX} $5 a$", ""]);
}

#[test]
fn env_values_stay_as_they_were_typed() {
    let env = process_env("{ É: é, A: no, B: 010, C: 1.10, D: TRUE, E: 0x1F, db_password_file: /x }");
    assert_eq!(env.values().collect::<Vec<_>>(), ["no", "010", "1.10", "TRUE", "0x1F", "/x", "é"]);
}

#[test]
fn a_secret_can_come_from_a_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "http://127.0.0.1:1/depth\r\n").unwrap();
    let from_file = format!("url_file: '{}'", file.path().display());
    assert_eq!(changed("url: 'http://127.0.0.1:1/depth'", &from_file), parse(CLEAN));
    let error = changed("url: 'http://127.0.0.1:1/depth'", "url_file: /no/such").unwrap_err();
    assert!(error.starts_with("t.yaml:3: pools.emails.source.url_file: cannot read /no/such"), "{error}");
}

#[test]
fn errors_do_not_repeat_secrets() {
    let source = "{ type: http, url: 'http://127.0.0.1:1/depth', pointer: /n }";
    for wrong in [
        "redis://u:hunter2@h",
        "{ type: http, password:hunter2 }",
        "{ url: 'hunter2' x }",
        "{ type: http, password hunter2 }",
        "{ type: http, url: x,hunter2 }",
        "{ type: http, url: !hunter2 }",
        "{ type: http, url_file: 'http://:hunter2@h' }",
        "{ type: http, url: '${hunter2', pointer: /n }",
    ] {
        let error = changed(source, wrong).unwrap_err();
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn an_alias_bomb_is_refused() {
    let levels = (1..12).map(|n| format!("x-{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)));
    let error = parse(&format!("x-0: &a0 [x]\n{}{CLEAN}", levels.collect::<String>())).unwrap_err();
    assert!(error.contains("not valid YAML"), "{error}");
}
