//! The rate at which messages can be expected to keep arriving.
//!
//! A burst is not a rate: the queue absorbs it and the deadline rule sizes for it. So a rise is believed once it
//! has lasted, a fall as soon as it stands out from chance, and bursts that keep a beat count as their average.

use std::collections::VecDeque;

use super::Seconds;

/// About how many points are kept.
const POINTS: f64 = 180.0;
/// Standard deviations by which a count may stray before it means something.
const CHANCE: f64 = 2.5;
/// Bursts that must have kept the beat.
const BEATS: usize = 4;
/// No change of rate is believed sooner.
const SHORTEST_CHANGE: Seconds = 6.0;
/// How many latencies the average reaches back.
const MEMORY: f64 = 2.5;
/// A steady rate this many times the average starts a new average. A smaller rise is left to seep in.
const NEW_HIGH: f64 = 2.0;
/// The same for a fall.
const NEW_LOW: f64 = 0.9;
/// Standard errors taken off the average before workers are started on it.
const DOUBT: f64 = 4.0;
/// The share of the average that is believed however uneven the traffic.
const LEAST_SURE: f64 = 0.75;

/// Messages each second.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    /// The least that the history supports. Workers are started on this.
    pub sure: f64,
    /// The best guess. Workers are kept on this, and the gap between the two stops noise from moving the count.
    pub likely: f64,
}

#[derive(Clone, Debug)]
pub struct Arrivals {
    latency: Seconds,
    poll: Seconds,
    /// How far back the average reaches.
    memory: Seconds,
    /// Running totals, oldest first.
    totals: VecDeque<(Seconds, f64)>,
    /// When the rate last changed for good.
    changed: Option<Seconds>,
    /// The moment and the running total just before each of the last bursts, oldest first.
    onsets: VecDeque<(Seconds, f64)>,
    silent: bool,
    estimate: Option<Estimate>,
    /// The likely rate before an outage, which keeps workers until a new history has grown.
    carried: f64,
}

impl Arrivals {
    pub fn new(latency: Seconds, poll: Seconds) -> Self {
        let (totals, onsets) = Default::default();
        Self { latency, poll, memory: 0.0, totals, changed: None, onsets, silent: true, estimate: None, carried: 0.0 }
    }

    pub fn estimate(&self) -> Option<Estimate> {
        // Interpolation leaves dust on a rate that is exact.
        let tidy = |rate: f64| (rate * 1e9).round() / 1e9;
        self.estimate.map(|Estimate { sure, likely }| Estimate { sure: tidy(sure), likely: tidy(likely) })
    }

    /// Starts afresh, after a time in which nothing was seen.
    pub fn forget(&mut self) {
        let carried = self.estimate.map_or(self.carried, |estimate| estimate.likely);
        *self = Self { carried, ..Self::new(self.latency, self.poll) };
    }

    /// Takes what came before `at` to be another rate, that says nothing of this one.
    pub fn restart(&mut self, at: Seconds) {
        self.changed = Some(at);
    }

    /// Workers smooth the load over a job's time, as the queue does over the latency.
    pub fn record(&mut self, from: Seconds, now: Seconds, count: f64, job_time: Seconds) {
        self.memory = (MEMORY * self.latency.max(job_time.min(3600.0))).max(30.0).max(8.0 * self.poll);
        if self.totals.is_empty() {
            self.totals.push_back((from, 0.0));
        }
        let total = self.total_at(from);
        if count > 0.0 && self.silent {
            self.onsets.push_back((from, total));
            self.onsets.drain(..self.onsets.len().saturating_sub(BEATS));
        }
        self.silent = count == 0.0;
        // A burst between two points looks like a steady flow, so a short history is kept finely.
        let spacing = self.memory.min(now - self.totals[0].0) / POINTS;
        if self.totals.len() > 2 && now - self.totals[self.totals.len() - 2].0 < spacing {
            self.totals.pop_back();
        }
        self.totals.push_back((now, total + count));
        while self.totals.get(1).is_some_and(|&(at, _)| now - at >= self.memory) {
            self.totals.pop_front();
        }
        self.estimate = self.beat(now).map(|rate| Estimate { sure: rate, likely: rate }).or_else(|| self.level(now));
        if now - self.totals[0].0 >= self.memory {
            self.carried = 0.0;
        }
        if let Some(estimate) = &mut self.estimate {
            estimate.likely = estimate.likely.max(self.carried);
        }
    }

    /// The rate just now and how fast it is rising, which is zero unless it has risen twice running.
    pub fn trend(&self, now: Seconds, over: Seconds) -> (f64, f64) {
        let third = over.max(self.lasting()).min(self.memory.max(1.0)) / 3.0;
        let [old, middle, new] = self.slices(now, 3.0 * third);
        let rise = (middle - old).min(new - middle) - new.sqrt();
        (new.min(middle) / third, rise.max(0.0) / third / third)
    }

    /// How long a higher rate must last to be believed.
    fn lasting(&self) -> Seconds {
        (self.latency / 3.0).max(SHORTEST_CHANGE).max(3.0 * self.poll)
    }

    fn beat(&self, now: Seconds) -> Option<f64> {
        let (&(first, start), &(last, end)) = (self.onsets.front()?, self.onsets.get(BEATS - 1)?);
        let (period, size) = ((last - first) / (BEATS - 1) as f64, (end - start) / (BEATS - 1) as f64);
        let mut beats = self.onsets.iter().zip(self.onsets.iter().skip(1));
        let regular =
            beats.all(|(a, b)| (b.0 - a.0 - period).abs() <= 0.2 * period && (b.1 - a.1 - size).abs() <= 0.2 * size);
        let kept = now - last <= 1.3 * period + 1.0 && self.total_at(now) - end <= 1.3 * size;
        (regular && kept && size >= 5.0 && period <= self.latency.max(10.0)).then_some(size / period)
    }

    fn level(&mut self, now: Seconds) -> Option<Estimate> {
        let known = now - self.totals.front()?.0;
        if known < (2.0 * self.poll).max(5.0) {
            return None;
        }
        let lasting = self.lasting().min(known);
        let average = |this: &Self| this.count(now, this.span(now)) / this.span(now);
        if self.steady_rate(now, lasting).is_some_and(|(low, _)| low > NEW_HIGH * average(self)) {
            self.restart(now - lasting);
        }
        let brief = SHORTEST_CHANGE.max(lasting / 3.0);
        if self.steady_rate(now, brief).is_some_and(|(_, high)| high < NEW_LOW * average(self)) {
            self.restart(now - brief);
        }

        let (span, average) = (self.span(now).min(known), average(self));
        // Real traffic is far more uneven than independent arrivals would be, so the error is measured, not assumed.
        let error = (scatter(&self.slices::<12>(now, span)) * 12.0).sqrt() / span;
        let recent = span.min(lasting);
        let likely = average.min(self.count(now, recent) / recent);
        let sure = (average - DOUBT * error).max(LEAST_SURE * average).min(likely);
        Some(Estimate { sure, likely })
    }

    /// Bounds on the rate of the last `span` seconds, if it was as even as independent arrivals are.
    fn steady_rate(&self, now: Seconds, span: Seconds) -> Option<(f64, f64)> {
        let slices: [f64; 5] = self.slices(now, span);
        let count: f64 = slices.iter().sum();
        let mean = count / 5.0;
        let steady = slices.iter().all(|slice| (slice - mean).abs() <= 0.03 * mean + CHANCE * mean.sqrt());
        let doubt = 2.0 * CHANCE * (count + 1.0).max(5.0 * scatter(&slices)).sqrt();
        steady.then_some(((count - doubt) / span, (count + doubt) / span))
    }

    /// What the average is taken over. Nothing is taken to have arrived before the first reading.
    fn span(&self, now: Seconds) -> Seconds {
        let known = now - self.totals[0].0;
        self.changed.map_or(known.max(self.latency), |changed| now - changed).min(self.memory)
    }

    /// The counts of the last `span` seconds in equal slices, oldest first.
    fn slices<const N: usize>(&self, now: Seconds, span: Seconds) -> [f64; N] {
        let mut total = self.total_at(now - span);
        std::array::from_fn(|slice| {
            let next = self.total_at(now - span + span * (slice + 1) as f64 / N as f64);
            (next - std::mem::replace(&mut total, next)).max(0.0)
        })
    }

    fn count(&self, now: Seconds, span: Seconds) -> f64 {
        self.slices::<1>(now, span)[0]
    }

    fn total_at(&self, at: Seconds) -> f64 {
        let next = self.totals.partition_point(|&(time, _)| time < at);
        match (next.checked_sub(1).map(|index| self.totals[index]), self.totals.get(next).copied()) {
            (Some((from, low)), Some((to, high))) => low + (high - low) * (at - from) / (to - from),
            (Some((_, total)), None) | (None, Some((_, total))) => total,
            (None, None) => 0.0,
        }
    }
}

/// Variance judged by the differences between neighbours, so that a slow drift adds little.
fn scatter(counts: &[f64]) -> f64 {
    counts.windows(2).map(|pair| (pair[1] - pair[0]).powi(2)).sum::<f64>() / (2 * (counts.len() - 1)) as f64
}
