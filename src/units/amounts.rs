//! Memory, the levels of metrics, and the sizes of budgets.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Share, brief, number, percentage};

/// An amount of memory, such as `512m` or `2g`. As in Docker, the units are powers of 1024.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Bytes(pub u64);

impl FromStr for Bytes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.to_lowercase();
        let (amount, unit) = lower.split_at(lower.find(char::is_alphabetic).unwrap_or(lower.len()));
        let power = ["", "k", "m", "g", "t"].iter().position(|name| *name == unit.trim_end_matches(['i', 'b']));
        number(amount)
            .filter(|amount| *amount > 0.0)
            .zip(power)
            .map(|(amount, power)| Self((amount * 1024f64.powi(power as i32)) as u64))
            .ok_or_else(|| format!("`{text}` is not an amount of memory; write it like 512m or 2g"))
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Whole megabytes stay as they are, so that an advised limit is not rounded down.
        let power = match self.0 {
            1..0x10_0000 => 1,
            bytes if bytes < 10 << 30 && !bytes.is_multiple_of(1 << 30) || bytes == 0 => 2,
            _ => 3,
        };
        write!(f, "{:.0}{}", self.0 as f64 / 1024f64.powi(power), ["k", "m", "g"][power as usize - 1])
    }
}

/// A value of a metric: a percentage (`60%`), an amount of memory (`512m`) or a number.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub enum Level {
    /// 1 is 100%.
    Share(f64),
    /// Bytes.
    Memory(f64),
    /// Whatever a query counts.
    Number(f64),
}

impl Level {
    /// The number, without its unit.
    pub fn value(self) -> f64 {
        let (Self::Share(value) | Self::Memory(value) | Self::Number(value)) = self;
        value
    }

    /// Another value in the same unit.
    pub fn with(self, value: f64) -> Self {
        match self {
            Self::Share(_) => Self::Share(value),
            Self::Memory(_) => Self::Memory(value),
            Self::Number(_) => Self::Number(value),
        }
    }
}

impl FromStr for Level {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let memory = || text.parse().ok().map(|Bytes(bytes)| Self::Memory(bytes as f64));
        (percentage(text).map(Self::Share).or_else(|| number(text).map(Self::Number)).or_else(memory))
            .filter(|level| level.value() >= 0.0)
            .ok_or_else(|| format!("`{text}` is not a level; write it like 60%, 512m or 0.25"))
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Share(share) => Share(share).fmt(f),
            Self::Memory(bytes) => Bytes(bytes as u64).fmt(f),
            Self::Number(value) if value >= 1e15 => write!(f, "{value:.2e}"),
            Self::Number(value) => brief(value).fmt(f),
        }
    }
}

/// How much there is of something shared: a number above zero, or an amount of memory such as `16g`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Amount(pub f64);

impl FromStr for Amount {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse() {
            Ok(Level::Number(amount) | Level::Memory(amount)) if amount > 0.0 => Ok(Self(amount)),
            _ => Err(format!("`{text}` is not an amount; write a number above zero, or memory like 16g")),
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_memory = self.0 > 0.0 && self.0 % f64::from(1 << 20) == 0.0;
        if is_memory { Level::Memory(self.0) } else { Level::Number(self.0) }.fmt(f)
    }
}
