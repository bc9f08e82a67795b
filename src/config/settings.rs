//! The keys at the top of the file.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de::Error};
use tidegate_scalers::Secret;

use crate::{
    engine::Amounts,
    units::{Level, Span},
};

const SHORTEST_TOKEN: usize = 16;

/// The daemon's own settings. A change to any but `budgets` takes a restart.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DaemonSettings {
    /// The address of the dashboard, the API and the metrics.
    #[serde(default = "default_listen", deserialize_with = "listen_address")]
    pub listen: SocketAddr,
    /// The folder for what the daemon remembers. Default: `TIDEGATE_STATE_DIR`, which is `/var/lib/tidegate` in the
    /// image; else a folder for this config in the platform's state folder.
    pub state_dir: Option<PathBuf>,
    /// The Compose project whose services' labels describe pools, and that `compose` targets mean unless they name
    /// another. Default: the one that Tidegate runs in.
    pub project: Option<String>,
    /// Allows `freeze` and `resume` over HTTP, as a bearer token of at least 16 characters.
    #[serde(default, deserialize_with = "token")]
    pub token: Option<Secret>,
    /// Webhooks that are told when a pool needs attention.
    #[serde(default)]
    pub alerts: Vec<Alert>,
    /// What pools share, by name, and how much of each there is. A pool draws on them with `uses`.
    #[serde(default)]
    pub budgets: Amounts,
    /// The host's memory that no worker beyond a pool's first is started into. Default: `5%`.
    #[serde(default)]
    pub memory_reserve: Reserve,
}

/// An amount such as `1g`, a percentage of the host's memory, or `none` to take no heed of memory.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Reserve(Option<Level>);

impl Reserve {
    /// The bytes to leave alone, on a host that has `total`.
    pub fn of(self, total: f64) -> Option<f64> {
        self.0.map(|level| if let Level::Share(share) = level { share * total } else { level.value() })
    }
}

impl Default for Reserve {
    fn default() -> Self {
        Self(Some(Level::Share(0.05)))
    }
}

impl TryFrom<String> for Reserve {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.parse() {
            _ if text.eq_ignore_ascii_case("none") => Ok(Self(None)),
            Ok(level @ (Level::Share(..=1.0) | Level::Memory(_) | Level::Number(0.0))) => Ok(Self(Some(level))),
            _ => Err("expected an amount like 1g, a percentage, or `none`"),
        }
    }
}

/// A webhook.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Alert {
    /// Where to POST.
    #[serde(deserialize_with = "webhook_url")]
    pub url: Secret,
    /// The form of the body. Default: `json`.
    #[serde(default)]
    pub format: AlertFormat,
    /// How long a condition must last, or be over, before that is sent. Default: `30s`.
    #[serde(default = "default_after")]
    pub after: Span,
}

/// The form of a webhook's body.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AlertFormat {
    /// The condition, and the pool's status.
    #[default]
    Json,
    /// A message for Slack's incoming webhooks.
    Slack,
}

impl Default for DaemonSettings {
    fn default() -> Self {
        let (alerts, budgets, memory_reserve) = Default::default();
        Self { listen: default_listen(), state_dir: None, project: None, token: None, alerts, budgets, memory_reserve }
    }
}

fn default_listen() -> SocketAddr {
    (Ipv4Addr::LOCALHOST, 9470).into()
}

fn default_after() -> Span {
    Span(Duration::from_secs(30))
}

fn listen_address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SocketAddr, D::Error> {
    let address = String::deserialize(deserializer)?.replace("localhost:", "127.0.0.1:").parse();
    address.map_err(|_| Error::custom("expected an IP address and a port, like 127.0.0.1:9470 or 0.0.0.0:9470"))
}

fn token<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Secret>, D::Error> {
    // `${TOKEN:-}` means none.
    match Option::<Secret>::deserialize(deserializer)?.filter(|token| !token.expose().is_empty()) {
        Some(token) if token.expose().len() < SHORTEST_TOKEN => Err(Error::custom("must be at least 16 characters")),
        token => Ok(token),
    }
}

fn webhook_url<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Secret, D::Error> {
    let url = Secret::deserialize(deserializer)?;
    let valid = reqwest::Url::parse(url.expose()).is_ok_and(|url| ["http", "https"].contains(&url.scheme()));
    if valid { Ok(url) } else { Err(Error::custom("expected an http:// or https:// URL")) }
}
