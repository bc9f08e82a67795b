//! Asking a container whether it is in a job, for work that no broker shows.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use bollard::{
    Docker, errors::Error, exec::StartExecResults, models::ExecConfig, query_parameters::ContainerArchiveInfoOptions,
};
use futures::TryStreamExt;
use schemars::JsonSchema;
use serde::Deserialize;

use super::client::if_present;
use crate::{InvalidSetting, engine::Hint};

const TIMEOUT: Duration = Duration::from_secs(3);

/// How to tell that a worker is in a job. Give one of the two.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BusyCheck {
    /// Run in the container. Exit status 0 means busy, 1 idle; a change in its output means another job.
    pub command: Option<Vec<String>>,
    /// A path in the container that exists during a job. A change in its time means another job.
    pub file: Option<String>,
}

impl BusyCheck {
    pub(crate) fn validate(&self) -> Result<(), InvalidSetting> {
        let valid = match (&self.command, &self.file) {
            (Some(command), None) => !command.is_empty(),
            (None, Some(file)) => file.starts_with('/'),
            _ => false,
        };
        InvalidSetting::unless(
            valid,
            "busy",
            "give either `command`, a list, or `file`, an absolute path in the container",
        )
    }

    /// `None` if the check gave no answer.
    pub(super) async fn run(&self, docker: &Docker, id: &str) -> Option<Hint> {
        let check = async {
            match &self.file {
                Some(path) => {
                    let options = ContainerArchiveInfoOptions { path: path.clone() };
                    let file = if_present(docker.get_container_archive_info(id, Some(options)).await)?;
                    Ok(Some((file.is_some(), file.map(|file| digest(&file.modification_time)))))
                }
                None => self.execute(docker, id).await,
            }
        };
        let (holding, takes) = tokio::time::timeout(TIMEOUT, check).await.ok()?.ok()??;
        Some(Hint { holding, empty: !holding, takes, waiting: 0 })
    }

    async fn execute(&self, docker: &Docker, id: &str) -> Result<Option<(bool, Option<u64>)>, Error> {
        let config = ExecConfig { cmd: self.command.clone(), attach_stdout: Some(true), ..ExecConfig::default() };
        let exec = docker.create_exec(id, config).await?.id;
        let StartExecResults::Attached { output, .. } = docker.start_exec(&exec, None).await? else { return Ok(None) };
        let said = output.try_fold(None, async |said, chunk| Ok(Some(digest(&(said, chunk.as_ref()))))).await?;
        Ok(match docker.inspect_exec(&exec).await?.exit_code {
            Some(0) => Some((true, said)),
            Some(1) => Some((false, None)),
            _ => None,
        })
    }
}

fn digest(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
