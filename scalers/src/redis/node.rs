//! One connection to one Redis process, which any number of sources use at once.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use redis::{
    AsyncConnectionConfig, Cmd, FromRedisValue, ProtocolVersion, PushInfo, PushKind, RedisResult, Value,
    aio::{MultiplexedConnection, SendError},
    cmd,
};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{
    endpoint::{Host, Login},
    watch::Watchers,
};
use crate::{READ_TIMEOUT, attempt::Attempt, lock, probe::Fault};

/// A connection that only waits for reports would never notice that its peer is gone.
const PING_EVERY: Duration = Duration::from_secs(2);

pub(super) struct Node {
    pub host: Host,
    /// The server reports writes to the keys that were read.
    pub tracks: bool,
    /// The reply to HELLO. It is empty before Redis 6, and behind some proxies.
    greeting: HashMap<String, Value>,
    connection: Mutex<Option<MultiplexedConnection>>,
    lost: watch::Sender<Option<Fault>>,
}

impl Node {
    /// Connects. With `watchers`, it asks the server to track keys.
    pub async fn open(host: Host, login: &Login, watchers: Option<Arc<Watchers>>) -> Result<Arc<Self>, Fault> {
        let lost = watch::Sender::new(None);
        // The reading's own limit applies; the client's half second would fail a busy server.
        let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let config = config.set_pipeline_buffer_size(1_024);
        let client = |protocol| login.client(&host, protocol);

        let pushed = config.clone().set_push_sender(push_handler(lost.clone(), watchers.clone()));
        let resp3 = client(ProtocolVersion::RESP3)?.get_multiplexed_async_connection_with_config(&pushed).await;
        let (connection, greeting, tracks) = match resp3 {
            Ok(mut connection) => {
                let greeting = unless_refused(cmd("HELLO").arg(3).query_async(&mut connection).await)?;
                let tracking = cmd("CLIENT").arg("TRACKING").arg("ON").take();
                let tracks =
                    watchers.is_some() && unless_refused(tracking.exec_async(&mut connection).await)?.is_some();
                (connection, greeting.unwrap_or_default(), tracks)
            }
            Err(error) if error.is_io_error() => return Err(error.into()),
            Err(_) => {
                let client = client(ProtocolVersion::RESP2)?;
                (client.get_multiplexed_async_connection_with_config(&config).await?, HashMap::new(), false)
            }
        };
        let losses = lost.subscribe();
        let node = Arc::new(Self { host, tracks, greeting, connection: Mutex::new(Some(connection)), lost });
        tokio::spawn(keep(Arc::downgrade(&node), losses, watchers));
        Ok(node)
    }

    /// Whether the server gave this value for `mode` or `role` as the connection was made.
    pub fn says(&self, field: &str, value: &str) -> bool {
        matches!(self.greeting.get(field), Some(Value::BulkString(said)) if said == value.as_bytes())
    }

    pub fn is_cluster(&self) -> bool {
        self.says("mode", "cluster")
    }

    pub fn is_open(&self) -> bool {
        self.lost.borrow().is_none()
    }

    /// Fails the requests under way with `why`, and wakes every source.
    pub fn close(&self, why: Fault) {
        lose(&self.lost, why);
    }

    /// Sends a request. A refusal is a value; a fault means that the connection is of no more use.
    pub async fn exchange<T, F>(&self, request: impl FnOnce(MultiplexedConnection) -> F) -> Result<T, Fault>
    where
        F: Future<Output = RedisResult<T>>,
    {
        let connection = lock(&self.connection).clone().ok_or_else(Fault::closed)?;
        tokio::select! {
            biased;
            reply = request(connection) => reply.map_err(Fault::from).inspect_err(|fault| self.close(fault.clone())),
            fault = loss(self.lost.subscribe()) => Err(fault),
        }
    }

    pub async fn send(&self, command: &Cmd) -> Result<Value, Fault> {
        self.exchange(|mut connection| async move { connection.send_packed_command(command).await }).await
    }

    /// Replies in the order of the commands, refusals among them.
    pub async fn send_all(&self, batch: &redis::Pipeline) -> Result<Vec<Value>, Fault> {
        self.exchange(|mut connection| async move { connection.send_packed_commands(batch, 0, batch.len()).await })
            .await
    }

    pub async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, Fault> {
        Ok(parse(self.send(command).await?)?)
    }
}

pub(super) fn parse<T: FromRedisValue>(reply: Value) -> RedisResult<T> {
    Ok(T::from_redis_value(reply.extract_error()?)?)
}

/// `None` where the user lacks the right, or the server the command.
pub(super) fn unless_refused<T>(reply: RedisResult<T>) -> RedisResult<Option<T>> {
    match reply {
        Err(error) if matches!(error.code(), Some("NOPERM" | "ERR")) => Ok(None),
        reply => reply.map(Some),
    }
}

fn push_handler(
    lost: watch::Sender<Option<Fault>>,
    watchers: Option<Arc<Watchers>>,
) -> impl Fn(PushInfo) -> Result<(), SendError> + Send + Sync {
    move |push| {
        match (push.kind, push.data.first(), &watchers) {
            (PushKind::Disconnection, ..) => lose(&lost, Fault::closed()),
            (PushKind::Invalidate, Some(Value::Array(keys)), Some(watchers)) => {
                for key in keys {
                    if let Value::BulkString(key) = key {
                        watchers.report_write(key);
                    }
                }
            }
            // A database was flushed, and the server forgot what it tracked.
            (PushKind::Invalidate, _, Some(watchers)) => watchers.interrupt(),
            _ => {}
        }
        Ok(())
    }
}

fn lose(lost: &watch::Sender<Option<Fault>>, why: Fault) {
    lost.send_modify(|fault| _ = fault.get_or_insert(why));
}

async fn loss(mut losses: watch::Receiver<Option<Fault>>) -> Fault {
    losses.wait_for(Option::is_some).await.ok().and_then(|fault| fault.clone()).unwrap_or_else(Fault::closed)
}

/// Pings until the connection is lost or nobody needs it, and then lets go of the socket.
async fn keep(node: Weak<Node>, losses: watch::Receiver<Option<Fault>>, watchers: Option<Arc<Watchers>>) {
    let pings = async {
        loop {
            sleep(PING_EVERY).await;
            let Some(node) = node.upgrade() else { return };
            if timeout(READ_TIMEOUT, node.send(&cmd("PING"))).await.is_err() {
                node.close(Fault::timed_out());
            }
        }
    };
    tokio::select! {
        () = pings => {}
        _ = loss(losses) => {}
    }
    if let Some(node) = node.upgrade() {
        lock(&node.connection).take();
    }
    if let Some(watchers) = watchers {
        watchers.interrupt();
    }
}

/// At most one connection to each host.
pub(super) struct Nodes {
    login: Login,
    watchers: Option<Arc<Watchers>>,
    by_host: Mutex<HashMap<Host, Attempt<Node>>>,
}

impl Nodes {
    pub fn new(login: Login, watchers: Option<Arc<Watchers>>) -> Self {
        Self { login, watchers, by_host: Mutex::default() }
    }

    /// The open connection to `host`, or else a new one, which all who ask meanwhile wait for.
    pub async fn get(&self, host: &Host) -> Result<Arc<Node>, Fault> {
        let open = || {
            let (host, login, watchers) = (host.clone(), self.login.clone(), self.watchers.clone());
            Attempt::start(async move { Node::open(host, &login, watchers).await })
        };
        let node = {
            let mut by_host = lock(&self.by_host);
            by_host.retain(|_, attempt| !attempt.is_spent(Node::is_open));
            by_host.entry(host.clone()).or_insert_with(open).connection()
        };
        node.await
    }
}
