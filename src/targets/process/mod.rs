//! Child processes, for a machine with no Docker.

mod child;

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use nix::unistd::{AccessFlags, access};
use schemars::JsonSchema;
use serde::Deserialize;
use tidegate_scalers::{Consumer, Secret};
use tokio::{process::Command, sync::Notify};

use self::child::{Child, End};
use super::{
    Observation, Role, Target, TargetConfig, TargetError,
    hints::{self, Identity},
    host,
    sampler::{Sample, Sampler},
};
use crate::{
    InvalidSetting,
    engine::{Hint, Plan, Usage, Worker, WorkerState},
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

    pub(super) fn target(&self, pool: &str, role: Role) -> impl Target + use<> {
        let (children, sampler, news, wake) = Default::default();
        Processes {
            config: self.clone(),
            pool: pool.to_owned(),
            role,
            program_found: false,
            children,
            sampler,
            news,
            wake,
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
    role: Role,
    program_found: bool,
    children: Vec<Child>,
    sampler: Sampler,
    /// What happened since the last observation that was handed over.
    news: Observation,
    wake: Arc<Notify>,
}

impl Processes {
    /// A job is left to end by itself when its pool's `mode` changes.
    fn is_active(&self, child: &Child) -> bool {
        child.signalled.is_none() && (self.role.jobs || !child.is_job)
    }

    fn worker(&self, child: &Child) -> Worker {
        let state = if self.is_active(child) { WorkerState::Running } else { WorkerState::Draining };
        let name = format!("{}[{}]", self.pool, child.pid);
        Worker {
            signalled: child.signalled.map(|at| at.elapsed()),
            outdated: child.outdated && !child.is_job,
            ..Worker::new(child.pid.to_string(), name, state, Some(child.started.elapsed()))
        }
    }
}

async fn sample(pid: Option<u32>) -> Option<Sample> {
    let measure =
        move || host::family(pid?).into_iter().filter_map(host::consumption).reduce(|a, b| (a.0 + b.0, a.1 + b.1));
    let (cpu_seconds, memory) = tokio::task::spawn_blocking(measure).await.ok()??;
    Some(Sample { at: Instant::now(), cpu_seconds, usage: Usage { memory, ..Usage::default() } })
}

#[async_trait]
impl Target for Processes {
    async fn observe(&mut self) -> Result<Observation, TargetError> {
        let ended: Vec<Child> = self.children.extract_if(.., |child| child.end.is_finished()).collect();
        for child in ended {
            let Worker { id, name, .. } = self.worker(&child);
            match child.end.await {
                Ok(End::Died(cause)) => self.news.failures.push(cause),
                Ok(End::OfItsSignal) => self.news.died_of_signal.push((id, name)),
                Ok(End::JobDone) => self.news.successes += 1,
                Ok(End::InOrder) | Err(_) => {}
            }
        }
        if !std::mem::replace(&mut self.program_found, true) {
            self.config.find_program().inspect_err(|_| self.program_found = false)?;
        }
        let mut workers = Vec::from_iter(self.children.iter().map(|child| self.worker(child)));
        self.sampler.follow(&mut workers, self.role.tracked, |worker| sample(worker.id.parse().ok()));
        Ok(Observation { workers, local: true, ..std::mem::take(&mut self.news) })
    }

    fn is_known_empty(&self) -> bool {
        self.children.is_empty()
    }

    async fn hints(&mut self, consumers: Vec<Consumer>) -> HashMap<String, Hint> {
        let identity = |Child { pid, .. }: &Child| Identity {
            id: pid.to_string(),
            addresses: Vec::new(),
            word: pid.to_string(),
            pid: Some(*pid),
        };
        hints::attribute(self.children.iter().map(identity).collect(), consumers).await.0
    }

    async fn apply(&mut self, plan: &Plan) -> Result<(), TargetError> {
        self.children.iter_mut().filter(|child| plan.stop.contains(&child.pid.to_string())).for_each(Child::stop);
        self.children.iter().filter(|child| plan.kill.contains(&child.pid.to_string())).for_each(Child::kill);
        let active = self.children.iter().filter(|child| self.is_active(child)).count();
        for _ in active..plan.count as usize {
            match Child::spawn(self.config.command(), self.role.jobs, self.wake.clone()) {
                Ok(child) => self.children.push(child),
                Err(error) => {
                    self.news.failures.push(format!("a worker could not be started: {error}"));
                    break;
                }
            }
        }
        Ok(())
    }

    fn changes(&self) -> Arc<Notify> {
        self.wake.clone()
    }

    fn reconfigure(&mut self, config: &TargetConfig, role: Role) -> bool {
        let TargetConfig::Process(config) = config else { return false };
        let differs = self.config != *config || self.role.jobs != role.jobs;
        (self.config, self.role, self.program_found) = (config.clone(), role, false);
        self.children.iter_mut().for_each(|child| child.outdated |= differs);
        true
    }

    /// Waits for them, since a service manager would kill what outlives the daemon.
    async fn release(&mut self, drain_timeout: Option<Duration>) {
        self.children.iter_mut().for_each(Child::stop);
        let ends = futures::future::join_all(self.children.iter_mut().map(|child| &mut child.end));
        if tokio::time::timeout(drain_timeout.unwrap_or(Duration::MAX), ends).await.is_err() {
            self.children.iter().for_each(Child::kill);
        }
        self.children.clear();
    }
}
