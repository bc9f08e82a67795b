//! Delayed jobs, split at one moment into those that are due and those that are not.

use std::{
    iter::Sum,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use redis::{RedisResult, pipe};

use crate::{Reading, redis::session::Session};

/// Seconds since 1970.
pub(super) type Time = f64;

pub(super) fn now() -> Time {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

/// Reads a time such as `2027-01-02T09:30:00.5+01:00`.
pub(super) fn parse_time(text: &str) -> Option<Time> {
    Some(text.parse::<jiff::Timestamp>().ok()?.as_duration().as_secs_f64())
}

fn between(earlier: Time, later: Time) -> Option<Duration> {
    Duration::try_from_secs_f64((later - earlier).max(0.0)).ok()
}

#[derive(Clone, Copy, Default)]
pub(super) struct Schedule {
    pub due: u64,
    pub later: u64,
    /// The earliest time among the due jobs.
    pub due_since: Option<Time>,
    /// The earliest time among the others.
    pub next: Option<Time>,
}

impl Schedule {
    pub fn of_times(times: &[Time], now: Time) -> Self {
        let one = |&time: &Time| {
            if time <= now {
                Self { due: 1, due_since: Some(time), ..Self::default() }
            } else {
                Self { later: 1, next: Some(time), ..Self::default() }
            }
        };
        times.iter().map(one).sum()
    }

    /// Of a sorted set that holds one queue's jobs, scored by their due time in units of `1 / per_second`.
    pub async fn of_set(connection: &mut Session<'_>, key: &str, per_second: f64, now: Time) -> RedisResult<Self> {
        let limit = now * per_second;
        let (all, due): (u64, u64) = pipe().zcard(key).zcount(key, "-inf", limit).query_async(connection).await?;
        if all == 0 {
            return Ok(Self::default());
        }
        type First = Vec<(Vec<u8>, f64)>;
        let (first, next): (First, First) = pipe()
            .zrangebyscore_limit_withscores(key, "-inf", limit, 0, 1)
            .zrangebyscore_limit_withscores(key, format!("({limit}"), "+inf", 0, 1)
            .query_async(connection)
            .await?;
        let time = |entries: First| entries.first().map(|(_, score)| score / per_second);
        Ok(Self { due, later: all.saturating_sub(due), due_since: time(first), next: time(next) })
    }

    /// The reading of a queue with this schedule and `ready` more jobs, the oldest of them ready since `ready_since`.
    pub fn beside(self, ready: u64, ready_since: Option<Time>, now: Time) -> Reading {
        let oldest = if ready == 0 { self.due_since } else { ready_since.and(earliest(ready_since, self.due_since)) };
        Reading {
            waiting: ready.saturating_add(self.due),
            delayed: Some(self.later),
            next_due: self.next.and_then(|next| between(now, next)),
            oldest_age: oldest.and_then(|oldest| between(oldest, now)),
            ..Reading::default()
        }
    }
}

impl Sum for Schedule {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |a, b| Self {
            due: a.due.saturating_add(b.due),
            later: a.later.saturating_add(b.later),
            due_since: earliest(a.due_since, b.due_since),
            next: earliest(a.next, b.next),
        })
    }
}

fn earliest(a: Option<Time>, b: Option<Time>) -> Option<Time> {
    a.into_iter().chain(b).reduce(f64::min)
}
