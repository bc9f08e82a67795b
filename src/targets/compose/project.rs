//! Finding the project that Tidegate runs in, and what else is in a project.

use std::collections::BTreeSet;

use bollard::Docker;

use super::{PROJECT, SERVICE};
use crate::targets::{
    TargetError,
    containers::{Container, list, rival::OWN_CONTAINER},
};

pub fn is_own_container(container: &Container) -> bool {
    OWN_CONTAINER.as_ref() == Some(&container.id)
}

/// The project that this process runs in, if it does.
pub async fn own(docker: &Docker) -> Result<Option<String>, TargetError> {
    let Some(id) = &*OWN_CONTAINER else { return Ok(None) };
    let container = Container::inspect(docker, id).await?;
    Ok(container.and_then(|container| container.label(PROJECT).map(str::to_owned)))
}

/// Says that a service has no container, and what does exist, since a typing mistake looks just the same.
pub async fn missing_service(docker: &Docker, project: &str, service: &str) -> TargetError {
    let services: BTreeSet<String> = match list(docker, &[(PROJECT, project.to_owned())]).await {
        Ok(listed) => listed.into_iter().filter_map(|container| container.labels?.remove(SERVICE)).collect(),
        Err(error) => return error,
    };
    let found = match Vec::from_iter(services).join(", ") {
        services if services.is_empty() => "the project has none at all; `docker compose ls` shows the names".into(),
        services => format!("these have: {services}"),
    };
    TargetError(format!(
        "the service `{service}` of the project `{project}` has no container to copy ({found}); check the names, \
         leave its replicas at 1, and run `docker compose up -d {service}`"
    ))
}
