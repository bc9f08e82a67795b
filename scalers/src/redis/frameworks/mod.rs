//! Job frameworks that keep their queues in Redis.
//!
//! In all of them it takes a live worker to move a delayed job to the ready queue, so a due job counts as waiting
//! wherever it sits. Due times are compared with this machine's clock, as the workers compare them with theirs.

mod asynq;
mod bullmq;
mod celery;
mod dramatiq;
mod laravel;
mod rq;
mod scan;
mod schedule;
mod sidekiq;

use redis::RedisResult;

use self::{
    asynq::Asynq, bullmq::Bullmq, celery::Celery, dramatiq::Dramatiq, laravel::Laravel, rq::Rq, sidekiq::Sidekiq,
};
use crate::{Consumer, InvalidSource, Reading, error::named, redis::session::Session};

/// A job framework.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Framework {
    /// Celery, for Python.
    Celery,
    /// Sidekiq, for Ruby.
    Sidekiq,
    /// BullMQ, for Node.js and others.
    Bullmq,
    /// RQ, for Python.
    Rq,
    /// Dramatiq, for Python.
    Dramatiq,
    /// Asynq, for Go.
    Asynq,
    /// Laravel's Redis queue driver, for PHP.
    Laravel,
}

/// Celery's settings that change what its keys are or mean. Give them as the application does.
#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FrameworkOptions {
    /// The transport option `sep`, between a queue's name and a priority. By default the bytes 0x06 0x16.
    pub sep: Option<String>,
    /// The transport option `priority_steps`. By default 0, 3, 6 and 9.
    pub priority_steps: Option<Vec<u8>>,
    /// Whether all tasks are acknowledged late. Only then does Redis show that none is running.
    pub acks_late: Option<bool>,
}

/// Reads one queue of one framework.
pub(super) struct Reader(Layout);

enum Layout {
    Celery(Celery),
    Sidekiq(Sidekiq),
    Bullmq(Bullmq),
    Rq(Rq),
    Dramatiq(Dramatiq),
    Asynq(Asynq),
    Laravel(Laravel),
}

impl Reader {
    pub fn new(
        framework: Framework,
        queue: &str,
        prefix: Option<&str>,
        options: FrameworkOptions,
    ) -> Result<Self, InvalidSource> {
        let queue = named("queue", queue)?;
        if framework != Framework::Celery && options != FrameworkOptions::default() {
            return Err(InvalidSource::new("options", "only `framework: celery` has `options`; remove them"));
        }
        let prefix = prefix.filter(|prefix| !prefix.is_empty());
        // Some frameworks put a colon after their prefix, and others prepend it as it is.
        let namespace = prefix.map(|prefix| format!("{}:", prefix.strip_suffix(':').unwrap_or(prefix)));
        let (namespace, literal) = (namespace.as_deref(), prefix.unwrap_or_default());
        Ok(Self(match framework {
            Framework::Celery => Layout::Celery(Celery::new(literal, queue, options)?),
            Framework::Sidekiq => Layout::Sidekiq(Sidekiq::new(namespace.unwrap_or_default(), queue)),
            Framework::Bullmq => Layout::Bullmq(Bullmq::new(namespace.unwrap_or("bull:"), &queue)),
            Framework::Rq => Layout::Rq(Rq::new(namespace.unwrap_or("rq:"), queue)),
            Framework::Dramatiq => Layout::Dramatiq(Dramatiq::new(namespace.unwrap_or("dramatiq:"), &queue)),
            Framework::Laravel => Layout::Laravel(Laravel::new(literal, &queue)),
            Framework::Asynq if prefix.is_none() => Layout::Asynq(Asynq::new(&queue)),
            Framework::Asynq => return Err(InvalidSource::new("prefix", "Asynq's keys take no prefix; remove it")),
        }))
    }

    pub async fn read(&mut self, connection: &mut Session<'_>) -> RedisResult<Reading> {
        match &mut self.0 {
            Layout::Celery(queue) => queue.read(connection).await,
            Layout::Sidekiq(queue) => queue.read(connection).await,
            Layout::Bullmq(queue) => queue.read(connection).await,
            Layout::Rq(queue) => queue.read(connection).await,
            Layout::Dramatiq(queue) => queue.read(connection).await,
            Layout::Asynq(queue) => queue.read(connection).await,
            Layout::Laravel(queue) => queue.read(connection).await,
        }
    }

    /// The workers, where heartbeats name their hosts.
    pub async fn consumers(&mut self, connection: &mut Session<'_>) -> RedisResult<Vec<Consumer>> {
        match &self.0 {
            Layout::Sidekiq(queue) => queue.consumers(connection).await,
            Layout::Rq(queue) => queue.consumers(connection).await,
            Layout::Asynq(_) => asynq::consumers(connection).await,
            Layout::Celery(_) | Layout::Bullmq(_) | Layout::Dramatiq(_) | Layout::Laravel(_) => Ok(Vec::new()),
        }
    }

    /// The keys whose change may mean new work, with the ready list first. [`Self::read`] reads each of them.
    pub fn keys(&self) -> Vec<String> {
        match &self.0 {
            Layout::Celery(queue) => queue.keys(),
            Layout::Sidekiq(queue) => queue.keys(),
            Layout::Bullmq(queue) => queue.keys(),
            Layout::Rq(queue) => queue.keys(),
            Layout::Dramatiq(queue) => queue.keys(),
            Layout::Asynq(queue) => queue.keys(),
            Layout::Laravel(queue) => queue.keys(),
        }
    }
}

/// No worker can take a job from a paused queue, so nothing in it calls for one.
fn unless_paused(reading: Reading, paused: bool) -> Reading {
    if !paused {
        return reading;
    }
    let warnings = vec!["the queue is paused, so its jobs start no worker until it is resumed".to_owned()];
    Reading { waiting: 0, next_due: None, oldest_age: None, warnings, ..reading }
}
