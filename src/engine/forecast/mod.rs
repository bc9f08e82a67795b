//! Workers started ahead of a load that recurs on the clock.

mod minutes;
mod seasons;

use std::time::Duration;

use jiff::{Timestamp, tz::TimeZone};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::minutes::Minutes;
pub use self::{minutes::Minute, seasons::Seasons};
use super::{Decision, Engine, Reason, Seconds, Sight, asks::workers_for};
use crate::units::{Rate, Share, Span};

const HORIZON_MINUTES: i64 = 48 * 60;
const CHART_STEP_MINUTES: i64 = 5;
/// Less than this in a minute is more likely nothing, and no reason to wake.
const FEWEST_MESSAGES: f64 = 0.5;

/// What is done with a forecast.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ForecastMode {
    /// It is made and shown.
    Observe,
    /// It also starts workers.
    Scale,
}

/// The load of the next 48 hours.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prediction {
    /// When the first step begins.
    pub from: Timestamp,
    /// The seconds in a step.
    pub step: u32,
    /// Messages each second in the busiest minute of each step.
    pub rates: Vec<Option<f32>>,
}

#[derive(Clone, Debug)]
pub struct Forecast {
    mode: ForecastMode,
    zone: TimeZone,
    minutes: Minutes,
    seasons: Seasons,
    /// The first and the last minute that were looked ahead to, and the most that any of them should bring.
    ahead: Option<((i64, i64), Option<f64>)>,
    /// The highest rate that workers were lately started for, and until when it may still show in the arrivals.
    provided: (f64, Seconds),
}

impl Forecast {
    pub fn new(mode: ForecastMode, zone: TimeZone, latency: Seconds) -> Self {
        Self {
            mode,
            seasons: Seasons::new(zone.clone()),
            zone,
            minutes: Minutes::new(latency),
            ahead: None,
            provided: (0.0, 0.0),
        }
    }

    /// Whether arrivals at `rate` are no more than workers were started for.
    pub fn foresaw(&self, clock: Timestamp, rate: f64) -> bool {
        clock.as_duration().as_secs_f64() < self.provided.1 && rate <= 1.1 * self.provided.0
    }

    pub fn recall(&mut self, minutes: &[Minute]) {
        (self.seasons, self.ahead) = (Seasons::new(self.zone.clone()), None);
        minutes.iter().for_each(|minute| self.seasons.record(minute.number, minute.load));
    }

    /// Takes in that `count` messages came in the `length` before `clock`, and gives the minutes that this ends.
    pub fn observe(&mut self, clock: Timestamp, length: Seconds, count: f64) -> Vec<Minute> {
        let ended = self.minutes.add(clock.as_duration().as_secs_f64(), length, count);
        ended.iter().for_each(|minute| self.seasons.record(minute.number, minute.load));
        ended
    }

    /// Asks for the busiest minute within `lead`, and gives what it asked for.
    pub fn ask(
        &mut self,
        clock: Timestamp,
        lead: Seconds,
        throughput: Option<f64>,
        most: u32,
        decision: &mut Decision,
    ) -> u32 {
        let now = clock.as_duration().as_secs_f64();
        let span = ((now / 60.0).floor() as i64, ((now + lead.min(86_400.0)) / 60.0).floor() as i64);
        self.ahead.take_if(|(known, _)| *known != span);
        let (_, load) = *self.ahead.get_or_insert_with(|| (span, busiest(&self.seasons, span.0..span.1 + 1)));
        let (Some(load), Some(throughput)) = (load, throughput) else {
            let known = Span::rounded(60.0 * f64::from(self.seasons.known_minutes()));
            decision.mention(0, Reason::ForecastLearning { known });
            return 0;
        };
        let (rate, error) = (Rate(load / 60.0), self.seasons.error().map(Share));
        let count = if load < FEWEST_MESSAGES { 0 } else { workers_for(rate.0, throughput).min(most) };
        if self.mode == ForecastMode::Observe {
            decision.mention(0, Reason::ForecastObserved { rate, count, error });
        } else if self.seasons.is_poor() {
            decision.mention(0, Reason::ForecastPoor { error });
        } else {
            decision.turn_within(60.0 - (now + lead).rem_euclid(60.0));
            if count > 0 && (rate.0 >= self.provided.0 || now >= self.provided.1) {
                self.provided = (rate.0, now + lead);
            }
            let reason = Reason::Forecast { rate, within: Span::rounded(lead), count };
            if count == 0 {
                decision.mention(0, reason)
            } else {
                decision.ask(count, reason)
            }
            return count;
        }
        0
    }

    pub fn prediction(&self, clock: Timestamp) -> Option<Prediction> {
        let first = clock.as_second().div_euclid(60 * CHART_STEP_MINUTES) * CHART_STEP_MINUTES;
        let steps = (first..first + HORIZON_MINUTES).step_by(CHART_STEP_MINUTES as usize);
        let rate = |start: i64| Some((busiest(&self.seasons, start..start + CHART_STEP_MINUTES)? / 60.0) as f32);
        let rates = Vec::from_iter(steps.map(rate));
        let from = Timestamp::from_second(60 * first).ok().filter(|_| rates.iter().any(Option::is_some))?;
        Some(Prediction { from, step: 60 * CHART_STEP_MINUTES as u32, rates })
    }
}

impl Engine {
    /// Gives what was asked for.
    pub(super) fn ask_for_forecast(&mut self, sight: &Sight<'_>, decision: &mut Decision) -> u32 {
        let lead = self.lead();
        let Some(forecast) = &mut self.forecast else { return 0 };
        // Without counters, workers that were started in time hide the very burst that they were started for.
        let hidden = self.model.probe.assumed().is_some_and(|rate| forecast.foresaw(sight.clock, 2.0 * rate));
        for (ago, length, count) in self.model.arrived.iter().flatten().filter(|_| !hidden) {
            let end = sight.clock.checked_sub(Duration::from_secs_f64(*ago)).unwrap_or(sight.clock);
            decision.history.extend(forecast.observe(end, *length, *count));
        }
        let consumers = sight.queue.reading().and_then(|reading| reading.max_consumers);
        let most = consumers.map_or(u32::MAX, |consumers| consumers.div_ceil(self.policy.concurrency));
        forecast.ask(sight.clock, lead, self.model.throughput.known(), most, decision)
    }
}

fn busiest(seasons: &Seasons, minutes: std::ops::Range<i64>) -> Option<f64> {
    minutes.filter_map(|minute| seasons.expected(minute)).reduce(f64::max)
}
