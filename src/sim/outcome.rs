//! What a run came to.

/// The worker-seconds that one container start is counted as.
pub const START_COST: f64 = 30.0;

/// The figures of a run. Times are in seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
pub struct Outcome {
    /// Messages that arrived.
    pub messages: u64,
    /// Messages that waited longer than the latency, or were never taken.
    pub late: u64,
    /// `late` as a share of `messages`.
    pub late_share: f64,
    /// Messages that still wait.
    pub unserved: u64,
    /// The median wait, to within 1%.
    pub wait_p50: f64,
    /// The 99th percentile of waits, to within 1%.
    pub wait_p99: f64,
    /// The longest wait.
    pub wait_max: f64,
    /// The summed lives of all workers.
    pub worker_seconds: f64,
    /// The part of that not spent on a job, start-up included.
    pub idle_worker_seconds: f64,
    /// Workers started.
    pub starts: u64,
    /// The most workers alive at once.
    pub peak_workers: u32,
    /// Idle worker-seconds, and [`START_COST`] for each start.
    pub waste: f64,
}

/// A histogram whose bins are the leading bits of a float, and so under 1% wide.
pub(super) struct Waits {
    bins: Vec<u64>,
    pub longest: f64,
}

const DROPPED_BITS: u32 = 45;
/// Added to each wait, so that zero has a bin.
const OFFSET: f64 = 1.0 / 1024.0;

fn bin_of(wait: f64) -> usize {
    (((wait + OFFSET).to_bits() - OFFSET.to_bits()) >> DROPPED_BITS) as usize
}

impl Waits {
    pub fn new() -> Self {
        Self { bins: vec![0; bin_of(1e9) + 1], longest: 0.0 }
    }

    pub fn record(&mut self, wait: f64) {
        self.bins[bin_of(wait.min(1e9))] += 1;
        self.longest = self.longest.max(wait);
    }

    pub fn quantile(&self, share: f64) -> f64 {
        let mut below = (self.bins.iter().sum::<u64>() as f64 * share) as u64;
        let bin = self.bins.iter().position(|&count| below.checked_sub(count).map(|left| below = left).is_none());
        f64::from_bits(((bin.unwrap_or(0) as u64) << DROPPED_BITS) + OFFSET.to_bits()) - OFFSET
    }
}
