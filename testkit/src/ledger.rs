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
        let mut open = Vec::new();
        for entry in &self.entries {
            if let Step::Started(job) = entry.step {
                open.push(job);
            } else if let Some(index) = open.iter().position(|&job| entry.step == Step::Finished(job)) {
                open.remove(index);
            }
        }
        open
    }

    /// Every step, in order.
    pub fn steps(&self) -> Vec<Step> {
        self.entries.iter().map(|entry| entry.step).collect()
    }

    /// The first worker that took a step.
    pub fn who(&self, step: Step) -> Option<&str> {
        self.entries.iter().find(|entry| entry.step == step).map(|entry| entry.worker.as_str())
    }

    /// The entries of each run of a worker. A container that was started twice has two.
    pub fn lives(&self) -> Vec<Vec<&Entry>> {
        let mut lives: Vec<Vec<&Entry>> = Vec::new();
        for entry in &self.entries {
            match lives.iter_mut().rfind(|life| life[0].worker == entry.worker) {
                Some(life) if entry.step != Step::Launched => life.push(entry),
                _ => lives.push(vec![entry]),
            }
        }
        lives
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
