//! RabbitMQ: ready messages over AMQP, and everything else from the management API.

mod amqp;
mod channels;
mod details;
mod listing;
mod management;
mod queues;
mod symptoms;
mod watch;

use std::path::PathBuf;

use lapin::uri::{AMQPScheme, AMQPUri};
use regex::Regex;
use url::Url;

use self::{amqp::Broker, management::Management, queues::Queues};
use crate::{
    InvalidSource, Secret, address,
    error::{named, pattern},
    probe::Probe,
    tls_files::TlsFiles,
};

const LONGEST_NAME: usize = 255;

/// A RabbitMQ queue, or all the queues whose names match a pattern.
#[derive(Clone, Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RabbitmqConfig {
    /// `amqp://host:5672/vhost`, or `amqps://` for TLS.
    pub url: Secret,
    /// The user. It replaces the one in `url`. Default: `guest`.
    pub username: Option<String>,
    /// The password. It replaces the one in `url`. Default: `guest`.
    pub password: Option<Secret>,
    /// The virtual host. It replaces the one in `url`. Default: `/`.
    pub vhost: Option<String>,
    /// The queue's name.
    pub queue: Option<String>,
    /// A regular expression. The queues whose names it matches are summed. It needs the management API.
    pub queue_pattern: Option<String>,
    /// The management API. Default: the host of `url`, with `http` on 15672, or for `amqps` with `https` on 15671.
    pub management_url: Option<Secret>,
    /// A PEM file of the certificate authorities to trust. Default: the system's.
    pub ca_file: Option<PathBuf>,
    /// A PEM file with the client's certificate, for mutual TLS.
    pub cert_file: Option<PathBuf>,
    /// A PEM file with that certificate's private key.
    pub key_file: Option<PathBuf>,
}

/// The queues that a source reads.
#[derive(Clone)]
enum Selection {
    One(String),
    Matching(Regex),
}

impl Selection {
    fn name(&self) -> Option<&String> {
        match self {
            Self::One(name) => Some(name),
            Self::Matching(_) => None,
        }
    }

    fn includes(&self, queue: &str) -> bool {
        match self {
            Self::One(name) => name == queue,
            Self::Matching(pattern) => pattern.is_match(queue),
        }
    }
}

impl RabbitmqConfig {
    pub(crate) fn probe(&self) -> Result<impl Probe + use<>, InvalidSource> {
        let (uri, selection) = (self.uri()?, self.selection()?);
        let management_url = self.management_url(&uri)?;
        let is_plain = uri.scheme == AMQPScheme::AMQP && management_url.scheme() == "http";
        let lacks_tls = is_plain.then_some("start `url` with amqps://");
        let tls = TlsFiles::new([&self.ca_file, &self.cert_file, &self.key_file], lacks_tls)?;
        let management = Management::new(management_url, &uri, tls.clone(), selection.clone());
        Ok(Queues::new(Broker::shared(uri, tls), selection, management))
    }

    fn uri(&self) -> Result<AMQPUri, InvalidSource> {
        address::parse("url", self.url.expose(), &["amqp", "amqps"])?;
        let invalid = |_| InvalidSource::new("url", "`url` must have the form amqp://user:password@host:port/vhost");
        let mut uri: AMQPUri = self.url.expose().parse().map_err(invalid)?;
        if let Some(username) = &self.username {
            uri.authority.userinfo.username = named("username", username)?;
        }
        if let Some(password) = &self.password {
            uri.authority.userinfo.password = password.expose().to_owned();
        }
        match &self.vhost {
            Some(vhost) => uri.vhost = amqp_name("vhost", vhost)?,
            None if uri.vhost.len() > LONGEST_NAME => {
                return Err(InvalidSource::new("url", "the virtual host in `url` is longer than AMQP allows"));
            }
            None => {}
        }
        // Strictly, `amqp://host/` names the virtual host "". Nobody means that.
        if uri.vhost.is_empty() {
            uri.vhost = "/".into();
        }
        Ok(uri)
    }

    fn selection(&self) -> Result<Selection, InvalidSource> {
        match (&self.queue, &self.queue_pattern) {
            (Some(queue), None) => amqp_name("queue", queue).map(Selection::One),
            (None, Some(text)) => pattern("queue_pattern", text).map(Selection::Matching),
            (Some(_), Some(_)) => Err(InvalidSource::new("queue_pattern", "give `queue` or `queue_pattern`, not both")),
            (None, None) => Err(InvalidSource::new("queue", "a RabbitMQ source needs `queue` or `queue_pattern`")),
        }
    }

    fn management_url(&self, uri: &AMQPUri) -> Result<Url, InvalidSource> {
        match (&self.management_url, &uri.scheme) {
            (Some(url), _) => address::parse_http("management_url", url.expose()),
            (None, AMQPScheme::AMQP) => address::parse_http("url", &format!("http://{}:15672", host(uri))),
            (None, AMQPScheme::AMQPS) => address::parse_http("url", &format!("https://{}:15671", host(uri))),
        }
    }
}

fn amqp_name(key: &'static str, name: &str) -> Result<String, InvalidSource> {
    if name.len() > LONGEST_NAME {
        return Err(InvalidSource::new(key, format!("`{key}` is longer than the 255 bytes that AMQP allows")));
    }
    named(key, name)
}

/// The host, as it is written before a port.
fn host(uri: &AMQPUri) -> String {
    let host = &uri.authority.host;
    if host.contains(':') { format!("[{host}]") } else { host.clone() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_management_url_is_as_secure_as_the_amqp_one() {
        for (url, management) in [
            ("amqp://me:pw@mq/", "http://mq:15672/"),
            ("amqps://mq:5671/jobs", "https://mq:15671/"),
            ("amqp://[::1]", "http://[::1]:15672/"),
        ] {
            let config: RabbitmqConfig = serde_json::from_value(serde_json::json!({ "url": url })).unwrap();
            assert_eq!(config.management_url(&config.uri().unwrap()).unwrap().as_str(), management);
        }
    }
}
