//! The workers' image: this program and its libraries, imported with no registry.

use std::{
    collections::HashMap,
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use bollard::{
    Docker,
    errors::Error,
    models::{ContainerCreateBody, HostConfig},
    query_parameters::{
        CreateImageOptionsBuilder, ListContainersOptionsBuilder, RemoveContainerOptionsBuilder, RemoveImageOptions,
    },
};
use futures::{TryStreamExt, future::join_all};
use serde_json::{Value, json};

use super::{view::say, worker};
use crate::targets::docker;

const PROGRAM: &str = "/tidegate";
const SOCKET: &str = "/queue";
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
const PROBE_TIMEOUT: Duration = Duration::from_secs(30);
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(30);

/// An image whose containers have been seen to reach the demo's queue.
pub struct Image {
    engine: Docker,
    name: String,
    /// The queue's socket, as `source:destination`.
    volume: String,
}

impl Image {
    /// On failure nothing is left in the engine.
    pub async fn make(pool: &str, socket: &Path) -> anyhow::Result<Self> {
        let engine =
            tokio::time::timeout(ANSWER_TIMEOUT, local_engine()).await.context("no Docker engine answers")??;
        let image = Self { engine, name: format!("tidegate-{pool}"), volume: format!("{}:{SOCKET}", socket.display()) };
        say("Making the workers' image from this program.");
        image.import().await.context("the image cannot be made")?;
        let probed = tokio::time::timeout(PROBE_TIMEOUT, image.probe()).await;
        if let Err(error) = probed.unwrap_or_else(|late| Err(late.into())) {
            image.remove().await?;
            return Err(error.context("a trial container did not reach the demo's queue"));
        }
        Ok(image)
    }

    /// The config of a target that runs workers from this image.
    pub fn target(&self) -> Value {
        json!({
            "type": "docker",
            "image": self.name,
            "command": [PROGRAM, worker::COMMAND, SOCKET],
            "network": "none",
            "volumes": [self.volume],
        })
    }

    /// Removes the image and every container made from it.
    pub async fn remove(self) -> anyhow::Result<()> {
        let deadline = Instant::now() + REMOVAL_TIMEOUT;
        // The engine may still be creating a container that the pool asked for, and keeps the image while one exists.
        loop {
            self.remove_containers().await?;
            match self.engine.remove_image(&self.name, None::<RemoveImageOptions>, None).await {
                Err(Error::DockerResponseServerError { status_code: 409, .. }) if Instant::now() < deadline => {
                    tokio::time::sleep(Duration::from_millis(200)).await;
                }
                removed => return Ok(removed.map(drop)?),
            }
        }
    }

    async fn remove_containers(&self) -> Result<(), Error> {
        let ours = HashMap::from([("ancestor", vec![self.name.as_str()])]);
        let listing = ListContainersOptionsBuilder::new().all(true).filters(&ours).build();
        let containers = self.engine.list_containers(Some(listing)).await?;
        let force = RemoveContainerOptionsBuilder::new().force(true).build();
        let ids = containers.iter().filter_map(|container| container.id.as_deref());
        // One that cannot be removed shows when the image cannot.
        join_all(ids.map(|id| self.engine.remove_container(id, Some(force.clone())))).await;
        Ok(())
    }

    async fn import(&self) -> anyhow::Result<()> {
        let files = tokio::task::spawn_blocking(pack_this_program).await??;
        let options = CreateImageOptionsBuilder::new().from_src("-").repo(&self.name).build();
        self.engine
            .create_image(Some(options), Some(bollard::body_full(files.into())), None)
            .try_collect::<Vec<_>>()
            .await?;
        Ok(())
    }

    /// Finds what only trying shows: an engine with another view of the files, SELinux, a missing library.
    async fn probe(&self) -> anyhow::Result<()> {
        let body = ContainerCreateBody {
            image: Some(self.name.clone()),
            cmd: Some([PROGRAM, worker::COMMAND, SOCKET, "--probe"].map(String::from).into()),
            host_config: Some(HostConfig {
                binds: Some(vec![self.volume.clone()]),
                network_mode: Some("none".to_owned()),
                ..Default::default()
            }),
            ..Default::default()
        };
        let id = self.engine.create_container(None, body).await?.id;
        self.engine.start_container(&id, None).await?;
        self.engine.wait_container(&id, None).try_collect::<Vec<_>>().await?;
        Ok(())
    }
}

/// An engine on this machine's own kernel. No other can run this binary and share a socket with it.
async fn local_engine() -> anyhow::Result<Docker> {
    ensure!(cfg!(target_os = "linux"), "this is not a Linux binary");
    let engine = docker::connect().await?;
    let theirs = engine.version().await.context("no Docker engine answers")?.kernel_version;
    let ours = std::fs::read_to_string("/proc/sys/kernel/osrelease")?;
    ensure!(theirs.as_deref() == Some(ours.trim()), "the Docker engine runs on another machine, or in a virtual one");
    Ok(engine)
}

fn pack_this_program() -> anyhow::Result<Vec<u8>> {
    let program = std::env::current_exe()?;
    // A static binary makes `ldd` fail and list nothing, which is right.
    let libraries = Command::new("ldd").arg(&program).output().context("cannot run ldd")?.stdout;
    let mut archive = tar::Builder::new(Vec::new());
    archive.mode(tar::HeaderMode::Deterministic);
    // A linker may leave holes in the binary, and the engine refuses sparse entries.
    archive.sparse(false);
    archive.append_path_with_name(&program, PROGRAM.trim_start_matches('/'))?;
    for library in String::from_utf8_lossy(&libraries).split_whitespace().filter_map(|word| word.strip_prefix('/')) {
        archive.append_path_with_name(Path::new("/").join(library), library)?;
    }
    Ok(archive.into_inner()?)
}
