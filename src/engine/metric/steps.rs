//! Bands of a metric that add and remove workers.

use super::Metric;
use crate::{
    engine::{Decision, Reason, Seconds},
    units::{Level, Span, Step},
};

const COOLDOWN_OUT: Seconds = 60.0;
const COOLDOWN_IN: Seconds = 300.0;

/// A step that was taken.
#[derive(Clone, Copy, Debug)]
struct Taken {
    at: Seconds,
    from: u32,
    to: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Steps {
    out: Option<Taken>,
    back: Option<Taken>,
    /// When workers were last added, by whatever ask, and how many there are.
    grown: Option<(Seconds, u32)>,
    shrunk: Option<Seconds>,
}

impl Steps {
    pub fn follow_fleet(&mut self, now: Seconds, active: u32) {
        self.shrunk = if self.grown.is_some_and(|(_, before)| active < before) { Some(now) } else { self.shrunk };
        self.grown = Some((self.grown.filter(|(_, before)| active <= *before).map_or(now, |(at, _)| at), active));
    }

    pub fn ask(&mut self, now: Seconds, metric: &Metric, value: f64, active: u32, decision: &mut Decision) {
        let (pause_out, pause_in) = (
            metric.cooldown_out.map_or(COOLDOWN_OUT, Span::seconds),
            metric.cooldown_in.map_or(COOLDOWN_IN, Span::seconds),
        );
        let bands = metric.steps.iter();
        let high = farthest(bands.clone().filter_map(|band| band.above.zip(band.add)), |level| value - level);
        let low = farthest(bands.filter_map(|band| band.below.zip(band.remove)), |level| level - value);
        let (name, value) = (metric.name(), metric.level(value));
        self.out.take_if(|out| now - out.at >= pause_out);

        if let Some((edge, add)) = high {
            // Within the cooldown a higher band adds only what the first step did not.
            let out = self.out.get_or_insert(Taken { at: now, from: active, to: active });
            out.to = out.to.max(out.from.saturating_add(add.workers(out.from)));
            self.back = self.back.map(|back| Taken { to: u32::MAX, ..back });
            decision.wake_within(out.at + pause_out - now);
            let count = out.to.max(active);
            return decision.ask(count, Reason::InBand { name, value, edge, count });
        }
        let Some((edge, remove)) = low else { return decision.ask(active, Reason::BetweenBands { name, value }) };
        let changed = self.back.map(|back| back.at).into_iter().chain(self.grown.map(|(at, _)| at)).reduce(f64::max);
        let left = changed.into_iter().chain(self.shrunk).reduce(f64::max).map_or(0.0, |at| at + pause_in - now);
        if left <= 0.0 {
            self.out = None;
            // With no worker at all, the load would have to reach the other band before any of it was done.
            let to = active.saturating_sub(remove.workers(active)).max(active.min((value.value() > 0.0).into()));
            self.back = Some(Taken { at: now, from: active, to });
        }
        decision.wake_within(if left > 0.0 { left } else { pause_in });
        match self.back.filter(|back| back.to < active && Some(back.at) >= changed) {
            Some(Taken { to: count, .. }) => decision.ask(count, Reason::InBand { name, value, edge, count }),
            None => decision.ask(active, Reason::BandCooldown { name, value, left: Span::rounded(left.max(0.0)) }),
        }
    }
}

/// Of the bands that the metric is some way into, the one that begins nearest to it.
fn farthest(bands: impl Iterator<Item = (Level, Step)>, depth: impl Fn(f64) -> f64) -> Option<(Level, Step)> {
    bands.filter(|band| depth(band.0.value()) > 0.0).min_by(|a, b| depth(a.0.value()).total_cmp(&depth(b.0.value())))
}
