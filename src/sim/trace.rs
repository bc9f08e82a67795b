//! When messages arrive.

use rand::{Rng, SeedableRng, rngs::SmallRng};
use rand_distr::Exp1;

/// Messages spread at random over a stretch of time, or all at one moment if it has no length.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bucket {
    /// Seconds from the start of the trace.
    pub start: f64,
    /// Seconds.
    pub length: f64,
    /// Messages.
    pub count: u64,
}

/// Buckets in order of time, none overlapping.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trace(pub Vec<Bucket>);

impl Trace {
    /// Buckets of `length` seconds, one after another from zero.
    pub fn from_counts(length: f64, counts: impl IntoIterator<Item = u64>) -> Self {
        Self(
            counts
                .into_iter()
                .zip(0u32..)
                .map(|(count, index)| Bucket { start: f64::from(index) * length, length, count })
                .collect(),
        )
    }

    /// The second at which the last bucket ends.
    pub fn end(&self) -> f64 {
        self.0.last().map_or(0.0, |bucket| bucket.start + bucket.length)
    }

    /// Each message's arrival, in order. They are drawn as needed, so a backlog of any size takes no memory.
    pub(super) fn arrivals(&self, seed: u64) -> Arrivals<'_> {
        let mut arrivals = Arrivals {
            buckets: self.0.iter(),
            random: SmallRng::seed_from_u64(seed),
            next: 0.0,
            end: 0.0,
            left: 0,
            passed: 0,
        };
        arrivals.draw();
        arrivals
    }
}

pub(super) struct Arrivals<'a> {
    buckets: std::slice::Iter<'a, Bucket>,
    random: SmallRng,
    /// Infinite once the trace has ended.
    pub next: f64,
    /// How many came before `next`.
    pub passed: u64,
    end: f64,
    left: u64,
}

impl Arrivals<'_> {
    pub fn pass(&mut self) {
        self.passed += 1;
        self.draw();
    }

    fn draw(&mut self) {
        while self.left == 0 {
            let Some(bucket) = self.buckets.next() else { return self.next = f64::INFINITY };
            (self.next, self.end, self.left) = (bucket.start, bucket.start + bucket.length, bucket.count);
        }
        // The least of `left` uniform draws over what remains of the bucket.
        let gap = self.random.sample::<f64, _>(Exp1) / self.left as f64;
        let share = if gap < 1e-3 { gap - gap * gap / 2.0 } else { -(-gap).exp_m1() };
        self.next += (self.end - self.next) * share;
        self.left -= 1;
    }
}
