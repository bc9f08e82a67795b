//! One container, as the engine describes it.

use std::time::Duration;

use bollard::models::{
    ContainerConfig, ContainerInspectResponse, ContainerState, ContainerStateStatusEnum as Status, HealthStatusEnum,
    HostConfig, NetworkSettings,
};
use jiff::Timestamp;

use crate::engine::WorkerState;

/// A worker that ends with success sooner than this has not worked; one that ends later is recycling itself.
pub const SHORTEST_LIFE: Duration = Duration::from_secs(10);

/// Its config holds secrets, so it has no `Debug`.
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
            state,
        }
    }
}

impl Container {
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
                Some(HealthStatusEnum::UNHEALTHY) => WorkerState::Failing,
                _ => WorkerState::Running,
            }),
            Status::RESTARTING | Status::PAUSED => Some(WorkerState::Failing),
            _ => None,
        }
    }

    /// Stopped, and able to start again.
    pub fn is_parked(&self) -> bool {
        matches!(self.state.status, Some(Status::CREATED | Status::EXITED))
    }

    pub fn age(&self) -> Duration {
        Timestamp::now().duration_since(self.started).try_into().unwrap_or_default()
    }

    /// What went wrong, if it ended without being asked to and not in good order.
    pub fn cause_of_death(&self) -> Option<String> {
        let life = timestamp(&self.state.finished_at).duration_since(self.started);
        let cause = match self.state.exit_code.unwrap_or_default() {
            _ if !self.is_parked() && self.state.status != Some(Status::RESTARTING) => return None,
            _ if self.state.oom_killed == Some(true) => "ran out of memory; raise its memory limit".to_owned(),
            0 if life.unsigned_abs() >= SHORTEST_LIFE => return None,
            0 => "exited right after it started; a worker must keep running until it is signalled".to_owned(),
            code => format!("exited with code {code}"),
        };
        Some(format!("{0} {cause} (see `docker logs {0}`)", self.name))
    }
}

fn timestamp(text: &Option<String>) -> Timestamp {
    text.as_deref().and_then(|text| text.parse().ok()).unwrap_or_default()
}
