//! The clients that are blocked, waiting for a job.

use std::{
    net::SocketAddr,
    time::{Duration, Instant},
};

use redis::{RedisResult, aio::ConnectionLike, cmd};

use super::{node::unless_refused, session::Session};
use crate::{Activity, Consumer};

/// Each refusal is logged by the server, but a right that is granted later should not need a restart.
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(600);
/// The list cannot be paged. One of this size, about 2,500 clients, holds the server up for milliseconds.
const MOST_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Clients {
    gave_up_at: Option<Instant>,
}

impl Clients {
    /// Those blocked in one of `commands` in this database. Redis does not say on which key.
    pub async fn blocked(&mut self, connection: &mut Session<'_>, commands: &[&str]) -> RedisResult<Vec<Consumer>> {
        if self.gave_up_at.is_some_and(|at| at.elapsed() < ASK_AGAIN_AFTER) {
            return Ok(Vec::new());
        }
        let list = cmd("CLIENT").arg("LIST").arg("TYPE").arg("normal").query_async::<String>(connection).await;
        let list = unless_refused(list)?;
        if list.as_ref().is_none_or(|list| list.len() > MOST_BYTES) {
            self.gave_up_at = Some(Instant::now());
        }
        Ok(list.unwrap_or_default().lines().filter_map(|line| waiting(line, connection.get_db(), commands)).collect())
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
