//! Following the `tidegate.` labels of one project's services.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use tokio::sync::Notify;

use super::{CLONE, ONE_OFF, PROJECT, SERVICE, project};
use crate::targets::{
    TargetError,
    containers::{
        client,
        feed::{self, Mailbox},
        list,
        rival::MAKER_LABEL,
    },
    in_container,
};

const PREFIX: &str = "tidegate.";
const RETRY: Duration = Duration::from_secs(5);
const LOOK_ANYWAY: Duration = Duration::from_secs(300);

/// Each service's labels, without their prefix.
pub type Labelled = HashMap<String, BTreeMap<String, String>>;

/// Reads a project's labels, and says when they may have changed.
pub struct LabelWatch {
    project: Option<String>,
    mailbox: Option<Arc<Mailbox>>,
    wake: Arc<Notify>,
    /// The last reading stands until an event says otherwise.
    current: bool,
}

impl LabelWatch {
    /// `None` if no project is named and this process is not in a container, which could belong to one.
    pub fn new(project: Option<String>) -> Option<Self> {
        (project.is_some() || in_container()).then(|| Self {
            project,
            mailbox: None,
            wake: Arc::default(),
            current: false,
        })
    }

    /// The project and its services. `None` if this container turns out to belong to no project.
    pub async fn read(&mut self) -> Result<Option<(String, Labelled)>, TargetError> {
        self.current = false;
        client::within_timeout(async {
            let docker = client::shared().await?;
            if self.project.is_none() {
                self.project = project::own(&docker).await?;
            }
            let Some(project) = self.project.clone() else {
                self.current = true;
                return Ok(None);
            };
            let labels = vec![(PROJECT, project.clone())];
            self.mailbox.get_or_insert_with(|| feed::subscribe(labels.clone(), self.wake.clone())).take();
            let witnessed = feed::follow(&docker).await?;
            let mut containers: Vec<_> = list(&docker, &labels)
                .await?
                .into_iter()
                .filter_map(|listed| Some((listed.labels?, listed.created)))
                .collect();
            containers.retain(|(labels, _)| labels.get(ONE_OFF).is_none_or(|one_off| one_off != "True"));
            // The newest that Compose made comes last, and so is the one that counts.
            containers.sort_by_key(|(labels, created)| (!labels.contains_key(CLONE), *created));
            self.current = witnessed;
            Ok(Some((
                project,
                containers
                    .iter()
                    .filter_map(|(labels, _)| Some((labels.get(SERVICE)?.clone(), settings(labels))))
                    .collect(),
            )))
        })
        .await
    }

    /// Resolves when a container has come or gone.
    pub async fn changed(&mut self) {
        let event = async {
            loop {
                self.wake.notified().await;
                let events = self.mailbox.as_ref().and_then(|mailbox| mailbox.take());
                if events.is_none_or(|events| {
                    events.iter().any(|event| ["create", "destroy"].contains(&event.action.as_str()))
                }) {
                    break;
                }
            }
        };
        let _ = tokio::time::timeout(if self.current { LOOK_ANYWAY } else { RETRY }, event).await;
        self.current = false;
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

fn settings(labels: &HashMap<String, String>) -> BTreeMap<String, String> {
    let own = labels.iter().filter(|(name, _)| ![CLONE, MAKER_LABEL].contains(&name.as_str()));
    own.filter_map(|(name, value)| Some((name.strip_prefix(PREFIX)?.to_owned(), value.clone()))).collect()
}
