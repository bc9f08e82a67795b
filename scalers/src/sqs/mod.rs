//! Amazon SQS, and servers that speak its API.

use aws_config::{
    BehaviorVersion, Region, environment::EnvironmentVariableRegionProvider, identity::IdentityCache,
    meta::region::RegionProviderChain, profile::ProfileFileRegionProvider, retry::RetryConfig,
};
use aws_sdk_sqs::{
    Client,
    error::{ProvideErrorMetadata, SdkError},
    operation::get_queue_attributes::GetQueueAttributesError,
    types::QueueAttributeName::{
        ApproximateNumberOfMessages as Visible, ApproximateNumberOfMessagesDelayed as Delayed,
        ApproximateNumberOfMessagesNotVisible as InFlight,
    },
};
use tokio::time::Instant;
use url::Url;

use crate::{
    InvalidSource, READ_TIMEOUT, Reading, address, async_trait,
    error::named,
    probe::{Fault, Probe, causes},
};

/// An SQS queue. Credentials come from the standard AWS chain.
#[derive(Clone, Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SqsConfig {
    /// The queue's URL, such as `https://sqs.eu-west-1.amazonaws.com/123456789012/emails`.
    pub queue_url: String,
    /// The region to sign for. Default: the one in `queue_url`, else the AWS environment's, else `us-east-1`.
    pub region: Option<String>,
    /// Where to send requests. Default: the scheme, host and port of `queue_url`.
    pub endpoint: Option<String>,
}

impl SqsConfig {
    pub(crate) fn probe(&self) -> Result<impl Probe + use<>, InvalidSource> {
        let queue_url = address::parse_http("queue_url", &self.queue_url)?;
        if queue_url.path() == "/" {
            let problem = "`queue_url` must end in the account and the queue's name: /123456789012/emails";
            return Err(InvalidSource::new("queue_url", problem));
        }
        let endpoint = match &self.endpoint {
            Some(endpoint) => address::parse_http("endpoint", endpoint)?,
            None => address::parse_http("queue_url", &queue_url.origin().ascii_serialization())?,
        };
        let region = self.region.as_deref().or_else(|| region_in(queue_url.host_str()?));
        let region = region.map(|region| named("region", region)).transpose()?.map(Region::new);
        Ok(SqsProbe { queue_url, endpoint, region, client: None })
    }
}

fn region_in(host: &str) -> Option<&str> {
    let labels: Vec<_> = host.split('.').collect();
    let region = match labels[..] {
        ["queue", "amazonaws", "com"] => "us-east-1",
        [region, "queue", "amazonaws", ..] | ["sqs" | "sqs-fips", region, _, ..] | [_, "sqs", region, "vpce", ..] => {
            region
        }
        _ => return None,
    };
    // `sqs.example.com` names no region.
    (region.contains('-') && region.ends_with(|last: char| last.is_ascii_digit())).then_some(region)
}

struct SqsProbe {
    queue_url: Url,
    endpoint: Url,
    region: Option<Region>,
    /// Kept through failures: it pools its own connections, and caches credentials.
    client: Option<Client>,
}

impl SqsProbe {
    async fn new_client(&self) -> Client {
        let region = RegionProviderChain::first_try(self.region.clone())
            .or_else(EnvironmentVariableRegionProvider::new())
            .or_else(ProfileFileRegionProvider::new())
            .or_else("us-east-1");
        // Give up on credentials before the reading does, so that the error names them.
        let credentials = IdentityCache::lazy().load_timeout(READ_TIMEOUT * 4 / 5).build();
        let shared = aws_config::defaults(BehaviorVersion::latest()).region(region).identity_cache(credentials);
        // The endpoint is for SQS alone: a role is still assumed at STS. The next poll is the retry.
        let config = aws_sdk_sqs::config::Builder::from(&shared.load().await)
            .endpoint_url(self.endpoint.as_str().trim_end_matches('/'))
            .retry_config(RetryConfig::disabled());
        Client::from_conf(config.build())
    }
}

#[async_trait]
impl Probe for SqsProbe {
    fn place(&self) -> String {
        format!("SQS at {}", address::host_and_port(&self.endpoint))
    }

    async fn probe(&mut self, _deadline: Instant) -> Result<Reading, Fault> {
        let client = match &self.client {
            Some(client) => client,
            None => self.client.insert(self.new_client().await),
        };
        let request = client.get_queue_attributes().queue_url(self.queue_url.as_str());
        let reply = request.set_attribute_names(Some(vec![Visible, InFlight, Delayed])).send().await.map_err(fault)?;
        let count = |name| reply.attributes()?.get(&name)?.parse().ok();
        Ok(Reading {
            waiting: count(Visible).ok_or_else(|| Fault::new("the reply has no message count", CHECK_ENDPOINT))?,
            in_flight: count(InFlight),
            delayed: count(Delayed),
            ..Reading::default()
        })
    }
}

const CHECK_ENDPOINT: &str = "Check `queue_url` and `endpoint`";

/// Only the code of a service error is quoted: its message can hold a signature or a request id.
fn fault(error: SdkError<GetQueueAttributesError>) -> Fault {
    let Some(response) = error.raw_response() else {
        let mut texts = causes(&error).map(ToString::to_string);
        if texts.any(|text| text.contains("credential") || text.contains("identity")) {
            return Fault::new(
                "no AWS credentials could be loaded",
                "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or provide a profile or a role",
            );
        }
        return Fault::transport(&error);
    };
    let Some(code) = error.code() else {
        return Fault::new(
            format!("it answered HTTP {} with no SQS reply", response.status().as_u16()),
            CHECK_ENDPOINT,
        );
    };
    if code.contains("NonExistentQueue") || code.contains("QueueDoesNotExist") {
        return Fault::new("the queue does not exist", "Create it, or correct `queue_url` and `region`");
    }
    let advice = match response.status().as_u16() {
        _ if code.contains("AccessDenied") => "Allow sqs:GetQueueAttributes on the queue",
        _ if code.contains("Throttl") => "Set a longer `poll`",
        401 | 403 => "Check the AWS credentials, `region` and this machine's clock",
        500.. => "The fault is the service's; reading goes on",
        _ => CHECK_ENDPOINT,
    };
    Fault::new(format!("it answered {code}"), advice)
}

#[cfg(test)]
mod tests {
    use super::region_in;

    #[test]
    fn the_region_is_found_in_every_form_of_queue_url() {
        for (host, region) in [
            ("sqs.eu-west-1.amazonaws.com", Some("eu-west-1")),
            ("sqs.cn-north-1.amazonaws.com.cn", Some("cn-north-1")),
            ("sqs-fips.us-east-2.amazonaws.com", Some("us-east-2")),
            ("sqs.ap-south-1.api.aws", Some("ap-south-1")),
            ("eu-west-2.queue.amazonaws.com", Some("eu-west-2")),
            ("queue.amazonaws.com", Some("us-east-1")),
            ("vpce-0a1b.sqs.us-west-2.vpce.amazonaws.com", Some("us-west-2")),
            ("sqs.example.com", None),
            ("127.0.0.1", None),
        ] {
            assert_eq!(region_in(host), region, "{host}");
        }
    }
}
