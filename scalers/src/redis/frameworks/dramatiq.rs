//! Dramatiq: a list of ids, and a hash that keeps each message until it is acknowledged. Delayed messages have a
//! second pair, and stay in that hash while a worker holds them.

use redis::{RedisResult, pipe};
use serde::Deserialize;

use super::{
    scan::{HashSurvey, Survey, too_many_delayed},
    schedule::{Time, now},
};
use crate::{Reading, redis::session::Session};

pub(super) struct Dramatiq {
    list: String,
    delayed_key: String,
    delayed: HashSurvey,
}

impl Dramatiq {
    pub fn new(prefix: &str, queue: &str) -> Self {
        let list = format!("{prefix}{queue}");
        Self { delayed_key: format!("{list}.DQ.msgs"), list, delayed: HashSurvey::default() }
    }

    pub fn keys(&self) -> Vec<String> {
        vec![self.list.clone(), self.delayed_key.clone()]
    }

    pub async fn read(&mut self, connection: &mut Session<'_>) -> RedisResult<Reading> {
        let (ready, unacknowledged, delayed): (u64, u64, u64) = pipe()
            .llen(&self.list)
            .hlen(format!("{}.msgs", self.list))
            .hlen(&self.delayed_key)
            .query_async(connection)
            .await?;
        let survey = self.delayed.get(connection, &self.delayed_key, delayed, |message| Some(due(message))).await?;
        let now = now();
        let mut schedule = survey.schedule(now);
        if survey.partial {
            schedule.due = survey.scale(schedule.due, delayed);
            schedule.later = delayed.saturating_sub(schedule.due);
        }
        Ok(Reading {
            in_flight: Some(unacknowledged.saturating_sub(ready)),
            needs_consumer: survey.partial.then(too_many_delayed),
            ..schedule.beside(ready, None, now)
        })
    }
}

/// A message in another encoding than JSON counts as due, so that it is not stranded.
fn due(message: &[u8]) -> Time {
    #[derive(Deserialize)]
    struct Message {
        options: Options,
    }
    #[derive(Deserialize)]
    struct Options {
        eta: f64,
    }
    serde_json::from_slice(message).map_or(Survey::AT_ONCE, |message: Message| message.options.eta / 1e3)
}
