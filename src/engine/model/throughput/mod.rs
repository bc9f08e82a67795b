//! One worker's rate, learned from the spells in which the workers are really busy.

mod counted;
mod depth;

use self::{counted::Counted, depth::Depth};
use super::{Seconds, flow::Interval};

/// Changes smaller than this are noise, and would only make the count flicker.
const DEAD_BAND: f64 = 0.03;

/// How far too high an unproven estimate is allowed to be.
const WORST_GUESS: f64 = 3.0;
/// Busy time over which a proof fades, since workers may have become slower.
const PROOF_LASTS: Seconds = 300.0;

/// The workers during an interval.
#[derive(Clone, Copy, Debug)]
pub struct Crew {
    pub ready: f64,
    /// All that could have taken a job, starting and draining ones too.
    pub alive: f64,
    /// Those that became ready in it. Their first jobs leave the queue without any having been finished.
    pub joined: f64,
    pub concurrency: f64,
    /// The rate that each is believed to work at, however roughly.
    pub rate: Option<f64>,
    /// Few enough came or went that `ready` is what worked.
    pub steady: bool,
    /// Some began so lately that they may not be at full speed.
    pub warming: bool,
    pub saturated: bool,
}

/// What a spell showed.
#[derive(Clone, Copy, Debug)]
enum Finding {
    /// Workers that were always busy did this much each.
    Measured { rate: f64, weight: f64, warming: bool },
    /// Each can do at least this much.
    AtLeast(f64),
}

#[derive(Clone, Debug, Default)]
pub struct Throughput {
    estimate: Option<f64>,
    in_use: Option<f64>,
    /// A spell with no worker warming up has been measured.
    measured_warm: bool,
    /// With no counters: the highest rate that the backlog has lately shown.
    proven: f64,
    /// At 1, enough jobs should have been done, over enough time, for the backlog to have shown the rate.
    trial: f64,
    counted: Counted,
    depth: Depth,
    /// Jobs seen done, and busy worker time, before there was an estimate.
    first_jobs: f64,
    first_time: Seconds,
    first_slots: f64,
}

impl Throughput {
    pub fn new(given: Option<f64>) -> Self {
        Self { estimate: given, in_use: given, ..Self::default() }
    }

    /// The given or measured rate.
    pub fn known(&self) -> Option<f64> {
        self.in_use
    }

    /// The known rate, or else the most that the little seen so far allows.
    pub fn working(&self) -> Option<f64> {
        self.in_use.or((self.first_time >= 1.0).then(|| (self.first_jobs + self.first_slots) / self.first_time))
    }

    /// The rate to plan deadlines on. With no counters, too high an estimate passes for more arrivals, and the backlog
    /// ages unseen. So once it has had its chance to show in the backlog's fall, only what has shown is relied on.
    pub fn cautious(&self) -> Option<f64> {
        let on_trial = self.in_use.is_none() || self.trial < 1.0;
        self.working().map(|rate| if on_trial { rate } else { (1.25 * self.proven).clamp(rate / WORST_GUESS, rate) })
    }

    pub fn set(&mut self, rate: f64) {
        (self.estimate, self.in_use) = (Some(rate), Some(rate));
        (self.counted, self.depth) = Default::default();
    }

    pub fn observe(&mut self, interval: &Interval, crew: Crew) {
        if self.estimate.is_none() && crew.ready > 0.0 && crew.steady && interval.waiting_after > 0.0 {
            // Where arrivals may hide the work done, a long spell says no more than a short one.
            let hidden = interval.completed.is_none() && interval.growth() > 0.0 && self.first_time >= 1.0;
            if !hidden {
                self.first_jobs += interval.completed.unwrap_or(0.0).max(-interval.growth());
                self.first_time += crew.ready * interval.length;
                self.first_slots = crew.ready * crew.concurrency;
            }
        }
        if interval.completed.is_some() {
            self.trial = 0.0;
        } else if let Some(rate) = self.in_use.filter(|_| crew.saturated && crew.ready > 0.0) {
            let (jobs, slots) = (rate * crew.ready * interval.length, crew.ready * crew.concurrency);
            self.trial += (jobs / (6.0 * slots).max(20.0)).min(interval.length / 3.0);
            self.proven *= (-interval.length / PROOF_LASTS).exp();
        }
        // Counters that come late leave the depth as the quickest evidence.
        let by_depth = interval.completed.is_none() || interval.staleness > 0.0;
        let findings = [
            by_depth.then(|| self.depth.observe(interval, crew, self.estimate)).flatten(),
            self.counted.observe(interval, crew, self.estimate),
        ];
        findings.into_iter().flatten().for_each(|finding| self.accept(finding));
    }

    fn accept(&mut self, finding: Finding) {
        let estimate = match (finding, self.estimate) {
            (Finding::AtLeast(rate) | Finding::Measured { rate, .. }, None) => rate,
            (Finding::AtLeast(rate), Some(estimate)) => estimate.max(rate),
            (Finding::Measured { rate, weight, warming }, Some(estimate)) => {
                // Workers that are warming up say little against what warm ones have shown.
                let discount = if warming && self.measured_warm && rate < estimate { 0.1 } else { 1.0 };
                estimate + weight * discount * (rate - estimate)
            }
        };
        let (Finding::AtLeast(rate) | Finding::Measured { rate, .. }) = finding;
        self.proven = self.proven.max(rate);
        self.measured_warm |= matches!(finding, Finding::Measured { warming: false, .. });
        if estimate > 0.0 && estimate.is_finite() {
            self.estimate = Some(estimate);
            self.in_use = self.in_use.filter(|in_use| (estimate / in_use - 1.0).abs() <= DEAD_BAND).or(self.estimate);
        }
    }
}
