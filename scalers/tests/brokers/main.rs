//! Every scaler against its real server. `tests/servers start` runs them.

mod conformance;
mod http;
mod kafka;
mod rabbitmq;
mod redis;
mod settings;
mod sqs;
mod support;
