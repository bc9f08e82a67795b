//! A connection on which the server reports writes to the keys that were read.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use redis::{
    AsyncConnectionConfig, Client, ProtocolVersion, PushInfo, PushKind, RedisResult, aio::MultiplexedConnection,
};

pub(super) struct Link {
    pub connection: MultiplexedConnection,
    /// `None` where the server will not track keys.
    written: Option<Arc<AtomicBool>>,
    was_read: bool,
}

impl Link {
    pub async fn open(client: &Client) -> RedisResult<Self> {
        // The reading's own limit applies; the client's half second would fail a busy server.
        let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        match Self::open_tracking(client, config.clone()).await {
            // Redis before 6, a proxy, or a user without the right.
            Err(error) if !error.is_io_error() => {
                let connection = client.get_multiplexed_async_connection_with_config(&config).await?;
                Ok(Self { connection, written: None, was_read: false })
            }
            outcome => outcome,
        }
    }

    async fn open_tracking(client: &Client, config: AsyncConnectionConfig) -> RedisResult<Self> {
        let written = Arc::new(AtomicBool::new(false));
        let flag = written.clone();
        let config = config.set_push_sender(move |push: PushInfo| {
            flag.fetch_or(push.kind == PushKind::Invalidate, Ordering::Relaxed);
            Ok::<(), redis::aio::SendError>(())
        });
        let info = client.get_connection_info().clone();
        let settings = info.redis_settings().clone().set_protocol(ProtocolVersion::RESP3);
        let client = Client::open(info.set_redis_settings(settings))?;
        let mut connection = client.get_multiplexed_async_connection_with_config(&config).await?;
        redis::cmd("CLIENT").arg("TRACKING").arg("ON").exec_async(&mut connection).await?;
        Ok(Self { connection, written: Some(written), was_read: false })
    }

    /// Whether a key was written to between the last two reads. A job that a blocked worker took at once counts.
    pub fn take_written(&mut self) -> Option<bool> {
        let was_read = std::mem::replace(&mut self.was_read, true);
        self.written.as_ref().map(|written| written.swap(false, Ordering::Relaxed)).filter(|_| was_read)
    }
}
