//! The keys of a Redis source, and their checks.

use std::path::PathBuf;

use redis::IntoConnectionInfo;

use super::{
    Framework, FrameworkOptions, RedisProbe,
    endpoint::{Endpoint, Host, Login, Sentinel},
    frameworks,
    queue::Queue,
    sorted_set::SortedSet,
    stream::Group,
};
use crate::{InvalidSource, Secret, address, error::named, probe::Probe, tls_files::TlsFiles};

/// A queue in Redis or Valkey: a list, a sorted set of due times, a stream with a group, or a job framework's.
#[derive(Clone, Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RedisConfig {
    /// `redis://host:6379/0`, or `rediss://` for TLS. The path is the database number.
    /// The host is a lone server, any node of a cluster, or with `sentinel_master` a Sentinel.
    pub url: Secret,
    /// The ACL user. It replaces the one in `url`.
    pub username: Option<String>,
    /// The password. It replaces the one in `url`.
    pub password: Option<Secret>,
    /// The key of the list that workers pop from.
    pub list: Option<String>,
    /// The key of a sorted set whose scores are due times: Unix time in seconds or in milliseconds.
    pub sorted_set: Option<String>,
    /// The key of the stream that workers read. It needs `group`.
    pub stream: Option<String>,
    /// The workers' consumer group on `stream`.
    pub group: Option<String>,
    /// The job framework that the workers use. It needs `queue`.
    pub framework: Option<Framework>,
    /// The name of the framework's queue.
    pub queue: Option<String>,
    /// What the framework puts before its keys, if the application changes that.
    pub prefix: Option<String>,
    /// Settings of the framework that change its keys.
    pub options: Option<FrameworkOptions>,
    /// More Sentinels or cluster nodes, each as `host:port`, for when the one in `url` is down.
    #[serde(default)]
    pub other_hosts: Vec<String>,
    /// The name under which the Sentinel in `url` knows the master.
    pub sentinel_master: Option<String>,
    /// The Sentinels' own ACL user. `username` is the master's.
    pub sentinel_username: Option<String>,
    /// The Sentinels' own password. `password` is the master's.
    pub sentinel_password: Option<Secret>,
    /// A PEM file with the authority that signed the server's certificate. By default the system's are trusted.
    pub ca_file: Option<PathBuf>,
    /// A PEM file with a client certificate. It needs `key_file`.
    pub cert_file: Option<PathBuf>,
    /// A PEM file with the client certificate's key.
    pub key_file: Option<PathBuf>,
}

impl RedisConfig {
    pub(crate) fn probe(&self) -> Result<impl Probe + use<>, InvalidSource> {
        Ok(RedisProbe::new(self.endpoint()?, self.queue()?))
    }

    fn endpoint(&self) -> Result<Endpoint, InvalidSource> {
        let url = address::parse("url", self.url.expose(), &["redis", "rediss", "valkey", "valkeys"])?;
        let invalid = || InvalidSource::new("url", "`url` must have the form redis://host:port/database-number");
        let info = url.as_str().into_connection_info().map_err(|_| invalid())?;
        let in_url = info.redis_settings();
        if in_url.db() < 0 || url.fragment().is_some() {
            return Err(invalid());
        }
        let default_port = if self.sentinel_master.is_some() { 26379 } else { 6379 };
        let name = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let host = Host { name, port: url.port().unwrap_or(default_port) };
        let login = Login {
            username: self.username.as_deref().or(in_url.username()).map(str::to_owned),
            password: unless_blank(&self.password).or(in_url.password().map(Secret::from)),
            database: in_url.db(),
            tls: self.tls(matches!(url.scheme(), "rediss" | "valkeys"))?,
        };
        Ok(Endpoint { host, other_hosts: self.other_hosts()?, sentinel: self.sentinel(&login)?, login })
    }

    fn other_hosts(&self) -> Result<Vec<Host>, InvalidSource> {
        let invalid = || InvalidSource::new("other_hosts", "each of `other_hosts` must have the form host:port");
        let parse = |text: &String| Host::parse(text).filter(|host| !host.name.is_empty()).ok_or_else(invalid);
        self.other_hosts.iter().map(parse).collect()
    }

    fn sentinel(&self, of_master: &Login) -> Result<Option<Sentinel>, InvalidSource> {
        let (username, password) = (self.sentinel_username.clone(), unless_blank(&self.sentinel_password));
        let Some(master) = &self.sentinel_master else {
            let stray = [("sentinel_username", username.is_some()), ("sentinel_password", password.is_some())];
            return refuse_stray(&stray, "`sentinel_master`").map(|()| None);
        };
        let login = Login { username, password, database: 0, tls: of_master.tls.clone() };
        Ok(Some(Sentinel { master: named("sentinel_master", master)?, login }))
    }

    fn tls(&self, is_wanted: bool) -> Result<Option<TlsFiles>, InvalidSource> {
        let files = [&self.ca_file, &self.cert_file, &self.key_file];
        let files = TlsFiles::new(files, (!is_wanted).then_some("start `url` with rediss://"))?;
        Ok(is_wanted.then_some(files))
    }

    fn queue(&self) -> Result<Queue, InvalidSource> {
        let kinds = [
            ("list", self.list.is_some()),
            ("sorted_set", self.sorted_set.is_some()),
            ("stream", self.stream.is_some()),
            ("framework", self.framework.is_some()),
        ];
        let mut given = kinds.into_iter().filter_map(|(key, is_given)| is_given.then_some(key));
        if let (Some(first), Some(second)) = (given.next(), given.next()) {
            return Err(InvalidSource::new(second, format!("give `{first}` or `{second}`, not both")));
        }
        if self.stream.is_none() {
            refuse_stray(&[("group", self.group.is_some())], "`stream`")?;
        }
        if self.framework.is_none() {
            let stray = [
                ("queue", self.queue.is_some()),
                ("prefix", self.prefix.is_some()),
                ("options", self.options.is_some()),
            ];
            refuse_stray(&stray, "`framework`")?;
        }

        if let Some(key) = &self.list {
            Ok(Queue::List(named("list", key)?))
        } else if let Some(key) = &self.sorted_set {
            Ok(Queue::SortedSet(SortedSet::new(named("sorted_set", key)?)))
        } else if let Some(key) = &self.stream {
            let problem = "`stream` needs `group`, the consumer group that the workers read with";
            let group = self.group.as_ref().ok_or_else(|| InvalidSource::new("stream", problem))?;
            Ok(Queue::Stream(Group { stream: named("stream", key)?, name: named("group", group)? }))
        } else if let Some(framework) = self.framework {
            let problem = "`framework` needs `queue`, the name of the queue that the workers take jobs from";
            let name = self.queue.clone().ok_or_else(|| InvalidSource::new("framework", problem))?;
            let options = self.options.clone().unwrap_or_default();
            let reader = frameworks::Reader::new(framework, &name, self.prefix.as_deref(), options)?;
            Ok(Queue::Framework { name, reader: Box::new(reader) })
        } else {
            let problem = "a Redis source needs `list`, `sorted_set`, `stream` and `group`, or `framework` and `queue`";
            Err(InvalidSource::new("list", problem))
        }
    }
}

/// `${REDIS_PASSWORD:-}` means no password, and a server without one rejects any.
fn unless_blank(password: &Option<Secret>) -> Option<Secret> {
    password.clone().filter(|password| !password.expose().is_empty())
}

/// Refuses the first of `keys` that is given, since what it goes with is not.
fn refuse_stray(keys: &[(&'static str, bool)], goes_with: &str) -> Result<(), InvalidSource> {
    match keys.iter().find(|(_, is_given)| *is_given) {
        Some((key, _)) => {
            Err(InvalidSource::new(key, format!("`{key}` goes with {goes_with}; add that, or remove `{key}`")))
        }
        None => Ok(()),
    }
}
