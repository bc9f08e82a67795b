//! Talking to the running daemon.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    os::unix::net::UnixStream,
    time::Duration,
};

use anyhow::{Context, anyhow};
use reqwest::{ClientBuilder, RequestBuilder, Response, StatusCode, Url};
use serde::de::DeserializeOwned;

use super::{ConfigPath, WrongCall};
use crate::{
    config::{Config, DaemonSettings},
    daemon::{self, Order, Receipt},
    http::control,
};

const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Daemon {
    /// The daemon's address [default: the config's `listen`]
    #[arg(long, env = "TIDEGATE_URL", hide_env_values = true, value_parser = parse_url)]
    url: Option<Url>,
}

fn parse_url(text: &str) -> Result<Url, &'static str> {
    let scheme = if text.contains("://") { "" } else { "http://" };
    let url = format!("{scheme}{text}").parse().ok().filter(|url: &Url| ["http", "https"].contains(&url.scheme()));
    url.ok_or("expected an address like http://127.0.0.1:9470")
}

impl Daemon {
    pub(super) async fn json<T: DeserializeOwned>(&self, config: &ConfigPath, path: &[&str]) -> anyhow::Result<T> {
        self.get(config, path).await?.json().await.context("what answered is not Tidegate")
    }

    pub(super) async fn get(&self, config: &ConfigPath, path: &[&str]) -> anyhow::Result<Response> {
        let url = self.url(&self.settings(config)?, path)?;
        send(client(&url).build()?.get(url.clone()), &url).await
    }

    /// Through the control socket where there is one, and otherwise with the token.
    pub(super) async fn order(&self, config: &ConfigPath, verb: &str, order: &Order) -> anyhow::Result<Receipt> {
        let settings = self.settings(config)?;
        let url = self.url(&settings, &["api", verb])?;
        let state_dir = daemon::state_dir(&settings, &config.path());
        let mut sockets = control::socket_paths(state_dir.as_deref(), settings.listen.port());
        let token = std::env::var("TIDEGATE_TOKEN").ok().or(settings.token.map(|token| token.expose().to_owned()));
        let request = match (sockets.find(|path| self.url.is_none() && UnixStream::connect(path).is_ok()), token) {
            (Some(socket), _) => client(&url).unix_socket(socket).build()?.post(url.clone()),
            (None, Some(token)) => client(&url).build()?.post(url.clone()).bearer_auth(token),
            (None, None) => client(&url).build()?.post(url.clone()),
        };
        send(request.json(order), &url).await?.json().await.context("what answered is not Tidegate")
    }

    fn settings(&self, config: &ConfigPath) -> anyhow::Result<DaemonSettings> {
        let has_config = self.url.is_none() && config.path().exists();
        Ok(if has_config { Config::load_daemon_settings(&config.path())? } else { DaemonSettings::default() })
    }

    fn url(&self, settings: &DaemonSettings, path: &[&str]) -> anyhow::Result<Url> {
        let mut address = settings.listen;
        match address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
            _ => {}
        }
        let mut url = self.url.clone().map_or_else(|| format!("http://{address}/").parse(), Ok)?;
        url.path_segments_mut().map_err(|()| anyhow!("not an HTTP address"))?.pop_if_empty().extend(path);
        Ok(url)
    }
}

fn client(url: &Url) -> ClientBuilder {
    let client = reqwest::Client::builder().no_proxy().timeout(TIMEOUT);
    // Loading the system's certificates would take longer than all the rest.
    if url.scheme() == "http" { client.tls_certs_only([]) } else { client }
}

async fn send(request: RequestBuilder, url: &Url) -> anyhow::Result<Response> {
    let origin = url.origin().ascii_serialization();
    let response = request.send().await.map_err(|error| {
        let cause = anyhow!(error.without_url()).root_cause().to_string();
        anyhow!("no daemon answers at {origin} ({cause}); start it with `tidegate run`, or give its address with --url")
    })?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let why: String =
        response.text().await.unwrap_or_default().trim().chars().filter(|c| !c.is_control()).take(500).collect();
    Err(match status {
        StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND if !why.is_empty() => WrongCall(why).into(),
        StatusCode::FORBIDDEN | StatusCode::UNAUTHORIZED => {
            anyhow!("{why}; run this as the daemon's user with the daemon's config, or set TIDEGATE_TOKEN")
        }
        _ => anyhow!("{origin} answered {status}: {why}"),
    })
}
