use std::collections::BTreeSet;
use std::time::SystemTime;

use anyhow::Result;
use redis::AsyncCommands;
use serde::{Deserialize, Serialize};

use crate::brokers::redis::connect;

/// Something that a worker did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    /// It handles its stop signal from here on.
    Launched,
    Started(u32),
    Finished(u32),
    /// It received SIGTERM or SIGINT.
    Signalled,
    /// It is ending of its own accord.
    Exited,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// See [`crate::worker::name`].
    pub worker: String,
    pub step: Step,
    pub at: SystemTime,
}

/// The workers' own account of a queue, in order. It is kept in Redis, whatever the broker.
#[derive(Clone, Debug)]
pub struct Ledger {
    pub entries: Vec<Entry>,
}

pub(crate) fn key(queue: &str) -> String {
    format!("ledger:{queue}")
}

impl Ledger {
    pub(crate) async fn read(url: &str, queue: &str) -> Result<Self> {
        let lines: Vec<String> = connect(url).await?.lrange(key(queue), 0, -1).await?;
        Ok(Self { entries: lines.iter().map(|line| serde_json::from_str(line)).collect::<Result<_, _>>()? })
    }

    /// How often a step was taken, by any worker.
    pub fn count(&self, step: Step) -> usize {
        self.entries.iter().filter(|entry| entry.step == step).count()
    }

    /// The job of each start. One that was delivered twice is there twice.
    pub fn starts(&self) -> Vec<u32> {
        self.entries
            .iter()
            .filter_map(|entry| if let Step::Started(job) = entry.step { Some(job) } else { None })
            .collect()
    }

    /// The jobs that were finished at least once.
    pub fn finished(&self) -> BTreeSet<u32> {
        self.entries
            .iter()
            .filter_map(|entry| if let Step::Finished(job) = entry.step { Some(job) } else { None })
            .collect()
    }

    /// The jobs that were started more often than finished: still running, or cut short.
    pub fn unfinished(&self) -> Vec<u32> {
        let mut open = self.starts();
        for entry in &self.entries {
            if let Some(index) = open.iter().position(|&job| entry.step == Step::Finished(job)) {
                open.remove(index);
            }
        }
        open
    }

    /// The workers that started a job.
    pub fn workers(&self) -> BTreeSet<&str> {
        let starts = self.entries.iter().filter(|entry| matches!(entry.step, Step::Started(_)));
        starts.map(|entry| entry.worker.as_str()).collect()
    }

    /// The most workers that were alive at once.
    pub fn peak(&self) -> usize {
        let (mut alive, mut peak) = (BTreeSet::new(), 0);
        for entry in &self.entries {
            match entry.step {
                Step::Launched => alive.insert(&entry.worker),
                Step::Exited => alive.remove(&entry.worker),
                _ => continue,
            };
            peak = peak.max(alive.len());
        }
        peak
    }
}
