//! Asking the running daemon.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    time::Duration,
};

use anyhow::{Context, anyhow, ensure};
use reqwest::{Response, Url};

use super::ConfigPath;
use crate::{
    config::{Config, DEFAULT_LISTEN},
    daemon::Report,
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
    format!("{scheme}{text}").parse().map_err(|_| "expected an address like http://127.0.0.1:9470")
}

impl Daemon {
    pub(super) async fn report(&self, config: &ConfigPath) -> anyhow::Result<Report> {
        self.get(config, "api/pools").await?.json().await.context("what answered is not Tidegate")
    }

    pub(super) async fn get(&self, config: &ConfigPath, path: &str) -> anyhow::Result<Response> {
        let url = self.base(config)?.join(path)?;
        let origin = url.origin().ascii_serialization();
        let mut client = reqwest::Client::builder().no_proxy().timeout(TIMEOUT);
        if url.scheme() == "http" {
            // Loading the system's certificates would take longer than all the rest.
            client = client.tls_certs_only([]);
        }
        let response = client.build()?.get(url).send().await.map_err(|error| {
            let error = anyhow!(error.without_url());
            anyhow!(
                "no daemon answers at {origin} ({}); start it with `tidegate run`, or give its address with --url",
                error.root_cause()
            )
        })?;
        let status = response.status();
        ensure!(status.is_success(), "{origin} answered {status}");
        Ok(response)
    }

    fn base(&self, config: &ConfigPath) -> anyhow::Result<Url> {
        if let Some(url) = &self.url {
            return Ok(url.clone());
        }
        let has_config = config.given.is_some() || config.path().exists();
        let mut address =
            if has_config { Config::load_daemon_settings(&config.path())?.listen } else { DEFAULT_LISTEN };
        match address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
            _ => {}
        }
        Ok(format!("http://{address}/").parse()?)
    }
}
