//! Whether the engine is this machine's own.

use bollard::{Docker, errors::Error};
use tokio::sync::OnceCell;

use super::{Endpoint, FOUND, if_present, is_podman};
use crate::{
    lock,
    targets::{containers::rival::OWN_CONTAINER, host},
};

struct Place {
    local: bool,
    name: String,
}

static PLACE: OnceCell<Place> = OnceCell::const_new();

/// Whether the engine's containers draw on this machine's memory.
pub async fn is_local(docker: &Docker) -> bool {
    PLACE.get_or_try_init(|| ask(docker)).await.is_ok_and(|place| place.local)
}

/// Tells engines apart, by whichever way they are reached. Empty for this machine's Docker, and until
/// [`is_local`] has had its answer.
pub fn engine_name() -> &'static str {
    PLACE.get().map_or("", |place| &place.name)
}

async fn ask(docker: &Docker) -> Result<Place, Error> {
    let hosts_us = match OWN_CONTAINER.as_deref() {
        Some(own) => if_present(docker.inspect_container(own, None).await)?.is_some(),
        None => false,
    };
    // A proxy may not allow the question.
    let info = docker.info().await.unwrap_or_default();
    let here = hosts_us || info.name.clone().map(Into::into) == nix::unistd::gethostname().ok();
    // A local socket proves nothing: Docker Desktop's leads to a virtual machine, and a forwarded one to another host.
    let by_socket = matches!(*lock(&FOUND), Some(Endpoint::Socket(_)));
    let memories = info.mem_total.zip(host::memory());
    let same_memory = memories.is_some_and(|(theirs, ours)| (theirs as f64 / ours.total - 1.0).abs() < 0.01);
    // Each user's Podman is an engine of its own.
    let name = [info.name.filter(|_| !here), info.docker_root_dir.filter(|_| is_podman())];
    Ok(Place { local: hosts_us || by_socket && here && same_memory, name: name.into_iter().flatten().collect() })
}
