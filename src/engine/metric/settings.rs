//! What the user asks of a metric.

use std::{collections::BTreeMap, path::PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use tidegate_scalers::{PrometheusConfig, Secret};

use crate::{
    InvalidSetting,
    engine::{Policy, Usage},
    units::{Level, Span, Step},
};

const LONGEST_NAME: usize = 60;

/// A measure of load, and how the count follows it. Give `target` or `steps`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Metric {
    /// What is measured.
    #[serde(rename = "type")]
    pub kind: MetricKind,
    /// The level to keep. For `cpu`, a percentage of a worker's CPU limit, or of one core if it has none. For `memory`, an
    /// amount, or a percentage of its limit.
    pub target: Option<Level>,
    /// Bands, of which the farthest that the metric is in applies.
    #[serde(default)]
    pub steps: Vec<Band>,
    /// For `steps`: the pause after workers were added, before more are. Default: `1m`.
    pub cooldown_out: Option<Span>,
    /// For `steps`: the pause after any change, before workers are removed. Default: `5m`.
    pub cooldown_in: Option<Span>,
    /// How long a worker is left out after it has become ready. Default: `30s`.
    pub warm_up: Option<Span>,
    /// For `prometheus`: the server, such as `http://prometheus:9090`. A `user:password@` is sent as basic authentication.
    pub url: Option<Secret>,
    /// For `prometheus`: PromQL that gives one number.
    pub query: Option<String>,
    /// For `prometheus`: the number is the whole pool's, and is divided by the workers. Without this it is one worker's.
    #[serde(default)]
    pub total: bool,
    /// For `prometheus`: sent as `Authorization: Bearer`.
    pub token: Option<Secret>,
    /// For `prometheus`: headers to send. Their values are treated as secrets.
    #[serde(default)]
    pub headers: BTreeMap<String, Secret>,
    /// For `prometheus`: a PEM file of the certificate authorities to trust. Default: the system's.
    pub ca_file: Option<PathBuf>,
    /// For `prometheus`: a PEM file with the client's certificate, for mutual TLS.
    pub cert_file: Option<PathBuf>,
    /// For `prometheus`: a PEM file with that certificate's private key.
    pub key_file: Option<PathBuf>,
}

/// What a metric measures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MetricKind {
    /// The workers' mean CPU use.
    #[default]
    Cpu,
    /// The workers' mean memory use.
    Memory,
    /// A query's result.
    Prometheus,
}

/// Give `above` with `add`, or `below` with `remove`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Band {
    /// The level above which workers are added.
    pub above: Option<Level>,
    /// How many.
    pub add: Option<Step>,
    /// The level below which workers are removed.
    pub below: Option<Level>,
    /// How many.
    pub remove: Option<Step>,
}

impl Metric {
    /// Whether it is measured on the workers, and so has no value at zero.
    pub fn is_of_workers(&self) -> bool {
        self.kind != MetricKind::Prometheus
    }

    /// Where a `prometheus` metric is read.
    pub fn prometheus(&self) -> Option<PrometheusConfig> {
        let Self { url, query, token, headers, ca_file, cert_file, key_file, .. } = self.clone();
        Some(PrometheusConfig { url: url?, query: query?, token, headers, ca_file, cert_file, key_file })
    }

    pub(super) fn name(&self) -> String {
        let query = Vec::from_iter(self.query.iter().flat_map(|query| query.split_whitespace())).join(" ");
        let each = if self.total { " per worker" } else { "" };
        match (self.kind, query.char_indices().nth(LONGEST_NAME)) {
            (MetricKind::Cpu, _) => "cpu".into(),
            (MetricKind::Memory, _) => "memory".into(),
            (_, Some((end, _))) => format!("`{}…`{each}", &query[..end]),
            (_, None) => format!("`{query}`{each}"),
        }
    }

    fn levels(&self) -> impl Iterator<Item = Level> {
        self.target.into_iter().chain(self.steps.iter().flat_map(|band| band.above.or(band.below)))
    }

    /// `value` in the unit that the user wrote.
    pub(super) fn level(&self, value: f64) -> Level {
        self.levels().next().map_or(Level::Number(value), |written| written.with(value))
    }

    /// One worker's value. `None` where it is a share of a memory limit that the worker lacks.
    pub(super) fn of(&self, usage: &Usage) -> Option<f64> {
        match (self.kind, self.level(0.0)) {
            (MetricKind::Memory, Level::Share(_)) => Some(usage.memory / usage.memory_limit?),
            (MetricKind::Memory, _) => Some(usage.memory),
            _ => Some(usage.cpu? / usage.cpu_limit.unwrap_or(1.0)),
        }
    }

    pub(in crate::engine) fn validate(&self, policy: &Policy) -> Result<(), InvalidSetting> {
        let key = if self.steps.is_empty() { "target" } else { "steps" };
        InvalidSetting::unless(self.target.is_some() == self.steps.is_empty(), key, "give either `target` or `steps`")?;
        InvalidSetting::unless(self.target.is_none_or(|level| level.value() > 0.0), key, "must be above zero")?;
        let cooldowns = self.cooldown_in.or(self.cooldown_out).is_some() && self.steps.is_empty();
        InvalidSetting::unless(!cooldowns, key, "the cooldowns are for `steps`; a `target` follows `scale_in.window`")?;
        for (key, pause) in [("cooldown_in", self.cooldown_in), ("cooldown_out", self.cooldown_out)] {
            InvalidSetting::unless(pause.is_none_or(|pause| pause.seconds() >= 1.0), key, "must be at least 1s")?;
        }
        let (fits, unit): (fn(Level) -> bool, _) = match self.kind {
            MetricKind::Cpu => (|level| matches!(level, Level::Share(_)), "a percentage, like 60%"),
            MetricKind::Memory => (|level| !matches!(level, Level::Number(_)), "an amount like 512m, or a percentage"),
            MetricKind::Prometheus => (|_| true, ""),
        };
        InvalidSetting::unless(self.levels().all(fits), key, format_args!("write the level as {unit}"))?;
        let one_unit = self.levels().all(|level| self.level(level.value()) == level);
        InvalidSetting::unless(one_unit, key, "write every level in the same kind of unit")?;
        self.validate_reader()?;
        self.validate_bands(policy)
    }

    fn validate_reader(&self) -> Result<(), InvalidSetting> {
        if self.is_of_workers() {
            let files = [&self.ca_file, &self.cert_file, &self.key_file].into_iter().any(Option::is_some);
            let stray = files || self.total || self.url.is_some() || self.query.is_some() || self.token.is_some();
            let problem = "`url`, `query`, `total` and the keys for logging in are for `type: prometheus`";
            return InvalidSetting::unless(!stray && self.headers.is_empty(), "type", problem);
        }
        let config =
            self.prometheus().ok_or_else(|| InvalidSetting::new("type", "`prometheus` needs `url` and `query`"))?;
        config.reader().map(drop).map_err(|invalid| InvalidSetting::new(invalid.key, invalid.problem))
    }

    fn validate_bands(&self, policy: &Policy) -> Result<(), InvalidSetting> {
        for (index, band) in self.steps.iter().enumerate() {
            let shape = [band.above.is_some(), band.add.is_some(), band.below.is_none(), band.remove.is_none()];
            let paired = shape == [true; 4] || shape == [false; 4];
            InvalidSetting::unless(paired, "steps", "a band is `above` with `add`, or `below` with `remove`")?;
            let again = self.steps[..index].iter().any(|other| (other.above, other.below) == (band.above, band.below));
            InvalidSetting::unless(!again, "steps", "two bands begin at the same level")?;
        }
        let out = self.steps.iter().filter_map(|band| band.above).map(Level::value).reduce(f64::min);
        let Some(out) = out.filter(|_| self.steps.iter().any(|band| band.below.is_some())) else {
            let problem = "needs a band `above` and one `below`, since the count holds between them";
            return InvalidSetting::unless(self.steps.is_empty(), "steps", problem);
        };
        let fewest = policy.min.max(1);
        for (below, remove) in self.steps.iter().filter_map(|band| band.below.zip(band.remove)) {
            let overlap = format_args!("the band below {below} overlaps the one above {}", self.level(out));
            InvalidSetting::unless(below.value() < out, "steps", overlap)?;
            // The load of those that leave falls on those that stay.
            let left = |count: u32| count.saturating_sub(remove.workers(count)).max(fewest);
            let kept = |count: u32| f64::from(left(count)) / f64::from(count);
            let Some(worst) = (fewest + 1..=policy.max).min_by(|a, b| kept(*a).total_cmp(&kept(*b))) else { continue };
            let (safe, after) = (self.level(out * kept(worst)), self.level(below.value() / kept(worst)));
            let problem = format_args!(
                "these bands must flap: {worst} workers at {below} become {} at {after}, which adds workers again. \
                 Set `below` under {safe}, or raise the pool's `min`",
                left(worst)
            );
            InvalidSetting::unless(below.value() < safe.value() * (1.0 - 1e-9), "steps", problem)?;
        }
        Ok(())
    }
}
