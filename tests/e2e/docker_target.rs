//! The `docker` target, through the binary.

use std::collections::HashMap;
use std::path::Path;

use axum::extract::Path as UrlPath;
use axum::http::{StatusCode, header::CONTENT_TYPE};
use axum::routing::get;
use serde_json::{Value, json};
use testkit::docker::{docker, inspect, root_filesystem};
use testkit::{Broker, Daemon, Queue, eventually, run, servers};
use tokio::process::Command;

use crate::support::{Kind, PoolContainers, Workers, assert_mentions, pool};

#[tokio::test]
async fn containers_from_an_image_follow_a_burst_from_zero_and_back() {
    let queue = Queue::new(Broker::RedisStream).await;
    Workers::new(Kind::Docker, &queue).await.follow_a_burst().await;
}

async fn one_container_of(image: &str, queue: &Queue) -> Daemon {
    let target = json!({"type": "docker", "image": image, "command": ["/bin/sleep", "600"], "network": "none"});
    Daemon::start(json!({queue.name(): pool(queue.source(), target, json!({"min": 1}))})).await
}

#[tokio::test]
async fn an_image_that_cannot_be_pulled_is_named() {
    let queue = Queue::new(Broker::RedisList).await;
    let containers = PoolContainers::of(queue.name());
    let image = format!("127.0.0.1:{}/absent", servers::free_port());

    let daemon = one_container_of(&image, &queue).await;

    assert_mentions(&daemon.error(queue.name()).await, &[&image]);
    assert_eq!(containers.0.all().await, [""; 0]);
}

#[tokio::test]
async fn a_missing_image_is_pulled() {
    let queue = Queue::new(Broker::RedisList).await;
    let image = ServedImage::new().await;
    let containers = PoolContainers::of(queue.name());
    assert_eq!(docker(&["images", "--quiet", &image.name]).await, "");

    let _daemon = one_container_of(&image.name, &queue).await;

    let id = eventually("a container to run", async || containers.0.running().await.pop()).await;
    assert_eq!(inspect(&id).await["Image"], docker(&["images", "--quiet", "--no-trunc", &image.name]).await);
}

/// A BusyBox image in a registry on loopback, which the engine trusts without TLS.
struct ServedImage {
    name: String,
}

impl ServedImage {
    async fn new() -> Self {
        const MANIFEST: &str = "application/vnd.docker.distribution.manifest.v2+json";
        let folder = tempfile::tempdir().unwrap();
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let name = format!("{}/busybox", listener.local_addr().unwrap());

        let (layer, config) = (root_filesystem(folder.path(), &[]).await, folder.path().join("config"));
        let architecture = docker(&["version", "--format", "{{.Server.Arch}}"]).await;
        let rootfs = json!({"type": "layers", "diff_ids": [digest(&layer).await]});
        let settings =
            json!({"os": "linux", "architecture": architecture, "comment": name, "config": {}, "rootfs": rootfs});
        std::fs::write(&config, settings.to_string()).unwrap();

        let mut files = HashMap::new();
        let mut add = async |path: &Path, media_type: &'static str| -> Value {
            let (digest, bytes) = (digest(path).await, std::fs::read(path).unwrap());
            let descriptor = json!({"mediaType": media_type, "size": bytes.len(), "digest": digest});
            files.insert(digest, (media_type, bytes));
            descriptor
        };
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": add(&config, "application/vnd.docker.container.image.v1+json").await,
            "layers": [add(&layer, "application/vnd.docker.image.rootfs.diff.tar").await],
        });
        std::fs::write(&config, manifest.to_string()).unwrap();
        let by_digest = add(&config, MANIFEST).await;
        files.insert("latest".to_owned(), files[by_digest["digest"].as_str().unwrap()].clone());

        let file = move |UrlPath((_, reference)): UrlPath<(String, String)>| async move {
            let (media_type, bytes) = files.get(&reference).cloned().ok_or(StatusCode::NOT_FOUND)?;
            Ok::<_, StatusCode>(([(CONTENT_TYPE, media_type)], bytes))
        };
        let routes = axum::Router::new().route("/v2/", get("{}")).route("/v2/busybox/{kind}/{reference}", get(file));
        tokio::spawn(axum::serve(listener, routes).into_future());
        Self { name }
    }
}

impl Drop for ServedImage {
    fn drop(&mut self) {
        let _ = std::process::Command::new("docker").args(["rmi", &self.name]).output();
    }
}

async fn digest(file: &Path) -> String {
    format!("sha256:{}", &run(Command::new("sha256sum").arg(file)).await[..64])
}
