//! KEDA with one `AverageValue` trigger on the queue's length, and the Horizontal Pod Autoscaler that it drives.
//!
//! KEDA's own loop only wakes a workload to one replica and puts it to sleep. Every other change is the HPA's.

use std::collections::VecDeque;

use rand::{Rng, SeedableRng, rngs::SmallRng};

use crate::engine::Policy;

const HPA_SYNC: f64 = 15.0;
const HPA_TOLERANCE: f64 = 0.1;
const HPA_WINDOW: f64 = 300.0;

/// A ScaledObject's settings. Times are in seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Keda {
    /// Waiting messages for each replica.
    pub target: f64,
    /// `pollingInterval`.
    pub polling: f64,
    /// `cooldownPeriod`.
    pub cooldown: f64,
    /// The HPA's `behavior`. Its absence is not the same as its defaults.
    pub behavior: Option<Behavior>,
    /// When the first poll comes. By default the seed chooses.
    pub phase: Option<f64>,
}

/// An HPA's `behavior`, with one policy of each kind for each sync.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Behavior {
    /// The stabilisation window for scaling up.
    pub up_window: f64,
    /// The pods that a sync may add, unless `up_share` allows more.
    pub up_pods: u32,
    /// The share of the pods that a sync may add.
    pub up_share: f64,
    /// The stabilisation window for scaling down.
    pub down_window: f64,
    /// The share of the pods that a sync may remove.
    pub down_share: f64,
}

impl Keda {
    /// The defaults.
    pub fn with_target(target: f64) -> Self {
        Self { target, polling: 30.0, cooldown: 300.0, behavior: None, phase: None }
    }
}

impl Default for Behavior {
    fn default() -> Self {
        Self { up_window: 0.0, up_pods: 4, up_share: 1.0, down_window: HPA_WINDOW, down_share: 1.0 }
    }
}

pub(super) struct KedaLoop {
    settings: Keda,
    min: u32,
    max: u32,
    next_poll: f64,
    next_sync: f64,
    last_active: Option<f64>,
    proposals: VecDeque<(f64, u32)>,
}

impl KedaLoop {
    pub fn new(settings: &Keda, policy: &Policy, seed: u64) -> Self {
        let phase = settings.phase.unwrap_or_else(|| SmallRng::seed_from_u64(seed).random::<f64>() * 30.0);
        Self {
            settings: *settings,
            min: policy.min,
            max: policy.max,
            next_poll: phase % settings.polling,
            next_sync: phase % HPA_SYNC,
            last_active: None,
            proposals: VecDeque::new(),
        }
    }

    pub fn next_turn(&self) -> f64 {
        self.next_poll.min(self.next_sync)
    }

    pub fn step(&mut self, now: f64, waiting: u64, mut replicas: u32) -> u32 {
        // Both loops begin with the object, so a sync that coincides with a waking poll has just missed it.
        let due = |at: f64| at <= now + 1e-6;
        if due(self.next_sync) {
            self.next_sync += HPA_SYNC;
            if replicas > 0 {
                replicas = self.sync(now, waiting, replicas);
            }
        }
        if due(self.next_poll) {
            self.next_poll += self.settings.polling;
            if waiting > 0 {
                self.last_active = Some(now);
                replicas = replicas.max(1);
            } else if self.min == 0 && self.last_active.is_none_or(|at| now - at > self.settings.cooldown) {
                replicas = 0;
            }
        }
        replicas.clamp(self.min, self.max)
    }

    fn sync(&mut self, now: f64, waiting: u64, replicas: u32) -> u32 {
        let (wanted, current) = (waiting as f64 / self.settings.target, f64::from(replicas));
        let proposal = if (1.0 - wanted / current).abs() <= HPA_TOLERANCE { replicas } else { wanted.ceil() as u32 };
        if self.proposals.is_empty() {
            self.proposals.push_back((now, replicas));
        }
        self.proposals.push_back((now, proposal));
        let longest =
            self.settings.behavior.map_or(HPA_WINDOW, |behavior| behavior.down_window.max(behavior.up_window));
        while self.proposals.pop_front_if(|(at, _)| now - *at > longest).is_some() {}
        let within = |window: f64| {
            self.proposals
                .iter()
                .filter(move |(at, _)| now - at < window - 1e-6)
                .map(|&(_, count)| count)
                .chain([proposal])
        };
        let highest = |window: f64| within(window).max().unwrap_or(proposal);
        let count = match self.settings.behavior {
            None => highest(HPA_WINDOW).min((2 * replicas).max(4)),
            Some(behavior) => {
                let lowest = within(behavior.up_window).min().unwrap_or(proposal);
                let most = (replicas + behavior.up_pods).max((current * (1.0 + behavior.up_share)).ceil() as u32);
                let fewest = (current * (1.0 - behavior.down_share)) as u32;
                replicas.max(lowest).min(highest(behavior.down_window)).clamp(fewest, most)
            }
        };
        count.max(1)
    }
}
