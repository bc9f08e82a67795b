//! Amazon SQS, and servers that speak its API.

mod account;
mod cloudwatch;
mod fault;

use std::{sync::Arc, time::Duration};

use aws_sdk_sqs::types::QueueAttributeName::{
    ApproximateNumberOfMessages as Visible, ApproximateNumberOfMessagesDelayed as Delayed,
    ApproximateNumberOfMessagesNotVisible as InFlight,
};
use tokio::time::Instant;
use url::Url;

use self::{
    account::{Access, Account, Role},
    cloudwatch::Metrics,
};
use crate::{
    InvalidSource, Reading, Secret, address, async_trait,
    error::named,
    probe::{Fault, Probe},
};

/// While SQS throttles, the pause between requests doubles from the first of these to the second.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(16);

/// The counts are approximate, and one reply can miss most of a backlog, which would pass for work done. A count that
/// has halved is believed once this many further requests agree.
const SECOND_LOOKS: u32 = 2;
/// Fewer messages than this come and go too often to pay for further requests.
const FEW: u64 = 5;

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
    /// A role to assume with the credentials of the chain, such as `arn:aws:iam::123456789012:role/tidegate`.
    pub role_arn: Option<String>,
    /// The external id that the role's trust policy asks for.
    pub external_id: Option<Secret>,
    /// Whether to ask CloudWatch for the arrival rate and the oldest age. Default: where it is allowed.
    /// With `true`, a refusal brings a warning.
    pub cloudwatch: Option<bool>,
}

impl SqsConfig {
    pub(crate) fn probe(&self) -> Result<impl Probe + use<>, InvalidSource> {
        let queue_url = address::parse_http("queue_url", &self.queue_url)?;
        let Some(name) = queue_url.path().split('/').rfind(|part| !part.is_empty()) else {
            let problem = "`queue_url` must end in the account and the queue's name: /123456789012/emails";
            return Err(InvalidSource::new("queue_url", problem));
        };
        let endpoint = match &self.endpoint {
            Some(endpoint) => address::parse_http("endpoint", endpoint)?,
            None => address::parse_http("queue_url", &queue_url.origin().ascii_serialization())?,
        };
        let region = self.region.as_deref().or_else(|| region_in(queue_url.host_str()?));
        let region = region.map(|region| named("region", region)).transpose()?;
        let account = Account::shared(Access { endpoint, region, role: self.role()? });
        let metrics = (self.cloudwatch != Some(false))
            .then(|| Metrics::new(account.clone(), name.to_owned(), self.cloudwatch == Some(true)));
        Ok(SqsProbe { is_fifo: name.ends_with(".fifo"), queue_url, account, metrics, throttled: None, last_total: 0 })
    }

    fn role(&self) -> Result<Option<Role>, InvalidSource> {
        match &self.role_arn {
            Some(arn) if arn.starts_with("arn:") && arn.contains(":role/") => {
                Ok(Some(Role { arn: arn.clone(), external_id: self.external_id.clone() }))
            }
            Some(_) => {
                Err(InvalidSource::new("role_arn", "`role_arn` must have the form arn:aws:iam::123456789012:role/name"))
            }
            None if self.external_id.is_some() => {
                Err(InvalidSource::new("external_id", "`external_id` goes with `role_arn`"))
            }
            None => Ok(None),
        }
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
    is_fifo: bool,
    account: Arc<Account>,
    metrics: Option<Metrics>,
    /// When the last request was throttled, and the pause that follows.
    throttled: Option<(Instant, Duration)>,
    last_total: u64,
}

impl SqsProbe {
    async fn counts(&mut self) -> Result<Reading, Fault> {
        if self.throttled.is_some_and(|(since, pause)| since.elapsed() < pause) {
            return Err(fault::throttled());
        }
        let request = self.account.clients().await.sqs.get_queue_attributes().queue_url(self.queue_url.as_str());
        let request = request.set_attribute_names(Some(vec![Visible, InFlight, Delayed]));
        let reply = {
            let _turn = self.account.sqs_turns.acquire().await;
            request.send().await
        };
        let reply = reply.map_err(|error| fault::of(&error, "Allow sqs:GetQueueAttributes on the queue"));
        let pause = self.throttled.map_or(FIRST_PAUSE, |(_, pause)| LONGEST_PAUSE.min(2 * pause));
        self.throttled =
            reply.as_ref().is_err_and(|fault| *fault == fault::throttled()).then(|| (Instant::now(), pause));

        let reply = reply?;
        let count = |name| reply.attributes()?.get(&name)?.parse().ok();
        let uncounted = || Fault::new("the reply has no message count", fault::CHECK_ENDPOINT);
        Ok(Reading {
            waiting: count(Visible).ok_or_else(uncounted)?,
            in_flight: count(InFlight),
            delayed: count(Delayed),
            grouped: self.is_fifo,
            ..Reading::default()
        })
    }
}

fn total(reading: &Reading) -> u64 {
    reading.waiting.saturating_add(reading.in_flight.unwrap_or(0))
}

#[async_trait]
impl Probe for SqsProbe {
    fn place(&self) -> String {
        format!("SQS at {}", address::host_and_port(&self.account.access.endpoint))
    }

    async fn probe(&mut self, deadline: Instant) -> Result<Reading, Fault> {
        let mut reading = self.counts().await?;
        for _ in 0..SECOND_LOOKS {
            if self.last_total >= FEW && total(&reading) < self.last_total / 2 {
                reading = self.counts().await?;
            }
        }
        self.last_total = total(&reading);
        if let Some(metrics) = &mut self.metrics {
            metrics.add_to(&mut reading, deadline).await;
        }
        Ok(reading)
    }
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
