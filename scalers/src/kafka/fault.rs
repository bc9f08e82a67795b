//! librdkafka's errors, in words that say what to do.

use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use crate::probe::Fault;

pub(super) const CHECK_HEALTH: &str = "If this lasts, check the health of the cluster";
const CHECK_ADDRESSES: &str =
    "Check `brokers` and `security.protocol`, and that the brokers are running at the addresses that they advertise";

/// `trouble` is why connections have been failing.
pub(super) fn explain(error: &KafkaError, trouble: Option<Fault>) -> Fault {
    match error.rdkafka_error_code() {
        Some(Code::TopicAuthorizationFailed) => Fault::new("access to a topic was denied", "Allow Describe on it"),
        Some(Code::GroupAuthorizationFailed) => Fault::new("access to the group was denied", "Allow Describe on it"),
        // Which of these an outage gives is a matter of timing, so they share one text.
        Some(
            Code::BrokerTransportFailure
            | Code::AllBrokersDown
            | Code::OperationTimedOut
            | Code::TimedOutQueue
            | Code::WaitingForCoordinator
            | Code::Authentication
            | Code::SSL,
        ) => trouble.unwrap_or_else(no_answer),
        _ => Fault::new(error.to_string(), CHECK_HEALTH),
    }
}

pub(super) fn no_answer() -> Fault {
    Fault::new("a broker does not answer", CHECK_ADDRESSES)
}

/// Why a connection failed, where that is more than silence. librdkafka's own text holds timings, so it is not quoted.
pub(super) fn diagnose(code: Option<Code>, reason: &str) -> Option<Fault> {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| reason.contains(phrase));
    let (cause, advice) = match code? {
        _ if says(&["certificate verify failed"]) => (
            "the broker's certificate is not trusted, or is for another name",
            "Check the host name, and set `ssl.ca.location` in `properties` to its authority",
        ),
        _ if says(&["alert certificate", "alert bad certificate", "alert unknown ca"]) => (
            "the broker wants a client certificate that it trusts",
            "Check `ssl.certificate.location` and `ssl.key.location` in `properties`",
        ),
        Code::Authentication if says(&["Unsupported SASL mechanism"]) => {
            ("the broker does not offer this SASL mechanism", "Check `sasl.mechanism` in `properties`")
        }
        Code::Authentication => {
            ("the login was refused", "Check the `sasl.*` settings in `properties`, or `oauth` or `msk_iam`")
        }
        Code::SSL => ("the TLS handshake failed", "Check `security.protocol` and `ssl.*` in `properties`"),
        Code::Resolve => ("a broker's name does not resolve", CHECK_ADDRESSES),
        _ => return None,
    };
    Some(Fault::new(cause, advice))
}
