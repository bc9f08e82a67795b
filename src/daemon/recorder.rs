//! What a pool hands to the store, and takes back from it.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::PoolStatus;
use crate::{
    engine::{Learned, Minute, Policy, Worker},
    store::{Change, Record, Sample, Store},
};

const SAMPLE_EVERY: Duration = Duration::from_secs(60);
const SAVE_LEARNED_EVERY: Duration = Duration::from_secs(5);

/// The settings that a measurement is tied to. If the user changes one, theirs is the starting point again.
pub fn basis(policy: &Policy) -> String {
    let (throughput, startup) =
        (policy.throughput.map_or(0.0, |rate| rate.0), policy.startup.map_or(0.0, |time| time.seconds()));
    format!("{throughput} {startup} {}", policy.concurrency)
}

#[derive(Clone, Copy, Default)]
struct Mean {
    sum: f64,
    weight: f64,
}

impl Mean {
    fn add(&mut self, value: Option<f64>, weight: f64) {
        self.sum += value.unwrap_or(0.0) * weight;
        self.weight += value.map_or(0.0, |_| weight);
    }

    fn value(self) -> Option<f64> {
        (self.weight > 0.0).then(|| self.sum / self.weight)
    }
}

pub struct Recorder {
    store: Store,
    pool: String,
    signalled: Vec<String>,
    learned: (Learned, Option<Instant>),
    minute_began: Instant,
    last_turn: Instant,
    means: [Mean; 4],
}

impl Recorder {
    pub fn new(store: Store, pool: &str) -> Self {
        let (now, (signalled, learned, means)) = (Instant::now(), Default::default());
        Self { store, pool: pool.to_owned(), signalled, learned, minute_began: now, last_turn: now, means }
    }

    pub fn signals(&mut self, workers: &[Worker]) {
        let mut signals: Vec<_> = workers
            .iter()
            .filter_map(|worker| Some((worker.id.clone(), Timestamp::now() - worker.signalled?)))
            .collect();
        signals.sort();
        if !signals.iter().map(|(id, _)| id).eq(&self.signalled) {
            self.signalled = signals.iter().map(|(id, _)| id.clone()).collect();
            self.store.write(&self.pool, Record::Signals(signals));
        }
    }

    pub fn learned(&mut self, policy: &Policy, learned: Learned, at_once: bool) {
        // The footprint moves at every turn for as long as any worker runs.
        let only_footprint = Learned { footprint: self.learned.0.footprint, ..learned } == self.learned.0;
        let pause = if only_footprint { SAMPLE_EVERY } else { SAVE_LEARNED_EVERY };
        if learned != self.learned.0 && (at_once || self.learned.1.is_none_or(|at| at.elapsed() >= pause)) {
            self.learned = (learned, Some(Instant::now()));
            self.store.write(&self.pool, Record::Learned { basis: basis(policy), learned });
        }
    }

    pub fn arrivals(&self, minutes: &[Minute]) {
        minutes.iter().for_each(|minute| self.store.write(&self.pool, Record::Arrivals(*minute)));
    }

    pub fn change(&self, change: Change) {
        self.store.write(&self.pool, Record::Change(change));
    }

    /// `status` is what has held since the last call.
    pub fn history(&mut self, status: &PoolStatus) {
        let held = std::mem::replace(&mut self.last_turn, Instant::now()).elapsed().as_secs_f64();
        let Sample { waiting, arrival_rate, expected_wait, workers, .. } = status.sample();
        let values = [waiting, arrival_rate, expected_wait, workers];
        self.means.iter_mut().zip(values).for_each(|(mean, value)| mean.add(value, held));
        if self.minute_began.elapsed() >= SAMPLE_EVERY {
            self.minute_began = Instant::now();
            let [waiting, arrival_rate, expected_wait, workers] = std::mem::take(&mut self.means).map(Mean::value);
            // A sleeping pool's minutes would crowd out the others'.
            if (workers, waiting) != (Some(0.0), Some(0.0)) {
                self.store.write(
                    &self.pool,
                    Record::Sample(Sample { at: Timestamp::now(), waiting, arrival_rate, expected_wait, workers }),
                );
            }
        }
    }
}
