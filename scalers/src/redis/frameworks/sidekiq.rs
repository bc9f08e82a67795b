//! Sidekiq: a list for each queue, two sorted sets of delayed jobs for all queues, and heartbeats.

use std::time::Duration;

use redis::{RedisResult, cmd, pipe};
use serde::Deserialize;

use super::{
    scan::{MOST_WORKERS, Memo, Survey, members},
    schedule::{Schedule, Time, now},
    unless_paused,
};
use crate::{Activity, Consumer, Reading, redis::session::Session};

const HEARTBEAT: Duration = Duration::from_secs(10);
/// Redis runs a pipeline without a break, and a process's work comes with its payloads.
const PROCESSES_AT_ONCE: usize = 20;

pub(super) struct Sidekiq {
    prefix: String,
    queue: String,
    list: String,
    sets: [(String, Memo<Survey>); 2],
}

/// A job, or the record of a thread that runs one.
#[derive(Default, Deserialize)]
struct Job {
    queue: Option<String>,
    enqueued_at: Option<f64>,
}

impl Job {
    fn parse(payload: &[u8]) -> Self {
        serde_json::from_slice(payload).unwrap_or_default()
    }

    fn is_in(&self, queue: &str) -> bool {
        self.queue.as_deref() == Some(queue)
    }

    /// Sidekiq 8 writes milliseconds, and earlier releases seconds.
    fn enqueued(&self) -> Option<Time> {
        self.enqueued_at.map(|time| if time > 1e11 { time / 1e3 } else { time })
    }
}

impl Sidekiq {
    pub fn new(prefix: &str, queue: String) -> Self {
        let sets = ["schedule", "retry"].map(|name| (format!("{prefix}{name}"), Memo::default()));
        Self { prefix: prefix.to_owned(), list: format!("{prefix}queue:{queue}"), queue, sets }
    }

    fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    pub fn keys(&self) -> Vec<String> {
        vec![self.list.clone(), self.key("schedule"), self.key("retry"), self.key("paused")]
    }

    pub async fn read(&mut self, connection: &mut Session<'_>) -> RedisResult<Reading> {
        let (ready, oldest, paused): (u64, Option<Vec<u8>>, bool) = pipe()
            .llen(&self.list)
            .lindex(&self.list, -1)
            .sismember(self.key("paused"), &self.queue)
            .query_async(connection)
            .await?;
        let now = now();
        let mut parts = Vec::new();
        for (key, memo) in &mut self.sets {
            parts.push(share_of(connection, key, &self.queue, memo, now).await?);
        }
        let ready_since = oldest.and_then(|job| Job::parse(&job).enqueued());
        let reading = parts.into_iter().sum::<Schedule>().beside(ready, ready_since, now);
        let in_flight = self.running(connection).await?;
        Ok(unless_paused(Reading { in_flight, staleness: HEARTBEAT, ..reading }, paused))
    }

    /// A fetch removes the job, so only heartbeats show it.
    async fn running(&self, connection: &mut Session<'_>) -> RedisResult<Option<u64>> {
        let processes = members(connection, &self.key("processes")).await?;
        let mut running = 0;
        for batch in processes.chunks(PROCESSES_AT_ONCE) {
            let mut work = pipe();
            for id in batch {
                // The key was renamed in Sidekiq 6.5.
                work.hvals(self.key(&format!("{id}:work"))).hvals(self.key(&format!("{id}:workers")));
            }
            let work: Vec<Vec<Vec<u8>>> = work.query_async(connection).await?;
            running += work.iter().flatten().filter(|job| Job::parse(job).is_in(&self.queue)).count() as u64;
        }
        Ok((running > 0 || processes.len() < MOST_WORKERS).then_some(running))
    }

    pub async fn consumers(&self, connection: &mut Session<'_>) -> RedisResult<Vec<Consumer>> {
        let mut consumers = Vec::new();
        for batch in members(connection, &self.key("processes")).await?.chunks(PROCESSES_AT_ONCE) {
            let mut busy = pipe();
            for id in batch {
                busy.hget(self.key(id), "busy");
            }
            let busy: Vec<Option<u64>> = busy.query_async(connection).await?;
            // The set keeps the ids of dead processes, whose hashes have expired.
            consumers.extend(batch.iter().zip(busy).filter_map(|(id, busy)| {
                let activity = if busy? > 0 { Activity::Holding } else { Activity::Empty };
                let (host_and_pid, _nonce) = id.rsplit_once(':')?;
                Some(Consumer { address: None, name: Some(host_and_pid.to_owned()), activity, takes: None })
            }));
        }
        Ok(consumers)
    }
}

/// The jobs of `queue` in a sorted set that all queues share. Only its earliest entries are looked into.
async fn share_of(
    connection: &mut Session<'_>,
    key: &str,
    queue: &str,
    memo: &mut Memo<Survey>,
    now: Time,
) -> RedisResult<Schedule> {
    let (all, all_due, first): (u64, u64, Vec<Vec<u8>>) =
        pipe().zcard(key).zcount(key, "-inf", now).zrange(key, 0, 0).query_async(connection).await?;
    let survey = memo.get((all, first), earliest(connection, key, queue, all)).await?;
    let seen = Schedule::of_times(&survey.times, now);
    if !survey.partial {
        return Ok(seen);
    }
    let due = if all_due > survey.seen {
        // One of ours may be among those not seen. Any worker moves the due jobs of every queue, so one finds out.
        survey.scale(seen.due, all_due).max(1)
    } else {
        seen.due
    };
    let unseen_later = all.saturating_sub(survey.seen.max(all_due));
    Ok(Schedule { due, later: seen.later + survey.scale(survey.times.len() as u64, unseen_later), ..seen })
}

async fn earliest(connection: &mut Session<'_>, key: &str, queue: &str, length: u64) -> RedisResult<Survey> {
    let (mut survey, mut start) = (Survey::default(), 0);
    while start < length
        && let Some(count) = survey.next_page()
    {
        let mut range = cmd("ZRANGE");
        range.arg(key).arg(start).arg(start + count - 1).arg("WITHSCORES");
        for (job, time) in range.query_async::<Vec<(Vec<u8>, Time)>>(connection).await? {
            survey.add(&job, Job::parse(&job).is_in(queue).then_some(time));
        }
        start += count;
    }
    Ok(survey)
}
