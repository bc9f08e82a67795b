//! RQ: a list of job ids and some registries for each queue, and a hash for each job and each worker.

use std::collections::HashMap;

use redis::{RedisResult, cmd, pipe};

use super::{
    scan::members,
    schedule::{Schedule, Time, now, parse_time},
    unless_paused,
};
use crate::{Activity, Consumer, Reading, redis::session::Session};

/// A scheduler looks for due jobs every second, so none runs if a job is this late.
const OVERDUE: Time = 30.0;
const WORKERS_AT_ONCE: usize = 100;

pub(super) struct Rq {
    prefix: String,
    queue: String,
}

impl Rq {
    pub fn new(prefix: &str, queue: String) -> Self {
        Self { prefix: prefix.to_owned(), queue }
    }

    fn key(&self, kind: &str) -> String {
        format!("{}{kind}:{}", self.prefix, self.queue)
    }

    fn suspended_key(&self) -> String {
        format!("{}suspended", self.prefix)
    }

    pub fn keys(&self) -> Vec<String> {
        vec![self.key("queue"), self.key("scheduled"), self.suspended_key()]
    }

    pub async fn read(&self, connection: &mut Session<'_>) -> RedisResult<Reading> {
        let list = self.key("queue");
        let (ready, first, taken, started, suspended): (u64, Option<String>, u64, u64, bool) = pipe()
            .llen(&list)
            .lindex(&list, 0)
            .llen(format!("{list}:intermediate"))
            .zcard(self.key("wip"))
            .exists(self.suspended_key())
            .query_async(connection)
            .await?;
        let enqueued: Option<String> = match first {
            Some(id) => {
                cmd("HGET").arg(format!("{}job:{id}", self.prefix)).arg("enqueued_at").query_async(connection).await?
            }
            None => None,
        };
        let now = now();
        let schedule = Schedule::of_set(connection, &self.key("scheduled"), 1.0, now).await?;
        let mut reading = schedule.beside(ready, enqueued.as_deref().and_then(parse_time), now);
        reading.in_flight = Some(taken + started);
        if schedule.due_since.is_some_and(|due| now - due > OVERDUE) && self.lacks_scheduler(connection).await? {
            let warning = "scheduled jobs are overdue and no worker runs RQ's scheduler; use --with-scheduler";
            reading.warnings.push(warning.to_owned());
        }
        Ok(unless_paused(reading, suspended))
    }

    async fn lacks_scheduler(&self, connection: &mut Session<'_>) -> RedisResult<bool> {
        let (has_workers, has_scheduler): (bool, bool) =
            pipe().exists(self.key("workers")).exists(self.key("scheduler-lock")).query_async(connection).await?;
        Ok(has_workers && !has_scheduler)
    }

    pub async fn consumers(&self, connection: &mut Session<'_>) -> RedisResult<Vec<Consumer>> {
        let mut consumers = Vec::new();
        for batch in members(connection, &self.key("workers")).await?.chunks(WORKERS_AT_ONCE) {
            let mut workers = pipe();
            for key in batch {
                workers.hgetall(key);
            }
            let workers: Vec<HashMap<String, String>> = workers.query_async(connection).await?;
            consumers.extend(workers.iter().filter_map(consumer));
        }
        Ok(consumers)
    }
}

fn consumer(worker: &HashMap<String, String>) -> Option<Consumer> {
    let busy = worker.get("state")? == "busy";
    let count = |field: &str| worker.get(field).and_then(|count| count.parse::<u32>().ok()).map_or(0, u64::from);
    (!worker.contains_key("death")).then_some(Consumer {
        address: None,
        name: Some(format!("{}:{}", worker.get("hostname")?, worker.get("pid")?)),
        activity: if busy { Activity::Holding } else { Activity::Empty },
        takes: Some(count("successful_job_count") + count("failed_job_count") + u64::from(busy)),
    })
}
