//! What happens and when, all drawn from the seed.

use std::time::Duration;

use rand::prelude::*;

pub const POOLS: usize = 3;
const BETWEEN_FAULTS: Duration = Duration::from_secs(2);
const BETWEEN_WAVES: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    KillDaemon,
    Reload,
    BadReload,
    KillRedis,
    FreezeRedis,
    CutBrokers,
    FreezeBrokers,
    CutEngine,
    FreezeEngine,
    ComposeUp,
    /// `compose up` with a changed service.
    Deploy,
}

const SURVIVABLE: [Fault; 10] = {
    use Fault::*;
    [Reload, BadReload, KillRedis, FreezeRedis, CutBrokers, FreezeBrokers, CutEngine, FreezeEngine, ComposeUp, Deploy]
};

#[derive(Debug)]
pub struct Blow {
    pub at: Duration,
    pub fault: Fault,
    pub lasts: Duration,
    /// The pool whose project Compose is run on.
    pub pool: usize,
}

pub struct Wave {
    pub at: Duration,
    pub pool: usize,
    pub jobs: Vec<Duration>,
}

/// Load and faults that run side by side. Times count from the act's start.
pub struct Act {
    pub blows: Vec<Blow>,
    pub waves: Vec<Wave>,
}

impl Act {
    /// Faults are dealt from a deck, so that even a short act has nearly every kind.
    pub fn draw(random: &mut StdRng, jobs: usize, faults: usize, kills_per_deck: usize) -> Self {
        let mut deck = Vec::new();
        let blows = (0..faults as u32).map(|turn| {
            if deck.is_empty() {
                deck.extend(SURVIVABLE.into_iter().chain(vec![Fault::KillDaemon; kills_per_deck]));
                deck.shuffle(random);
            }
            // A few outlast the daemon's timeouts.
            let millis = if random.random_ratio(1, 12) { 11_000..13_000 } else { 200..3_000 };
            Blow {
                at: BETWEEN_FAULTS.mul_f64(f64::from(turn) + random.random::<f64>()),
                fault: deck.pop().unwrap(),
                lasts: Duration::from_millis(random.random_range(millis)),
                pool: random.random_range(0..POOLS),
            }
        });
        let blows = blows.collect();

        let count = POOLS * (BETWEEN_FAULTS * faults as u32).div_duration_f64(BETWEEN_WAVES).ceil().max(1.0) as usize;
        let waves = (0..count).map(|wave| Wave {
            at: BETWEEN_WAVES.mul_f64((wave / POOLS) as f64 + random.random_range(0.0..0.5)),
            pool: wave % POOLS,
            jobs: (0..(jobs + wave) / count).rev().map(|left| job_length(random, left == 0)).collect(),
        });
        Self { blows, waves: waves.collect() }
    }
}

/// A wave ends on a long job, so that its pool shrinks while that is in hand. Some outlast Docker's 10 s.
fn job_length(random: &mut StdRng, last: bool) -> Duration {
    let millis = match random.random_range(0..100) {
        0..25 if last => 13_000..16_000,
        _ if last => 2_000..6_000,
        0 => 1_000..2_000,
        1..10 => 100..400,
        _ => 1..30,
    };
    Duration::from_millis(random.random_range(millis))
}
