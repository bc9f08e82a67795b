//! Celery: a list for each priority, and one hash of unacknowledged tasks for all queues.
//!
//! A task with an ETA goes into the ordinary list. A worker takes it at once, holds it unacknowledged until it is
//! due, and puts it back when it stops. It counts as delayed in both places, or the pool would never settle.

use redis::{RedisResult, cmd, pipe};
use serde::{Deserialize, de::IgnoredAny};

use super::{
    FrameworkOptions,
    scan::{HashSurvey, MOST_ENTRIES, Memo, Survey, too_many_delayed},
    schedule::{Schedule, Time, now, parse_time},
};
use crate::{InvalidSource, Reading, redis::session::Session};

/// A list up to this long is read whole. A longer one is sampled first.
const SHORT_LIST: u64 = 200;
/// A sample is the tasks at each end, and a few from each of several places between them.
const END: u64 = 32;
const PLACES: u64 = 16;
const AT_EACH_PLACE: u64 = 4;
/// Redis walks a list from its nearer end, which takes milliseconds for the middle of a million tasks.
const DEEPEST: u64 = 20_000;

pub(super) struct Celery {
    queue: String,
    lists: Vec<(String, Memo<ListSurvey>)>,
    unacked_key: String,
    unacked: HashSurvey,
    acks_late: bool,
}

impl Celery {
    pub fn new(prefix: &str, queue: String, options: FrameworkOptions) -> Result<Self, InvalidSource> {
        let sep = options.sep.as_deref().unwrap_or("\x06\x16");
        let mut steps = options.priority_steps.unwrap_or_else(|| vec![0, 3, 6, 9]);
        if steps.is_empty() {
            return Err(InvalidSource::new("options", "`priority_steps` is empty; give the application's, or none"));
        }
        steps.sort_unstable();
        steps.dedup();
        let key = |step| if step == 0 { format!("{prefix}{queue}") } else { format!("{prefix}{queue}{sep}{step}") };
        Ok(Self {
            lists: steps.into_iter().map(|step| (key(step), Memo::default())).collect(),
            unacked_key: format!("{prefix}unacked"),
            unacked: HashSurvey::default(),
            acks_late: options.acks_late.unwrap_or_default(),
            queue,
        })
    }

    pub fn keys(&self) -> Vec<String> {
        self.lists.iter().map(|(key, _)| key.clone()).collect()
    }

    pub async fn read(&mut self, connection: &mut Session<'_>) -> RedisResult<Reading> {
        let mut lengths = pipe();
        for (key, _) in &self.lists {
            lengths.llen(key);
        }
        let mut lengths: Vec<u64> = lengths.hlen(&self.unacked_key).query_async(connection).await?;
        let unacked_length = lengths.pop().unwrap_or_default();

        let now = now();
        let (mut parts, mut may_hide_a_task) = (Vec::new(), false);
        for ((key, memo), length) in self.lists.iter_mut().zip(lengths).filter(|(_, length)| *length > 0) {
            let ends: [Option<Vec<u8>>; 2] = pipe().lindex(&*key, 0).lindex(&*key, -1).query_async(connection).await?;
            let survey = memo.get((length, ends), ListSurvey::take(connection, key, length, now)).await?;
            let part = survey.schedule(length, now);
            may_hide_a_task |= survey.counted.partial && part.later > 0;
            parts.push(part);
        }

        let time_of = |entry: &[u8]| {
            let (message, _exchange, routing_key): (Message, IgnoredAny, String) =
                serde_json::from_slice(entry).ok()?;
            (routing_key == self.queue).then(|| message.due())
        };
        let unacked = self.unacked.get(connection, &self.unacked_key, unacked_length, time_of).await?;
        let held = unacked.schedule(now);
        let later = if unacked.partial { unacked.scale(held.later, unacked_length) } else { held.later };
        may_hide_a_task |= unacked.partial && later > 0;
        parts.push(Schedule { due: 0, later, ..held });

        Ok(Reading {
            // By default a task is acknowledged as it starts, so an empty hash does not show that none runs.
            in_flight: (held.due > 0 || self.acks_late && !unacked.partial).then_some(held.due),
            needs_consumer: may_hide_a_task.then(too_many_delayed),
            ..parts.into_iter().sum::<Schedule>().beside(0, None, now)
        })
    }
}

#[derive(Default)]
struct ListSurvey {
    /// Tasks that stand for themselves: the whole list, or its ends.
    counted: Survey,
    /// Tasks that stand for all the rest.
    sampled: Survey,
}

impl ListSurvey {
    async fn take(connection: &mut Session<'_>, key: &str, length: u64, now: Time) -> RedisResult<Self> {
        let mut survey = Self::default();
        if length > SHORT_LIST {
            survey = Self::sample(connection, key, length).await?;
            // Where tasks are plainly ready, the worker that they start will bring out any ETA among them.
            if length > MOST_ENTRIES || survey.schedule(length, now).later == 0 {
                return Ok(survey);
            }
        }
        survey.counted = Survey::default();
        fetch(connection, key, 0, length, &mut survey.counted).await?;
        Ok(survey)
    }

    async fn sample(connection: &mut Session<'_>, key: &str, length: u64) -> RedisResult<Self> {
        let (mut counted, mut sampled) = (Survey::default(), Survey::default());
        fetch(connection, key, 0, END, &mut counted).await?;
        fetch(connection, key, length - END, END, &mut counted).await?;
        counted.partial = true;
        let reach = (length / 2).min(DEEPEST) - END;
        for place in (1..PLACES).step_by(2) {
            let depth = END + reach * place / PLACES;
            for start in [depth, length - depth - AT_EACH_PLACE] {
                fetch(connection, key, start, AT_EACH_PLACE, &mut sampled).await?;
            }
        }
        Ok(Self { counted, sampled })
    }

    fn schedule(&self, length: u64, now: Time) -> Schedule {
        let counted = self.counted.schedule(now);
        if !self.counted.partial {
            return counted;
        }
        let (sampled, rest) = (self.sampled.schedule(now), length.saturating_sub(self.counted.seen));
        let later = self.sampled.scale(sampled.later, rest);
        [counted, Schedule { due: rest.saturating_sub(later), later, ..sampled }].into_iter().sum()
    }
}

/// Adds up to `count` tasks to `survey`, from the index `start` on.
async fn fetch(
    connection: &mut Session<'_>,
    key: &str,
    mut start: u64,
    count: u64,
    survey: &mut Survey,
) -> RedisResult<()> {
    let end = start + count;
    while start < end
        && let Some(page) = survey.next_page()
    {
        let stop = end.min(start + page);
        let tasks: Vec<Vec<u8>> = cmd("LRANGE").arg(key).arg(start).arg(stop - 1).query_async(connection).await?;
        for task in tasks {
            // It takes a worker to throw away a message that makes no sense.
            survey.add(&task, Some(serde_json::from_slice(&task).map_or(Survey::AT_ONCE, Message::due)));
        }
        start = stop;
    }
    Ok(())
}

#[derive(Deserialize)]
struct Message {
    headers: Option<Headers>,
}

#[derive(Deserialize)]
struct Headers {
    eta: Option<String>,
}

impl Message {
    fn due(self) -> Time {
        self.headers.and_then(|headers| parse_time(&headers.eta?)).unwrap_or(Survey::AT_ONCE)
    }
}
