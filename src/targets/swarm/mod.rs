//! A replicated service of a Docker Swarm.

mod tasks;

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use bollard::{
    Docker,
    errors::Error,
    models::{Service, ServiceSpec, ServiceUpdateStatusStateEnum as Update},
    query_parameters::{ListTasksOptions, UpdateServiceOptions},
};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::Notify;

use super::{
    Target, TargetError,
    containers::{
        USUAL_GRACE,
        client::{self, if_present},
        clock,
    },
    orchestrated::{Orchestrator, Replicated, View},
};
use crate::{InvalidSetting, engine::Terms};

/// Swarm takes a moment to announce the update that a new spec calls for.
const UPDATE_ANNOUNCED_IN: Duration = Duration::from_secs(2);
const LONG_UPDATE: Duration = Duration::from_secs(300);

/// A replicated Swarm service.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SwarmConfig {
    /// Its name as `docker service ls` shows it, such as `shop_worker` for the service `worker` of the stack `shop`.
    pub service: String,
}

impl SwarmConfig {
    pub(super) fn validate(&self) -> Result<(), InvalidSetting> {
        InvalidSetting::unless(!self.service.is_empty(), "service", "must not be empty")
    }

    pub(super) fn target(&self) -> impl Target + use<> {
        let wake = Arc::new(Notify::new());
        Replicated::new(Swarm { name: self.service.clone(), seen: None, redefined_at: None, wake: wake.clone() }, wake)
    }
}

struct Swarm {
    name: String,
    /// The service's id, version and spec. The spec holds secrets.
    seen: Option<(String, u64, ServiceSpec)>,
    redefined_at: Option<Instant>,
    wake: Arc<Notify>,
}

impl Swarm {
    async fn find(&self, docker: &Docker) -> Result<Service, TargetError> {
        let found = if_present(docker.inspect_service(&self.name, None).await).map_err(|error| match error {
            Error::DockerResponseServerError { status_code: 503, message }
                if message.contains("not a swarm manager") =>
            {
                let role = if message.contains("Worker nodes") { "is a worker node" } else { "is in no swarm" };
                TargetError(format!("this Docker engine {role}; run Tidegate on a manager (`node.role == manager`)"))
            }
            other => other.into(),
        })?;
        // The engine also takes a name for the start of an id.
        let name_of = |service: &Service| service.spec.as_ref()?.name.clone();
        if let Some(service) = found.filter(|service| name_of(service).as_ref() == Some(&self.name)) {
            return Ok(service);
        }
        let names = Vec::from_iter(docker.list_services(None).await?.iter().filter_map(name_of));
        let in_a_stack = names.iter().find(|name| name.ends_with(&format!("_{}", self.name)));
        let hint =
            in_a_stack.or_else(|| crate::nearest(&self.name, &names)).map(|name| format!("; did you mean `{name}`?"));
        Err(TargetError(format!("the swarm has no service `{}`{}", self.name, hint.unwrap_or_default())))
    }

    /// A new count would cut a rolling update short, or set a paused one going again.
    fn is_updating(&mut self, service: &Service, warnings: &mut Vec<String>) -> bool {
        let template = |spec: &ServiceSpec| spec.task_template.clone();
        if self.seen.as_ref().is_some_and(|(.., old)| template(old) != service.spec.as_ref().and_then(template)) {
            self.redefined_at = Some(Instant::now());
        }
        let (state, name) = (service.update_status.as_ref().and_then(|status| status.state), &self.name);
        let paused = matches!(state, Some(Update::PAUSED | Update::ROLLBACK_PAUSED));
        let under_way = matches!(state, Some(Update::UPDATING | Update::ROLLBACK_STARTED));
        let began = service.update_status.as_ref().and_then(|status| status.started_at.as_ref()?.parse().ok());
        let stuck = under_way && began.is_some_and(|began| clock::since(began) > LONG_UPDATE);
        let trouble =
            paused.then_some("has failed and is paused").or(stuck.then_some("has gone on for over 5 minutes"));
        warnings.extend(trouble.map(|trouble| {
            format!("an update of `{name}` {trouble}, and the pool holds until it ends; roll it back or deploy again")
        }));
        paused || under_way || self.redefined_at.is_some_and(|at| at.elapsed() < UPDATE_ANNOUNCED_IN)
    }
}

#[async_trait]
impl Orchestrator for Swarm {
    async fn view(&mut self) -> Result<View, TargetError> {
        let (docker, mut view) = (client::shared().await?, View::default());
        let service = self.find(&docker).await?;
        clock::keep_up(&docker).await;
        view.holding_off = self.is_updating(&service, &mut view.warnings);
        let (id, spec) = (service.id.unwrap_or_default(), service.spec.unwrap_or_default());
        let Some(replicated) = spec.mode.as_ref().and_then(|mode| mode.replicated.as_ref()) else {
            let mode = if spec.mode.is_some_and(|mode| mode.global.is_some()) { "global" } else { "a job" };
            return Err(TargetError(format!(
                "the service `{}` is {mode}; only `mode: replicated` has a count",
                self.name
            )));
        };
        view.replicas = replicated.replicas.unwrap_or(1).try_into().unwrap_or(u32::MAX);
        let grace = spec.task_template.as_ref().and_then(|task| task.container_spec.as_ref()?.stop_grace_period);
        let grace = grace.map_or(USUAL_GRACE, |nanoseconds| Duration::from_nanos(nanoseconds.unsigned_abs()));
        (view.terms, view.claim) = (Terms { grace, ..Terms::default() }, format!("swarm {id}"));
        view.shortfall = "Swarm does not replace a task that has ended unless its `restart_policy` is `any`".into();

        let filters = Some(HashMap::from([("service".to_owned(), vec![id.clone()])]));
        for task in docker.list_tasks(Some(ListTasksOptions { filters })).await? {
            tasks::enter(&mut view, &self.name, task);
        }
        self.seen = Some((id, service.version.and_then(|version| version.index).unwrap_or_default(), spec));
        Ok(view)
    }

    async fn scale(&mut self, replicas: u32, _leaving: &[String]) -> Result<(), TargetError> {
        let Some((id, version, mut spec)) = self.seen.clone() else { return Ok(()) };
        spec.mode
            .iter_mut()
            .flat_map(|mode| &mut mode.replicated)
            .for_each(|mode| mode.replicas = Some(replicas.into()));
        let options = UpdateServiceOptions { version: version as _, ..Default::default() };
        match client::shared().await?.update_service(&id, spec, options, None).await {
            // Someone changed the service since it was read. The next turn reads it again and decides afresh.
            Err(Error::DockerResponseServerError { message, .. }) if message.contains("out of sequence") => {
                self.wake.notify_one();
                Ok(())
            }
            result => Ok(result.map(drop)?),
        }
    }
}
