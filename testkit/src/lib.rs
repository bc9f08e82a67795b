//! Fixtures for tests against real brokers and a real Docker engine.
//!
//! `tests/servers start` runs the brokers. Every fixture has a name of its own and cleans up when
//! it is dropped, so tests can run in parallel. Fixtures panic when they fail.

mod brokers;
mod compose;
mod daemon;
pub mod docker;
pub mod kubernetes;
mod ledger;
mod proxy;
mod queue;
mod redis_server;
pub mod servers;
mod shell;
pub mod swarm;
mod wait;
pub mod worker;

pub use brokers::Broker;
pub use compose::{Compose, Project};
pub use daemon::{Daemon, Tidegate};
pub use ledger::{Entry, Ledger, Step};
pub use proxy::Proxy;
pub use queue::{Held, Queue};
pub use redis_server::RedisServer;
pub use shell::{Outcome, binary, output, run};
pub use wait::{PATIENCE, eventually, eventually_eq, throughout};
pub use worker::Worker;

/// A name that no other test uses, valid for a queue, a topic, a pool or a Compose project.
pub fn unique(prefix: &str) -> String {
    format!("{prefix}-{:010x}", rand::random::<u64>() >> 24)
}
