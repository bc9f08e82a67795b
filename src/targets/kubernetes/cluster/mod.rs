//! The part that talks to a cluster, which only builds with the Cargo feature have.

mod fault;
mod pods;
mod session;
mod watch;
mod workload;

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::Notify;

use self::{session::Session, workload::Kind};
use super::KubernetesConfig;
use crate::targets::{
    Target, TargetError,
    orchestrated::{Orchestrator, Replicated, View},
};

impl KubernetesConfig {
    fn workload(&self) -> (Kind, &str) {
        match &self.statefulset {
            Some(name) => (Kind::StatefulSet, name),
            None => (Kind::Deployment, self.deployment.as_deref().unwrap_or_default()),
        }
    }

    pub(in crate::targets) fn target(&self) -> impl Target + use<> {
        let wake = Arc::new(Notify::new());
        Replicated::new(Cluster { config: self.clone(), session: None, wake: wake.clone() }, wake)
    }
}

/// A session is taken out for each call and put back on success, so one that failed or hung is never used again.
struct Cluster {
    config: KubernetesConfig,
    session: Option<Session>,
    wake: Arc<Notify>,
}

#[async_trait]
impl Orchestrator for Cluster {
    async fn view(&mut self) -> Result<View, TargetError> {
        // A watch that broke is no outage unless a new one fails too.
        if let Some(mut session) = self.session.take()
            && let Ok(view) = session.view().await
        {
            self.session = Some(session);
            return view;
        }
        let mut session = Session::open(&self.config, &self.wake).await?;
        let view = session.view().await?;
        self.session = Some(session);
        view
    }

    async fn scale(&mut self, replicas: u32, leaving: &[String]) -> Result<(), TargetError> {
        let Some(mut session) = self.session.take() else { return Ok(()) };
        session.scale(replicas, leaving).await?;
        self.session = Some(session);
        Ok(())
    }
}
