//! Starts, in the background and several at once.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use bollard::{
    Docker,
    models::{ContainerCreateBody, EndpointSettings, NetworkConnectRequest},
    query_parameters::{CreateContainerOptions, CreateImageOptions, RemoveContainerOptions, UploadToContainerOptions},
};
use bytes::Bytes;
use futures::{
    FutureExt, TryStreamExt,
    future::{BoxFuture, OptionFuture, Shared},
};
use tokio::{
    sync::{Notify, OnceCell, Semaphore},
    task::JoinHandle,
};

use super::{Container, client::if_present, rival};
use crate::targets::TargetError;

/// The engine gains little from more, and one pool's burst should leave room for another's first worker.
const STARTS_AT_ONCE: usize = 8;

/// How to make one more container.
pub struct Recipe {
    pub name: String,
    pub body: ContainerCreateBody,
    /// Networks beyond the first: before API 1.44 a container is created on only one.
    pub more_networks: Vec<(String, EndpointSettings)>,
    pub pull_first: bool,
    pub files: Option<Files>,
}

/// A tar archive to unpack in a new container, which may still be on its way.
pub type Files = Shared<BoxFuture<'static, Result<Bytes, TargetError>>>;

pub enum Origin {
    Parked(Arc<Container>),
    New(Box<Recipe>),
    /// Made, and left stopped.
    Spare(Box<Recipe>),
}

impl Origin {
    pub fn name(&self) -> &str {
        match self {
            Self::Parked(container) => &container.name,
            Self::New(recipe) | Self::Spare(recipe) => &recipe.name,
        }
    }
}

pub struct Launches {
    under_way: Vec<Launch>,
    turns: Arc<Semaphore>,
    wake: Arc<Notify>,
}

struct Launch {
    name: String,
    starts: bool,
    /// Set by whichever comes first, the task's turn or a cancellation.
    claimed: Arc<AtomicBool>,
    task: JoinHandle<Result<(), TargetError>>,
}

impl Launches {
    pub fn new(wake: Arc<Notify>) -> Self {
        Self { under_way: Vec::new(), turns: Arc::new(Semaphore::new(STARTS_AT_ONCE)), wake }
    }

    pub fn names(&self, only_starts: bool) -> impl Iterator<Item = &str> {
        self.under_way.iter().filter(move |launch| launch.starts || !only_starts).map(|launch| launch.name.as_str())
    }

    pub fn begin(&mut self, docker: &Docker, origins: Vec<Origin>, one_at_a_time: bool) {
        let pulled = Arc::new(OnceCell::new());
        let weight = if one_at_a_time { STARTS_AT_ONCE as u32 } else { 1 };
        for origin in origins {
            let (name, starts) = (origin.name().to_owned(), !matches!(origin, Origin::Spare(_)));
            let claimed = Arc::new(AtomicBool::new(false));
            let (docker, turns, pulled, claim) = (docker.clone(), self.turns.clone(), pulled.clone(), claimed.clone());
            let launch = async move {
                if let Origin::New(recipe) = &origin
                    && recipe.pull_first
                {
                    let image = recipe.body.image.as_deref().unwrap_or_default();
                    pulled.get_or_init(|| pull(&docker, image)).await.clone()?;
                }
                let _turn = turns.acquire_many(weight).await;
                if claim.swap(true, Ordering::SeqCst) { Ok(()) } else { start(&docker, origin).await }
            };
            let wake = self.wake.clone();
            let task = tokio::spawn(launch.inspect(move |_| wake.notify_one()));
            self.under_way.push(Launch { name, starts, claimed, task });
        }
    }

    /// Drops the named launches that are still waiting for their turn.
    pub fn cancel(&mut self, unwanted: impl Fn(&str) -> bool) {
        self.under_way.retain(|launch| {
            let cancelled = unwanted(&launch.name) && !launch.claimed.swap(true, Ordering::SeqCst);
            if cancelled {
                launch.task.abort();
            }
            !cancelled
        });
    }

    /// The launches that have ended, by container name, and whether each started its container.
    pub fn take_ended(&mut self) -> Vec<(String, Result<bool, TargetError>)> {
        let ended = self.under_way.extract_if(.., |launch| launch.task.is_finished());
        ended
            .map(|launch| {
                let result = tokio::task::unconstrained(launch.task).now_or_never().and_then(Result::ok);
                let result = result.unwrap_or_else(|| Err(TargetError("the start was interrupted".into())));
                (launch.name, result.map(|()| launch.starts))
            })
            .collect()
    }

    /// Cancels what can be, and waits for the rest, so that no container is left half made.
    pub async fn finish(&mut self) {
        self.cancel(|_| true);
        futures::future::join_all(self.under_way.drain(..).map(|launch| launch.task)).await;
    }
}

async fn start(docker: &Docker, origin: Origin) -> Result<(), TargetError> {
    let id = match origin {
        Origin::Parked(container) => container.id.clone(),
        Origin::New(recipe) => create(docker, *recipe).await?,
        Origin::Spare(recipe) => return create(docker, *recipe).await.map(drop),
    };
    docker.start_container(&id, None).await?;
    Ok(())
}

async fn create(docker: &Docker, mut recipe: Recipe) -> Result<String, TargetError> {
    let files = OptionFuture::from(recipe.files).await.transpose()?.filter(|files| !files.is_empty());
    recipe.body.labels.get_or_insert_default().insert(rival::MAKER_LABEL.into(), rival::signature());
    let options = CreateContainerOptions { name: Some(recipe.name), ..Default::default() };
    let id = docker.create_container(Some(options), recipe.body).await?.id;
    let complete = async {
        for (network, endpoint) in recipe.more_networks {
            docker
                .connect_network(
                    &network,
                    NetworkConnectRequest { container: id.clone(), endpoint_config: Some(endpoint) },
                )
                .await?;
        }
        let Some(files) = files else { return Ok(()) };
        let options = UploadToContainerOptions { path: "/".into(), ..Default::default() };
        docker.upload_to_container(&id, Some(options), bollard::body_full(files)).await
    };
    if let Err(error) = complete.await {
        remove(docker, &id).await?;
        return Err(error.into());
    }
    Ok(id)
}

/// Removes a stopped container and its anonymous volumes. The engine refuses if it runs.
pub async fn remove(docker: &Docker, id: &str) -> Result<(), TargetError> {
    if_present(docker.remove_container(id, Some(RemoveContainerOptions { v: true, ..Default::default() })).await)?;
    Ok(())
}

async fn pull(docker: &Docker, image: &str) -> Result<(), TargetError> {
    // Asked for no tag, the engine would pull them all.
    let tagged = image.rsplit('/').next().is_some_and(|name| name.contains([':', '@']));
    let tag = (!tagged).then(|| "latest".to_owned());
    let options = CreateImageOptions { from_image: Some(image.to_owned()), tag, ..Default::default() };
    docker.create_image(Some(options), None, None).try_for_each(|_| async { Ok(()) }).await.map_err(|error| {
        let cause = TargetError::from(error);
        TargetError(format!("cannot pull the image {image}: {cause}; check its name, or pull it with `docker pull`"))
    })
}
