//! Asks that follow CPU, memory or a query.

mod settings;
mod steps;

pub use self::settings::{Band, Metric, MetricKind};
use self::steps::Steps;
use super::{
    Decision, Fallback, Policy, Queue, Reason, Seconds, Sight, Warning,
    asks::workers_for,
    pace::{Extreme, Pace},
};
use crate::units::{Level, Span};

/// A value this near its target changes nothing.
const TOLERANCE: f64 = 0.1;
pub const WARM_UP: Seconds = 30.0;
/// A metric has no backlog to smooth it, so its dips are believed far later than a queue's.
const SCALE_IN_WINDOW: Seconds = 120.0;

/// What a metric shows at one moment.
enum Gauge {
    /// One worker's value, and the workers that it is the mean of.
    Value(f64, u32),
    Warming,
    Unreadable,
}

/// The state of one of a pool's metrics.
#[derive(Clone, Debug, Default)]
pub struct Follower {
    /// The newest workers leave first, so the fewest that were ready throughout the warm-up are the warm ones.
    warm: Extreme<false>,
    pace: Pace,
    steps: Steps,
    last_wanted: Option<Seconds>,
}

impl Follower {
    /// What the metric at `index` calls for, on its own.
    pub fn ask(&mut self, now: Seconds, policy: &Policy, index: usize, sight: &Sight<'_>, ready: u32) -> Decision {
        let (metric, active, mut decision) = (&policy.metrics[index], sight.fleet.active(), Decision::default());
        let (warm, _) = self.warm.record(now, ready, metric.warm_up.map_or(WARM_UP, Span::seconds));
        let has_queue = !matches!(sight.queue, Queue::Absent);
        self.steps.follow_fleet(now, active);
        match (gauge(metric, index, sight, warm, &mut decision), metric.target) {
            (Gauge::Value(value, workers), Some(target)) => {
                track(metric, target, value, workers, active, &mut decision)
            }
            (Gauge::Value(value, _), None) if active == 0 && value > 0.0 => {
                decision.ask(1, Reason::BetweenBands { name: metric.name(), value: metric.level(value) });
                self.steps.ask(now, metric, value, active, &mut decision);
            }
            (Gauge::Value(value, _), None) => self.steps.ask(now, metric, value, active, &mut decision),
            (Gauge::Warming, _) => decision.ask(active, Reason::Warming { name: metric.name() }),
            (Gauge::Unreadable, _) => {
                decision.ask(active, Reason::MetricUnreadable { name: metric.name() });
                decision.reasons = vec![Reason::MetricUnreadable { name: metric.name() }];
                if let (Fallback::Workers(count), false) = (policy.fallback, has_queue) {
                    decision.ask(count, Reason::Fallback { count });
                }
                self.last_wanted = Some(now);
                self.smooth(now, policy, metric, active, &mut decision);
                return decision;
            }
        }
        self.last_wanted = self.last_wanted.filter(|_| decision.desired == 0).or(Some(now));
        self.smooth(now, policy, metric, active, &mut decision);

        if !metric.is_of_workers() {
            let left =
                self.last_wanted.zip(policy.cooldown).map_or(0.0, |(at, cooldown)| at + cooldown.seconds() - now);
            decision.raise_to(active.min((left > 0.0).into()), Reason::Cooldown { left: Span::rounded(left.max(0.0)) });
        } else if !has_queue && policy.metrics.iter().all(Metric::is_of_workers) {
            decision.ask(1, Reason::KeptToMeasure { name: metric.name() });
        } else if decision.desired == 1 {
            // An idle worker uses a little of everything, which must not keep the pool awake.
            (decision.desired, decision.reasons) = (0, Vec::new());
            decision.asks.iter_mut().for_each(|ask| ask.0 = 0);
        }
        decision
    }

    /// Steps have cooldowns in place of windows.
    fn smooth(&mut self, now: Seconds, policy: &Policy, metric: &Metric, active: u32, decision: &mut Decision) {
        if metric.target.is_some() {
            self.pace.smooth(
                now,
                policy,
                policy.scale_in.window.map_or(SCALE_IN_WINDOW, Span::seconds),
                active,
                decision,
            );
        }
    }
}

fn gauge(metric: &Metric, index: usize, sight: &Sight<'_>, warm: u32, decision: &mut Decision) -> Gauge {
    let active = sight.fleet.active();
    if !metric.is_of_workers() {
        return match sight.queries.get(index).copied().flatten() {
            None => Gauge::Unreadable,
            Some(total) if metric.total => Gauge::Value(total / f64::from(active.max(1)), active.max(1)),
            Some(_) if warm == 0 && active > 0 => Gauge::Warming,
            Some(value) => Gauge::Value(value, warm.max(1)),
        };
    }
    let measured = sight.oldest_first().into_iter().take(warm as usize).filter_map(|worker| worker.usage);
    let (usages, values): (Vec<_>, Vec<_>) = measured.map(|usage| (usage, metric.of(&usage))).unzip();
    if metric.kind == MetricKind::Memory && values.len() > values.iter().flatten().count() {
        decision.warnings.push(Warning::NoMemoryLimit);
        return Gauge::Unreadable;
    }
    match values.iter().flatten().count() {
        0 if warm > 0 && usages.is_empty() => Gauge::Unreadable,
        0 => Gauge::Warming,
        count => Gauge::Value(values.iter().flatten().sum::<f64>() / count as f64, warm),
    }
}

fn track(metric: &Metric, target: Level, value: f64, workers: u32, active: u32, decision: &mut Decision) {
    let (name, ratio, shown) = (metric.name(), value / target.value(), metric.level(value));
    if active > 0 && (ratio - 1.0).abs() <= TOLERANCE + 1e-9 {
        return decision.ask(active, Reason::OnTarget { name, value: shown, target });
    }
    // Workers that are warming up are the answer to a high value already.
    let count = workers_for(f64::from(workers) * value, target.value()).max(if ratio > 1.0 { active } else { 0 });
    let reason = Reason::Tracking { name, workers, value: shown, target, count };
    if count == 0 { decision.mention(0, reason) } else { decision.ask(count, reason) }
}
