//! How far above or below its profile the traffic has lately run.

/// Minutes that the short average reaches back.
const SHORT: f64 = 20.0;
/// Minutes that the long average reaches back.
const LONG: f64 = 1440.0;
/// Minutes that the average of the drift reaches back.
const DRIFT: f64 = 4.0 * LONG;
/// Minutes ahead over which the short average gives way to the long one.
const FADE: f64 = 150.0;
/// The share of the long average's departure that is expected to last, beyond what the drift bears out.
const LASTING: f64 = 0.5;
/// A drift this small comes and goes, as after a holiday.
const WOBBLE: f64 = 0.1;
/// Messages taken to have come exactly as usual, so that a handful cannot move the level.
const PRIOR: f64 = 50.0;
/// A minute counts as at most this many times the usual. More is a spike, not a level.
const SPIKE: f64 = 3.0;

#[derive(Clone, Debug, Default)]
pub struct Level {
    short: Sums,
    long: Sums,
    /// Growth or decline, which a profile of earlier days lags behind.
    drift: Sums,
}

#[derive(Clone, Debug, Default)]
struct Sums {
    arrived: f64,
    usual: f64,
}

impl Level {
    pub fn age(&mut self, minutes: f64) {
        for (sums, reach) in [(&mut self.short, SHORT), (&mut self.long, LONG), (&mut self.drift, DRIFT)] {
            let kept = (-minutes / reach).exp();
            *sums = Sums { arrived: sums.arrived * kept, usual: sums.usual * kept };
        }
    }

    /// Traffic that is out of its pattern says nothing of the drift.
    pub fn record(&mut self, arrived: f64, usual: f64, in_pattern: bool) {
        for sums in [&mut self.short, &mut self.long].into_iter().chain(in_pattern.then_some(&mut self.drift)) {
            sums.arrived += arrived.min(SPIKE * (usual + usual.sqrt()));
            sums.usual += usual;
        }
    }

    /// The forecast for a minute that lies `ahead` minutes away.
    pub fn scale(&self, usual: f64, ahead: f64) -> f64 {
        // Bounded, so that a wild day does not spoil the forecast of the ordinary one after it.
        let long = self.long.ratio().clamp(0.5, 2.0);
        let drift = self.drift.ratio() - 1.0;
        let borne_out = (1.0 + drift - drift.clamp(-WOBBLE, WOBBLE)).clamp(long.min(1.0), long.max(1.0));
        let lasting = borne_out + LASTING * (long - borne_out);
        let passing = (self.short.ratio() - lasting) * (-ahead / FADE).exp();
        // A lull in a trickle says little about the burst that follows it.
        (usual * lasting + usual.min(SPIKE * self.short.usual / SHORT) * passing).max(0.0)
    }
}

impl Sums {
    fn ratio(&self) -> f64 {
        (self.arrived + PRIOR) / (self.usual + PRIOR)
    }
}
