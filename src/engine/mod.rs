//! Every decision about one pool. There is no I/O and no clock here: time is an argument.

mod backoff;
mod fleet;
mod flow;
mod pace;
mod policy;
mod reason;
#[cfg(test)]
mod tests;

use std::time::Duration;

use tidegate_scalers::Reading;

use self::{backoff::Backoff, flow::Flow, pace::Pace};
pub use self::{
    fleet::{Fleet, Plan, Worker, WorkerState},
    policy::{Fallback, Pacing, Policy},
    reason::Reason,
};
use crate::units::{Rate, Span};

/// Moments and lengths of time inside the engine, where they are mostly multiplied by rates.
type Seconds = f64;

/// What is known of the queue.
#[derive(Clone, Copy, Debug)]
pub enum Queue<'a> {
    /// Every source was read.
    Read(&'a Reading),
    /// Some sources failed, so there is at least this much.
    Partial(&'a Reading),
    /// Nothing is known.
    Unreadable,
}

/// A count, and how it was reached.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Decision {
    /// The workers to run, not counting those that drain.
    pub desired: u32,
    /// The largest ask, then each rule that changed it, in order.
    pub reasons: Vec<Reason>,
    /// The numbers behind it.
    pub figures: Figures,
    /// When the decision may change with no new message, if a timer is running.
    pub wake_in: Option<Duration>,
}

/// The numbers behind a decision. `None` is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Figures {
    /// Messages arriving each second.
    pub arrival_rate: Option<f64>,
    /// Messages that one worker handles each second.
    pub throughput: Option<f64>,
    /// The most workers that can be given work.
    pub max_useful: Option<u32>,
    /// Waiting ÷ latency ÷ throughput.
    pub by_backlog: Option<u32>,
    /// Arrival rate ÷ throughput.
    pub by_arrivals: Option<u32>,
}

impl Decision {
    /// Enters an ask; the largest wins, and among equals the first.
    fn ask(&mut self, count: u32, reason: Reason) {
        if count > self.desired {
            self.desired = count;
            self.reasons.clear();
            self.reasons.push(reason);
        }
    }

    fn raise_to(&mut self, floor: u32, reason: Reason) {
        if floor > self.desired {
            self.desired = floor;
            self.reasons.push(reason);
        }
    }

    fn lower_to(&mut self, ceiling: u32, reason: Reason) {
        if ceiling < self.desired {
            self.desired = ceiling;
            self.reasons.push(reason);
        }
    }

    fn wake_within(&mut self, delay: Seconds) {
        let delay = Duration::try_from_secs_f64(delay).unwrap_or_default();
        self.wake_in = Some(self.wake_in.map_or(delay, |sooner| sooner.min(delay)));
    }
}

/// The state machine for one pool.
#[derive(Clone, Debug)]
pub struct Engine {
    policy: Policy,
    now: Seconds,
    last_staffed: Option<Seconds>,
    flow: Flow,
    pace: Pace,
    backoff: Backoff,
}

impl Engine {
    /// An engine that has seen nothing yet.
    pub fn new(policy: Policy) -> Self {
        Self {
            policy,
            now: 0.0,
            last_staffed: None,
            flow: Flow::default(),
            pace: Pace::default(),
            backoff: Backoff::default(),
        }
    }

    /// Takes in what was seen at `now`, which counts from any fixed moment, and decides.
    pub fn step(&mut self, now: Duration, queue: Queue<'_>, fleet: &Fleet) -> Decision {
        self.now = self.now.max(now.as_secs_f64());
        if fleet.active() + fleet.draining > 0 {
            self.last_staffed = Some(self.now);
        }
        self.backoff.observe(self.now, fleet);
        let mut decision = Decision::default();
        decision.figures.throughput = self.policy.throughput.map(|rate| rate.0);
        match queue {
            Queue::Read(reading) => {
                self.flow.observe(self.now, reading, self.policy.latency.seconds());
                self.ask_for_work(reading, fleet, &mut decision);
            }
            Queue::Partial(reading) => {
                self.flow.lose_sight(self.now);
                self.ask_for_work(reading, fleet, &mut decision);
                decision.raise_to(fleet.active(), Reason::Unreadable);
            }
            Queue::Unreadable => {
                self.flow.lose_sight(self.now);
                decision.reasons.push(Reason::Unreadable);
                decision.desired = fleet.active();
                if let Fallback::Workers(count) = self.policy.fallback {
                    decision.desired = count;
                    decision.reasons = vec![Reason::Fallback { count }];
                }
            }
        }
        self.apply_pace(fleet, &mut decision);
        decision.raise_to(self.policy.min, Reason::Min { count: self.policy.min });
        self.apply_ceilings(fleet, &mut decision);
        decision
    }

    fn startup(&self) -> Seconds {
        self.policy.startup.map_or(2.0, Span::seconds)
    }

    fn cooldown(&self) -> Seconds {
        self.policy.cooldown.map_or(60f64.max(4.0 * self.startup()), Span::seconds)
    }

    fn scale_in_window(&self) -> Seconds {
        self.policy.scale_in.window.map_or(15f64.min(self.cooldown()), Span::seconds)
    }

    fn ask_for_work(&self, reading: &Reading, fleet: &Fleet, decision: &mut Decision) {
        let (policy, active, waiting) = (&self.policy, fleet.active(), reading.waiting);
        let figures = &mut decision.figures;
        figures.arrival_rate = self.flow.arrival_rate();
        figures.max_useful = reading.max_consumers.map(|consumers| consumers.div_ceil(policy.concurrency).max(1));
        figures.by_backlog =
            figures.throughput.map(|rate| workers_for(waiting as f64 / policy.latency.seconds(), rate));
        figures.by_arrivals =
            figures.arrival_rate.zip(figures.throughput).map(|(arriving, rate)| workers_for(arriving, rate));
        let Figures { arrival_rate, throughput, by_backlog, by_arrivals, .. } = *figures;

        let would_be_late = self.flow.oldest_age(self.now, reading) + self.startup() + 2.0 >= policy.latency.seconds();
        if policy.activation > 0 && active == 0 && waiting <= policy.activation && !(waiting > 0 && would_be_late) {
            decision.reasons.push(if waiting > 0 {
                Reason::BelowActivation { waiting, activation: policy.activation }
            } else {
                Reason::Idle
            });
        } else {
            let holding = |jobs: u64| u32::try_from(jobs.div_ceil(policy.concurrency.into())).unwrap_or(u32::MAX);
            let busy = reading.in_flight.map_or(fleet.running + fleet.healthy, |jobs| holding(jobs).min(active));
            if let (Some(count), Some(throughput)) = (by_backlog, throughput) {
                let reason = Reason::Backlog { waiting, latency: policy.latency, throughput: Rate(throughput), count };
                decision.ask(count, reason);
                decision.lower_to(busy.saturating_add(holding(waiting)), Reason::FewJobs { waiting });
            }
            if let (Some(count), Some(throughput), Some(rate)) = (by_arrivals, throughput, arrival_rate) {
                decision.ask(count, Reason::Arrivals { rate: Rate(rate), throughput: Rate(throughput), count });
            }
            decision.ask(waiting.min(1) as u32, Reason::Measuring { waiting });
        }
        if let Some(jobs @ 1..) = reading.in_flight {
            let holders = jobs.div_ceil(policy.concurrency.into()).min(active.into()) as u32;
            decision.ask(holders, Reason::WorkInHand { jobs });
            // A late count may still show the jobs of a worker that has finished them and gone.
            let abandoned = self.last_staffed.is_none_or(|at| self.now - at > 2.0 * reading.staleness.as_secs_f64());
            decision.ask(u32::from(abandoned), Reason::Abandoned { jobs });
        }
        if let Some(why) = &reading.needs_consumer {
            decision.ask(1, Reason::NeedsConsumer { why: why.clone() });
        }
        if decision.reasons.is_empty() {
            decision.reasons.push(Reason::Idle);
        }
    }

    fn apply_pace(&mut self, fleet: &Fleet, decision: &mut Decision) {
        let (window, cooldown, quiet) = (self.scale_in_window(), self.cooldown(), self.flow.quiet_for(self.now));
        self.pace.smooth(self.now, &self.policy, window, fleet.active(), decision);
        if quiet < cooldown {
            decision.raise_to(fleet.active().min(1), Reason::Cooldown { left: Span::rounded(cooldown - quiet) });
            decision.wake_within(cooldown - quiet);
        } else if quiet >= window
            && !decision.reasons.iter().any(|reason| matches!(reason, Reason::NeedsConsumer { .. }))
        {
            decision.desired = 0;
            decision.reasons = vec![Reason::Idle];
        }
        self.pace.limit(self.now, &self.policy, fleet.active(), decision);
    }

    fn apply_ceilings(&self, fleet: &Fleet, decision: &mut Decision) {
        let max = self.policy.max;
        if let Some(count) = decision.figures.max_useful {
            decision.lower_to(count.max(self.policy.min), Reason::Partitions { count });
        }
        if let Some(count) = fleet.limit {
            decision.lower_to(count, Reason::TargetLimit { count });
        }
        decision.lower_to(max, Reason::Max { count: max });
        let room = fleet.limit.unwrap_or(max).min(max).saturating_sub(fleet.draining);
        decision.lower_to(room.max(fleet.active()), Reason::Draining { count: fleet.draining });
        self.backoff.restrain(self.now, fleet, decision);
    }
}

/// Rounds up, but not for the dust that floating point leaves on an exact quotient.
fn workers_for(rate: f64, throughput: f64) -> u32 {
    (rate / throughput * (1.0 - 1e-9)).ceil() as u32
}
