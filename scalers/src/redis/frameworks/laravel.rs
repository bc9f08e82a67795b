//! Laravel: a list of payloads, and sorted sets of the reserved and the delayed ones, for each queue.

use redis::{RedisResult, pipe};
use serde::Deserialize;

use super::schedule::{Schedule, Time, now};
use crate::{Reading, redis::session::Session};

pub(super) struct Laravel {
    list: String,
    delayed: String,
}

impl Laravel {
    pub fn new(prefix: &str, queue: &str) -> Self {
        let list = format!("{prefix}queues:{queue}");
        Self { delayed: format!("{list}:delayed"), list }
    }

    pub fn keys(&self) -> Vec<String> {
        vec![self.list.clone(), self.delayed.clone()]
    }

    pub async fn read(&self, connection: &mut Session<'_>) -> RedisResult<Reading> {
        let (ready, oldest, reserved): (u64, Option<Vec<u8>>, u64) = pipe()
            .llen(&self.list)
            .lindex(&self.list, 0)
            .zcard(format!("{}:reserved", self.list))
            .query_async(connection)
            .await?;
        let now = now();
        let schedule = Schedule::of_set(connection, &self.delayed, 1.0, now).await?;
        let ready_since = oldest.as_deref().and_then(ready_since);
        Ok(Reading { in_flight: Some(reserved), ..schedule.beside(ready, ready_since, now) })
    }
}

/// A payload tells only when it was made, which is too early if the job was delayed or has been tried.
fn ready_since(payload: &[u8]) -> Option<Time> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Job {
        created_at: Time,
        attempts: u64,
        delay: Option<f64>,
    }
    let job: Job = serde_json::from_slice(payload).ok()?;
    (job.attempts == 0 && job.delay.is_none_or(|delay| delay == 0.0)).then_some(job.created_at)
}
