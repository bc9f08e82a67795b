//! The arrival rate and the oldest age, from CloudWatch. They are billed and minutes late, so they are asked for in
//! the background, once a minute, and only while the queue is in use.

use std::{
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use aws_sdk_cloudwatch::{
    primitives::DateTime,
    types::{Datapoint, Dimension, Statistic},
};
use tokio::{
    task::JoinHandle,
    time::{Instant, timeout, timeout_at},
};

use super::{account::Account, fault};
use crate::{READ_TIMEOUT, Reading, probe::Fault};

/// SQS publishes one point a minute.
const PERIOD: Duration = Duration::from_secs(60);
/// A point older than this says nothing about now.
const LOOK_BACK: Duration = Duration::from_secs(5 * 60);
/// After failures in a row, the pause doubles up to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(60 * 60);
/// The first reading waits this long: it alone finds a backlog whose age cannot be known otherwise.
const FIRST_WAIT: Duration = Duration::from_secs(1);

pub(super) struct Metrics {
    account: Arc<Account>,
    queue: String,
    /// The user asked for them, so a failure is worth a warning.
    are_required: bool,
    request: Option<JoinHandle<Result<Points, Fault>>>,
    answer: Result<Points, Fault>,
    /// When the next request may be made. `None` before the first reading.
    due: Option<Instant>,
    pause: Duration,
    /// A reading has found messages since the last request.
    was_used: bool,
    last_empty: Option<SystemTime>,
}

#[derive(Default)]
struct Points {
    sent: Option<Point>,
    oldest_age: Option<Point>,
}

#[derive(Clone, Copy)]
struct Point {
    /// The start of its minute.
    at: SystemTime,
    value: f64,
}

impl Metrics {
    pub fn new(account: Arc<Account>, queue: String, are_required: bool) -> Self {
        Self {
            account,
            queue,
            are_required,
            request: None,
            answer: Ok(Points::default()),
            due: None,
            pause: PERIOD,
            was_used: false,
            last_empty: None,
        }
    }

    pub async fn add_to(&mut self, reading: &mut Reading, deadline: Instant) {
        let (now, is_first) = (Instant::now(), self.due.is_none());
        // `check` must show a missing right, though the queue is empty.
        self.was_used |= reading.waiting > 0 || reading.in_flight > Some(0) || (is_first && self.are_required);
        if reading.waiting == 0 {
            self.last_empty = Some(SystemTime::now());
        }
        if *self.due.get_or_insert(now) <= now && self.request.is_none() && std::mem::take(&mut self.was_used) {
            self.request = Some(tokio::spawn(fetch(self.account.clone(), self.queue.clone())));
        }
        let wait = if is_first && now + 2 * FIRST_WAIT < deadline { FIRST_WAIT } else { Duration::ZERO };
        self.collect(wait).await;

        match &self.answer {
            Ok(points) => {
                let is_recent = |point: &Point| point.at.elapsed().unwrap_or_default() <= LOOK_BACK + PERIOD;
                reading.reported_rate = points.sent.filter(is_recent).map(|sent| sent.value / PERIOD.as_secs_f64());
                // If the queue has been empty since, the message that was oldest then waits no longer.
                let age = points.oldest_age.filter(|age| is_recent(age) && self.last_empty < Some(age.at));
                reading.oldest_age = age.and_then(|age| Duration::try_from_secs_f64(age.value).ok());
            }
            Err(fault) if self.are_required => {
                reading.warnings.push(format!("CloudWatch gives no arrival rate or oldest age: {fault}"));
            }
            Err(_) => {}
        }
    }

    async fn collect(&mut self, wait: Duration) {
        let Some(request) = self.request.as_mut().filter(|request| request.is_finished() || !wait.is_zero()) else {
            return;
        };
        let Ok(answer) = timeout_at(Instant::now() + wait, request).await else { return };
        self.answer = answer.unwrap_or_else(|_| Err(Fault::timed_out()));
        self.pause = if self.answer.is_ok() { PERIOD } else { LONGEST_PAUSE.min(2 * self.pause) };
        (self.request, self.due) = (None, Some(Instant::now() + self.pause));
    }
}

async fn fetch(account: Arc<Account>, queue: String) -> Result<Points, Fault> {
    let _turn = account.cloudwatch_turns.acquire().await;
    let points = async {
        Ok(Points {
            sent: latest(&account, &queue, "NumberOfMessagesSent", Statistic::Sum).await?,
            oldest_age: latest(&account, &queue, "ApproximateAgeOfOldestMessage", Statistic::Maximum).await?,
        })
    };
    timeout(READ_TIMEOUT, points).await.unwrap_or_else(|_| Err(Fault::timed_out()))
}

/// The newest whole minute. `GetMetricStatistics` falls under the free tier, and `GetMetricData` does not.
async fn latest(account: &Account, queue: &str, metric: &str, statistic: Statistic) -> Result<Option<Point>, Fault> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let end = UNIX_EPOCH + Duration::from_secs(now - now % PERIOD.as_secs());
    let request = account.clients().await.cloudwatch.get_metric_statistics();
    let request = request
        .namespace("AWS/SQS")
        .metric_name(metric)
        .dimensions(Dimension::builder().name("QueueName").value(queue).build())
        .start_time(DateTime::from(end - LOOK_BACK))
        .end_time(DateTime::from(end))
        .period(PERIOD.as_secs() as i32)
        .statistics(statistic);
    let reply = request.send().await.map_err(|error| fault::of(&error, "Allow cloudwatch:GetMetricStatistics"))?;
    let point = |point: &Datapoint| {
        let value = point.sum.or(point.maximum).filter(|value| (0.0..1e12).contains(value))?;
        Some(Point { at: point.timestamp?.try_into().ok()?, value })
    };
    Ok(reply.datapoints().iter().filter_map(point).max_by_key(|point| point.at))
}
