use std::time::Duration;

use serde_json::json;
use testkit::{Broker, Compose, Project, Queue, binary, run, servers};
use tokio::process::Command;

use super::{Folder, SECRET, alias_bomb, assert_means};
use crate::support::assert_mentions;

const SHOP: &str = include_str!("samples/shop.compose.yaml");

/// The config for a project of these files.
async fn guessed(files: &[(&str, &str)]) -> String {
    let folder = Folder::with(files);
    let told = folder.succeed(&["init"]).await.stdout;
    folder.succeed(&["check", "--offline"]).await;
    let config = folder.read("tidegate.yaml");
    for text in [&told, &config, &folder.read("compose.tidegate.yaml")] {
        assert!(!text.contains(SECRET), "{text}");
    }
    config
}

#[tokio::test]
async fn each_worker_gets_a_pool_and_no_other_service_does() {
    let config = guessed(&[("docker-compose.yml", SHOP)]).await;

    let expected = "
x-cache: &cache { type: redis, url: 'redis://cache:6379/1', password: CACHE_PASSWORD, framework: celery }
pools:
  mail:
    source: [{ <<: *cache, queue: emails }, { <<: *cache, queue: sms }]
    target: { type: compose, service: mail }
    concurrency: 4
    max: 10
  reports:
    source: { type: rabbitmq, url: 'amqp://mq', username: shop, password: RABBIT_PASSWORD, queue: celery }
    target: { type: compose, service: reports }
    min: 1
    max: 1
  billing-consumer:
    source: { type: kafka, brokers: 'kafka:29092', topic: orders, group: billing, offset_reset: earliest }
    target: { type: compose, service: billing-consumer }
    max: 10";
    assert_means(&config, expected);
    assert_mentions(&config, &["celery, on redis (from CELERY_BROKER_URL)", "`container_name`", "`restart: always`"]);
}

#[tokio::test]
async fn each_frameworks_command_gives_its_queue() {
    for (command, source) in [
        ("bundle exec sidekiq -q critical,2", "framework: sidekiq, queue: critical"),
        (
            "rq worker --with-scheduler high --url redis://:hunter2@redis:6379",
            "framework: rq, queue: high, password: REDIS_PASSWORD",
        ),
        ("dramatiq app -Q images --threads 2", "framework: dramatiq, queue: images"),
        ("php artisan queue:work redis --queue=mail", "framework: laravel, queue: mail, prefix: shop-"),
        ("/venv/bin/celery -A app worker -Q$$QUEUE", "framework: celery, queue: from-env"),
        ("celery worker -Q celery -A worker", "framework: celery, queue: celery"),
        ("node worker.js", "list: from-env"),
    ] {
        let worker = json!({"command": command, "environment": {"QUEUE": "from-env", "REDIS_PREFIX": "shop-", "REDIS_URL": "redis://redis:6379"}});
        let project = json!({"services": {"jobs": worker, "redis": {"image": "valkey/valkey:8"}}});
        let config = guessed(&[("compose.yaml", &project.to_string())]).await;

        let min = u8::from(source.starts_with("list"));
        let pool = format!("target: {{ type: compose, service: jobs }}, min: {min}, max: 10");
        assert_means(
            &config,
            &format!("pools: {{ jobs: {{ source: {{ type: redis, url: 'redis://redis:6379', {source} }}, {pool} }} }}"),
        );
    }
}

#[tokio::test]
async fn one_worker_stays_wherever_a_wrong_guess_would_strand_jobs() {
    for worker in [
        "{ command: celery worker -Q a }",
        "{ command: 'celery worker -Q a,${OTHER}', environment: [BROKER_URL=redis://redis] }",
        "{ command: celery worker -Q a, environment: [CELERY_BROKER_URL, REDIS_URL=redis://redis] }",
    ] {
        let config =
            guessed(&[("compose.yaml", &format!("services: {{ w: {worker}, redis: {{ image: redis }} }}"))]).await;

        assert_mentions(&config, &["queue: a\n", "min: 1", "does not give"]);
    }
}

#[tokio::test]
async fn overrides_extends_includes_and_env_files_are_followed() {
    let config = guessed(&[
        ("compose.yaml", "include: [more.yaml]"),
        ("more.yaml", "services: { worker: { extends: { file: base.yaml, service: app } } }"),
        ("base.yaml", "services: { app: { env_file: [app.env, missing.env] } }"),
        ("compose.override.yaml", "services: { worker: { ports: !override ['127.0.0.1:${PORT:-80}:80'] } }"),
        ("app.env", "# jobs\r\nexport SQS_QUEUE_URL=\"https://sqs.eu-west-1.amazonaws.com/${ACCOUNT}/jobs\"\r\n"),
        (".env", "ACCOUNT=123456789012\nAWS_SECRET_ACCESS_KEY=hunter2\n"),
    ])
    .await;

    let source = "{ type: sqs, queue_url: 'https://sqs.eu-west-1.amazonaws.com/123456789012/jobs' }";
    assert_means(
        &config,
        &format!("pools: {{ worker: {{ source: {source}, target: {{ type: compose, service: worker }}, max: 1 }} }}"),
    );
    assert_mentions(&config, &["a fixed host port"]);
}

#[tokio::test]
async fn nothing_is_written_if_either_file_exists() {
    for existing in ["tidegate.yaml", "compose.tidegate.yaml"] {
        let folder = Folder::with(&[("compose.yaml", SHOP), (existing, "mine")]);

        assert_mentions(&folder.refuse(&["init"]).await, &[existing, "--print"]);
        assert_mentions(&folder.succeed(&["init", "--print"]).await.stdout, &["pools:", "docker.sock"]);
        assert_eq!((folder.read(existing), folder.path().read_dir().unwrap().count()), ("mine".into(), 2));
    }
}

#[tokio::test]
async fn a_project_that_gives_nothing_to_go_on_is_refused_with_the_cause() {
    assert_mentions(&Folder::with(&[]).refuse(&["init"]).await, &["compose.yaml", "-f"]);
    for (compose, cause) in [
        ("services: { web: { image: nginx } }", "--worker from: web"),
        ("services: { worker: { image: app } }", "no broker"),
        ("services: { a: { extends: b }, b: { extends: a } }", "circle"),
        ("include: [compose.yaml]", "circle"),
        ("services: { a: 'hunter2' x }", "not valid YAML"),
        ("- a list", "no `services`"),
        (&alias_bomb(), "not valid YAML"),
    ] {
        assert_mentions(&Folder::with(&[("compose.yaml", compose)]).refuse(&["init"]).await, &[cause]);
    }
}

async fn accepts_the_sidecar(compose: Compose) {
    let folder = Folder::with(&[("compose.yaml", SHOP), (".env", "CACHE_PASSWORD=one\nRABBIT_PASSWORD=two\n")]);
    folder.succeed(&["init"]).await;

    let args = ["-p", "shop", "-f", "compose.yaml", "-f", "compose.tidegate.yaml", "config"];
    let merged = run(Command::new(compose.program()).current_dir(folder.path()).args(args)).await;

    let merged: serde_json::Value = serde_saphyr::from_str(&merged).unwrap();
    let sidecar = &merged["services"]["tidegate"];
    assert_eq!(sidecar["environment"], json!({"CACHE_PASSWORD": "one", "RABBIT_PASSWORD": "two"}));
    assert!(sidecar["networks"].get("back").is_some() && sidecar["depends_on"].get("mail").is_some(), "{sidecar}");
}

#[tokio::test]
async fn compose_accepts_the_sidecars_file() {
    accepts_the_sidecar(Compose::System).await;
}

#[tokio::test]
async fn compose_5_accepts_the_sidecars_file() {
    accepts_the_sidecar(Compose::V5).await;
}

#[tokio::test]
async fn the_guessed_config_counts_a_real_queue_and_finds_its_service() {
    let queue = Queue::new(Broker::RedisList).await;
    let mut worker = Project::idle_service().await;
    worker["environment"] = json!({"REDIS_URL": servers::redis_url(), "QUEUE": queue.source()["list"]});
    let project = Project::new(Compose::System, json!({"worker": worker}));
    project.compose(&["up", "--no-start"]).await;
    queue.publish(7, Duration::ZERO).await;
    let tidegate =
        async |args| run(Command::new(binary("tidegate")).current_dir(project.folder()).args::<&[&str], _>(args)).await;

    tidegate(&["init"]).await;
    let config = project.folder().join("tidegate.yaml");
    std::fs::write(&config, format!("project: {}\n{}", project.name(), std::fs::read_to_string(&config).unwrap()))
        .unwrap();

    let report: serde_json::Value = tidegate(&["check", "--json"]).await.parse().unwrap();
    assert_eq!((&report["pools"][0]["waiting"], &report["pools"][0]["workers"]), (&json!(7), &json!(0)), "{report}");
}
