//! The containers that carry a pool's labels.

use std::{collections::HashMap, sync::Arc};

use bollard::{Docker, models::ContainerSummary, query_parameters::ListContainersOptions};
use futures::{StreamExt, TryStreamExt, stream};

use super::{Container, client::if_present};
use crate::targets::TargetError;

const INSPECTIONS_AT_ONCE: usize = 8;

/// Lists every time, and inspects only what changed.
#[derive(Default)]
pub struct Roster {
    known: HashMap<String, (String, Arc<Container>)>,
}

impl Roster {
    pub async fn read(&mut self, docker: &Docker, labels: Vec<String>) -> Result<Vec<Arc<Container>>, TargetError> {
        let filters = Some(HashMap::from([("label".to_owned(), labels)]));
        let listed =
            docker.list_containers(Some(ListContainersOptions { all: true, filters, ..Default::default() })).await?;
        let known = &self.known;
        let current: Vec<_> = stream::iter(listed)
            .map(|summary| async move {
                let (look, id) = (look_of(&summary), summary.id.unwrap_or_default());
                let container = match known.get(&id) {
                    Some((old_look, container)) if *old_look == look => Some(container.clone()),
                    _ => if_present(docker.inspect_container(&id, None).await)?.map(|found| Arc::new(found.into())),
                };
                Ok::<_, TargetError>(container.map(|container| (id, (look, container))))
            })
            .buffer_unordered(INSPECTIONS_AT_ONCE)
            .try_collect()
            .await?;
        self.known = current.into_iter().flatten().collect();
        Ok(self.known.values().map(|(_, container)| container.clone()).collect())
    }

    /// Forgets a container that may have changed in a way that a listing does not show.
    pub fn forget(&mut self, name: &str) {
        self.known.retain(|_, (_, container)| container.name != name);
    }
}

/// The parts of a listing whose change calls for a new inspection. Health shows only in the status's brackets.
fn look_of(summary: &ContainerSummary) -> String {
    let brackets = summary.status.as_deref().and_then(|status| status.split(['(', ')']).nth(1));
    format!("{:?} {:?} {brackets:?}", summary.names, summary.state)
}
