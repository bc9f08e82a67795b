//! What the SDK's errors mean. Only a code is ever quoted: a message can hold a signature or a request id.

use std::error::Error;

use aws_sdk_sqs::error::{ProvideErrorMetadata, SdkError};

use crate::probe::{Fault, causes};

pub(super) const CHECK_ENDPOINT: &str = "Check `queue_url` and `endpoint`";

pub(super) fn throttled() -> Fault {
    Fault::new("requests are being throttled", "They are now made less often; if this lasts, set a longer `poll`")
}

/// `grant` is the advice when the request is not allowed.
pub(super) fn of<E: Error + ProvideErrorMetadata + 'static>(error: &SdkError<E>, grant: &'static str) -> Fault {
    let says = |words| causes(error).any(|cause| cause.to_string().contains(words));
    let Some(response) = error.raw_response() else {
        return if says("AccessDenied") {
            Fault::new(
                "STS refused the role",
                "Check `role_arn`, `external_id`, the role's trust policy, and that the caller may sts:AssumeRole",
            )
        } else if says("credential") || says("identity") {
            Fault::new(
                "no AWS credentials could be loaded",
                "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or provide a profile or a role; \
                 to assume a role, they must be valid and STS reachable",
            )
        } else {
            Fault::transport(error)
        };
    };
    let status = response.status().as_u16();
    let code = error.code().filter(|code| code.len() <= 100);
    if status == 429 || code.is_some_and(|code| code.contains("Throttl") || code == "RequestLimitExceeded") {
        return throttled();
    }
    if says("length limit exceeded") {
        return Fault::new("the reply is larger than 1 MiB", CHECK_ENDPOINT);
    }
    let Some(code) = code else {
        return Fault::new(format!("it answered HTTP {status} with no AWS reply"), CHECK_ENDPOINT);
    };
    if code.contains("NonExistentQueue") || code.contains("QueueDoesNotExist") {
        return Fault::new("the queue does not exist", "Create it, or correct `queue_url` and `region`");
    }
    let advice = match status {
        _ if code.contains("AccessDenied") => grant,
        _ if code.contains("ExpiredToken") => "Renew the AWS credentials",
        _ if matches!(status, 401 | 403)
            || ["Signature", "Token", "Security"].iter().any(|word| code.contains(word)) =>
        {
            "Check the AWS credentials, `region` and this machine's clock"
        }
        500.. => "The fault is the service's; reading goes on",
        _ => CHECK_ENDPOINT,
    };
    Fault::new(format!("it answered {code}"), advice)
}
