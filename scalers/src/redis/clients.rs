//! The clients that are blocked, waiting for a job.

use std::{
    net::SocketAddr,
    time::{Duration, Instant},
};

use redis::{RedisResult, aio::MultiplexedConnection, cmd};

use crate::{Activity, Consumer};

/// Each refusal is logged by the server, but a right that is granted later should not need a restart.
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(600);

pub(super) const LIST_WAITS: &[&str] = &["blpop", "brpop", "blmpop", "blmove", "brpoplpush"];
pub(super) const STREAM_WAITS: &[&str] = &["xreadgroup"];

#[derive(Default)]
pub(super) struct Clients {
    refused_at: Option<Instant>,
}

impl Clients {
    /// Those blocked in one of `commands` in this database. Redis does not say on which key.
    pub async fn blocked(
        &mut self,
        connection: &mut MultiplexedConnection,
        database: i64,
        commands: &[&str],
    ) -> RedisResult<Vec<Consumer>> {
        if self.refused_at.is_some_and(|at| at.elapsed() < ASK_AGAIN_AFTER) {
            return Ok(Vec::new());
        }
        match cmd("CLIENT").arg("LIST").arg("TYPE").arg("normal").query_async::<String>(connection).await {
            Ok(list) => Ok(list.lines().filter_map(|line| waiting(line, database, commands)).collect()),
            // The user lacks the right, or the host has removed the command.
            Err(error) if matches!(error.code(), Some("NOPERM" | "ERR")) => {
                self.refused_at = Some(Instant::now());
                Ok(Vec::new())
            }
            Err(error) => Err(error),
        }
    }
}

/// Reads a line of `key=value` words. Redis allows no space in a client's name.
fn waiting(line: &str, database: i64, commands: &[&str]) -> Option<Consumer> {
    let field = |key: &str| line.split(' ').find_map(|word| word.strip_prefix(key)?.strip_prefix('='));
    let waits =
        field("flags")?.contains('b') && field("db")?.parse() == Ok(database) && commands.contains(&field("cmd")?);
    let address = field("addr")?.parse::<SocketAddr>().ok();
    waits.then(|| Consumer {
        address: address.map(|address| SocketAddr::new(address.ip().to_canonical(), address.port())),
        name: field("name").filter(|name| !name.is_empty()).map(str::to_owned),
        activity: Activity::Waiting,
        takes: None,
    })
}
