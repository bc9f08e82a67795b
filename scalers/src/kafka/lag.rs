//! From offsets to a reading: which records will still be delivered, and whether sleeping would skip any.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::{OffsetReset, group::Members};
use crate::Reading;

/// A member that holds a partition this long without a commit is taken to have started at its end.
/// Clients commit every 5 s by default.
const SETTLED: Duration = Duration::from_secs(15);

/// A topic's name and a partition's number.
pub(super) type PartitionId = (String, i32);

#[derive(Clone, Copy)]
pub(super) struct Partition {
    pub start: u64,
    pub end: u64,
    pub commit: Option<u64>,
}

impl Partition {
    /// A commit outside the log, after retention or a recreated topic, resets a worker just as no commit does.
    fn usable_commit(self) -> Option<u64> {
        self.commit.filter(|commit| (self.start..=self.end).contains(commit))
    }
}

/// What is remembered of a partition between readings.
#[derive(Default)]
struct History {
    /// The offset of the next record for the group.
    position: Option<u64>,
    /// Since when a member has held it with no commit, and where it ended then.
    held: Option<(Instant, u64)>,
    /// The records before this offset were left unread by such a member.
    skipped_to: Option<u64>,
}

impl History {
    /// Where the group is in a partition with no commit, when the workers' reset policy is not known.
    fn infer_position(&mut self, partition: Partition, is_held: bool, now: Instant) -> u64 {
        self.held = is_held.then(|| self.held.unwrap_or((now, partition.end)));
        if let Some((_, end)) = self.held.filter(|(since, _)| now - *since >= SETTLED) {
            self.skipped_to = Some(end);
            self.held = Some((now, partition.end));
        }
        self.skipped_to = self.skipped_to.filter(|&offset| offset <= partition.end);
        self.skipped_to.unwrap_or(0).max(partition.start)
    }
}

pub(super) struct Lag {
    reset: Option<OffsetReset>,
    histories: BTreeMap<PartitionId, History>,
    /// Summed from the advances of commits, so that records lost to retention do not pass for work done.
    completed: u64,
}

impl Lag {
    pub fn new(reset: Option<OffsetReset>) -> Self {
        Self { reset, histories: BTreeMap::new(), completed: 0 }
    }

    pub fn reading(
        &mut self,
        partitions: &BTreeMap<PartitionId, Partition>,
        members: Option<&Members>,
        now: Instant,
    ) -> Reading {
        self.histories.retain(|id, _| partitions.contains_key(id));
        let mut waiting = 0;
        for (id, &partition) in partitions {
            let history = self.histories.entry(id.clone()).or_default();
            let position = match (partition.usable_commit(), self.reset) {
                (Some(commit), _) => {
                    self.completed += commit.saturating_sub(history.position.unwrap_or(commit));
                    *history = History::default();
                    commit
                }
                (None, Some(OffsetReset::Earliest)) => partition.start,
                (None, Some(OffsetReset::Latest)) => partition.end,
                (None, None) => {
                    history.infer_position(partition, members.is_some_and(|members| members.held.contains(id)), now)
                }
            };
            history.position = Some(position);
            waiting += partition.end.saturating_sub(position);
        }
        Reading {
            waiting,
            arrived: Some(partitions.values().map(|partition| partition.end).sum()),
            completed: Some(self.completed),
            max_consumers: Some(partitions.len() as u32),
            consumers: members.map(|members| members.count),
            needs_consumer: self.needs_consumer(partitions),
            ..Reading::default()
        }
    }

    fn needs_consumer(&self, partitions: &BTreeMap<PartitionId, Partition>) -> Option<String> {
        let ((topic, _), _) = partitions.iter().find(|(_, partition)| partition.usable_commit().is_none())?;
        let risk = match self.reset {
            Some(OffsetReset::Earliest) => return None,
            Some(OffsetReset::Latest) => "would skip what is produced meanwhile",
            None => "may skip what is produced meanwhile; set `offset_reset: earliest` if that is what the workers use",
        };
        Some(format!("the group has no usable commit on a partition of {topic:?}, so a worker started later {risk}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id() -> PartitionId {
        ("jobs".into(), 0)
    }

    fn log(start: u64, end: u64, commit: Option<u64>) -> BTreeMap<PartitionId, Partition> {
        [(id(), Partition { start, end, commit })].into()
    }

    #[test]
    fn a_rebalance_restarts_the_wait_for_a_member_to_settle() {
        let (mut lag, start) = (Lag::new(None), Instant::now());
        let holding = Members { count: 1, held: [id()].into() };
        let rebalancing = Members { count: 1, ..Members::default() };
        let mut waiting = |members, seconds| {
            lag.reading(&log(0, 9, None), Some(members), start + Duration::from_secs(seconds)).waiting
        };
        assert_eq!(waiting(&holding, 0), 9);
        assert_eq!(waiting(&rebalancing, 10), 9);
        assert_eq!(waiting(&holding, 20), 9);
        assert_eq!(waiting(&holding, 35), 0);
        assert_eq!(waiting(&rebalancing, 36), 0);
    }

    #[test]
    fn a_late_first_commit_brings_back_what_seemed_skipped() {
        let (mut lag, start) = (Lag::new(None), Instant::now());
        let holding = Members { count: 1, held: [id()].into() };
        lag.reading(&log(0, 9, None), Some(&holding), start);
        assert_eq!(lag.reading(&log(0, 9, None), Some(&holding), start + SETTLED).waiting, 0);
        assert_eq!(lag.reading(&log(0, 9, Some(1)), Some(&holding), start + SETTLED * 2).waiting, 8);
    }

    #[test]
    fn records_lost_to_retention_are_not_completions() {
        let (mut lag, now) = (Lag::new(Some(OffsetReset::Earliest)), Instant::now());
        lag.reading(&log(0, 100, Some(10)), None, now);
        lag.reading(&log(80, 100, Some(10)), None, now);
        assert_eq!(lag.reading(&log(80, 100, Some(85)), None, now).completed, Some(5));
    }
}
