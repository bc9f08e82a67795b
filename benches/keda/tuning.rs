//! Choosing KEDA's settings with hindsight, as no operator could.

use rand::{SeedableRng, rngs::SmallRng, seq::IndexedRandom};
use tidegate::sim::{Autoscaler, Behavior, Keda, Outcome, Setup, Simulation};

use crate::workloads::Workload;

/// A tuned KEDA may be this late.
const ALLOWED_LATE: f64 = 0.01;
const RANDOM_TRIES: usize = 150;

/// Every setting but the target: its choices, and where each goes.
type Dial = (&'static [f64], fn(&mut Keda, &mut Behavior, f64));
const DIALS: [Dial; 7] = [
    (&[1.0, 5.0, 15.0, 30.0], |keda, _, value| keda.polling = value),
    (&[0.0, 10.0, 30.0, 60.0, 120.0, 300.0, 900.0], |keda, _, value| keda.cooldown = value),
    (&[0.0, 16.0, 31.0, 61.0, 120.0, 300.0, 900.0], |_, behavior, value| behavior.down_window = value),
    (&[0.05, 0.1, 0.25, 0.5, 1.0], |_, behavior, value| behavior.down_share = value),
    (&[0.0, 16.0, 31.0], |_, behavior, value| behavior.up_window = value),
    (&[1.0, 2.0, 4.0, 10.0, 20.0, 1000.0], |_, behavior, value| behavior.up_pods = value as u32),
    (&[0.0, 0.5, 1.0, 4.0], |_, behavior, value| behavior.up_share = value),
];

pub struct Search<'a> {
    workload: &'a Workload,
    messages: f64,
    pub best: (Keda, Outcome),
}

impl<'a> Search<'a> {
    /// Begins at the defaults, with a target of latency × throughput.
    pub fn new(workload: &'a Workload) -> Self {
        let setup = &workload.setup;
        let defaults = Keda::with_target(setup.policy.latency.seconds() * setup.workers.rate);
        let outcome = simulation(workload, defaults).finish();
        Self { workload, messages: outcome.messages as f64, best: (defaults, outcome) }
    }

    pub fn tune_target(&mut self) {
        let start = self.best.0;
        for target in self.targets() {
            self.attempt(Keda { target, ..start });
        }
    }

    /// Random settings first, and then one setting at a time until none improves.
    pub fn tune_all(&mut self) {
        let mut random = SmallRng::seed_from_u64(0);
        let targets = self.targets();
        let eager = Behavior { up_pods: 1000, ..Behavior::default() };
        for (&target, down_window) in
            targets.iter().step_by(2).flat_map(|target| [0.0, 31.0, 120.0].map(|window| (target, window)))
        {
            self.attempt(Keda {
                target,
                polling: 1.0,
                cooldown: 30.0,
                behavior: Some(Behavior { down_window, ..eager }),
                phase: None,
            });
        }
        for _ in 0..RANDOM_TRIES {
            let keda = Keda::with_target(*targets.choose(&mut random).expect("there are targets"));
            self.attempt(
                DIALS.iter().fold(keda, |keda, dial| {
                    turned(keda, dial, *dial.0.choose(&mut random).expect("there are choices"))
                }),
            );
        }
        loop {
            let before = self.best.0;
            for dial in &DIALS {
                dial.0.iter().for_each(|&value| self.attempt(turned(self.best.0, dial, value)));
            }
            self.tune_target();
            if self.best.0 == before {
                break;
            }
        }
    }

    /// From twice latency × throughput down to a 256th of it, in steps of a fifth.
    fn targets(&self) -> Vec<f64> {
        let setup = &self.workload.setup;
        let usual = setup.policy.latency.seconds() * setup.workers.rate;
        (0..37).map(|step| 2.0 * usual / 2f64.powf(f64::from(step) / 4.0)).collect()
    }

    fn attempt(&mut self, keda: Keda) {
        let (best_late, best_waste) = rank(&self.best.1);
        let mut run = simulation(self.workload, keda);
        while run.by_ref().nth(599).is_some() {
            // Neither figure can fall again, so a run that has lost is given up.
            let so_far = run.outcome();
            let late = (so_far.late - so_far.unserved) as f64 / self.messages;
            if late > best_late || (best_late == ALLOWED_LATE && so_far.waste > best_waste) {
                return;
            }
        }
        if rank(&run.outcome()) < (best_late, best_waste) {
            self.best = (keda, run.outcome());
        }
    }
}

fn turned(mut keda: Keda, dial: &Dial, value: f64) -> Keda {
    let mut behavior = keda.behavior.unwrap_or_default();
    dial.1(&mut keda, &mut behavior, value);
    Keda { behavior: Some(behavior), ..keda }
}

/// Least waste among those on time enough; otherwise least late.
fn rank(outcome: &Outcome) -> (f64, f64) {
    (outcome.late_share.max(ALLOWED_LATE), outcome.waste)
}

fn simulation(workload: &Workload, keda: Keda) -> Simulation<'_> {
    Simulation::new(&Setup { autoscaler: Autoscaler::Keda(keda), ..workload.setup.clone() }, &workload.trace)
}
