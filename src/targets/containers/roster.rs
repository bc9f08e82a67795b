//! The containers that carry a pool's labels.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use bollard::{Docker, models::ContainerSummary, query_parameters::ListContainersOptions};
use futures::{StreamExt, TryStreamExt, stream};

use super::{Container, feed::Label};
use crate::targets::TargetError;

const INSPECTIONS_AT_ONCE: usize = 8;
/// Events only save listings; a lost one is made good within this time.
const LIST_EVERY: Duration = Duration::from_secs(30);
const LIST_EVERY_AT_ZERO: Duration = Duration::from_secs(600);

/// Lists when something may have changed, and inspects only what did.
#[derive(Default)]
pub struct Roster {
    known: HashMap<String, (String, Arc<Container>)>,
    good_until: Option<Instant>,
}

impl Roster {
    pub fn is_current(&self) -> bool {
        self.good_until.is_some_and(|until| Instant::now() < until)
    }

    pub async fn read(&mut self, docker: &Docker, labels: &[Label]) -> Result<Vec<Arc<Container>>, TargetError> {
        let listed = list(docker, labels).await?;
        let known = &self.known;
        let current: Vec<_> = stream::iter(listed)
            .map(|summary| async move {
                let (look, id) = (look_of(&summary), summary.id.unwrap_or_default());
                let container = match known.get(&id) {
                    Some((old_look, container)) if *old_look == look => Some(container.clone()),
                    _ => Container::inspect(docker, &id).await?.map(Arc::new),
                };
                Ok::<_, TargetError>(container.map(|container| (id, (look, container))))
            })
            .buffer_unordered(INSPECTIONS_AT_ONCE)
            .try_collect()
            .await?;
        self.known = current.into_iter().flatten().collect();
        Ok(self.known.values().map(|(_, container)| container.clone()).collect())
    }

    /// Lets the last listing stand for a while.
    pub fn trust(&mut self) {
        let at_zero = self.known.values().all(|(_, container)| container.is_parked());
        self.good_until = Some(Instant::now() + if at_zero { LIST_EVERY_AT_ZERO } else { LIST_EVERY });
    }

    /// Calls for a new listing, and for a new inspection of the containers that `changed` picks.
    pub fn doubt(&mut self, changed: impl Fn(&Container) -> bool) {
        self.good_until = None;
        self.known.retain(|_, (_, container)| !changed(container));
    }
}

/// The containers, stopped ones too, that carry all of `labels`.
pub async fn list(docker: &Docker, labels: &[Label]) -> Result<Vec<ContainerSummary>, TargetError> {
    let labels = labels.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let filters = Some(HashMap::from([("label".to_owned(), labels)]));
    Ok(docker.list_containers(Some(ListContainersOptions { all: true, filters, ..Default::default() })).await?)
}

/// The parts of a listing whose change calls for a new inspection. Health shows only in the status's brackets.
fn look_of(summary: &ContainerSummary) -> String {
    let brackets = summary.status.as_deref().and_then(|status| status.split(['(', ')']).nth(1));
    format!("{:?} {:?} {brackets:?}", summary.names, summary.state)
}
