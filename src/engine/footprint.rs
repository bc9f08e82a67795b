//! What a pool's workers use of their host, and the limits that would suit them.

use super::{Seconds, Worker, metric::WARM_UP, pace::Extreme};
use crate::units::{Bytes, Span};

/// Measured time in which a high figure halves, so that a leak that was mended is forgotten.
const MEAN_HALF_LIFE: Seconds = 900.0;
const PEAK_HALF_LIFE: Seconds = 24.0 * 3600.0;
/// Running out of memory kills and running out of CPU only slows, so memory gets more room.
const MEMORY_MARGIN: f64 = 1.5;
const CPU_MARGIN: f64 = 1.25;
const WATCHED_ENOUGH: Seconds = 10.0;
const MEMORY_STEP: f64 = (16 << 20) as f64;

/// What one worker uses just now.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    /// Cores. It takes two samples to tell.
    pub cpu: Option<f64>,
    /// Bytes, less the cache that the kernel can drop.
    pub memory: f64,
    /// The cores that it may use.
    pub cpu_limit: Option<f64>,
    /// The bytes that it may use.
    pub memory_limit: Option<f64>,
}

/// What a pool's workers have been seen to use.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Footprint {
    /// The highest that the workers' mean has been, in bytes: what one more is expected to need.
    pub memory: f64,
    /// The most bytes that any one has used.
    pub peak_memory: f64,
    /// The most cores that any one has used.
    pub peak_cpu: f64,
    /// The seconds for which they have been measured.
    pub watched: f64,
}

impl Footprint {
    /// Limits for the service, as Compose's keys, once there is enough to go by.
    pub fn advice(&self) -> Option<String> {
        let memory = Bytes(((self.peak_memory * MEMORY_MARGIN / MEMORY_STEP).ceil().max(1.0) * MEMORY_STEP) as u64);
        let cpus = (self.peak_cpu * CPU_MARGIN * 10.0).ceil().max(1.0) / 10.0;
        let (peak, watched) = (Bytes(self.peak_memory as u64), Span::rounded(self.watched));
        let seen = format!("in {watched} of measuring, a worker used at most {peak} and {:.2} cores", self.peak_cpu);
        (self.watched >= WATCHED_ENOUGH).then(|| format!("mem_limit: {memory}, cpus: {cpus} ({seen})"))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Meter {
    pub footprint: Option<Footprint>,
    /// Memory that workers which are still warming up are expected to take yet.
    pub growing: f64,
    measured_at: Option<Seconds>,
    warm: Extreme<false>,
}

impl Meter {
    pub fn observe(&mut self, now: Seconds, oldest_first: &[&Worker], ready: u32) {
        let usages = Vec::from_iter(oldest_first.iter().filter_map(|worker| worker.usage));
        let before = std::mem::replace(&mut self.measured_at, (!usages.is_empty()).then_some(now));
        if !usages.is_empty() {
            let (old, elapsed) = (self.footprint.unwrap_or_default(), before.map_or(0.0, |at| now - at));
            let kept = 0.5f64.powf(elapsed / PEAK_HALF_LIFE);
            let mean = usages.iter().map(|usage| usage.memory).sum::<f64>() / usages.len() as f64;
            self.footprint = Some(Footprint {
                memory: mean.max(old.memory * 0.5f64.powf(elapsed / MEAN_HALF_LIFE)),
                peak_memory: usages.iter().map(|usage| usage.memory).fold(old.peak_memory * kept, f64::max),
                peak_cpu: usages.iter().filter_map(|usage| usage.cpu).fold(old.peak_cpu * kept, f64::max),
                watched: old.watched + elapsed,
            });
        }
        let (each, (warm, _)) = (self.footprint.unwrap_or_default().memory, self.warm.record(now, ready, WARM_UP));
        let to_come = |worker: &&Worker| (each - worker.usage.map_or(0.0, |usage| usage.memory)).max(0.0);
        self.growing = oldest_first.iter().skip(warm as usize).map(to_come).sum();
    }
}
