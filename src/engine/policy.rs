//! What the user asks of one pool.

use std::time::Duration;

use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Amounts, ForecastMode, Metric, Schedule};
use crate::{
    InvalidSetting,
    calendar::Zone,
    units::{Rate, Share, Span, StepLimit},
};

const MOST_WORKERS: u32 = 100_000;
const MOST_SCHEDULES: usize = 200;
const MOST_METRICS: usize = 20;
const FASTEST_POLL: Duration = Duration::from_millis(10);

/// A pool's keys, apart from its source and its target.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    /// The most workers, those that are draining included.
    pub max: u32,
    /// The fewest workers.
    #[serde(default)]
    pub min: u32,
    /// How long a message may wait before a worker takes it.
    #[serde(default = "default_latency")]
    pub latency: Span,
    /// One worker's rate. A given value is the starting point; measurements correct it. Default: learned.
    pub throughput: Option<Rate>,
    /// Jobs that one worker runs at once; for Kafka, its consumers; in `mode: job`, the messages that it takes.
    #[serde(default = "default_concurrency")]
    pub concurrency: u32,
    /// Time from a start request to the first job taken. A given value is the starting point. Default: learned.
    pub startup: Option<Span>,
    /// Idle time before the last worker stops. Default: `1m`, longer for slow starters.
    pub cooldown: Option<Span>,
    /// A pool at zero sleeps until more than this many wait, or the oldest would be late.
    #[serde(default)]
    pub activation: u64,
    /// How the pool shrinks.
    #[serde(default)]
    pub scale_in: Pacing,
    /// How the pool grows.
    #[serde(default)]
    pub scale_out: Pacing,
    /// When a worker that was asked to stop is killed. Without it, none ever is; Compose's `stop_grace_period` does not set it.
    /// On Swarm and Kubernetes, which do the killing, it is instead your word that every job fits in it.
    #[serde(default, deserialize_with = "span_or_none")]
    pub drain_timeout: Option<Span>,
    /// What to run while the source cannot be read: `hold`, or a number of workers. Default: `hold`.
    #[serde(default)]
    pub fallback: Fallback,
    /// Time between readings, at least `10ms`. Default: `1s`, and longer in sleep where the source signals arrivals.
    pub poll: Option<Span>,
    /// Whether workers run until they are stopped, or end by themselves. Default: `service`.
    #[serde(default)]
    pub mode: Mode,
    /// Windows of time with a floor or a ceiling.
    #[serde(default)]
    pub schedules: Vec<Schedule>,
    /// Learns the load's daily and weekly cycles. Default: none.
    pub forecast: Option<ForecastMode>,
    /// The clock that schedules and the forecast go by. Default: `UTC`.
    pub timezone: Option<Zone>,
    /// CPU, memory or queries that ask for workers.
    #[serde(default)]
    pub metrics: Vec<Metric>,
    /// How much of each of the top-level `budgets` one worker takes.
    #[serde(default)]
    pub uses: Amounts,
    /// Where a budget is short, a higher number is served first.
    #[serde(default)]
    pub priority: i64,
}

/// How a worker's life ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// It takes one message after another until it is signalled.
    #[default]
    Service,
    /// It runs to completion, and is never stopped.
    Job,
}

/// Brakes on one direction of change.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pacing {
    /// A change must have been called for throughout this time. Default: derived for scale-in, none for scale-out.
    pub window: Option<Span>,
    /// The most change in a period. It also governs the steps to and from zero.
    pub limit: Option<StepLimit>,
    /// A change of at most this share of the workers is not made, unless it reaches `min`, `max` or the partition cap.
    pub tolerance: Option<Share>,
    /// For scale-in: which go first among workers that are otherwise alike. By default the newest.
    pub order: Option<StopOrder>,
}

/// Which workers stop first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum StopOrder {
    /// Those with the coldest caches.
    Newest,
    /// Those that have had the longest to leak.
    Oldest,
}

/// What to run while the source cannot be read: `hold`, or a number of workers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub enum Fallback {
    /// Keep the workers that run.
    #[default]
    Hold,
    /// Run this many.
    Workers(u32),
}

impl TryFrom<String> for Fallback {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text.eq_ignore_ascii_case("hold") {
            return Ok(Self::Hold);
        }
        text.parse().map(Self::Workers).map_err(|_| "expected `hold` or a number of workers")
    }
}

fn span_or_none<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Span>, D::Error> {
    let text = Option::<String>::deserialize(deserializer)?.filter(|text| !text.eq_ignore_ascii_case("none"));
    text.map(|text| text.parse().map_err(serde::de::Error::custom)).transpose()
}

fn default_latency() -> Span {
    Span(Duration::from_secs(30))
}

fn default_concurrency() -> u32 {
    1
}

impl Policy {
    /// The defaults, with at most `max` workers.
    pub fn up_to(max: u32) -> Self {
        Self {
            max,
            min: 0,
            latency: default_latency(),
            throughput: None,
            concurrency: default_concurrency(),
            startup: None,
            cooldown: None,
            activation: 0,
            scale_in: Pacing::default(),
            scale_out: Pacing::default(),
            drain_timeout: None,
            fallback: Fallback::Hold,
            poll: None,
            mode: Mode::Service,
            schedules: Vec::new(),
            forecast: None,
            timezone: None,
            metrics: Vec::new(),
            uses: Amounts::new(),
            priority: 0,
        }
    }

    /// The pool's clock.
    pub fn zone(&self) -> TimeZone {
        self.timezone.as_ref().map_or(TimeZone::UTC, |zone| zone.0.clone())
    }

    /// Whether anything but a queue asks for workers.
    pub fn needs_no_queue(&self) -> bool {
        !self.metrics.is_empty() || self.schedules.iter().any(|schedule| schedule.min.is_some())
    }

    /// Refuses the use of a budget that does not exist, or that one worker would exceed. It gives that budget's name.
    pub fn check_budgets(&self, budgets: &Amounts) -> Result<(), (&str, String)> {
        self.uses.iter().try_for_each(|(name, each)| {
            let problem = match (budgets.get(name), crate::nearest(name, budgets.keys())) {
                (Some(total), _) if total.0 / each.0 > 1e6 => {
                    format!("{each} of {total} would allow millions of workers; write both in the same unit")
                }
                (Some(total), _) if each.0 <= total.0 => return Ok(()),
                (Some(total), _) => format!("one worker would take {each}, and the whole budget is {total}"),
                (None, Some(nearest)) => format!("there is no such budget; did you mean `{nearest}`?"),
                (None, None) => {
                    format!("there is no such budget; add `budgets: {{ {name}: … }}` at the top of the config")
                }
            };
            Err((name.as_str(), problem))
        })
    }

    /// Refuses settings that contradict each other or cannot work.
    pub fn validate(&self) -> Result<(), InvalidSetting> {
        let Self { max, min, .. } = *self;
        InvalidSetting::unless(max <= MOST_WORKERS, "max", format_args!("the limit is {MOST_WORKERS}"))?;
        InvalidSetting::unless(min <= max, "min", format_args!("{min} is above `max` ({max})"))?;
        InvalidSetting::unless(!self.latency.0.is_zero(), "latency", "must be above zero")?;
        InvalidSetting::unless(self.concurrency > 0, "concurrency", "must be at least 1")?;
        InvalidSetting::unless(self.poll.is_none_or(|poll| poll.0 >= FASTEST_POLL), "poll", "must be at least 10ms")?;
        InvalidSetting::unless(self.scale_out.order.is_none(), "scale_out", "`order` belongs under `scale_in`")?;
        if let Fallback::Workers(count) = self.fallback {
            let problem = format_args!("{count} is not between `min` ({min}) and `max` ({max})");
            InvalidSetting::unless((min..=max).contains(&count), "fallback", problem)?;
        }
        for (key, given) in [
            ("forecast", self.forecast.is_some()),
            ("metrics", !self.metrics.is_empty()),
            ("drain_timeout", self.drain_timeout.is_some()),
        ] {
            let problem = "has no use in `mode: job`, where each message starts a job and none is stopped";
            InvalidSetting::unless(self.mode == Mode::Service || !given, key, problem)?;
        }
        InvalidSetting::unless(
            self.schedules.len() <= MOST_SCHEDULES,
            "schedules",
            format_args!("the limit is {MOST_SCHEDULES}"),
        )?;
        InvalidSetting::unless(
            self.metrics.len() <= MOST_METRICS,
            "metrics",
            format_args!("the limit is {MOST_METRICS}"),
        )?;
        for (index, schedule) in self.schedules.iter().enumerate() {
            schedule.validate(self).map_err(|invalid| invalid.within("schedules", index))?;
        }
        for (index, metric) in self.metrics.iter().enumerate() {
            metric.validate(self).map_err(|invalid| invalid.within("metrics", index))?;
        }
        Ok(())
    }
}
