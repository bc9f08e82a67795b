//! Quantities as people write them: `30s`, `50/s`, `10%`, `2/5s`.

mod amounts;

use std::{fmt, str::FromStr, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;

pub use self::amounts::{Amount, Bytes, Level};

/// Longer spans are typing mistakes, and would overflow timers.
const LONGEST_SPAN: Duration = Duration::from_secs(366 * 24 * 3600);

/// A length of time with its unit, such as `500ms`, `30s` or `1h 30m`.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Span(pub Duration);

impl Span {
    /// The length in seconds.
    pub fn seconds(self) -> f64 {
        self.0.as_secs_f64()
    }

    /// A span for display, rounded as a person would say it.
    pub fn rounded(seconds: f64) -> Self {
        let step = if seconds < 10.0 { 100.0 } else { 1000.0 };
        Self(Duration::from_millis(((seconds * 1000.0 / step).round() * step) as u64))
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // In lower case, so that `5M` is five minutes and not five months.
        match humantime::parse_duration(&text.trim().to_lowercase()) {
            Ok(duration) if duration <= LONGEST_SPAN => Ok(Self(duration)),
            Ok(_) => Err(format!("`{text}` is longer than a year")),
            Err(_) => Err(format!("`{text}` is not a length of time; write a number and a unit, like 30s or 5m")),
        }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.seconds() {
            seconds if (1.0..60.0).contains(&seconds) => write!(f, "{}s", (seconds * 1000.0).round() / 1000.0),
            _ => humantime::format_duration(self.0).fmt(f),
        }
    }
}

/// Jobs in a period, such as `50/s` or `3/min`. A bare number is per second.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Rate(pub f64);

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (count, period) = text.split_once('/').unwrap_or((text, "s"));
        let per_second = number(count)
            .zip(parse_period(period))
            .map(|(count, period)| count / period.seconds())
            .ok_or_else(|| format!("`{text}` is not a rate; write it like 50/s or 3/min"))?;
        if (1e-9..=1e12).contains(&per_second) {
            Ok(Self(per_second))
        } else {
            Err(format!("`{text}` is out of range; a rate must be above zero and at most 1e12/s"))
        }
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (count, unit) = match self.0 {
            rate if rate >= 0.5 || rate <= 0.0 => (rate, "s"),
            rate if rate >= 0.5 / 60.0 => (rate * 60.0, "min"),
            rate => (rate * 3600.0, "h"),
        };
        let precision = if count >= 100.0 { 1.0 } else { 10.0 };
        write!(f, "{}/{unit}", (count * precision).round() / precision)
    }
}

/// A part of a whole, such as `10%` or `0.1`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Share(pub f64);

impl FromStr for Share {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        percentage(text)
            .or_else(|| number(text))
            .filter(|share| (0.0..=1.0).contains(share))
            .map(Self)
            .ok_or_else(|| format!("`{text}` is not a share from 0% to 100%; write it like 10%"))
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", brief(100.0 * self.0))
    }
}

/// The most that a count may change in a period: workers (`2/5s`) or a percentage (`50%/1m`).
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct StepLimit {
    /// The most change.
    pub step: Step,
    /// The period that the step applies to.
    pub period: Span,
}

/// A number of workers, or a percentage of those that run, such as `2` or `50%`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub enum Step {
    /// So many.
    Workers(u32),
    /// This share, rounded down.
    Share(f64),
}

impl Step {
    /// The workers that come to, or go from, a fleet of `base`. Never 0, or zero could not be left.
    pub fn workers(self, base: u32) -> u32 {
        match self {
            Self::Workers(count) => count,
            Self::Share(share) => ((f64::from(base) * share + 1e-9) as u32).max(1),
        }
    }
}

impl FromStr for Step {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let step = match percentage(text) {
            Some(share) => (share > 0.0).then_some(Self::Share(share)),
            None => text.trim().parse().ok().filter(|count| *count > 0).map(Self::Workers),
        };
        step.ok_or_else(|| format!("`{text}` is not a step; write workers or a percentage above zero, like 2 or 50%"))
    }
}

impl FromStr for StepLimit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let (step, period) = text.split_once('/')?;
            Some(Self { step: step.parse().ok()?, period: parse_period(period)? })
        };
        parse().ok_or_else(|| {
            format!("`{text}` is not a limit; write workers or a percentage per period, like 2/5s or 50%/1m")
        })
    }
}

impl fmt::Display for StepLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.step {
            Step::Workers(count) => write!(f, "{count} per {}", self.period),
            Step::Share(share) => write!(f, "{:.0}% per {}", share * 100.0, self.period),
        }
    }
}

/// Three digits, or the whole number if it has more.
fn brief(value: f64) -> f64 {
    let scale = 10f64.powi((2.0 - value.abs().log10().floor()).clamp(0.0, 12.0) as i32);
    (value * scale).round() / scale
}

macro_rules! deserialize_from_text {
    ($($quantity:ty),*) => {$(
        impl TryFrom<String> for $quantity {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }
    )*};
}
deserialize_from_text!(Span, Rate, Share, Step, StepLimit, Bytes, Level, Amount);

fn number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

fn percentage(text: &str) -> Option<f64> {
    number(text.trim().strip_suffix('%')?).map(|percent| percent / 100.0)
}

/// `5s`, or a bare unit such as `min`.
fn parse_period(text: &str) -> Option<Span> {
    let text = text.trim();
    let one = if text.starts_with(char::is_alphabetic) { "1" } else { "" };
    format!("{one}{text}").parse().ok().filter(|period: &Span| !period.0.is_zero())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_read_in_any_period_and_case() {
        for (text, per_second) in [("50/s", 50.0), ("3/min", 0.05), ("50", 50.0), ("36 / H", 0.01), ("5/10s", 0.5)] {
            assert_eq!(text.parse(), Ok(Rate(per_second)), "{text}");
        }
        for text in ["0", "0/s", "-1/s", "fast", "5/0s", "nan", "inf/s", "1,5/s", ""] {
            assert!(text.parse::<Rate>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_capital_m_is_minutes_and_a_bare_number_is_refused() {
        assert_eq!("5M".parse(), Ok(Span(Duration::from_secs(300))));
        assert_eq!("1.5s".parse(), Ok(Span(Duration::from_millis(1500))));
        assert!("30".parse::<Span>().unwrap_err().contains("unit"));
    }

    #[test]
    fn a_percentage_limit_always_allows_one_worker() {
        let limit: StepLimit = "50%/1m".parse().unwrap();
        assert_eq!([0, 1, 9].map(|base| limit.step.workers(base)), [1, 1, 4]);
        assert!("0/5s".parse::<StepLimit>().is_err());
    }

    #[test]
    fn memory_reads_as_docker_writes_it() {
        for text in ["512m", "512MB", "512 MiB", "0.5g"] {
            assert_eq!(text.parse(), Ok(Bytes(512 << 20)), "{text}");
        }
        assert!("512x".parse::<Bytes>().is_err());
    }
}
