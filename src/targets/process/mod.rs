//! Child processes, for a machine with no Docker.

mod child;

use std::{collections::BTreeMap, path::Path, time::Duration};

use async_trait::async_trait;
use nix::unistd::{AccessFlags, access};
use schemars::JsonSchema;
use serde::Deserialize;
use tidegate_scalers::Secret;
use tokio::process::Command;

use self::child::Child;
use super::{Observation, Target, TargetError};
use crate::{
    InvalidSetting,
    engine::{Plan, Worker, WorkerState},
};

/// Workers that are children of the daemon.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProcessConfig {
    /// The program and its arguments. No shell reads it.
    pub command: Vec<String>,
    /// Variables added to the daemon's own.
    #[serde(default)]
    pub env: BTreeMap<String, Secret>,
}

impl ProcessConfig {
    pub(super) fn validate(&self) -> Result<(), InvalidSetting> {
        let named = self.command.first().is_some_and(|program| !program.is_empty());
        InvalidSetting::unless(named, "command", "must name a program, as in [python, worker.py]")
    }

    pub(super) fn target(&self, pool: &str, drain_timeout: Option<Duration>) -> impl Target + use<> {
        Processes {
            config: self.clone(),
            pool: pool.to_owned(),
            drain_timeout,
            children: Vec::new(),
            failures: Vec::new(),
        }
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).envs(self.env.iter().map(|(name, value)| (name, value.expose())));
        command
    }

    fn find_program(&self) -> Result<(), TargetError> {
        let program = &self.command[0];
        let runnable = |path: &Path| path.is_file() && access(path, AccessFlags::X_OK).is_ok();
        let search_path = self.env.get("PATH").map(|path| path.expose().into()).or_else(|| std::env::var_os("PATH"));
        let found = match search_path {
            Some(folders) if !program.contains('/') => {
                std::env::split_paths(&folders).any(|folder| runnable(&folder.join(program)))
            }
            _ => runnable(Path::new(program)),
        };
        if found {
            return Ok(());
        }
        // A whole command line in one item may hold a password.
        let name = program.split(' ').next().unwrap_or_default();
        Err(TargetError(format!(
            "the program `{name}{}` was not found, or is not executable; `command` is a list, as in [python, worker.py]",
            if name == program { "" } else { " …" }
        )))
    }
}

struct Processes {
    config: ProcessConfig,
    pool: String,
    drain_timeout: Option<Duration>,
    children: Vec<Child>,
    failures: Vec<String>,
}

#[async_trait]
impl Target for Processes {
    async fn observe(&mut self) -> Result<Observation, TargetError> {
        let ended: Vec<Child> = self.children.extract_if(.., |child| child.end.is_finished()).collect();
        for child in ended {
            self.failures.extend(child.end.await.ok().flatten());
        }
        if self.children.is_empty() {
            self.config.find_program()?;
        }
        let worker = |child: &Child| Worker {
            id: child.pid.to_string(),
            name: format!("{}[{}]", self.pool, child.pid),
            state: if child.is_draining() { WorkerState::Draining } else { WorkerState::Running },
            age: child.started.elapsed(),
            outdated: false,
        };
        let workers = self.children.iter().map(worker).collect();
        Ok(Observation { workers, failures: std::mem::take(&mut self.failures), ..Observation::default() })
    }

    async fn apply(&mut self, plan: &Plan) -> Result<(), TargetError> {
        self.children.iter_mut().filter(|child| plan.stop.contains(&child.pid.to_string())).for_each(Child::stop);
        let active = self.children.iter().filter(|child| !child.is_draining()).count();
        for _ in active..plan.count as usize {
            match Child::spawn(self.config.command(), self.drain_timeout) {
                Ok(child) => self.children.push(child),
                Err(error) => {
                    self.failures.push(format!("a worker could not be started: {error}"));
                    break;
                }
            }
        }
        Ok(())
    }

    /// Waits for them, since a service manager would kill what outlives the daemon.
    async fn release(&mut self) {
        self.children.iter_mut().for_each(Child::stop);
        futures::future::join_all(self.children.drain(..).map(|child| child.end)).await;
    }
}
