//! The Docker engine by itself, and a tap on its socket.

use std::time::{Duration, Instant};

use bollard::{Docker, models::ContainerCreateBody};
use futures::{StreamExt, stream};
use tempfile::TempDir;
use testkit::{docker::worker_image, unique};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream},
    sync::mpsc,
};

use crate::support::{Cleanup, WAIT_FOR_SIGNAL, timed};

/// Passes everything on, and notes when a start is asked for.
pub struct Tap {
    folder: TempDir,
    pub starts: mpsc::UnboundedReceiver<Instant>,
}

impl Tap {
    pub fn new() -> Self {
        let (folder, (sender, starts)) = (tempfile::tempdir().unwrap(), mpsc::unbounded_channel());
        let listener = UnixListener::bind(folder.path().join("engine")).unwrap();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, sender.clone()));
            }
        });
        Self { folder, starts }
    }

    pub fn host(&self) -> String {
        format!("unix://{}/engine", self.folder.path().display())
    }
}

async fn relay(mut client: UnixStream, starts: mpsc::UnboundedSender<Instant>) -> std::io::Result<()> {
    let mut engine = UnixStream::connect("/var/run/docker.sock").await?;
    let ((mut from_client, mut to_client), (mut from_engine, mut to_engine)) = (client.split(), engine.split());
    let requests = async {
        let mut bytes = vec![0; 1 << 16];
        while let length @ 1.. = from_client.read(&mut bytes).await? {
            if bytes.starts_with(b"POST") && bytes[..length].windows(6).any(|text| text == b"/start") {
                let _ = starts.send(Instant::now());
            }
            to_engine.write_all(&bytes[..length]).await?;
        }
        Ok(())
    };
    tokio::select! { ended = requests => ended, ended = tokio::io::copy(&mut from_engine, &mut to_client) => ended.map(drop) }
}

/// The time to create and start `count` containers through the API, `at_once` at a time.
pub async fn bare_fleet(docker: &Docker, count: usize, at_once: usize) -> Duration {
    let pool = unique("bare");
    let _cleanup = Cleanup::of(&pool);
    let body = ContainerCreateBody {
        image: Some(worker_image().await.into()),
        cmd: Some(WAIT_FOR_SIGNAL.map(String::from).into()),
        labels: Some([("tidegate.pool".into(), pool.clone())].into()),
        ..Default::default()
    };
    let launch = async |_| {
        let id = docker.create_container(None, body.clone()).await.unwrap().id;
        docker.start_container(&id, None).await.unwrap();
    };
    timed(stream::iter(0..count).for_each_concurrent(at_once, launch)).await
}
