//! A sorted set whose scores are the times at which its members are due.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use redis::{RedisResult, cmd};

use super::{node::unless_refused, session::Session};
use crate::Reading;

/// Scores from here on are milliseconds. As such this is in 2001; as seconds it would be 30,000 years away.
const MILLISECONDS_FROM: f64 = 1e12;
/// Scores in this range are the microseconds or nanoseconds of our time.
const FINER_UNITS: std::ops::Range<f64> = 1e15..5e18;
/// A smaller score means "at once", and is not a time that a member has waited since.
const PLAUSIBLE_FROM: f64 = 1e9;

pub(super) struct SortedSet {
    pub key: String,
    may_ask_time: bool,
}

/// The member with the lowest score in a range, if there is one.
type First = Vec<(Vec<u8>, f64)>;

impl SortedSet {
    pub fn new(key: String) -> Self {
        Self { key, may_ask_time: true }
    }

    pub async fn read(&mut self, connection: &mut Session<'_>) -> RedisResult<Reading> {
        let now = self.now(connection).await?;
        let now_in_millis = now * 1e3;
        let ranges = [
            ("-inf".into(), now.to_string()),
            (MILLISECONDS_FROM.to_string(), now_in_millis.to_string()),
            (format!("({now}"), format!("({MILLISECONDS_FROM}")),
            (format!("({now_in_millis}"), "+inf".into()),
        ];
        let (mut counts, mut firsts) = (redis::pipe(), redis::pipe());
        for (from, to) in &ranges {
            counts.zcount(&self.key, from, to);
            firsts.zrangebyscore_limit_withscores(&self.key, from, to, 0, 1);
        }
        let (due, due_in_millis, later, later_in_millis): (u64, u64, u64, u64) = counts.query_async(connection).await?;
        let (waiting, delayed) = (due.saturating_add(due_in_millis), later.saturating_add(later_in_millis));
        let mut reading = Reading { waiting, delayed: Some(delayed), ..Reading::default() };
        if waiting == 0 && delayed == 0 {
            return Ok(reading);
        }

        let mut scores = Vec::new();
        for first in firsts.query_async::<Vec<redis::Value>>(connection).await? {
            scores.extend(redis::from_redis_value::<First>(first)?.iter().map(|(_member, score)| *score));
        }
        let times = scores.iter().map(|&score| if score >= MILLISECONDS_FROM { score / 1e3 } else { score });
        let span = |seconds| Duration::try_from_secs_f64(seconds).ok();
        reading.oldest_age =
            times.clone().filter(|&time| time >= PLAUSIBLE_FROM).filter_map(|time| span(now - time)).max();
        reading.next_due = times.filter(|&time| time > now).filter_map(|time| span(time - now)).min();
        if scores.iter().any(|score| FINER_UNITS.contains(score)) {
            reading.next_due = reading.next_due.filter(|due| due.as_secs_f64() < MILLISECONDS_FROM / 2.0);
            reading.warnings.push(format!(
                "the sorted set {:?} has scores too large for Unix times in seconds or milliseconds, and those never count as due",
                self.key
            ));
        }
        Ok(reading)
    }

    /// Unix time by the server's clock, or by ours if the user may not ask.
    async fn now(&mut self, connection: &mut Session<'_>) -> RedisResult<f64> {
        if self.may_ask_time
            && let Some((seconds, micros)) = unless_refused(cmd("TIME").query_async::<(f64, f64)>(connection).await)?
        {
            return Ok(seconds + micros / 1e6);
        }
        self.may_ask_time = false;
        Ok(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64())
    }
}
