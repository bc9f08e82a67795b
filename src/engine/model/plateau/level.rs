//! The output of a number of busy workers.

use super::{Crew, Interval, Seconds};

/// Standard errors by which two levels must differ.
const CHANCE: f64 = 2.5;

#[derive(Clone, Copy, Debug)]
pub struct Level {
    pub workers: f64,
    /// Jobs each second. With no counters it is the backlog's fall, and so less by the unknown arrival rate.
    pub output: f64,
    pub counted: bool,
    pub at: Seconds,
    error: f64,
}

impl Level {
    /// One worker's output, where the whole is known.
    pub fn each(self) -> Option<f64> {
        (self.counted && self.output > 0.0).then(|| self.output / self.workers)
    }

    pub fn with_output_of(self, other: Self) -> Self {
        Self { output: other.output, error: other.error, ..self }
    }

    /// The difference from `other` that chance could make.
    pub fn doubt(self, other: Self) -> f64 {
        CHANCE * self.error.hypot(other.error)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Gauge {
    time: Seconds,
    worker_time: Seconds,
    output: f64,
    squares: f64,
    samples: f64,
}

impl Gauge {
    /// Gives a level once enough has been seen. A `careful` one takes longer, since a ceiling will rest on it.
    pub fn measure(&mut self, interval: &Interval, crew: Crew, throughput: f64, careful: bool) -> Option<Level> {
        let (lag, counted) = (interval.completion_lag, interval.completed.is_some());
        if !crew.steady && lag == 0.0 {
            return None;
        }
        let output = interval.completed.unwrap_or(-interval.growth());
        self.time += interval.length;
        self.worker_time += crew.ready * interval.length;
        self.output += output;
        self.squares += output * output / interval.length;
        self.samples += 1.0;

        let shortest = match (counted, careful) {
            (true, false) => 0.9,
            (true, true) | (false, false) => 4.0,
            (false, true) => 20.0,
        };
        let enough_jobs = self.worker_time * throughput >= (3.0 * crew.ready * crew.concurrency).max(30.0);
        let whole_steps = lag == 0.0 || (self.time >= 4.0 * lag && output > 0.0);
        if self.time < shortest || !enough_jobs || !whole_steps {
            return None;
        }
        let Self { time, worker_time, output, squares, samples } = std::mem::take(self);
        let variance = (squares - output * output / time).max(0.0) / (samples - 1.0).max(1.0);
        // A late counter's steps are not noise in the output, but it may be off by part of a step.
        let error = if lag > 0.0 { 0.2 * output * lag / time / time } else { (variance / time).sqrt() };
        let error = error.max(0.02 * output.abs() / time);
        Some(Level { workers: worker_time / time, output: output / time, counted, at: interval.end, error })
    }
}
