//! Job frameworks. Each test has a Redis of its own, since some of their keys are shared by all queues.

mod layouts;
mod long;
mod real;

use std::time::{SystemTime, UNIX_EPOCH};

use redis::{Client, FromRedisValue, InfoDict, ToRedisArgs, aio::MultiplexedConnection, cmd};
use serde_json::{Value, json};
use testkit::RedisServer;
use tidegate_scalers::Reading;

use crate::support::{Reader, with};

const DAY: u64 = 86_400;

struct Store {
    server: RedisServer,
    connection: MultiplexedConnection,
}

impl Store {
    async fn new() -> Self {
        let server = RedisServer::new().await;
        let mut connection = Client::open(server.url()).unwrap().get_multiplexed_async_connection().await.unwrap();
        connection.set_response_timeout(testkit::PATIENCE);
        let store = Self { server, connection };
        store.write("CONFIG", ("SET", "appendonly", "no")).await;
        store
    }

    async fn ask<T: FromRedisValue>(&self, command: &str, args: impl ToRedisArgs) -> T {
        cmd(command).arg(args).query_async(&mut self.connection.clone()).await.unwrap()
    }

    async fn write(&self, command: &str, args: impl ToRedisArgs) {
        self.ask::<redis::Value>(command, args).await;
    }

    /// Runs a Lua statement for each `i` from 1 to `count`.
    async fn repeat(&self, count: u64, statement: &str) {
        self.write("EVAL", (format!("for i = 1, {count} do {statement} end"), 0)).await;
    }

    async fn statistic(&self, name: &str) -> u64 {
        self.ask::<InfoDict>("INFO", "default").await.get(name).unwrap()
    }

    /// A reader of the queue "jobs".
    fn reader(&self, framework: &str, more: Value) -> Reader {
        let source = json!({"type": "redis", "url": self.server.url(), "framework": framework, "queue": "jobs"});
        Reader::new(with(source, more))
    }
}

/// Waiting, in flight and delayed.
fn counts(reading: Reading) -> (u64, Option<u64>, u64) {
    (reading.waiting, reading.in_flight, reading.delayed.expect("a count of delayed jobs"))
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

#[track_caller]
fn assert_about(found: Option<std::time::Duration>, seconds: u64) {
    let found = found.expect("a time").as_secs();
    assert!(found.abs_diff(seconds) <= testkit::PATIENCE.as_secs(), "{found} s is not about {seconds} s");
}

/// A Celery message, with an ETA so many seconds from now.
fn task(delay: Option<i64>) -> Value {
    let eta = delay.map(|delay| jiff::Timestamp::from_second(now().cast_signed() + delay).unwrap().to_string());
    json!({"body": "", "headers": {"eta": eta}})
}
