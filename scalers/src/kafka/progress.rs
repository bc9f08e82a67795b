//! Which partitions are receiving records, and which stand still under a consumer.

use std::{
    collections::{BTreeMap, HashSet},
    time::{Duration, Instant},
};

use super::lag::{Partition, PartitionId};

const RECEIVING_FOR: Duration = Duration::from_secs(60);
/// A partition is given this many times the longest that a commit has lately taken.
const SLOW_COMMITS: u32 = 3;
/// The most that one gap between readings adds to a standstill: an outage of the broker is not the consumer's fault.
const LONGEST_STEP: Duration = Duration::from_secs(15);
const MOST_NAMED: usize = 5;

pub(super) struct Progress {
    stuck_after: Duration,
    trails: BTreeMap<PartitionId, Trail>,
}

struct Trail {
    last: Partition,
    received_at: Option<Instant>,
    end_at_commit: u64,
    /// How long it has been held, with records waiting, since its last commit. A rebalance only pauses this,
    /// because a poison record often crashes its consumer.
    standstill: Duration,
    last_standstill: Duration,
}

impl Progress {
    pub fn new(stuck_after: Duration) -> Self {
        Self { stuck_after, trails: BTreeMap::new() }
    }

    /// Marks `shares`, which are in the order of `partitions`, and warns of those that are stuck.
    pub fn judge(
        &mut self,
        partitions: &BTreeMap<PartitionId, Partition>,
        shares: &mut [crate::Partition],
        elapsed: Duration,
        now: Instant,
    ) -> Option<String> {
        self.trails.retain(|id, _| partitions.contains_key(id));
        // Clients take one partition's backlog before the next one's.
        let mut catching_up = HashSet::new();
        for ((id, &partition), share) in partitions.iter().zip(&*shares) {
            let trail = self.trails.entry(id.clone()).or_insert_with(|| Trail::new(partition));
            if trail.follow(partition, share, elapsed.min(LONGEST_STEP), now) {
                catching_up.extend(share.holder);
            }
        }
        let slowest = self.trails.values().map(|trail| trail.last_standstill).max().unwrap_or_default();
        let limit = self.stuck_after.max(SLOW_COMMITS * slowest);
        let mut stuck = Vec::new();
        for (((topic, number), trail), share) in self.trails.iter_mut().zip(shares) {
            if share.holder.is_some_and(|holder| catching_up.contains(&holder)) && trail.standstill < limit {
                trail.standstill = Duration::ZERO;
            }
            share.receiving = trail.received_at.is_some_and(|at| now - at < RECEIVING_FOR);
            share.stuck = trail.standstill >= limit;
            if share.stuck {
                stuck.push(format!("partition {number} of {topic:?} at offset {}", trail.last.next()));
            }
        }
        warning(stuck)
    }
}

fn warning(mut stuck: Vec<String>) -> Option<String> {
    if stuck.len() > MOST_NAMED {
        let others = stuck.drain(MOST_NAMED..).count();
        stuck.push(format!("and {others} more"));
    }
    let advice = "look for a record that the consumer cannot handle, or raise `stuck_after` if jobs take this long";
    (!stuck.is_empty()).then(|| format!("a consumer is stuck on {}: {advice}", stuck.join(", ")))
}

impl Trail {
    fn new(last: Partition) -> Self {
        let none = Duration::ZERO;
        Self { last, received_at: None, end_at_commit: last.end, standstill: none, last_standstill: none }
    }

    /// True if a commit has come that leaves records which were there at the one before.
    fn follow(&mut self, partition: Partition, share: &crate::Partition, elapsed: Duration, now: Instant) -> bool {
        let last = std::mem::replace(&mut self.last, partition);
        if partition.end > last.end {
            self.received_at = Some(now);
        }
        if share.holder.is_some() && share.waiting > 0 {
            self.standstill += elapsed;
        }
        let has_committed = partition.commit != last.commit;
        let is_catching_up = has_committed && partition.next() < self.end_at_commit && share.waiting > 0;
        if has_committed {
            self.last_standstill = self.standstill;
            self.end_at_commit = partition.end;
        }
        if has_committed || share.waiting == 0 {
            self.standstill = Duration::ZERO;
        }
        is_catching_up
    }
}
