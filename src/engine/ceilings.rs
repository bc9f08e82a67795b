//! What a count may not pass, whoever asked for it.

use super::{Commons, Decision, Engine, Mode, Reach, Reason, Sight, Warning, commons::Demand};
use crate::units::{Bytes, Span};

impl Engine {
    /// Ceilings that the workload suggests. They give way to `floor`, which was asked for whatever the queue shows.
    pub(super) fn apply_queue_ceilings(&self, floor: u32, decision: &mut Decision) {
        if let Some(count) = decision.figures.max_useful {
            decision.cap(count.max(floor), Reason::Partitions { count });
        }
        if let Some((count, proven)) = self.model.plateau.ceiling().filter(|_| self.policy.mode == Mode::Service) {
            decision.cap(count.max(floor), Reason::Plateau { count, proven });
        }
    }

    pub(super) fn apply_scheduled_ceiling(&mut self, sight: &Sight<'_>, decision: &mut Decision) {
        let Some((count, reason)) = self.timetable.ceiling(&self.policy) else { return };
        if count == 0 && decision.desired == 0 {
            decision.reasons = vec![reason.clone()];
        }
        decision.cap(count, reason);
        if let Some(why) = sight.queue.reading().map(|reading| &reading.needs_consumer) {
            self.needs_consumer.clone_from(why);
        }
        // A window saves money, which is not worth the messages that would be lost with no consumer.
        if let Some(why) = &self.needs_consumer {
            decision.raise_to(1, Reason::NeedsConsumer { why: why.clone() });
        }
        self.ceiling = self.ceiling.min(count.max(decision.desired));
    }

    pub(super) fn apply_ceilings(&mut self, sight: &Sight<'_>, commons: &mut Commons, decision: &mut Decision) {
        let (max, fleet, pressure) = (self.policy.max, &sight.fleet, self.pressure(decision));
        if let Some(count) = fleet.limit {
            decision.cap(count, Reason::TargetLimit { count });
        }
        decision.cap(max, Reason::Max { count: max });
        let room = self.ceiling.saturating_sub(fleet.draining);
        decision.lower_to(room.max(fleet.active()), Reason::Draining { count: fleet.draining });
        self.backoff.restrain(self.now, fleet, decision);
        self.keep_to_host(sight, commons, decision);
        self.keep_to_budgets(sight, pressure, commons, decision);

        let ordered = f64::from(decision.desired.saturating_sub(fleet.active()));
        let to_come = self.meter.growing + ordered * self.meter.footprint.unwrap_or_default().memory;
        commons.host.promise(sight.pool, sight.free_memory.map_or(0.0, |_| to_come));
    }

    /// The workers that would keep the promise. A backlog that is late already counts by its size, not its age.
    fn pressure(&self, decision: &Decision) -> f64 {
        let floor = decision.figures.by_backlog.unwrap_or(0).saturating_add(decision.figures.by_arrivals.unwrap_or(0));
        floor.max(decision.desired.min(self.policy.max)).into()
    }

    fn keep_to_host(&self, sight: &Sight<'_>, commons: &Commons, decision: &mut Decision) {
        let Some((free, footprint)) = sight.free_memory.zip(self.meter.footprint) else { return };
        let room = commons.host.room(sight.pool, free, self.meter.growing, footprint.memory);
        let count = sight.fleet.active().saturating_add(room).max(1);
        let each = Bytes(footprint.memory as u64);
        decision.warnings.extend((count < decision.desired).then_some(Warning::HostFull { each }));
        if count < self.policy.max {
            decision.cap(count, Reason::HostMemory { count, each, free: Bytes(free as u64) });
        }
    }

    fn keep_to_budgets(&mut self, sight: &Sight<'_>, pressure: f64, commons: &mut Commons, decision: &mut Decision) {
        if sight.reach == Reach::Never {
            return;
        }
        let (active, draining) = (sight.fleet.active(), sight.fleet.draining);
        // Long enough that little of a turn goes on starting.
        let turn = self.policy.latency.seconds().max(10.0 * self.model.readiness.startup());
        // What a pool cannot start is better given to one that can.
        let wanted = if sight.reach == Reach::Full { decision.desired } else { decision.desired.min(active) };
        let demand = Demand { wanted, active, draining, pressure, turn };
        if let Some((count, reason)) = commons.allowance(sight.clock.as_duration().as_secs_f64(), sight.pool, demand) {
            if count < decision.desired {
                self.ceiling = self.ceiling.min(count);
            }
            decision.cap(count, reason);
            commons.reserve(sight.pool, decision.desired.min(wanted));
        }
    }

    /// No rule stops a job, and a floor does not start one after another while they find nothing to do.
    pub(super) fn leave_jobs_alone(&self, sight: &Sight<'_>, decision: &mut Decision) {
        let (active, rest) = (sight.fleet.active(), self.jobs.rest(self.now));
        if rest > 0.0 && (self.model.waiting == 0.0 || !self.readable) && decision.desired > active {
            decision.lower_to(active, Reason::JobsRest { left: Span::rounded(rest) });
            decision.wake_within(rest);
        }
        let begun = sight.workers.iter().filter(|worker| worker.age.is_some() && !worker.outdated).count() as u32;
        decision.raise_to(begun.min(active), Reason::JobsRun { count: begun.min(active) });
        decision.warnings.extend(self.jobs.fruitless.then_some(Warning::JobsTakeNothing));
    }
}
