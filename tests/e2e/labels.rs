//! A sidecar with no config file, as a user other than root, on a read-only file system.

use std::{os::unix::fs::MetadataExt, time::Duration};

use serde_json::{Value, json};
use testkit::{
    Broker, Compose, Project, Queue, Worker, binary,
    docker::{docker, root_filesystem},
    eventually, eventually_eq, output, servers, unique,
};

use crate::support::{assert_mentions, reach, with};

struct Image(String);

impl Image {
    async fn of_tidegate() -> Self {
        let (folder, tag) = (tempfile::tempdir().unwrap(), unique("tidegate-test/labels:a"));
        let archive = root_filesystem(folder.path(), &[binary("tidegate")]).await;
        docker(&["import", archive.to_str().unwrap(), &tag]).await;
        Self(tag)
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        _ = std::process::Command::new("docker").args(["rmi", "--force", &self.0]).output();
    }
}

async fn status(project: &Project) -> Value {
    let status = output(&mut project.command(&["exec", "-T", "tidegate", "tidegate", "status", "--json"])).await;
    serde_json::from_str::<Value>(&status.stdout).unwrap_or_default()["pools"].take()
}

#[tokio::test]
async fn labels_alone_scale_a_service_as_it_comes_changes_and_goes() {
    let (image, queue) = (Image::of_tidegate().await, Queue::new(Broker::RedisList).await);
    let socket = "/var/run/docker.sock";
    // The brokers are on the host's loopback, so the sidecar is too, and needs a port of its own.
    let listen = format!("echo 'listen: 127.0.0.1:{}' > tidegate.yaml; exec tidegate run", servers::free_port());
    let sidecar = json!({
        "image": image.0, "command": ["sh", "-c", listen], "working_dir": "/dev/shm", "network_mode": "host",
        "user": format!("1234:{}", std::fs::metadata(socket).unwrap().gid()), "read_only": true,
        "cap_drop": ["ALL"], "volumes": [format!("{socket}:{socket}")],
    });
    let worker = Project::worker_service(&queue, &Worker::default()).await;
    let labels = json!({
        "tidegate.source.type": "redis", "tidegate.source.url": servers::redis_url(), "tidegate.source.list": queue.name(),
        "tidegate.max": "3", "tidegate.latency": "3s", "tidegate.throughput": "2/s", "tidegate.cooldown": "2s",
    });
    let file = |labels: Value| json!({"services": {"tidegate": sidecar, "worker": with(worker.clone(), json!({"labels": labels}))}});
    let project = Project::new(Compose::System, json!({}));
    project.write(&file(labels.clone()));
    project.compose(&["up", "--detach", "tidegate"]).await;
    eventually_eq("the pools", json!([]), async || status(&project).await).await;

    project.compose(&["up", "--detach", "worker"]).await;
    reach(&project, 0).await;
    queue.publish(40, Duration::from_millis(500)).await;
    reach(&project, 3).await;
    queue.all_handled().await;
    reach(&project, 0).await;
    project.compose(&["exec", "-T", "tidegate", "tidegate", "freeze", "worker", "--for", "1s"]).await;

    project.write(&file(with(labels, json!({"tidegate.source.password_file": "/etc/hostname"}))));
    project.compose(&["up", "--detach", "worker"]).await;
    let error = eventually("an error", async || status(&project).await[0]["error"].as_str().map(str::to_owned)).await;
    assert_mentions(&error, &["the labels of `worker`", "tidegate.source.password_file"]);
    reach(&project, 0).await;

    project.compose(&["rm", "--force", "worker"]).await;
    eventually_eq("the pools", json!([]), async || status(&project).await).await;
}
