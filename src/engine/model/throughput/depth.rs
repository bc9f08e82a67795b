//! Throughput from the depth of the queue alone.
//!
//! A backlog grows by the arrival rate less workers × throughput. So its fall is a lower bound, and the change in
//! its slope when workers come or go is the throughput itself, unless the arrival rate jumped at that very moment.

use std::collections::VecDeque;

use super::{super::Seconds, Crew, Finding, Interval};

const MOST_SAMPLES: usize = 20;
const FEWEST_SAMPLES: usize = 6;
/// The standard error, as a share of the result, up to which a fit is believed.
const GOOD_FIT: f64 = 0.1;

#[derive(Clone, Copy, Debug)]
struct Sample {
    at: Seconds,
    workers: f64,
    slope: f64,
}

#[derive(Clone, Debug, Default)]
pub struct Depth {
    samples: VecDeque<Sample>,
    /// The fall so far and the worker time that it took, and the fall of the stretch before, for each worker-second.
    fall: (f64, Seconds),
    last_fall: Option<f64>,
    /// A fit that disagreed with the estimate, and waits for a second one.
    doubted: Option<f64>,
}

impl Depth {
    pub fn observe(&mut self, interval: &Interval, crew: Crew, estimate: Option<f64>) -> Option<Finding> {
        let bound = self.lower_bound(interval, crew, estimate.is_none());
        if !crew.saturated {
            self.samples.clear();
        }
        if !crew.saturated || !crew.steady {
            return bound;
        }
        self.samples.push_back(Sample {
            at: interval.end,
            workers: crew.ready,
            slope: interval.growth() / interval.length,
        });
        self.samples.drain(..self.samples.len().saturating_sub(MOST_SAMPLES));
        let Some(rate) = self.fit() else { return bound };
        // A fit must stand on its own samples to count as a second opinion.
        self.samples.retain(|sample| sample.workers == crew.ready);
        let agrees = |other: f64| (rate / other - 1.0).abs() < 0.25;
        let weight = match estimate {
            Some(estimate) if agrees(estimate) => 0.3,
            // Believing too high a rate makes messages late, and nothing would show it. Only a fall can prove one.
            Some(estimate) if rate > estimate => return bound,
            _ if self.doubted.replace(rate).is_some_and(agrees) => 1.0,
            _ => return bound,
        };
        self.doubted = None;
        Some(Finding::Measured { rate, weight, warming: crew.warming })
    }

    /// The lesser of two stretches in a row, since a single drop may be a purge or a prefetch.
    fn lower_bound(&mut self, interval: &Interval, crew: Crew, anything_helps: bool) -> Option<Finding> {
        if interval.waiting_before == 0.0 || crew.ready == 0.0 {
            return None;
        }
        let slots = crew.alive * crew.concurrency;
        if interval.growth() > slots {
            (self.fall, self.last_fall) = Default::default();
            return None;
        }
        // Among slow jobs each take shows as a fall of its own, between the arrivals.
        let taken = (-interval.growth()).max(0.0) - crew.joined * crew.concurrency;
        self.fall = ((self.fall.0 + taken).max(0.0), self.fall.1 + crew.alive * interval.length);
        let (fallen, worker_time) = self.fall;
        let emptied = anything_helps && interval.waiting_after == 0.0 && fallen > slots;
        if !emptied && (fallen < (2.0 * slots).max(6.0) || worker_time < 0.9 * crew.alive) {
            return None;
        }
        self.fall = Default::default();
        let rate = (fallen - slots.sqrt()) / worker_time;
        let before = self.last_fall.replace(rate);
        if emptied { Some(Finding::AtLeast(rate)) } else { before.map(|before| Finding::AtLeast(before.min(rate))) }
    }

    /// Least squares of slope on workers, with a linear trend taken out of both, so that a ramp is not mistaken for it.
    fn fit(&self) -> Option<f64> {
        if self.samples.len() < FEWEST_SAMPLES {
            return None;
        }
        let count = self.samples.len() as f64;
        let mean = |of: fn(&Sample) -> f64| self.samples.iter().map(of).sum::<f64>() / count;
        let means = [mean(|s| s.at), mean(|s| s.workers), mean(|s| s.slope)];
        let centred = |s: &Sample| [s.at - means[0], s.workers - means[1], s.slope - means[2]];
        let product = |a: usize, b: usize| self.samples.iter().map(centred).map(|s| s[a] * s[b]).sum::<f64>();
        let detrended = |a: usize, b: usize| product(a, b) - product(0, a) * product(0, b) / product(0, 0);
        let (spread, covariance) = (detrended(1, 1), detrended(1, 2));
        let rate = -covariance / spread;
        let residual = (detrended(2, 2) + rate * covariance).max(0.0) / (count - 3.0);
        // Counts are whole numbers, so no fit is as exact as it may look.
        let error = ((residual + 0.25) / spread).sqrt();
        (spread > 0.1 && rate > 0.0 && error <= GOOD_FIT * rate).then_some(rate)
    }
}
