//! Asynq: lists and sorted sets of task ids for each queue, a hash for each task, and heartbeats.

use redis::{RedisResult, cmd, pipe};

use super::{
    scan::MOST_WORKERS,
    schedule::{Schedule, now},
    unless_paused,
};
use crate::{Activity, Consumer, Reading, redis::session::Session};

pub(super) struct Asynq {
    prefix: String,
}

impl Asynq {
    pub fn new(queue: &str) -> Self {
        Self { prefix: format!("asynq:{{{queue}}}:") }
    }

    fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    pub fn keys(&self) -> Vec<String> {
        ["pending", "scheduled", "retry", "groups", "paused"].map(|name| self.key(name)).into()
    }

    pub async fn read(&self, connection: &mut Session<'_>) -> RedisResult<Reading> {
        let (pending, oldest, groups, active, completed, paused): (u64, Option<String>, u64, u64, Option<u64>, bool) =
            pipe()
                .llen(self.key("pending"))
                .lindex(self.key("pending"), -1)
                .scard(self.key("groups"))
                .llen(self.key("active"))
                .get(self.key("processed"))
                .exists(self.key("paused"))
                .query_async(connection)
                .await?;
        let nanoseconds: Option<f64> = match oldest {
            Some(id) => {
                cmd("HGET").arg(self.key(&format!("t:{id}"))).arg("pending_since").query_async(connection).await?
            }
            None => None,
        };
        let now = now();
        let scheduled = Schedule::of_set(connection, &self.key("scheduled"), 1.0, now).await?;
        let retries = Schedule::of_set(connection, &self.key("retry"), 1.0, now).await?;
        let schedule: Schedule = [scheduled, retries].into_iter().sum();
        // It takes a running server to turn each group of tasks into one.
        let reading = schedule.beside(pending + groups, nanoseconds.map(|time| time / 1e9), now);
        Ok(unless_paused(Reading { in_flight: Some(active), completed, ..reading }, paused))
    }
}

/// Each server's heartbeat is scored by its expiry, and named `asynq:servers:{HOST:PID:ID}`.
pub(super) async fn consumers(connection: &mut Session<'_>) -> RedisResult<Vec<Consumer>> {
    let mut live = cmd("ZRANGEBYSCORE");
    live.arg("asynq:servers").arg(now()).arg("+inf").arg("LIMIT").arg(0).arg(MOST_WORKERS);
    let mut consumers = Vec::new();
    for server in live.query_async::<Vec<String>>(connection).await? {
        let Some(tag) = server.strip_prefix("asynq:servers:") else { continue };
        // Not in a pipeline: on a cluster, each server's keys have a slot of their own.
        let busy: bool = cmd("EXISTS").arg(format!("asynq:workers:{tag}")).query_async(connection).await?;
        let name = tag.trim_start_matches('{').rsplit_once(':').map(|(host_and_pid, _id)| host_and_pid.to_owned());
        let activity = if busy { Activity::Holding } else { Activity::Empty };
        consumers.push(Consumer { address: None, name, activity, takes: None });
    }
    Ok(consumers)
}
