//! How many workers a queue can feed: by its partitions, or by message groups that show only in what is in flight.

use std::collections::HashSet;

use tidegate_scalers::{Partition, Reading};

use super::{Seconds, pace::Extreme};

/// How much more than its even share the busiest worker may be given.
const UNEVEN: f64 = 1.15;
/// Work in flight dips between jobs, so its highest over this time is taken.
const GROUPS_WINDOW: Seconds = 10.0;

#[derive(Clone, Debug, Default)]
pub struct Parallelism {
    most_loaded: Extreme<true>,
    most_busy: Extreme<true>,
    /// Partitions that have work.
    loaded: u32,
    useful: Option<u32>,
}

/// The workers that it is judged against.
pub struct Workers {
    pub ready: u32,
    pub active: u32,
    pub concurrency: u32,
}

fn has_work(partition: &&Partition) -> bool {
    !partition.stuck && (partition.waiting > 0 || partition.receiving)
}

/// What waits behind a record that its consumer cannot get past. More workers would not move it.
pub fn stuck(reading: &Reading) -> u64 {
    reading.partitions.iter().filter(|partition| partition.stuck).map(|partition| partition.waiting).sum()
}

/// The most workers that have a backlog of their own just now.
pub fn fed(reading: &Reading, concurrency: u32) -> Option<u32> {
    let backlogs =
        reading.partitions.iter().filter(|partition| !partition.stuck && partition.waiting > 0).count() as u32;
    let in_hand = reading.in_flight.filter(|_| reading.grouped).map(|jobs| jobs.min(u32::MAX.into()) as u32);
    (!reading.partitions.is_empty())
        .then_some(backlogs)
        .or(in_hand)
        .map(|consumers| consumers.div_ceil(concurrency).max(1))
}

impl Parallelism {
    pub fn useful(&self) -> Option<u32> {
        self.useful
    }

    /// A partition counts as loaded for `window` after its work ends, since every change of count is a rebalance.
    pub fn observe(&mut self, now: Seconds, reading: &Reading, workers: &Workers, window: Seconds) {
        let loaded = reading.partitions.iter().filter(has_work).count() as u32;
        self.loaded = self.most_loaded.record(now, loaded, window).0;
        let consumers = workers.active.saturating_mul(workers.concurrency);
        let holders: Vec<u32> =
            reading.partitions.iter().filter(has_work).filter_map(|partition| partition.holder).collect();
        let by_load = match self.loaded {
            0 if stuck(reading) == 0 => u32::MAX,
            // While partitions change hands, a lower ceiling would only start that again.
            loaded if reading.rebalancing => loaded.max(consumers),
            0 | 1 => 1,
            // Partitions are dealt without regard to load, so it may take more consumers to part the loaded ones.
            _ if consumers >= loaded && HashSet::<&u32>::from_iter(&holders).len() < holders.len() => {
                consumers.saturating_mul(2)
            }
            loaded => loaded.max(consumers),
        };
        let by_partitions = reading.max_consumers.map(|all| all.min(by_load).div_ceil(workers.concurrency).max(1));
        self.useful = by_partitions.or_else(|| self.by_groups(now, reading, workers));
    }

    /// Grows while every worker is fed, and otherwise keeps one spare, to show when more groups appear.
    fn by_groups(&mut self, now: Seconds, reading: &Reading, workers: &Workers) -> Option<u32> {
        let busy =
            self.most_busy.record(now, fed(reading, workers.concurrency).filter(|_| reading.grouped)?, GROUPS_WINDOW).0;
        Some(match workers.ready {
            ready if ready < workers.active => workers.active.max(2),
            ready @ 3.. if busy >= ready => ready.saturating_mul(2),
            _ => busy.saturating_add(1),
        })
    }

    /// The fewest workers, from `count` up, among which the loaded partitions divide about as evenly as that asks for.
    /// With 12 partitions, the busiest of 5 workers has 3, just as with 4; so 5 becomes 6.
    pub fn evened(&self, count: u32) -> Option<(u32, u32)> {
        let each = (UNEVEN * f64::from(self.loaded) / f64::from(count)) as u32;
        (count > 1 && each > 0).then(|| (self.loaded.div_ceil(each), self.loaded))
    }
}
