//! Where the brokers are. The defaults are those of `tests/servers`; a variable overrides each.

use std::net::TcpListener;
use std::sync::atomic::{AtomicU32, Ordering};

/// Keeps the AWS SDK away from real credentials and from the instance metadata address.
pub const AWS_ENV: [(&str, &str); 3] =
    [("AWS_ACCESS_KEY_ID", "test"), ("AWS_SECRET_ACCESS_KEY", "test"), ("AWS_EC2_METADATA_DISABLED", "true")];

pub(crate) const REDIS_VARIABLE: &str = "TEST_REDIS_URL";

/// The Redis URL, or `TEST_REDIS_URL`.
pub fn redis_url() -> String {
    setting(REDIS_VARIABLE, "redis://127.0.0.1:26390")
}

/// The AMQP URL, with its login, or `TEST_RABBITMQ_URL`.
pub fn rabbitmq_url() -> String {
    setting("TEST_RABBITMQ_URL", "amqp://guest:guest@127.0.0.1:26391")
}

/// The management API's URL, or `TEST_RABBITMQ_MANAGEMENT_URL`.
pub fn rabbitmq_management_url() -> String {
    setting("TEST_RABBITMQ_MANAGEMENT_URL", "http://127.0.0.1:26392")
}

/// Kafka's `host:port`, or `TEST_KAFKA_BROKERS`.
pub fn kafka_brokers() -> String {
    setting("TEST_KAFKA_BROKERS", "127.0.0.1:26393")
}

/// The SQS emulator's URL, or `TEST_SQS_ENDPOINT`.
pub fn sqs_endpoint() -> String {
    setting("TEST_SQS_ENDPOINT", "http://127.0.0.1:26394")
}

/// Panics unless this process has [`AWS_ENV`]. Call it before the AWS SDK runs inside a test.
pub fn require_aws_env() {
    for (name, value) in AWS_ENV {
        assert!(
            std::env::var(name).is_ok_and(|found| found == value),
            "SQS tests need {name}={value}; run `eval \"$(tests/servers env)\"` first"
        );
    }
}

/// A loopback port on which nothing listens, and which this process has not handed out before.
///
/// It lies below the range that the kernel assigns, so no other socket gets it by chance.
pub fn free_port() -> u16 {
    static HANDED_OUT: AtomicU32 = AtomicU32::new(0);
    loop {
        let offset = std::process::id().wrapping_mul(257).wrapping_add(HANDED_OUT.fetch_add(1, Ordering::Relaxed));
        let port = 27_000 + (offset % 5_000) as u16;
        if TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return port;
        }
    }
}

/// A client for plain HTTP on loopback. It needs no certificates, which the worker's image lacks.
pub fn http_client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(crate::PATIENCE).build().expect("an HTTP client")
}

fn setting(variable: &str, default: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| default.to_owned())
}
