//! Redis and Valkey: a list, or a stream with a consumer group.

mod clients;
mod link;
mod members;
mod stream;

use redis::{Client, ErrorKind, IntoConnectionInfo, RedisError};
use tokio::time::Instant;

use self::{clients::Clients, link::Link};
use crate::{
    Consumer, InvalidSource, Reading, Secret, address, async_trait,
    error::named,
    probe::{Fault, Probe},
};

/// A Redis list, or a Redis stream that a consumer group reads.
#[derive(Clone, Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RedisConfig {
    /// `redis://host:6379/0`, or `rediss://` for TLS. The path is the database number.
    pub url: Secret,
    /// The ACL user. It replaces the one in `url`.
    pub username: Option<String>,
    /// The password. It replaces the one in `url`.
    pub password: Option<Secret>,
    /// The key of the list that workers pop from.
    pub list: Option<String>,
    /// The key of the stream that workers read. It needs `group`.
    pub stream: Option<String>,
    /// The workers' consumer group on `stream`.
    pub group: Option<String>,
}

impl RedisConfig {
    pub(crate) fn probe(&self) -> Result<impl Probe + use<>, InvalidSource> {
        Ok(RedisProbe { client: self.client()?, queue: self.queue()?, link: None, clients: Clients::default() })
    }

    fn client(&self) -> Result<Client, InvalidSource> {
        let url = address::parse("url", self.url.expose(), &["redis", "rediss", "valkey", "valkeys"])?;
        let invalid = |_| InvalidSource::new("url", "`url` must have the form redis://host:port/database-number");
        let info = url.as_str().into_connection_info().map_err(invalid)?;
        let mut settings = info.redis_settings().clone();
        if let Some(username) = &self.username {
            settings = settings.set_username(username);
        }
        // `${REDIS_PASSWORD:-}` means no password, and a server without one rejects any.
        if let Some(password) = self.password.as_ref().filter(|password| !password.expose().is_empty()) {
            settings = settings.set_password(password.expose());
        }
        Client::open(info.set_redis_settings(settings)).map_err(invalid)
    }

    fn queue(&self) -> Result<Queue, InvalidSource> {
        let (key, problem) = match (&self.list, &self.stream, &self.group) {
            (Some(list), None, None) => return Ok(Queue::List(named("list", list)?)),
            (None, Some(stream), Some(group)) => {
                return Ok(Queue::Stream(stream::Group {
                    stream: named("stream", stream)?,
                    name: named("group", group)?,
                }));
            }
            (Some(_), Some(_), _) => ("stream", "give `list` or `stream`, not both"),
            (_, None, Some(_)) => ("group", "`group` goes with `stream`; add that, or remove `group`"),
            (None, Some(_), None) => {
                ("stream", "`stream` needs `group`, the consumer group that the workers read with")
            }
            (None, None, None) => ("list", "a Redis source needs `list`, or `stream` and `group`"),
        };
        Err(InvalidSource::new(key, problem))
    }
}

enum Queue {
    List(String),
    Stream(stream::Group),
}

struct RedisProbe {
    client: Client,
    queue: Queue,
    link: Option<Link>,
    clients: Clients,
}

impl RedisProbe {
    async fn take_link(&mut self) -> Result<Link, RedisError> {
        match self.link.take() {
            Some(link) => Ok(link),
            None => Link::open(&self.client).await,
        }
    }
}

#[async_trait]
impl Probe for RedisProbe {
    fn place(&self) -> String {
        format!("Redis at {}", self.client.get_connection_info().addr())
    }

    async fn probe(&mut self, _deadline: Instant) -> Result<Reading, Fault> {
        let mut link = self.take_link().await?;
        let reading = match &self.queue {
            Queue::List(key) => {
                let waiting = redis::cmd("LLEN").arg(key).query_async(&mut link.connection).await?;
                Reading { waiting, written: link.take_written(), ..Reading::default() }
            }
            Queue::Stream(group) => group.read(&mut link.connection).await?,
        };
        self.link = Some(link);
        Ok(reading)
    }

    async fn consumers(&mut self) -> Result<Vec<Consumer>, Fault> {
        let mut link = self.take_link().await?;
        let (mut consumers, waits) = match &self.queue {
            Queue::List(_) => (Vec::new(), clients::LIST_WAITS),
            Queue::Stream(group) => (members::of(group, &mut link.connection).await?, clients::STREAM_WAITS),
        };
        let database = self.client.get_connection_info().redis_settings().db();
        consumers.extend(self.clients.blocked(&mut link.connection, database, waits).await?);
        self.link = Some(link);
        Ok(consumers)
    }
}

impl From<RedisError> for Fault {
    fn from(error: RedisError) -> Self {
        const LOGIN: &str = "Check `username` and `password`";
        match (error.kind(), error.code()) {
            (ErrorKind::Io, _) => Self::transport(&error),
            (ErrorKind::AuthenticationFailed, _) | (_, Some("WRONGPASS")) => Self::new("the login was refused", LOGIN),
            (_, Some("NOAUTH")) => Self::new("it needs a password", LOGIN),
            (_, Some("NOPERM")) => Self::new(error.to_string(), "Give the user +@read +@connection on the key"),
            (_, Some("WRONGTYPE")) => Self::new(
                "the key holds another type of value",
                "Use `list` for a list, and `stream` with `group` for a stream",
            ),
            (_, Some("MOVED" | "ASK")) => {
                Self::new("the key is on another node of a cluster", "Give the URL of the node that holds it")
            }
            (ErrorKind::Parse | ErrorKind::UnexpectedReturnType, _) => {
                Self::new("the reply is not one that Redis gives", "Check the port, and whether it needs rediss://")
            }
            _ => Self::new(error.to_string(), "Check `url`, and see the server's log"),
        }
    }
}
