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

    let triggers = ["`cron`", "`cpu`", "`prometheus`", "exports: a ScaledJob"];
    let keys = ["`lagThreshold`", "`excludePersistentLag`", "`ca`", "`scaleOnDelayed`", "spec.initialCooldownPeriod"];
    for text in [&outcome.stdout, &outcome.stderr] {
        assert_mentions(text, &triggers);
        assert_mentions(text, &keys);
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
    for (kind, metadata, hidden) in [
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
    let no_login = scaled("a", json!({"type": "rabbitmq", "authenticationRef": {"name": "lost"}}));
    for (objects, cause) in [
        ("", "no ScaledObject"),
        ("kind: ScaledObject\nspec: { scaleTargetRef: 3, triggers: [1], fallback: x }", "no trigger"),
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
