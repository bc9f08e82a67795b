//! One container, as the engine describes it.

use std::time::Duration;

use bollard::{
    Docker,
    errors::Error,
    models::{
        ContainerConfig, ContainerInspectResponse, ContainerState, ContainerStateStatusEnum as Status,
        HealthStatusEnum, HostConfig, NetworkSettings,
    },
};
use jiff::Timestamp;
use nix::sys::signal::Signal;

use super::{client::if_present, clock};
use crate::{engine::WorkerState, targets::hints::Identity};

/// What Docker allows a container that names no time of its own.
pub const USUAL_GRACE: Duration = Duration::from_secs(10);

/// A worker that ends with success sooner than this has not worked; one that ends later is recycling itself.
pub const SHORTEST_LIFE: Duration = Duration::from_secs(10);

/// Its times are by the engine's clock. Its config holds secrets, so it has no `Debug`.
#[derive(Clone)]
pub struct Container {
    pub id: String,
    pub name: String,
    pub image_id: String,
    pub created: Timestamp,
    pub started: Timestamp,
    pub config: ContainerConfig,
    pub host: HostConfig,
    pub network: NetworkSettings,
    /// How often the engine has restarted it since it was last started.
    pub restarts: i64,
    program: String,
    mounts: Vec<String>,
    state: ContainerState,
}

impl From<ContainerInspectResponse> for Container {
    fn from(inspected: ContainerInspectResponse) -> Self {
        let state = inspected.state.unwrap_or_default();
        Self {
            id: inspected.id.unwrap_or_default(),
            name: inspected.name.unwrap_or_default().trim_start_matches('/').to_owned(),
            image_id: inspected.image.unwrap_or_default(),
            created: timestamp(&inspected.created),
            started: timestamp(&state.started_at),
            config: inspected.config.unwrap_or_default(),
            host: inspected.host_config.unwrap_or_default(),
            network: inspected.network_settings.unwrap_or_default(),
            restarts: inspected.restart_count.unwrap_or_default(),
            program: inspected.path.unwrap_or_default(),
            mounts: inspected.mounts.into_iter().flatten().filter_map(|mount| mount.destination).collect(),
            state,
        }
    }
}

impl Container {
    /// `None` if the engine has no such container.
    pub async fn inspect(docker: &Docker, id: &str) -> Result<Option<Self>, Error> {
        Ok(if_present(docker.inspect_container(id, None).await)?.map(Self::from))
    }

    pub fn label(&self, name: &str) -> Option<&str> {
        self.config.labels.as_ref()?.get(name).map(String::as_str)
    }

    pub fn short_id(&self) -> &str {
        self.id.get(..12).unwrap_or(&self.id)
    }

    /// `None` for a container that has no process.
    pub fn worker_state(&self) -> Option<WorkerState> {
        match self.state.status? {
            Status::RUNNING => Some(match self.state.health.as_ref().and_then(|health| health.status) {
                Some(HealthStatusEnum::STARTING) => WorkerState::Starting,
                Some(HealthStatusEnum::HEALTHY) => WorkerState::Healthy,
                Some(HealthStatusEnum::UNHEALTHY) => WorkerState::Unhealthy,
                _ => WorkerState::Running,
            }),
            Status::RESTARTING | Status::PAUSED => Some(WorkerState::Stalled),
            Status::STOPPING => Some(WorkerState::Draining),
            _ => None,
        }
    }

    /// Podman's state from the stop signal to the exit. A second stop signals again, and a removal kills.
    pub fn is_stopping(&self) -> bool {
        self.state.status == Some(Status::STOPPING)
    }

    /// Stopped, and able to start again.
    pub fn is_parked(&self) -> bool {
        matches!(self.state.status, Some(Status::CREATED | Status::EXITED | Status::STOPPED))
    }

    pub fn has_run(&self) -> bool {
        self.started > self.created
    }

    pub fn age(&self) -> Duration {
        clock::since(self.started)
    }

    pub fn exit_code(&self) -> i64 {
        self.state.exit_code.unwrap_or_default()
    }

    pub fn is_mounted(&self, path: &str) -> bool {
        self.mounts.iter().any(|mount| std::path::Path::new(path).starts_with(mount))
    }

    pub fn stop_signal(&self) -> i32 {
        let name = self.config.stop_signal.as_deref().unwrap_or_default().to_uppercase();
        let named = || Some(format!("SIG{}", name.trim_start_matches("SIG")).parse::<Signal>().ok()? as i32);
        name.parse().ok().or_else(named).unwrap_or(Signal::SIGTERM as i32)
    }

    /// How long Compose's own stop waits before it kills.
    pub fn grace(&self) -> Duration {
        self.config.stop_timeout.and_then(|seconds| seconds.try_into().ok()).map_or(USUAL_GRACE, Duration::from_secs)
    }

    pub fn signal_trap(&self) -> Option<&'static str> {
        if ["sh", "bash", "ash", "dash"].contains(&self.program.rsplit('/').next()?) {
            Some(
                "its command runs in a shell, which does not pass signals on; write it as a list, or start the worker with `exec`",
            )
        } else {
            let bare = "a container's first process ignores a signal that it has no handler for; handle the signal in its code";
            (self.host.init != Some(true)).then_some(bare)
        }
    }

    pub fn identity(&self) -> Identity {
        let endpoints = self.network.networks.iter().flat_map(|networks| networks.values());
        let addresses = endpoints.flat_map(|endpoint| [&endpoint.ip_address, &endpoint.global_ipv6_address]);
        // From inside a container, or on another host, the same number is some other process.
        let is_its_own = |pid: &u32| {
            std::fs::read_to_string(format!("/proc/{pid}/cgroup")).is_ok_and(|groups| groups.contains(&self.id))
        };
        Identity {
            id: self.id.clone(),
            addresses: addresses.filter_map(|address| address.as_ref()?.parse().ok()).collect(),
            word: self.short_id().to_owned(),
            pid: self.state.pid.and_then(|pid| pid.try_into().ok()).filter(is_its_own),
        }
    }

    /// What went wrong, if it ended without being asked to and not in good order.
    pub fn cause_of_death(&self) -> Option<String> {
        let life = timestamp(&self.state.finished_at).duration_since(self.started);
        let cause = match self.exit_code() {
            _ if !self.is_parked() && self.state.status != Some(Status::RESTARTING) => return None,
            _ if self.state.oom_killed == Some(true) => "ran out of memory; raise its memory limit".to_owned(),
            0 if life.unsigned_abs() >= SHORTEST_LIFE => return None,
            0 => "exited right after it started; a worker must keep running until it is signalled".to_owned(),
            code => format!("exited with code {code}"),
        };
        Some(format!("{0} {cause} (see `docker logs {0}`)", self.name))
    }
}

/// Whether `name` is of the kind that the engine gives to containers and anonymous volumes.
pub fn is_generated_id(name: &str) -> bool {
    name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn timestamp(text: &Option<String>) -> Timestamp {
    text.as_deref().and_then(|text| text.parse().ok()).unwrap_or_default()
}
