use serde_json::{Value, json};
use testkit::Outcome;

use super::{Folder, SECRET, alias_bomb, assert_means};
use crate::support::assert_mentions;

const SHOP: &str = include_str!("samples/shop.keda.yaml");

async fn import(objects: &str) -> Outcome {
    let folder = Folder::with(&[("keda.yaml", objects)]);
    let outcome = folder.succeed(&["import", "keda", "keda.yaml"]).await;
    assert!(!format!("{outcome:?}").contains(SECRET) && !outcome.stdout.contains("aHVudGVy"), "{outcome:#?}");
    folder.write("tidegate.yaml", &outcome.stdout);
    folder.succeed(&["check", "--offline"]).await;
    outcome
}

fn scaled(name: &str, trigger: Value) -> Value {
    json!({"kind": "ScaledObject", "metadata": {"name": name}, "spec": {"scaleTargetRef": {"name": "w"}, "triggers": [trigger]}})
}

#[tokio::test]
async fn scaled_objects_become_pools_with_their_secrets_as_variables() {
    let config = import(SHOP).await.stdout;

    let expected = "
pools:
  billing:
    source:
      { type: kafka, brokers: 'kafka-0:9092,kafka-1:9092', topic: orders, group: billing, offset_reset: earliest,
        properties: { security.protocol: sasl_ssl, sasl.mechanism: SCRAM-SHA-512,
                      sasl.username: KAFKA_LOGIN_USERNAME, sasl.password: KAFKA_LOGIN_PASSWORD } }
    target: { type: compose, service: billing-worker }
    min: 1
    max: 30
    activation: 5
    cooldown: 2m
    poll: 15s
    fallback: 6
    scale_in: { window: 5m, limit: 50%/1m }
    metrics: { type: cpu, target: 60% }
    schedules: { start: 0 6 * * *, end: 0 20 * * *, timezone: Europe/Paris, min: 4 }
  exports:
    source: { type: redis, url: 'redis://redis:6379', list: exports }
    target: { type: compose, service: exports, warm: 7 }
    mode: job
    concurrency: 3
    max: 5
    schedules: { start: 0 1 * * *, end: 0 2 * * *, timezone: UTC, min: 5 }
  web:
    target: { type: compose, service: web }
    max: 100
    metrics:
      { type: prometheus, url: 'http://prometheus:9090', headers: { X-Org: WEB_X_ORG }, total: true, target: 100,
        query: '(sum(rate(requests[2m]))) >= 0 or on() vector(0)' }
  mail:
    source:
      - { type: rabbitmq, url: 'amqp://mq/store', management_url: 'http://mq:15672', username: shop,
          password: MAIL_PASSWORD, queue_pattern: '^mail-.*$' }
      - { type: redis, url: 'redis://s1:26379/2', other_hosts: 's2:26379', sentinel_master: main,
          password: REDIS_PASSWORD, stream: mail, group: senders }
    target: { type: compose, service: mail }
    max: 100
  thumbs:
    source:
      - { type: sqs, queue_url: 'https://sqs.eu-west-1.amazonaws.com/123456789012/thumbs', region: eu-west-1 }
      - { type: postgres, url: 'postgres://app@THUMBS_2_CONNECTION/app', query: 'SELECT count(*) FROM jobs' }
      - { type: http, url: 'http://api/stats', pointer: /queues/thumbs/waiting }
    target: { type: compose, service: thumbs }
    max: 100";
    let with_url = config.replace("url: \"${THUMBS", "url: \"postgres://app@${THUMBS").replace("/unset}", "}/app");
    assert_means(&with_url, expected);
}

#[tokio::test]
async fn all_that_is_not_carried_over_is_listed_in_the_config_and_on_stderr() {
    let outcome = import(SHOP).await;

    let triggers = ["`nats-jetstream`", "Mars/Olympus", "follow no metric", "pod's request", "cut to the `max` of 5"];
    let keys = ["`lagThreshold`", "`excludePersistentLag`", "`ca`", "`scaleOnDelayed`", "spec.initialCooldownPeriod"];
    for text in [&outcome.stdout, &outcome.stderr] {
        assert_mentions(text, &triggers);
        assert_mentions(text, &keys);
        assert_mentions(text, &["`activationThreshold`", "jobTargetRef.backoffLimit", "scalingStrategy.strategy"]);
        assert_mentions(
            text,
            &["fallback.failureThreshold", "keda.sh/paused", "`password` of the Secret `kafka-login`"],
        );
    }
}

#[tokio::test]
async fn a_config_loads_wherever_the_parameters_were_kept() {
    let oauth = json!({"sasl": "oauthbearer", "tls": "enable", "topic": "t"});
    let msk = json!({"sasl": "oauthbearer", "saslTokenProvider": "aws_msk_iam", "tls": "enable", "topic": "t"});
    let query = |modes| json!({"serverAddress": "http://p", "query": "up", "threshold": "1", "authModes": modes});
    for (kind, metadata, hidden) in [
        ("prometheus", query("basic"), "username password"),
        ("prometheus", query("bearer, custom"), "bearerToken customAuthHeader customAuthValue"),
        ("rabbitmq", json!({"queueName": "q"}), "host vhostName"),
        ("rabbitmq", json!({"queueName": "q", "protocol": "http"}), "host"),
        ("redis", json!({"listName": "q"}), "address password"),
        ("redis-cluster", json!({"listName": "q", "enableTLS": true}), "hosts ports"),
        ("kafka", oauth, "bootstrapServers consumerGroup username password oauthTokenEndpointUri"),
        ("kafka", msk, "bootstrapServers consumerGroup awsRegion"),
        ("aws-sqs-queue", json!({"queueURL": "bare-name"}), "awsRegion awsRoleArn awsAccessKeyID awsSecretAccessKey"),
        ("postgresql", json!({"query": "SELECT 1"}), "host port userName dbName sslmode password"),
        ("metrics-api", json!({"url": "http://api/n?key=hunter2", "valueLocation": "n"}), "token"),
    ] {
        let references =
            Vec::from_iter(hidden.split(' ').map(|key| json!({"parameter": key, "name": "s", "key": key})));
        let data = Value::from_iter(hidden.split(' ').map(|key| (key, SECRET)));
        let objects = json!({"kind": "List", "items": [
            {"kind": "Secret", "metadata": {"name": "s"}, "stringData": data},
            {"kind": "TriggerAuthentication", "metadata": {"name": "a"}, "spec": {"secretTargetRef": references}},
            scaled("jobs", json!({"type": kind, "metadata": metadata, "authenticationRef": {"name": "a"}})),
        ]});
        let findings = import(&objects.to_string()).await.stderr;
        assert!(findings.contains("Variables to set") && !findings.contains("Not carried"), "{kind}: {findings}");
    }
}

#[tokio::test]
async fn a_metric_keeps_its_meaning_in_tidegates_units() {
    let query = |query, nulls| json!({"serverAddress": "http://p", "query": query, "threshold": "0.5", "ignoreNullValues": nulls});
    for (kind, metric_type, metadata, expected) in [
        ("cpu", json!("AverageValue"), json!({"value": "350m"}), "target: 35%"),
        ("cpu", Value::Null, json!({"type": "AverageValue", "value": 2}), "target: 200%"),
        ("memory", json!("Utilization"), json!({"value": "80"}), "target: 80%"),
        ("memory", json!("AverageValue"), json!({"value": "1.5Gi"}), "target: 1536m"),
        ("memory", json!("AverageValue"), json!({"value": "512M"}), "target: 500000k"),
        ("prometheus", json!("Value"), query("up", false), "url: 'http://p', target: 0.5, query: up"),
        ("prometheus", json!("Value"), query("scalar(up)", true), "url: 'http://p', target: 0.5, query: scalar(up)"),
    ] {
        let trigger = json!({"type": kind, "metricType": metric_type, "metadata": metadata});
        let config = import(&scaled("a", trigger).to_string()).await.stdout;
        let pool =
            format!("target: {{ type: compose, service: w }}, max: 100, metrics: {{ type: {kind}, {expected} }}");
        assert_means(&config, &format!("pools: {{ a: {{ {pool} }} }}"));
    }
}

#[tokio::test]
async fn names_stay_text() {
    let list = "a: \"b\" #c\n${HOME} $$";
    let trigger = json!({"type": "redis", "metadata": {"address": "r:6379", "listName": list, "x\nlisten: 1": "y"}});

    let config = import(&scaled("../a b\n", trigger).to_string()).await.stdout;

    let config = tidegate::config::Config::parse(&config, "t.yaml".as_ref()).unwrap();
    let tidegate::scalers::SourceConfig::Redis(source) = &config.pools["a-b"].sources[0] else { panic!("{config:?}") };
    assert_eq!(source.list.as_deref(), Some(list));
}

#[tokio::test]
async fn files_that_give_no_pool_are_refused_with_the_cause() {
    let no_topic = scaled("a", json!({"type": "kafka", "metadata": {"bootstrapServers": "k:9092"}}));
    let metadata = json!({"serverAddress": "http://p", "query": "sum(", "threshold": 1});
    let bad_query = scaled("a", json!({"type": "prometheus", "metadata": metadata}));
    let no_login = scaled("a", json!({"type": "rabbitmq", "authenticationRef": {"name": "lost"}}));
    for (objects, cause) in [
        ("", "no ScaledObject"),
        ("kind: ScaledObject\nspec: { scaleTargetRef: 3, triggers: [1], fallback: x }", "no trigger"),
        ("kind: ScaledJob\nspec: { jobTargetRef: 3, triggers: [{ type: cpu }] }", "no queue"),
        (&bad_query.to_string(), "not valid PromQL"),
        (&no_topic.to_string(), "`topic`"),
        (&no_login.to_string(), "`lost`"),
        ("kind: Secret\ndata: 'hunter2' {{ x }}", "render it first"),
        (&alias_bomb(), "not valid YAML"),
        (&"#".repeat(9 << 20), "8 MiB"),
    ] {
        let refusal = Folder::with(&[("k.yaml", objects)]).refuse(&["import", "keda", "k.yaml"]).await;
        assert_mentions(&refusal, &[cause]);
    }
}
