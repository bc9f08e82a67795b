//! Looking into jobs' payloads, where no count tells their queue or their due time, at a bounded cost.

use std::{
    collections::{HashMap, HashSet},
    hash::{DefaultHasher, Hash, Hasher},
    time::{Duration, Instant},
};

use redis::{RedisResult, cmd};

use super::schedule::{Schedule, Time};
use crate::redis::session::Session;

/// The most that one scan fetches.
pub(super) const MOST_ENTRIES: u64 = 2_000;
const MOST_BYTES: u64 = 8 << 20;
/// The most that one command fetches, so that Redis spends well under a millisecond on it.
const PAGE_ENTRIES: u64 = 200;
const PAGE_BYTES: u64 = 256 << 10;
/// Until some payloads have been seen, they may be huge.
const FIRST_PAGE: u64 = 8;
/// A key may change and keep its signature, so no survey is trusted for longer.
const SHELF_LIFE: Duration = Duration::from_secs(5);
/// The most workers whose heartbeats are read.
pub(super) const MOST_WORKERS: usize = 2_000;

/// What a scan found in one key.
#[derive(Clone, Default)]
pub(super) struct Survey {
    /// The due time of each job seen that belongs to the queue.
    pub times: Vec<Time>,
    /// Entries seen, of any queue.
    pub seen: u64,
    /// Whether the scan ended before the key did.
    pub partial: bool,
    bytes: u64,
}

impl Survey {
    /// The due time of a job that was never delayed.
    pub const AT_ONCE: Time = 0.0;

    pub fn add(&mut self, payload: &[u8], time: Option<Time>) {
        self.seen += 1;
        self.bytes += payload.len() as u64;
        self.times.extend(time);
    }

    /// How many entries to ask for next. Once the budget is spent there are none, and the survey is partial.
    pub fn next_page(&mut self) -> Option<u64> {
        self.partial |= self.seen >= MOST_ENTRIES || self.bytes >= MOST_BYTES;
        let fitting = (PAGE_BYTES * self.seen).checked_div(self.bytes).unwrap_or(FIRST_PAGE);
        (!self.partial).then_some(fitting.clamp(1, PAGE_ENTRIES))
    }

    /// The jobs seen. Their age is left out, since some may have no time of their own.
    pub fn schedule(&self, now: Time) -> Schedule {
        Schedule { due_since: None, ..Schedule::of_times(&self.times, now) }
    }

    /// What `count` among the entries seen comes to among `total` like them.
    pub fn scale(&self, count: u64, total: u64) -> u64 {
        (count as f64 * total as f64 / self.seen.max(1) as f64).round() as u64
    }

    /// Surveys the values of a hash. `time_of` gives nothing for a job of another queue.
    pub async fn of_hash(
        connection: &mut Session<'_>,
        key: &str,
        time_of: impl Fn(&[u8]) -> Option<Time>,
    ) -> RedisResult<Self> {
        let (mut survey, mut fields, mut cursor) = (Self::default(), HashSet::new(), 0);
        // Pages may be empty, or repeat fields, so they are counted too.
        for _ in 0..MOST_ENTRIES {
            let Some(count) = survey.next_page() else { break };
            let (next, page): (u64, HashMap<Vec<u8>, Vec<u8>>) =
                cmd("HSCAN").arg(key).arg(cursor).arg("COUNT").arg(count).query_async(connection).await?;
            for (field, payload) in page {
                if fields.insert(field) {
                    survey.add(&payload, time_of(&payload));
                }
            }
            cursor = next;
            if cursor == 0 {
                break;
            }
        }
        Ok(Self { partial: cursor != 0, ..survey })
    }
}

/// The last result of a scan, for as long as the key seems not to have changed.
#[derive(Default)]
pub(super) struct Memo<T> {
    value: T,
    taken: Option<(u64, Instant)>,
}

impl<T> Memo<T> {
    /// Runs `scan`, unless the last one had the same `signature` and is recent.
    pub async fn get(&mut self, signature: impl Hash, scan: impl Future<Output = RedisResult<T>>) -> RedisResult<&T> {
        let mut hasher = DefaultHasher::new();
        signature.hash(&mut hasher);
        let signature = hasher.finish();
        if !self.taken.is_some_and(|(last, at)| last == signature && at.elapsed() < SHELF_LIFE) {
            self.value = scan.await?;
            self.taken = Some((signature, Instant::now()));
        }
        Ok(&self.value)
    }
}

/// A hash of jobs. Only its length hints at a change, so a short one is scanned at every reading.
#[derive(Default)]
pub(super) struct HashSurvey {
    memo: Memo<Survey>,
    short_readings: u64,
}

impl HashSurvey {
    pub async fn get(
        &mut self,
        connection: &mut Session<'_>,
        key: &str,
        length: u64,
        time_of: impl Fn(&[u8]) -> Option<Time>,
    ) -> RedisResult<&Survey> {
        if (1..=PAGE_ENTRIES).contains(&length) {
            self.short_readings += 1;
        }
        // Past the limit, one sample is as good as the next.
        let signature = (length.min(MOST_ENTRIES + PAGE_ENTRIES), self.short_readings);
        let scan = async {
            match length {
                0 => Ok(Survey::default()),
                _ => Survey::of_hash(connection, key, time_of).await,
            }
        };
        self.memo.get(signature, scan).await
    }
}

/// Why a worker must stay when a due job could hide among the delayed ones that were not seen.
pub(super) fn too_many_delayed() -> String {
    "there are too many delayed jobs to find the next due one, and only a running worker will notice it".to_owned()
}

/// The members of a set of workers.
pub(super) async fn members(connection: &mut Session<'_>, key: &str) -> RedisResult<Vec<String>> {
    cmd("SRANDMEMBER").arg(key).arg(MOST_WORKERS).query_async(connection).await
}
