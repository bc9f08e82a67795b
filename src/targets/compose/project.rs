//! Finding the project that Tidegate runs in, and what else is in a project.

use std::collections::{BTreeSet, HashMap};

use bollard::{Docker, query_parameters::ListContainersOptions};

use super::{PROJECT, SERVICE};
use crate::targets::{
    TargetError,
    containers::{Container, client::if_present, rival::OWN_CONTAINER},
};

pub fn is_own_container(container: &Container) -> bool {
    OWN_CONTAINER.as_ref() == Some(&container.id)
}

pub async fn own(docker: &Docker) -> Result<String, TargetError> {
    let container = match &*OWN_CONTAINER {
        Some(id) => if_present(docker.inspect_container(id, None).await)?.map(Container::from),
        None => None,
    };
    container.and_then(|container| container.label(PROJECT).map(str::to_owned)).ok_or_else(|| {
        TargetError(
            "Tidegate is not running in a Compose project; name the workers' project with `project` in the target"
                .into(),
        )
    })
}

/// Says that a service has no container, and what does exist, since a typing mistake looks just the same.
pub async fn missing_service(docker: &Docker, project: &str, service: &str) -> TargetError {
    let filters = Some(HashMap::from([("label".to_owned(), vec![format!("{PROJECT}={project}")])]));
    let listed = docker.list_containers(Some(ListContainersOptions { all: true, filters, ..Default::default() })).await;
    let services: BTreeSet<String> = match listed {
        Ok(listed) => listed.into_iter().filter_map(|container| container.labels?.remove(SERVICE)).collect(),
        Err(error) => return error.into(),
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
