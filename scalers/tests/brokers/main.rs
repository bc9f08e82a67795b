//! Every scaler against its real server. `tests/servers start` runs them.

mod canned;
mod conformance;
mod frameworks;
mod http;
mod kafka;
mod own_server;
mod postgres;
mod rabbitmq;
mod rabbitmq_versions;
mod redis;
mod settings;
mod sqs;
mod support;
