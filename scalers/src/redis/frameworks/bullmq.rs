//! BullMQ: lists and sorted sets of job ids for each queue, and a hash for each job.

use redis::{RedisResult, pipe};

use super::{
    schedule::{Schedule, Time, now},
    unless_paused,
};
use crate::{Reading, redis::session::Session};

/// A delayed job's score is its due time in milliseconds, with twelve more bits that keep jobs in order.
const SCORES_PER_SECOND: f64 = 1_000.0 * 4_096.0;

pub(super) struct Bullmq {
    prefix: String,
}

impl Bullmq {
    pub fn new(prefix: &str, queue: &str) -> Self {
        Self { prefix: format!("{prefix}{queue}:") }
    }

    fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    pub fn keys(&self) -> Vec<String> {
        ["wait", "prioritized", "delayed", "meta"].map(|name| self.key(name)).into()
    }

    pub async fn read(&self, connection: &mut Session<'_>) -> RedisResult<Reading> {
        let (listed, last, prioritized, active, paused, limit): (u64, Option<String>, u64, u64, bool, Option<u32>) =
            pipe()
                .llen(self.key("wait"))
                .lindex(self.key("wait"), -1)
                .zcard(self.key("prioritized"))
                .llen(self.key("active"))
                .hexists(self.key("meta"), "paused")
                .hget(self.key("meta"), "concurrency")
                .query_async(connection)
                .await?;
        // Before BullMQ 5, a marker in the list woke the workers.
        let has_marker = last.as_ref().is_some_and(|id| id.starts_with("0:"));
        let ready = listed.saturating_sub(has_marker.into()) + prioritized;
        let ready_since = match last.filter(|_| !has_marker && prioritized == 0) {
            Some(id) => self.ready_since(connection, &id).await?,
            None => None,
        };
        let now = now();
        let schedule = Schedule::of_set(connection, &self.key("delayed"), SCORES_PER_SECOND, now).await?;
        let max_consumers = limit.filter(|&limit| limit > 0);
        let reading = Reading { in_flight: Some(active), max_consumers, ..schedule.beside(ready, ready_since, now) };
        Ok(unless_paused(reading, paused))
    }

    /// A job tells only when it was made, which is too early if it was delayed, was tried or waited for children.
    async fn ready_since(&self, connection: &mut Session<'_>, id: &str) -> RedisResult<Option<Time>> {
        let job = self.key(id);
        let (made, options, was_tried, had_children): (Option<f64>, Option<Vec<u8>>, bool, bool) = pipe()
            .hget(&job, "timestamp")
            .hget(&job, "opts")
            .hexists(&job, "processedOn")
            .exists(format!("{job}:processed"))
            .query_async(connection)
            .await?;
        let options = options.and_then(|options| serde_json::from_slice::<serde_json::Value>(&options).ok());
        let was_delayed = options.is_none_or(|options| options["delay"].as_f64().is_some_and(|delay| delay > 0.0));
        Ok(made.filter(|_| !(was_delayed || was_tried || had_children)).map(|millis| millis / 1e3))
    }
}
