//! Noticing when more workers stop helping, because they share something that is at its limit.
//!
//! Slower workers and a shared limit look alike from one count. Only a change of count tells them apart, so a
//! suspicion is tested by running fewer workers, and a ceiling is tested now and then by running more.

mod level;

use self::level::{Gauge, Level};
use super::{Seconds, flow::Interval, throughput::Crew};

/// New workers that add less than this share of their expected output do not help.
const USELESS: f64 = 0.35;
const FIRST_PAUSE: Seconds = 60.0;
const LONGEST_PAUSE: Seconds = 600.0;

#[derive(Clone, Copy, Debug)]
enum Stage {
    /// Growth since `base` seemed to buy nothing; the count is held until the new workers have had their chance.
    Confirming {
        base: Level,
    },
    /// Fewer workers run, to find how many reach the output of `top`.
    Narrowing {
        top: Level,
    },
    Holding {
        top: Level,
        until: Seconds,
    },
    /// More workers run, to see whether the limit has lifted.
    Trying {
        top: Level,
        back_to: u32,
    },
}

#[derive(Clone, Debug, Default)]
pub struct Plateau {
    gauge: Gauge,
    /// The last level at which workers still helped.
    base: Option<Level>,
    /// One worker's rate before the rest got in its way.
    solo: f64,
    limit: Option<(u32, Stage)>,
    pause: Seconds,
    last_saturated: Seconds,
}

impl Plateau {
    /// The ceiling, and whether it is proven.
    pub fn ceiling(&self) -> Option<(u32, bool)> {
        self.limit.map(|(count, stage)| (count, matches!(stage, Stage::Holding { .. } | Stage::Trying { .. })))
    }

    /// One worker's unhindered rate, while a ceiling hides it.
    pub fn solo(&self) -> Option<f64> {
        self.limit.map(|_| self.solo)
    }

    /// How far to grow while workers are slower than expected and it is not yet known why.
    pub fn next_step(&self, ready: u32, throughput: f64) -> Option<u32> {
        let workers = self.base.map_or(ready.into(), |base| base.workers);
        (self.limit.is_none() && throughput < 0.7 * self.solo).then_some((1.6 * workers).max(workers + 4.0) as u32)
    }

    /// `settled` is whether the newest workers have had ample time to start.
    pub fn observe(&mut self, interval: &Interval, crew: Crew, throughput: f64, settled: bool) {
        if !crew.saturated || crew.ready == 0.0 {
            self.gauge = Gauge::default();
            let proven = self.ceiling().is_some_and(|(_, proven)| proven);
            if interval.end - self.last_saturated > LONGEST_PAUSE || (!proven && interval.waiting_after == 0.0) {
                *self = Self::default();
            }
            return;
        }
        self.last_saturated = interval.end;
        if self.limit.is_none() {
            self.solo = self.solo.max(throughput);
        }
        if self.limit.is_some_and(|(ceiling, _)| !settled || !crew.steady || crew.ready > f64::from(ceiling)) {
            self.gauge = Gauge::default();
        } else if let Some(level) = self.gauge.measure(interval, crew, throughput, self.limit.is_some()) {
            match self.limit {
                None => self.watch(level, crew, throughput),
                Some((ceiling, stage)) => {
                    self.limit = self.test(level, ceiling, stage);
                    self.base = Some(level);
                    if let (None, Some(each)) = (self.limit, level.each()) {
                        self.solo = each;
                    }
                }
            }
        }
    }

    fn watch(&mut self, level: Level, crew: Crew, throughput: f64) {
        let comparable = |base: &Level| base.counted == level.counted && base.workers <= level.workers + 0.5;
        let Some(base) = self.base.filter(|base| comparable(base) && level.at - base.at < LONGEST_PAUSE) else {
            self.base = Some(level);
            return;
        };
        // Without counters a rising load looks the same, so it takes more growth, and a backlog that still grows.
        let clearly = level.doubt(base).max(0.05 * level.workers * self.solo);
        let (growth, falling_behind) = if level.counted { (1.3, true) } else { (2.0, -level.output > clearly) };
        let grew = level.workers >= (growth * base.workers).max(base.workers + 2.0);
        if grew && falling_behind && self.bought_nothing(base, level) {
            self.limit = Some((crew.ready as u32, Stage::Confirming { base }));
        } else if grew {
            (self.base, self.solo) = (Some(level), throughput);
        } else if !falling_behind || level.workers == base.workers {
            self.base = Some(level);
        }
    }

    fn test(&mut self, level: Level, ceiling: u32, stage: Stage) -> Option<(u32, Stage)> {
        let hold = |top: Level, pause: Seconds| Stage::Holding { top, until: level.at + pause };
        match stage {
            Stage::Confirming { base } if !self.bought_nothing(base, level) => None,
            Stage::Confirming { .. } => {
                self.pause = FIRST_PAUSE;
                let needed = if level.counted { above(level.output / self.solo) } else { ceiling / 2 };
                Some((needed.min(ceiling.saturating_sub(1)).max(1), Stage::Narrowing { top: level }))
            }
            Stage::Narrowing { top } => {
                let lost = top.output - level.output;
                let load_moved = -lost > self.solo.max(level.doubt(top));
                let unclear = lost + level.doubt(top) > 0.7 * self.solo * (top.workers - level.workers);
                if !level.counted && (load_moved || unclear) {
                    return None;
                }
                if lost < (0.5 * self.solo).max(level.doubt(top)) {
                    // A dip below the limit costs output, and is worth it only for a few workers saved.
                    let fewer = (level.workers * 0.65) as u32;
                    return Some(if ceiling - fewer.min(ceiling) <= 3 {
                        (ceiling, hold(top, self.pause))
                    } else {
                        (fewer, stage)
                    });
                }
                self.solo = level.each().unwrap_or(self.solo);
                let knee = level.workers + lost / self.solo;
                // If it takes nearly all that ran, they had only become slower.
                (knee < 0.8 * top.workers).then(|| (above(knee), hold(top, self.pause)))
            }
            Stage::Holding { top, .. } if level.output - top.output > (0.7 * self.solo).max(level.doubt(top)) => None,
            // With no counters, a backlog that grows faster may as well mean that the ceiling was a mistake.
            Stage::Holding { top, .. }
                if !level.counted && top.output - level.output > self.solo.max(level.doubt(top)) =>
            {
                None
            }
            Stage::Holding { top, until } if level.at >= until && level.workers + 0.5 >= f64::from(ceiling) => {
                let more = if level.counted { (ceiling / 4).max(2) } else { ceiling.max(2) };
                Some((
                    ceiling + more,
                    Stage::Trying {
                        top: if level.counted { level } else { level.with_output_of(top) },
                        back_to: ceiling,
                    },
                ))
            }
            Stage::Holding { .. } => Some((ceiling, stage)),
            Stage::Trying { top, .. } if !self.bought_nothing(top, level) => None,
            Stage::Trying { top, back_to } => {
                self.pause = (2.0 * self.pause).min(LONGEST_PAUSE / 2.0);
                Some((back_to, hold(top, self.pause)))
            }
        }
    }

    /// A ceiling costs lateness if it is wrong, so a result that chance could explain counts against it.
    fn bought_nothing(&self, fewer: Level, more: Level) -> bool {
        let expected = fewer.each().unwrap_or(self.solo) * (more.workers - fewer.workers).max(1.0);
        // Without counters, a fall in output is a rise in load, which could hide any gain.
        let gain = if more.counted { more.output - fewer.output } else { (more.output - fewer.output).abs() };
        gain < if more.counted { USELESS } else { USELESS / 2.0 } * expected
            && gain + more.doubt(fewer) < 0.8 * expected
    }
}

/// A little more than reaches the limit, so that the limit's lifting shows at once.
fn above(knee: f64) -> u32 {
    (knee * 1.1).max(knee + 0.6).ceil() as u32
}
