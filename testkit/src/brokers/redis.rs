use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use redis::aio::MultiplexedConnection;
use redis::streams::{StreamAutoClaimOptions, StreamAutoClaimReply, StreamId, StreamReadOptions, StreamReadReply};
use redis::{AsyncCommands, AsyncConnectionConfig};
use serde_json::{Value, json};

use super::{Address, Client, Consumer, Delivery, Message, WAIT};
use crate::{PATIENCE, Worker, worker};

pub(crate) async fn connect(url: &str) -> Result<MultiplexedConnection> {
    let config =
        AsyncConnectionConfig::new().set_connection_timeout(Some(PATIENCE)).set_response_timeout(Some(PATIENCE));
    Ok(redis::Client::open(url)?.get_multiplexed_async_connection_with_config(&config).await?)
}

pub(crate) async fn delete_key(url: &str, key: &str) -> Result<()> {
    Ok(connect(url).await?.del(key).await?)
}

pub(super) struct List;

#[async_trait]
impl Client for List {
    fn source(&self, at: &Address) -> Value {
        json!({"type": "redis", "url": at.endpoint, "list": at.name})
    }

    /// An empty list is no key at all, so this only proves that the server is there.
    async fn create(&self, at: &Address, _: u32) -> Result<()> {
        self.delete(at).await
    }

    async fn publish(&self, at: &Address, messages: &[Message]) -> Result<()> {
        let bodies: Vec<_> = messages.iter().map(|message| &message.body).collect();
        Ok(connect(&at.endpoint).await?.lpush(&at.name, bodies).await?)
    }

    async fn consumer(&self, at: &Address, _: &Worker) -> Result<Box<dyn Consumer>> {
        Ok(Box::new(ListConsumer { redis: connect(&at.endpoint).await?, key: at.name.clone() }))
    }

    async fn delete(&self, at: &Address) -> Result<()> {
        delete_key(&at.endpoint, &at.name).await
    }
}

struct ListConsumer {
    redis: MultiplexedConnection,
    key: String,
}

#[async_trait]
impl Consumer for ListConsumer {
    async fn next(&mut self) -> Result<Option<Delivery>> {
        let popped: Option<(String, String)> = self.redis.brpop(&self.key, WAIT.as_secs_f64()).await?;
        Ok(popped.map(|(_, body)| Delivery { body, receipt: String::new() }))
    }

    /// A popped item is already gone.
    async fn ack(&mut self, _: &Delivery) -> Result<()> {
        Ok(())
    }
}

pub(super) struct Stream;

#[async_trait]
impl Client for Stream {
    fn source(&self, at: &Address) -> Value {
        json!({"type": "redis", "url": at.endpoint, "stream": at.name, "group": at.name})
    }

    async fn create(&self, at: &Address, _: u32) -> Result<()> {
        Ok(connect(&at.endpoint).await?.xgroup_create_mkstream(&at.name, &at.name, "0").await?)
    }

    async fn publish(&self, at: &Address, messages: &[Message]) -> Result<()> {
        let mut batch = redis::pipe();
        for message in messages {
            batch.xadd(&at.name, "*", &[("job", &message.body)]);
        }
        Ok(batch.atomic().exec_async(&mut connect(&at.endpoint).await?).await?)
    }

    async fn consumer(&self, at: &Address, behaviour: &Worker) -> Result<Box<dyn Consumer>> {
        let options =
            StreamReadOptions::default().group(&at.name, worker::name()).count(1).block(WAIT.as_millis() as usize);
        let (redis, reclaim_after) = (connect(&at.endpoint).await?, behaviour.reclaim_after);
        Ok(Box::new(StreamConsumer { redis, key: at.name.clone(), options, reclaim_after }))
    }

    async fn delete(&self, at: &Address) -> Result<()> {
        delete_key(&at.endpoint, &at.name).await
    }
}

struct StreamConsumer {
    redis: MultiplexedConnection,
    key: String,
    options: StreamReadOptions,
    reclaim_after: Option<Duration>,
}

impl StreamConsumer {
    async fn reclaim(&mut self) -> Result<Option<StreamId>> {
        let Some(idle) = self.reclaim_after else { return Ok(None) };
        let (key, one) = (&self.key, StreamAutoClaimOptions::default().count(1));
        let mut reply: StreamAutoClaimReply =
            self.redis.xautoclaim_options(key, key, worker::name(), idle.as_millis() as u64, "0", one).await?;
        Ok(reply.claimed.pop())
    }
}

#[async_trait]
impl Consumer for StreamConsumer {
    async fn next(&mut self) -> Result<Option<Delivery>> {
        let reply: Option<StreamReadReply> = self.redis.xread_options(&[&self.key], &[">"], &self.options).await?;
        let entry = reply.into_iter().flat_map(|reply| reply.keys).flat_map(|stream| stream.ids).next();
        let entry = if entry.is_some() { entry } else { self.reclaim().await? };
        Ok(entry.map(|entry| Delivery { body: entry.get("job").unwrap_or_default(), receipt: entry.id }))
    }

    async fn ack(&mut self, delivery: &Delivery) -> Result<()> {
        Ok(self.redis.xack(&self.key, &self.key, &[&delivery.receipt]).await?)
    }
}
