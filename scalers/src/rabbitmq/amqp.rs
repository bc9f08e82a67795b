//! The count of ready messages, which a passive declare gives exactly and at once.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use lapin::{
    Channel, Connection, ConnectionProperties, ErrorKind,
    options::QueueDeclareOptions,
    protocol::{AMQPErrorKind, AMQPSoftError},
    tcp::AMQPUriTcpExt,
    types::FieldTable,
    uri::{AMQPScheme, AMQPUri},
};
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout, timeout_at},
};

use super::watch::Watchers;
use crate::{READ_TIMEOUT, attempt::Attempt, commons::Commons, lock, probe::Fault, tls_files::TlsFiles};

/// A channel carries one declare at a time, so this many are under way at most.
pub(super) const MOST_CHANNELS: usize = 32;
/// A declare gives up this long before its reading does, to learn whether the connection is dead.
const MARGIN: Duration = Duration::from_millis(100);

static BROKERS: Commons<(AMQPUri, TlsFiles), Broker> = Commons::new();

/// What AMQP shows of a queue.
pub(super) enum Presence {
    Present {
        ready: u64,
        consumers: u32,
    },
    Missing,
    /// It belongs to another connection, which alone may ask about it.
    Exclusive,
}

/// The one connection of all sources with the same broker, virtual host and login.
pub(super) struct Broker {
    pub uri: AMQPUri,
    pub watchers: Watchers,
    tls: TlsFiles,
    attempt: Mutex<Option<Attempt<Session>>>,
}

impl Broker {
    pub fn shared(uri: AMQPUri, tls: TlsFiles) -> Arc<Self> {
        BROKERS.get((uri, tls), |(uri, tls)| Self {
            uri: uri.clone(),
            watchers: Watchers::default(),
            tls: tls.clone(),
            attempt: Mutex::default(),
        })
    }

    /// The open connection, or a new one.
    pub async fn session(&self) -> Result<Arc<Session>, Fault> {
        let open = || Attempt::start(Session::open(self.uri.clone(), self.tls.clone()));
        let session = {
            let mut attempt = lock(&self.attempt);
            attempt.take_if(|attempt| attempt.is_spent(Session::is_usable));
            attempt.get_or_insert_with(open).connection()
        };
        session.await
    }
}

pub(super) struct Session {
    connection: Connection,
    turns: Semaphore,
    state: Mutex<State>,
}

struct State {
    idle: Vec<Channel>,
    last_answer: Instant,
    broken: bool,
}

impl Session {
    async fn open(uri: AMQPUri, tls: TlsFiles) -> Result<Arc<Self>, Fault> {
        let tls = (uri.scheme == AMQPScheme::AMQPS).then(|| tls.client_config()).transpose()?.map(Arc::new);
        let connect = async move |mut uri: AMQPUri, runtime| {
            uri.scheme = AMQPScheme::AMQP;
            let opening = async {
                let stream = uri.connect_async(&runtime).await?;
                match tls.clone() {
                    Some(tls) => stream.into_rustls(&tls.into(), &uri.authority.host).await,
                    None => Ok(stream),
                }
            };
            // The client connects on a thread of its own, which must not outlive the attempt by much.
            Ok(timeout(2 * READ_TIMEOUT, opening).await.map_err(std::io::Error::from)??)
        };
        let properties = ConnectionProperties::default().with_connection_name("tidegate".into());
        Ok(Arc::new(Self {
            connection: Connection::connector(uri, lapin::runtime::default_runtime()?, connect, properties).await?,
            turns: Semaphore::new(MOST_CHANNELS),
            state: Mutex::new(State { idle: Vec::new(), last_answer: Instant::now(), broken: false }),
        }))
    }

    fn is_usable(&self) -> bool {
        self.connection.status().connected() && !lock(&self.state).broken
    }

    pub async fn look_up(&self, queue: &str, deadline: Instant) -> Result<Presence, Fault> {
        let began = Instant::now();
        let outcome = timeout_at(deadline - MARGIN, self.declare(queue)).await;
        let mut state = lock(&self.state);
        let Ok(outcome) = outcome else {
            // One queue that does not answer is no reason to take the connection from the others.
            state.broken |= state.last_answer < began;
            return Err(Fault::timed_out());
        };
        state.last_answer = Instant::now();
        outcome.or_else(|error| match refusal(&error) {
            // A queue whose node is down is NOT_FOUND too, but its messages still exist.
            Some((AMQPSoftError::NOTFOUND, text)) if text.starts_with("NOT_FOUND - no queue") => Ok(Presence::Missing),
            Some((AMQPSoftError::RESOURCELOCKED, _)) => Ok(Presence::Exclusive),
            refusal => {
                state.broken |= refusal.is_none();
                Err(error.into())
            }
        })
    }

    async fn declare(&self, queue: &str) -> lapin::Result<Presence> {
        let _turn = self.turns.acquire().await;
        // Every refusal closes the channel, though not the connection.
        let idle = lock(&self.state).idle.pop();
        let channel = match idle {
            Some(channel) => channel,
            None => self.connection.create_channel().await?,
        };
        let passive = QueueDeclareOptions::default().passive();
        let queue = channel.queue_declare(queue.into(), passive, FieldTable::default()).await?;
        lock(&self.state).idle.push(channel);
        Ok(Presence::Present { ready: queue.message_count().into(), consumers: queue.consumer_count() })
    }
}

fn refusal(error: &lapin::Error) -> Option<(&AMQPSoftError, &str)> {
    let ErrorKind::ProtocolError(error) = error.kind() else { return None };
    let AMQPErrorKind::Soft(kind) = error.kind() else { return None };
    Some((kind, error.get_message().as_str()))
}

impl From<lapin::Error> for Fault {
    fn from(error: lapin::Error) -> Self {
        let ErrorKind::ProtocolError(refusal) = error.kind() else { return Self::transport(&error) };
        let text = refusal.get_message().as_str();
        match text.split(' ').next() {
            _ if text.contains("Login was refused") => Self::new(
                "the login was refused",
                "Check `username` and `password`; `guest` may log in only from the broker's own host",
            ),
            Some("ACCESS_REFUSED" | "NOT_ALLOWED") => {
                Self::new(text, "Check `vhost`, and the user's permissions on it")
            }
            Some("CONNECTION_FORCED") => Self::unreachable(text),
            _ => Self::new(text, "See the broker's log"),
        }
    }
}
