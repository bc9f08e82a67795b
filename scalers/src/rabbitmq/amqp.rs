//! The count of ready messages, which a passive declare gives exactly and at once.

use lapin::{
    Channel, Connection, ConnectionProperties, ErrorKind,
    options::QueueDeclareOptions,
    protocol::{AMQPErrorKind, AMQPSoftError},
    types::FieldTable,
    uri::AMQPUri,
};

use crate::{READ_TIMEOUT, probe::Fault};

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

pub(super) struct Session {
    connection: Connection,
    channel: Option<Channel>,
}

impl Session {
    pub async fn open(mut uri: AMQPUri) -> Result<Self, Fault> {
        // The client connects on a thread of its own, which must not outlive the reading by much.
        uri.query.connection_timeout.get_or_insert(2 * READ_TIMEOUT.as_millis() as u64);
        let properties = ConnectionProperties::default().with_connection_name("tidegate".into());
        Ok(Self { connection: Connection::connect_uri(uri, properties).await?, channel: None })
    }

    pub async fn look_up(&mut self, queue: &str) -> Result<Presence, Fault> {
        // Every refusal closes the channel, though not the connection.
        let channel = match self.channel.take() {
            Some(channel) => channel,
            None => self.connection.create_channel().await?,
        };
        let passive = QueueDeclareOptions::default().passive();
        match channel.queue_declare(queue.into(), passive, FieldTable::default()).await {
            Ok(queue) => {
                self.channel = Some(channel);
                Ok(Presence::Present { ready: queue.message_count().into(), consumers: queue.consumer_count() })
            }
            Err(error) => match refusal(&error) {
                // A queue whose node is down is NOT_FOUND too, but its messages still exist.
                Some((AMQPSoftError::NOTFOUND, text)) if text.starts_with("NOT_FOUND - no queue") => {
                    Ok(Presence::Missing)
                }
                Some((AMQPSoftError::RESOURCELOCKED, _)) => Ok(Presence::Exclusive),
                _ => Err(error.into()),
            },
        }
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
