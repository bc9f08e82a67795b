//! Why a count is what it is. The log, the CLI and the API only render these.

use std::fmt;

use crate::units::{Amount, Bytes, Level, Rate, Share, Span, StepLimit};

/// An ask for workers, or a rule that changed the count. Its text explains its fields.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Reason {
    Idle,
    BelowActivation { waiting: u64, activation: u64 },
    Backlog { waiting: u64, latency: Span, throughput: Rate, count: u32 },
    Arrivals { rate: Rate, throughput: Rate, count: u32 },
    Deadline { messages: u64, within: Span, count: u32 },
    LikelyArrivals { rate: Rate, count: u32 },
    Probing { count: u32 },
    Uncommitted { waiting: u64 },
    Measuring,
    Step { count: u32 },
    AllBusy,
    Plateau { count: u32, proven: bool },
    FewJobs { waiting: u64 },
    WorkInHand { jobs: u64 },
    Abandoned { jobs: u64 },
    NeedsConsumer { why: String },
    Unreadable,
    Fallback { count: u32 },
    ScaleInWindow { count: u32, left: Span },
    ScaleOutWindow { left: Span },
    Tolerance { tolerance: Share },
    ScaleInLimit { limit: StepLimit },
    ScaleOutLimit { limit: StepLimit },
    Cooldown { left: Span },
    Min { count: u32 },
    Max { count: u32 },
    Partitions { count: u32 },
    TargetLimit { count: u32 },
    Draining { count: u32 },
    BackingOff { left: Span },
    Even { count: u32, partitions: u32 },
    Frozen { count: u32 },
    Stuck,
    Rebalancing,
    Due { left: Span },
    Reported { rate: Rate },
    CountsLate,
    InLongJob { count: u32 },
    NotReadyToStop { count: u32 },
    MightKill { count: u32, grace: Span, vouched: bool },
    OneAtATime,
    Scheduled { count: u32, until: String },
    Opens { count: u32, at: String },
    ScheduledMax { count: u32, until: String },
    Forecast { rate: Rate, within: Span, count: u32 },
    ForecastObserved { rate: Rate, count: u32, error: Option<Share> },
    ForecastLearning { known: Span },
    ForecastPoor { error: Option<Share> },
    Tracking { name: String, workers: u32, value: Level, target: Level, count: u32 },
    OnTarget { name: String, value: Level, target: Level },
    InBand { name: String, value: Level, edge: Level, count: u32 },
    BetweenBands { name: String, value: Level },
    BandCooldown { name: String, value: Level, left: Span },
    Warming { name: String },
    MetricUnreadable { name: String },
    KeptToMeasure { name: String },
    Jobs { waiting: u64, running: u32, new: u32 },
    JobsRun { count: u32 },
    JobsRest { left: Span },
    Budget { name: String, used: Amount, total: Amount, count: u32, holder: Option<Holder> },
    HostMemory { count: u32, each: Bytes, free: Bytes },
}

/// The other pool that holds the most of a budget.
#[derive(Clone, Debug, PartialEq)]
pub struct Holder {
    pub(super) pool: String,
    pub(super) amount: Amount,
    pub(super) seen: bool,
}

impl Reason {
    pub(super) fn is_a_delay(&self) -> bool {
        matches!(self, Self::ScaleInWindow { .. } | Self::Cooldown { .. })
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Idle => write!(f, "nothing to do"),
            Self::BelowActivation { waiting, activation } => {
                write!(f, "asleep: {waiting} waiting, not above activation ({activation}), and none near its deadline")
            }
            Self::Backlog { waiting, latency, throughput, count } => {
                write!(f, "{waiting} waiting ÷ {latency} ÷ {throughput} calls for {count}")
            }
            Self::Arrivals { rate, throughput, count } => write!(f, "{rate} arriving ÷ {throughput} calls for {count}"),
            Self::Deadline { messages, within, count } => {
                write!(f, "taking {messages} within {within} calls for {count}")
            }
            Self::LikelyArrivals { rate, count } => write!(f, "up to {rate} arriving keeps {count}"),
            Self::Probing { count } => {
                write!(f, "the queue reads empty and shows no arrivals; trying whether {count} keep up")
            }
            Self::Uncommitted { waiting } => write!(f, "{waiting} are still in the queue"),
            Self::Measuring => write!(f, "messages wait, and a worker's throughput is still being measured"),
            Self::Step { count } => write!(f, "growing to {count} first, to measure again"),
            Self::AllBusy => write!(f, "every worker is busy with the backlog"),
            Self::Plateau { count, proven: true } => {
                write!(f, "more than {count} workers do not help, so something that they share is at its limit")
            }
            Self::Plateau { count, proven: false } => write!(f, "more workers did not help; testing with {count}"),
            Self::FewJobs { waiting } => write!(f, "no more workers than the {waiting} waiting can occupy"),
            Self::WorkInHand { jobs } => write!(f, "{jobs} in flight keep their workers"),
            Self::Abandoned { jobs } => write!(f, "{jobs} in flight with no worker; one starts to take them over"),
            Self::NeedsConsumer { why } => write!(f, "one worker stays: {why}"),
            Self::Unreadable => write!(f, "holding, because a source cannot be read"),
            Self::Fallback { count } => write!(f, "the fallback of {count}, because the source cannot be read"),
            Self::ScaleInWindow { count, left } => write!(f, "the scale-in window keeps {count} for {left}"),
            Self::ScaleOutWindow { left } => write!(f, "the scale-out window holds growth for {left}"),
            Self::Tolerance { tolerance } => write!(f, "the change is within the tolerance of {tolerance}"),
            Self::ScaleInLimit { limit } => write!(f, "scale-in is limited to {limit}"),
            Self::ScaleOutLimit { limit } => write!(f, "scale-out is limited to {limit}"),
            Self::Cooldown { left } => write!(f, "the last worker stays for {left} of cooldown"),
            Self::Even { count, partitions } => write!(f, "{partitions} partitions divide evenly among {count}"),
            Self::Frozen { count } => write!(f, "frozen at {count}"),
            Self::Stuck => write!(f, "a stuck partition keeps one worker, and more would not move it"),
            Self::Rebalancing => write!(f, "holding until the group has rebalanced"),
            Self::Due { left } => write!(f, "a delayed job is due in {left}"),
            Self::Reported { rate } => write!(f, "the broker reports {rate} arriving"),
            Self::CountsLate => write!(f, "stops wait until the broker has shown who took the last jobs"),
            Self::InLongJob { count } => write!(f, "{count} in a long job will be stopped after it"),
            Self::NotReadyToStop { count } => write!(f, "{count} still starting will be stopped once ready"),
            Self::MightKill { count, grace, vouched } => {
                let advice = if *vouched { "" } else { " (`drain_timeout` says that every job fits)" };
                write!(
                    f,
                    "{count} stay until stopping them cannot hit a job that may outlast the grace of {grace}{advice}"
                )
            }
            Self::OneAtATime => write!(f, "the orchestrator stops its workers one at a time"),
            Self::Min { count } => write!(f, "min is {count}"),
            Self::Max { count } => write!(f, "max is {count}"),
            Self::Partitions { count } => write!(f, "the partitions or message groups with work can feed only {count}"),
            Self::TargetLimit { count } => write!(f, "the target can run only {count}"),
            Self::Draining { count } => write!(f, "{count} still draining count toward the ceiling"),
            Self::BackingOff { left } if left.0.is_zero() => {
                write!(f, "after failures, one worker is tried before more")
            }
            Self::BackingOff { left } => write!(f, "after failures, the next start is in {left}"),
            Self::Scheduled { count, until } => write!(f, "a schedule keeps {count} until {until}"),
            Self::Opens { count, at } => write!(f, "a schedule wants {count} ready at {at}"),
            Self::ScheduledMax { count, until } => write!(f, "a schedule allows {count} until {until}"),
            Self::Forecast { rate, within, count } => {
                write!(f, "the forecast of {rate} within {within} calls for {count}")
            }
            Self::ForecastObserved { rate, count, error } => {
                write!(f, "the forecast of {rate} would call for {count}, but is only observed{}", off_by(error))
            }
            Self::ForecastLearning { known } => {
                write!(f, "the forecast needs a day of history (it has {known}) and a worker's throughput")
            }
            Self::ForecastPoor { error } => write!(f, "the forecast stands down{}", off_by(error)),
            Self::Tracking { name, workers, value, target, count } => {
                write!(f, "{name}: {workers} × {value} ÷ {target} calls for {count}")
            }
            Self::OnTarget { name, value, target } => write!(f, "{name} is {value}, near enough to {target}"),
            Self::InBand { name, value, edge, count } => {
                let side = if value.value() > edge.value() { "above" } else { "below" };
                write!(f, "{name} is {value}, {side} {edge}, which steps to {count}")
            }
            Self::BetweenBands { name, value } => write!(f, "{name} is {value}, in no band"),
            Self::BandCooldown { name, value, left } => write!(f, "{name} is {value}; the next step in waits {left}"),
            Self::Warming { name } => write!(f, "holding until a worker has warmed up, to judge {name}"),
            Self::MetricUnreadable { name } => write!(f, "not shrinking, because {name} cannot be read"),
            Self::KeptToMeasure { name } => write!(f, "one worker stays, since {name} cannot be measured on none"),
            Self::Jobs { running, new: 0, .. } => write!(f, "jobs under way: {running}"),
            Self::Jobs { waiting, running, new } => {
                write!(f, "{waiting} waiting call for {new} more than the {running} started")
            }
            Self::JobsRun { count } => write!(f, "jobs are never stopped, so {count} run to their end"),
            Self::JobsRest { left } => write!(f, "the last job found nothing to do; the next starts in {left}"),
            Self::Budget { name, used, total, count, holder } => {
                write!(f, "the budget `{name}` allows {count}, with {used} of {total} in use")?;
                match holder {
                    Some(Holder { pool, amount, seen: true }) => write!(f, ", {amount} by `{pool}`"),
                    Some(Holder { pool, amount, .. }) => {
                        write!(f, ", {amount} set aside until `{pool}` can be counted")
                    }
                    None => Ok(()),
                }
            }
            Self::HostMemory { count, each, free } => {
                write!(f, "the host's memory allows {count}: a worker takes {each}, and {free} is spare")
            }
        }
    }
}

fn off_by(error: &Option<Share>) -> String {
    error.map(|error| format!("; lately it was off by {error}")).unwrap_or_default()
}
