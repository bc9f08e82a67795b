//! From offsets to a reading: which records will still be delivered, and whether sleeping would skip any.

use std::{
    collections::{BTreeMap, HashMap},
    time::{Duration, Instant},
};

use super::{OffsetReset, group::Members, progress::Progress};
use crate::Reading;

/// A member that has nothing else to do, and does not commit a partition for this long, started at its end.
/// Clients commit every 5 s by default.
const SETTLED: Duration = Duration::from_secs(15);

/// What is allowed until a group's own period has been seen.
const SLOWEST_COMMITS: Duration = Duration::from_secs(35);

/// A topic's name and a partition's number.
pub(super) type PartitionId = (String, i32);

#[derive(Clone, Copy)]
pub(super) struct Partition {
    pub start: u64,
    pub end: u64,
    pub commit: Option<u64>,
    /// From [`Self::next`] up to here there are only transaction markers, aborted records and gaps.
    pub hollow_to: u64,
}

impl Partition {
    /// A commit outside the log, after retention or a recreated topic, resets a worker just as no commit does.
    fn usable_commit(self) -> Option<u64> {
        self.commit.filter(|commit| (self.start..=self.end).contains(commit))
    }

    /// The first offset that the group may yet be given.
    pub fn next(self) -> u64 {
        self.usable_commit().unwrap_or(self.start)
    }

    fn waiting_from(self, position: u64) -> u64 {
        self.end.saturating_sub(position.max(self.hollow_to))
    }
}

/// The member that a partition is assigned to.
#[derive(Clone, Copy, PartialEq)]
enum Holder {
    /// It is behind on another partition, and may not have come to this one yet.
    Behind,
    CaughtUp,
}

fn holders<'a>(
    members: &'a Members,
    partitions: &BTreeMap<PartitionId, Partition>,
) -> HashMap<&'a PartitionId, (u32, Holder)> {
    let lags =
        |partition: &Partition| partition.usable_commit().is_some_and(|commit| partition.waiting_from(commit) > 0);
    let mut holders = HashMap::new();
    for (member, held) in (0..).zip(&members.held) {
        let is_behind = held.iter().filter_map(|id| partitions.get(id)).any(lags);
        let holder = if is_behind { Holder::Behind } else { Holder::CaughtUp };
        holders.extend(held.iter().map(|id| (id, (member, holder))));
    }
    holders
}

/// What is remembered of a partition between readings.
#[derive(Default)]
struct History {
    /// The offset of the next record for the group.
    position: Option<u64>,
    /// Since when a member that is caught up has held it with no commit, and where it ended then.
    unread: Option<(Instant, u64)>,
    /// The group will not be given the records before this offset.
    skipped_to: Option<u64>,
    /// The last reading at which nothing can have been done and not committed.
    level_at: Option<Instant>,
    /// The time that the last commit took to come.
    commit_period: Option<Duration>,
}

impl History {
    /// For how long a member has worked on the partition without committing, as far as that can be believed.
    fn uncommitted_for(&mut self, advanced: bool, at_work: bool, before: Instant, now: Instant) -> Duration {
        let level_at = self.level_at.get_or_insert(now);
        if advanced {
            self.commit_period = Some(before.saturating_duration_since(*level_at));
            *level_at = before;
        }
        if !at_work {
            *level_at = now;
        }
        // A commit that is far later than the last one is not coming.
        (now - *level_at).min(self.commit_period.map_or(SLOWEST_COMMITS, |period| (2 * period).max(SETTLED)))
    }

    /// Where the group is in a partition that has no usable commit.
    fn infer(&mut self, partition: Partition, reset: Option<OffsetReset>, holder: Option<Holder>, now: Instant) -> u64 {
        match reset {
            Some(OffsetReset::Earliest) => return partition.start,
            // Only what arrives while a member holds the partition is delivered.
            Some(OffsetReset::Latest) if holder.is_none() || self.skipped_to.is_none() => {
                self.skipped_to = Some(partition.end);
            }
            _ => {}
        }
        self.unread = (holder == Some(Holder::CaughtUp)).then(|| self.unread.unwrap_or((now, partition.end)));
        if let Some((_, end)) = self.unread.filter(|(since, _)| now - *since >= SETTLED) {
            self.skipped_to = Some(end);
            self.unread = Some((now, partition.end));
        }
        // An end that fell means a recreated topic.
        self.skipped_to = self.skipped_to.filter(|&offset| offset <= partition.end);
        self.skipped_to.unwrap_or(0).max(partition.start)
    }
}

pub(super) struct Lag {
    reset: Option<OffsetReset>,
    histories: BTreeMap<PartitionId, History>,
    /// Summed from the advances of commits, so that records lost to retention do not pass for work done.
    completed: u64,
    read_at: Option<Instant>,
    progress: Progress,
}

impl Lag {
    pub fn new(reset: Option<OffsetReset>, stuck_after: Duration) -> Self {
        Self { reset, histories: BTreeMap::new(), completed: 0, read_at: None, progress: Progress::new(stuck_after) }
    }

    pub fn reading(
        &mut self,
        partitions: &BTreeMap<PartitionId, Partition>,
        members: Option<&Members>,
        now: Instant,
    ) -> Reading {
        self.histories.retain(|id, _| partitions.contains_key(id));
        let holders = members.map(|members| holders(members, partitions)).unwrap_or_default();
        let before = self.read_at.replace(now).unwrap_or(now);
        let (mut waiting, mut uncommitted) = (0, 0.0);
        let mut shares = Vec::with_capacity(partitions.len());
        for (id, &partition) in partitions {
            let history = self.histories.entry(id.clone()).or_default();
            let completed_before = self.completed;
            let (member, holder) = holders.get(id).copied().unzip();
            let position = match partition.usable_commit() {
                Some(commit) => {
                    self.completed += commit.saturating_sub(history.position.unwrap_or(commit));
                    (history.unread, history.skipped_to) = (None, None);
                    commit
                }
                None => history.infer(partition, self.reset, holder, now),
            };
            history.position = Some(position);
            let lag = partition.waiting_from(position);
            shares.push(crate::Partition { waiting: lag, holder: member, ..crate::Partition::default() });
            let at_work = lag > 0 && members.is_none_or(|members| members.count > 0);
            waiting += lag;
            let advanced = self.completed > completed_before;
            uncommitted += lag as f64 * history.uncommitted_for(advanced, at_work, before, now).as_secs_f64();
        }
        let stuck = self.progress.judge(partitions, &mut shares, now - before, now);
        Reading {
            waiting,
            partitions: shares,
            rebalancing: members.is_some_and(|members| members.rebalancing),
            warnings: Vec::from_iter(stuck),
            arrived: Some(partitions.values().map(|partition| partition.end).sum()),
            completed: Some(self.completed),
            uncommitted_for: Some(Duration::from_secs_f64(uncommitted / waiting.max(1) as f64)),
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
    use crate::kafka::STUCK_AFTER;

    fn id() -> PartitionId {
        ("jobs".into(), 0)
    }

    fn log(start: u64, end: u64, commit: Option<u64>) -> BTreeMap<PartitionId, Partition> {
        [(id(), Partition { start, end, commit, hollow_to: 0 })].into()
    }

    #[test]
    fn a_rebalance_restarts_the_wait_for_a_member_to_settle() {
        let (mut lag, start) = (Lag::new(None, STUCK_AFTER), Instant::now());
        let holding = Members { count: 1, rebalancing: false, held: vec![vec![id()]] };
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
        let (mut lag, start) = (Lag::new(None, STUCK_AFTER), Instant::now());
        let holding = Members { count: 1, rebalancing: false, held: vec![vec![id()]] };
        lag.reading(&log(0, 9, None), Some(&holding), start);
        assert_eq!(lag.reading(&log(0, 9, None), Some(&holding), start + SETTLED).waiting, 0);
        assert_eq!(lag.reading(&log(0, 9, Some(1)), Some(&holding), start + SETTLED * 2).waiting, 8);
    }

    #[test]
    fn a_member_busy_with_another_partition_has_not_skipped_this_one() {
        let (mut lag, start) = (Lag::new(None, STUCK_AFTER), Instant::now());
        let other = ("jobs".to_owned(), 1);
        let holding = Members { count: 1, rebalancing: false, held: vec![vec![id(), other.clone()]] };
        let mut partitions = log(0, 9, None);
        partitions.insert(other, Partition { start: 0, end: 50, commit: Some(10), hollow_to: 0 });
        lag.reading(&partitions, Some(&holding), start);
        assert_eq!(lag.reading(&partitions, Some(&holding), start + SETTLED * 4).waiting, 49);
    }

    #[test]
    fn with_latest_only_what_arrives_while_a_member_holds_the_partition_waits() {
        let (mut lag, now) = (Lag::new(Some(OffsetReset::Latest), STUCK_AFTER), Instant::now());
        let (nobody, holding) = (Members::default(), Members { count: 1, rebalancing: false, held: vec![vec![id()]] });
        assert_eq!(lag.reading(&log(0, 9, None), Some(&nobody), now).waiting, 0);
        assert_eq!(lag.reading(&log(0, 30, None), Some(&holding), now).waiting, 21);
        assert_eq!(lag.reading(&log(0, 30, None), Some(&nobody), now).waiting, 0);
    }

    #[test]
    fn records_lost_to_retention_are_not_completions() {
        let (mut lag, now) = (Lag::new(Some(OffsetReset::Earliest), STUCK_AFTER), Instant::now());
        lag.reading(&log(0, 100, Some(10)), None, now);
        lag.reading(&log(80, 100, Some(10)), None, now);
        assert_eq!(lag.reading(&log(80, 100, Some(85)), None, now).completed, Some(5));
    }

    /// The first second at which a partition is called stuck. `state` gives each partition's commit and end.
    fn first_stuck<const N: usize>(members: &Members, state: impl Fn(u64) -> [(u64, u64); N]) -> Option<u64> {
        let (mut lag, start) = (Lag::new(None, STUCK_AFTER), Instant::now());
        (0..2_000).find(|&second| {
            let partitions = (0..).zip(state(second)).map(|(number, (commit, end))| {
                (("jobs".to_owned(), number), Partition { start: 0, end, commit: Some(commit), hollow_to: 0 })
            });
            let reading = lag.reading(&partitions.collect(), Some(members), start + Duration::from_secs(second));
            reading.partitions.iter().any(|partition| partition.stuck)
        })
    }

    fn one_member() -> Members {
        Members { count: 1, rebalancing: false, held: vec![vec![id(), ("jobs".into(), 1)]] }
    }

    #[test]
    fn a_partition_is_stuck_only_under_a_member_even_while_its_other_partition_flows() {
        let state = |second| [(5, 10_000), (second / 5 * 5, second + 1)];
        assert_eq!(first_stuck(&one_member(), state), Some(90));
        assert_eq!(first_stuck(&Members::default(), state), None);
    }

    #[test]
    fn a_group_that_commits_every_30_seconds_is_never_stuck() {
        assert_eq!(first_stuck(&one_member(), |second| [(second / 30 * 300, second * 10 + 1)]), None);
    }

    #[test]
    fn a_group_seen_to_take_80_seconds_over_a_job_is_given_three_times_that() {
        assert_eq!(first_stuck(&one_member(), |second| [((second / 80).min(1), 100)]), Some(80 + 240));
    }

    #[test]
    fn a_partition_that_waits_its_turn_behind_another_backlog_is_not_stuck() {
        assert_eq!(first_stuck(&one_member(), |second| [(0, 10_000), (second, 10_000)]), None);
    }

    #[test]
    fn a_partition_is_receiving_for_a_minute_after_its_end_moved() {
        let (mut lag, start) = (Lag::new(None, STUCK_AFTER), Instant::now());
        let receiving = [(0, 5), (1, 6), (50, 6), (70, 6)].map(|(second, end)| {
            lag.reading(&log(0, end, Some(0)), None, start + Duration::from_secs(second)).partitions[0].receiving
        });
        assert_eq!(receiving, [false, true, true, false]);
    }
}
