//! The asks that one reading of the queue gives rise to. The largest wins.

use tidegate_scalers::Reading;

use super::{deadline::Outlook, workers_for};
use crate::{
    engine::{Decision, Engine, Figures, Fleet, Reason, Seconds, model::parallelism},
    units::{Rate, Span},
};

/// How many times more workers than have been watched may start on a measured throughput, and on a rough one.
const STEP_WHEN_MEASURED: u32 = 12;
const STEP_WHEN_ROUGH: u32 = 4;

/// A job that ends sooner than this is not worth waiting for before a stop.
const SHORT_JOB: Seconds = 3.0;
/// Workers are kept while each has this share of the latency in work ahead of it.
const CUSHION: f64 = 0.2;

impl Engine {
    pub(super) fn figures(&self, reading: &Reading) -> Figures {
        let (throughput, arrival_rate) =
            (self.model.throughput.known(), self.model.arrivals.estimate().map(|rate| rate.sure));
        let per_second = self.model.waiting / self.policy.latency.seconds();
        Figures {
            oldest_age: Some(self.oldest_age(reading)),
            arrival_rate,
            throughput,
            max_useful: self.model.parallelism.useful(),
            by_backlog: throughput.map(|throughput| workers_for(per_second, throughput)),
            by_arrivals: arrival_rate.zip(throughput).map(|(rate, throughput)| workers_for(rate, throughput)),
            ..Figures::default()
        }
    }

    pub(super) fn ask_for_messages(&self, reading: &Reading, fleet: &Fleet, decision: &mut Decision) {
        let (policy, waiting) = (&self.policy, reading.waiting);
        if self.sleeps_on(reading, fleet, decision) {
            return;
        }
        let Figures { arrival_rate, throughput, by_backlog, by_arrivals, .. } = decision.figures;
        let busy = self.busy_workers(reading);
        if let (Some(count), Some(throughput)) = (by_backlog, throughput.map(Rate)) {
            let waiting = self.model.waiting.ceil() as u64;
            decision.ask(count, Reason::Backlog { waiting, latency: policy.latency, throughput, count });
            let occupied = busy + waiting as f64 / f64::from(policy.concurrency);
            decision.lower_to(occupied.ceil() as u32, Reason::FewJobs { waiting });
        }
        if let (Some(count), Some(throughput), Some(rate)) = (by_arrivals, throughput.map(Rate), arrival_rate.map(Rate))
        {
            decision.ask(count, Reason::Arrivals { rate, throughput, count });
        }
        if let Some((rate, throughput)) = self.model.arrivals.estimate().zip(self.model.throughput.working()) {
            let count = workers_for(rate.likely, throughput).min(fleet.active());
            let blind = self.model.probe.assumed().is_some();
            decision.ask(
                count,
                if blind {
                    Reason::Probing { count }
                } else {
                    Reason::LikelyArrivals { rate: Rate(rate.likely), count }
                },
            );
        }
        self.ask_for_deadlines(busy, decision);
        decision.ask(parallelism::stuck(reading).min(1) as u32, Reason::Stuck);
        if decision.desired == 0 && waiting > 0 {
            decision.ask(1, if throughput.is_some() { Reason::Uncommitted { waiting } } else { Reason::Measuring });
        }
        if let Some((count, partitions)) = self.model.parallelism.evened(decision.desired) {
            decision.raise_to(count, Reason::Even { count, partitions });
        }
        let factor = if throughput.is_some() { STEP_WHEN_MEASURED } else { STEP_WHEN_ROUGH };
        let unproven = policy.throughput.is_none().then(|| self.model.watched.saturating_mul(factor).max(1));
        let slowed = throughput.and_then(|rate| self.model.plateau.next_step(self.model.readiness.ready(), rate));
        let step = unproven.into_iter().chain(slowed).min().map(|count| count.max(fleet.active()));
        if let Some(count) = step.filter(|count| *count < policy.max) {
            decision.lower_to(count, Reason::Step { count });
        }
    }

    /// A job for each message that none is on its way to.
    pub(super) fn ask_for_jobs(&self, reading: &Reading, fleet: &Fleet, decision: &mut Decision) {
        decision.figures = Figures { by_backlog: None, by_arrivals: None, ..self.figures(reading) };
        let (waiting, running, size) = (reading.waiting, fleet.active(), f64::from(self.policy.concurrency));
        // Where a message waits until it is committed, every job's messages are still in the count.
        let spoken_for = reading.uncommitted_for.map_or(self.jobs.spoken_for(), |_| f64::from(running) * size);
        let new = workers_for((waiting as f64 - spoken_for).max(0.0), size);
        if !self.sleeps_on(reading, fleet, decision) {
            decision.ask(running.saturating_add(new), Reason::Jobs { waiting, running, new });
        }
        self.ask_for_one(reading, running, decision);
    }

    /// Whether a pool at zero lets what waits wait.
    fn sleeps_on(&self, reading: &Reading, fleet: &Fleet, decision: &mut Decision) -> bool {
        let (waiting, activation) = (reading.waiting, self.policy.activation);
        let sleeps = activation > 0 && fleet.active() == 0 && waiting <= activation && !self.oldest_is_due(reading);
        decision.reasons.extend((sleeps && waiting > 0).then_some(Reason::BelowActivation { waiting, activation }));
        sleeps
    }

    /// Asks that keep workers and start at most one. No window prolongs them.
    pub(super) fn ask_to_keep(&self, reading: &Reading, fleet: &Fleet, decision: &mut Decision) {
        let active = fleet.active();
        if let Some(jobs @ 1..) = self.model.in_hand {
            let holders = jobs.div_ceil(self.policy.concurrency.into()).min(active.into()) as u32;
            let holders = holders.min(self.retirement.not_idle().unwrap_or(u32::MAX).max(1));
            // Workers that are merely always fed drain in a moment, so their jobs are no reason to keep them.
            let always_fed = reading.waiting > 0 && self.model.job_time().is_some_and(|time| time < SHORT_JOB);
            decision.ask(if always_fed { 0 } else { holders }, Reason::WorkInHand { jobs });
        }
        // A busy worker wastes nothing, and a backlog that is drawn down gently leaves none idle when the load falls.
        let stretch = CUSHION * self.policy.latency.seconds();
        let fed = match self.model.throughput.known().filter(|_| reading.max_consumers.is_none()) {
            Some(throughput) => workers_for(self.model.waiting / stretch, throughput),
            None => {
                if self.model.saturated {
                    active
                } else {
                    0
                }
            }
        };
        decision.ask(fed.min(active), Reason::AllBusy);
        self.ask_for_one(reading, active, decision);
    }

    /// What needs a worker although nothing waits.
    fn ask_for_one(&self, reading: &Reading, active: u32, decision: &mut Decision) {
        // A late count may still show the jobs of a worker that has finished them and gone.
        let abandoned = self.last_staffed.is_none_or(|at| self.now - at > 2.0 * reading.staleness.as_secs_f64());
        if let Some(jobs @ 1..) = self.model.in_hand.filter(|_| abandoned) {
            decision.ask(1, Reason::Abandoned { jobs });
        }
        if let Some(due) = reading.next_due.map(|due| due.as_secs_f64()) {
            // Only a live worker moves a job on when it is due. One that runs already waits for a job that is near.
            let lead = 1.2 * self.model.readiness.startup() + 2.0 * self.model.poll;
            if due <= lead + if active > 0 { self.cooldown().min(30.0) } else { 0.0 } {
                decision.ask(1, Reason::Due { left: Span::rounded(due) });
            } else {
                decision.wake_within(due - lead);
            }
        }
        if let Some(rate) = reading.reported_rate.filter(|rate| rate * self.cooldown() >= 3.0) {
            decision.ask(active.min(1), Reason::Reported { rate: Rate(rate) });
        }
        if let Some(why) = &reading.needs_consumer {
            decision.ask(1, Reason::NeedsConsumer { why: why.clone() });
        }
    }

    fn ask_for_deadlines(&self, busy: f64, decision: &mut Decision) {
        let model = &self.model;
        let Some(throughput) = model.throughput.cautious() else { return };
        let (rate, rise) = model.arrivals.trend(self.now, model.readiness.startup());
        // A rise that was foreseen has its workers already, and is known to end.
        let foreseen = self.forecast.as_ref().is_some_and(|forecast| forecast.foresaw(self.clock, rate));
        let need = Outlook {
            now: self.now,
            latency: self.policy.latency.seconds(),
            poll: model.poll,
            lag: model.flow.lag(),
            throughput,
            rough: model.throughput.known().is_none(),
            concurrency: self.policy.concurrency.into(),
            busy,
            trend: if foreseen { (0.0, 0.0) } else { (rate, rise) },
            backlog: &model.backlog,
            readiness: &model.readiness,
        }
        .need();
        let reason = match model.throughput.known() {
            Some(_) => Reason::Deadline {
                messages: need.messages.ceil() as u64,
                within: Span::rounded(need.within),
                count: need.workers,
            },
            None => Reason::Measuring,
        };
        decision.ask(need.workers, reason);
    }

    /// Where the broker cannot show work in hand, a ready worker counts as busy.
    fn busy_workers(&self, reading: &Reading) -> f64 {
        let ready = f64::from(self.model.readiness.ready());
        let fresh = self.model.in_hand.filter(|_| reading.staleness.is_zero() && !self.model.saturated);
        fresh.map_or(ready, |jobs| (jobs as f64 / f64::from(self.policy.concurrency)).min(ready))
    }

    fn oldest_age(&self, reading: &Reading) -> Seconds {
        let reported = reading.oldest_age.filter(|_| reading.waiting > 0);
        let (reported, modelled) = (reported.map(|age| age.as_secs_f64()), self.model.backlog.oldest_age(self.now));
        // An age that comes with the broker's old statistics is only a lower bound.
        reported.map_or(modelled, |age| if reading.reported_rate.is_some() { age.max(modelled) } else { age })
    }

    /// Whether the oldest message would be late if a worker were not started now.
    fn oldest_is_due(&self, reading: &Reading) -> bool {
        let model = &self.model;
        let work = model
            .throughput
            .known()
            .map_or(0.0, |rate| reading.waiting as f64 / rate / f64::from(self.policy.max.max(1)));
        let lead = model.readiness.startup() + 2.0 * model.poll + work;
        reading.waiting > 0 && self.oldest_age(reading) + lead >= 0.9 * self.policy.latency.seconds()
    }
}
