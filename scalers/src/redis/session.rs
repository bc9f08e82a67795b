//! A shared server, in the form of a connection that commands can be run on.

use std::{io, sync::Arc};

use futures::{FutureExt, future::try_join_all};
use redis::{Cmd, Pipeline, RedisError, RedisFuture, RedisResult, Value, aio::ConnectionLike};

use super::{node::Node, server::Server};
use crate::probe::Fault;

/// It lasts for one reading.
pub(super) struct Session<'a> {
    server: &'a Server,
    pub entry: Arc<Node>,
    /// In a cluster, commands without a key go to the node that holds this one.
    home: &'a str,
    /// Why the connection failed. A `RedisError` has no room for it.
    fault: Option<Fault>,
}

impl<'a> Session<'a> {
    pub async fn new(server: &'a Server, home: &'a str) -> Result<Self, Fault> {
        let entry = server.entry().await.map_err(|fault| fault.with_scheme_advice(&server.endpoint.login))?;
        Ok(Self { server, entry, home, fault: None })
    }

    /// The outcome of this session's commands, with the true cause of a failure.
    pub fn explain<T>(&self, outcome: RedisResult<T>) -> Result<T, Fault> {
        let fault = |error: RedisError| self.fault.clone().unwrap_or_else(|| error.into());
        outcome.map_err(|error| fault(error).with_scheme_advice(&self.server.endpoint.login))
    }

    fn fail(&mut self, fault: Fault) -> RedisError {
        self.fault = Some(fault);
        io::Error::from(io::ErrorKind::NotConnected).into()
    }

    async fn send(&self, command: &Cmd) -> Result<Value, Fault> {
        if self.entry.is_cluster() {
            self.server.cluster.send(&self.server.nodes, &self.entry, self.home, command).boxed().await
        } else {
            self.entry.send(command).await
        }
    }

    async fn send_all(&self, batch: &Pipeline, offset: usize, count: usize) -> Result<Vec<Value>, Fault> {
        if self.entry.is_cluster() {
            // Each command finds its own node, so there can be no transaction.
            let replies = try_join_all(batch.cmd_iter().map(|command| self.send(command)).collect::<Vec<_>>()).await?;
            return Ok(if batch.is_transaction() { vec![Value::Array(replies)] } else { replies });
        }
        // An aborted transaction is an error of the request, and must not close the connection that others use.
        let reply = self.entry.exchange(|mut connection| async move {
            match connection.send_packed_commands(batch, offset, count).await {
                Err(error) if error.code().is_some() => Ok(Err(error)),
                reply => reply.map(Ok),
            }
        });
        Ok(reply.await??)
    }
}

impl ConnectionLike for Session<'_> {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        Box::pin(async move { self.send(command).await.map_err(|fault| self.fail(fault)) })
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        batch: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        Box::pin(async move {
            if batch.is_empty() {
                return Ok(Vec::new());
            }
            self.send_all(batch, offset, count).await.map_err(|fault| self.fail(fault))
        })
    }

    fn get_db(&self) -> i64 {
        self.server.endpoint.login.database
    }
}
