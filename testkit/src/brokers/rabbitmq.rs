use anyhow::{Context, Result};
use async_trait::async_trait;
use futures::StreamExt;
use lapin::options::QueueDeclareOptions;
use lapin::{Channel, Connection};
use serde_json::{Value, json};

use super::{Address, Client, Consumer, Delivery, Message, WAIT};
use crate::{Worker, servers};

struct Session {
    connection: Connection,
    channel: Channel,
}

impl Session {
    async fn open(at: &Address) -> Result<Self> {
        let connection = Connection::connect(&at.endpoint, Default::default()).await?;
        Ok(Self { channel: connection.create_channel().await?, connection })
    }

    /// The channel goes first: the broker has then handled all that was sent on it.
    async fn close(self) -> Result<()> {
        self.channel.close(200, "done".into()).await?;
        Ok(self.connection.close(200, "done".into()).await?)
    }
}

pub(crate) async fn consumers(at: &Address) -> Result<u32> {
    let session = Session::open(at).await?;
    let passive = QueueDeclareOptions { passive: true, ..Default::default() };
    let queue = session.channel.queue_declare(at.name.as_str().into(), passive, Default::default()).await?;
    session.close().await?;
    Ok(queue.consumer_count())
}

pub(super) struct RabbitMq;

#[async_trait]
impl Client for RabbitMq {
    fn source(&self, at: &Address) -> Value {
        let management_url = servers::rabbitmq_management_url();
        json!({"type": "rabbitmq", "url": at.endpoint, "queue": at.name, "management_url": management_url})
    }

    async fn create(&self, at: &Address, _: u32) -> Result<()> {
        let session = Session::open(at).await?;
        session
            .channel
            .queue_declare(at.name.as_str().into(), QueueDeclareOptions::durable(), Default::default())
            .await?;
        session.close().await
    }

    async fn publish(&self, at: &Address, messages: &[Message]) -> Result<()> {
        let session = Session::open(at).await?;
        session.channel.confirm_select(Default::default()).await?;
        let mut confirms = Vec::new();
        for message in messages {
            let (queue, body) = (at.name.as_str().into(), message.body.as_bytes());
            let persistent = lapin::BasicProperties::default().with_delivery_mode(2);
            confirms.push(session.channel.basic_publish("".into(), queue, Default::default(), body, persistent).await?);
        }
        for confirm in confirms {
            anyhow::ensure!(confirm.await?.is_ack(), "the broker refused a message");
        }
        // RabbitMQ may lose the statistics of a channel that closes before it has reported them.
        tokio::spawn(async move {
            tokio::time::sleep(std::time::Duration::from_secs(12)).await;
            session.close().await
        });
        Ok(())
    }

    async fn consumer(&self, at: &Address, options: &Worker) -> Result<Box<dyn Consumer>> {
        let session = Session::open(at).await?;
        session.channel.basic_qos(options.prefetch, Default::default()).await?;
        let queue = at.name.as_str().into();
        let deliveries =
            session.channel.basic_consume(queue, "".into(), Default::default(), Default::default()).await?;
        Ok(Box::new(Subscription { session, deliveries }))
    }

    async fn delete(&self, at: &Address) -> Result<()> {
        let session = Session::open(at).await?;
        session.channel.queue_delete(at.name.as_str().into(), Default::default()).await?;
        session.close().await
    }
}

struct Subscription {
    session: Session,
    deliveries: lapin::Consumer,
}

#[async_trait]
impl Consumer for Subscription {
    async fn next(&mut self) -> Result<Option<Delivery>> {
        let Ok(next) = tokio::time::timeout(WAIT, self.deliveries.next()).await else { return Ok(None) };
        let delivery = next.context("the broker cancelled the consumer")??;
        Ok(Some(Delivery { receipt: delivery.delivery_tag.to_string(), body: String::from_utf8(delivery.data)? }))
    }

    async fn ack(&mut self, delivery: &Delivery) -> Result<()> {
        Ok(self.session.channel.basic_ack(delivery.receipt.parse()?, Default::default()).await?)
    }

    async fn cancel(&mut self) -> Result<()> {
        Ok(self.session.channel.basic_cancel(self.deliveries.tag(), Default::default()).await?)
    }

    async fn close(self: Box<Self>) -> Result<()> {
        self.session.close().await
    }
}
