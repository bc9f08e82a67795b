//! The clients, connections and cached credentials of all sources that reach SQS in the same way.

use std::{sync::Arc, time::Duration};

use aws_config::{
    BehaviorVersion, Region, environment::EnvironmentVariableRegionProvider, identity::IdentityCache,
    meta::region::RegionProviderChain, profile::ProfileFileRegionProvider, retry::RetryConfig, sts::AssumeRoleProvider,
};
use aws_sdk_sqs::{
    config::{
        ConfigBag, Intercept, RuntimeComponents, SharedCredentialsProvider,
        interceptors::BeforeDeserializationInterceptorContextMut,
    },
    error::BoxError,
};
use aws_smithy_types::body::SdkBody;
use http_body_util::Limited;
use tokio::sync::{OnceCell, Semaphore};
use url::Url;

use crate::{READ_TIMEOUT, Secret, commons::Commons};

/// Enough for 2,500 readings a second that take 50 ms each.
const MOST_SQS_REQUESTS: usize = 128;
const MOST_CLOUDWATCH_REQUESTS: usize = 4;
const REPLY_LIMIT: usize = 1 << 20;

static ACCOUNTS: Commons<Access, Account> = Commons::new();

#[derive(Clone, PartialEq)]
pub(super) struct Access {
    pub endpoint: Url,
    pub region: Option<String>,
    pub role: Option<Role>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Role {
    pub arn: String,
    pub external_id: Option<Secret>,
}

pub(super) struct Account {
    pub access: Access,
    pub sqs_turns: Semaphore,
    pub cloudwatch_turns: Semaphore,
    /// Kept through failures: they pool their own connections, and renew credentials.
    clients: OnceCell<Clients>,
}

pub(super) struct Clients {
    pub sqs: aws_sdk_sqs::Client,
    pub cloudwatch: aws_sdk_cloudwatch::Client,
}

impl Account {
    pub fn shared(access: Access) -> Arc<Self> {
        ACCOUNTS.get(access, |access| Self {
            access: access.clone(),
            sqs_turns: Semaphore::new(MOST_SQS_REQUESTS),
            cloudwatch_turns: Semaphore::new(MOST_CLOUDWATCH_REQUESTS),
            clients: OnceCell::new(),
        })
    }

    pub async fn clients(&self) -> &Clients {
        // Boxed, or every reading's future would have room for the whole credential chain.
        self.clients.get_or_init(|| Box::pin(self.access.clients())).await
    }
}

impl Access {
    async fn clients(&self) -> Clients {
        let region = RegionProviderChain::first_try(self.region.clone().map(Region::new))
            .or_else(EnvironmentVariableRegionProvider::new())
            .or_else(ProfileFileRegionProvider::new())
            .or_else("us-east-1");
        // Give up on credentials before the reading does, so that the error names them.
        let credentials = IdentityCache::lazy().load_timeout(READ_TIMEOUT * 4 / 5).build();
        // One quick retry hides a stray failure. After that, the next poll is the retry.
        let retry = RetryConfig::standard().with_max_attempts(2).with_initial_backoff(Duration::from_millis(200));
        let mut loader = aws_config::defaults(BehaviorVersion::latest())
            .region(region)
            .identity_cache(credentials)
            .retry_config(retry);
        let endpoint = self.endpoint.as_str().trim_end_matches('/');
        if !is_amazons(&self.endpoint) {
            loader = loader.endpoint_url(endpoint);
        }
        let mut shared = loader.load().await;
        if let Some(role) = &self.role {
            let mut provider = AssumeRoleProvider::builder(&role.arn).session_name("tidegate").configure(&shared);
            if let Some(external_id) = &role.external_id {
                provider = provider.external_id(external_id.expose());
            }
            let provider = SharedCredentialsProvider::new(provider.build().await);
            shared = shared.into_builder().credentials_provider(provider).build();
        }
        // The endpoint already says whether it is FIPS or dual-stack, and the SDK refuses to be told both ways.
        let sqs =
            aws_sdk_sqs::config::Builder::from(&shared).endpoint_url(endpoint).use_fips(false).use_dual_stack(false);
        let cloudwatch = aws_sdk_cloudwatch::config::Builder::from(&shared);
        Clients {
            sqs: aws_sdk_sqs::Client::from_conf(sqs.interceptor(LimitReply).build()),
            cloudwatch: aws_sdk_cloudwatch::Client::from_conf(cloudwatch.interceptor(LimitReply).build()),
        }
    }
}

/// An endpoint of Amazon's serves SQS alone. Any other stands in for STS and CloudWatch too.
fn is_amazons(endpoint: &Url) -> bool {
    const DOMAINS: [&str; 5] =
        [".amazonaws.com", ".amazonaws.com.cn", ".amazonaws.eu", ".api.aws", ".amazonwebservices.com.cn"];
    endpoint.host_str().is_some_and(|host| DOMAINS.iter().any(|domain| host.ends_with(domain)))
}

/// The SDK would read a reply of any size into memory.
#[derive(Debug)]
struct LimitReply;

impl Intercept for LimitReply {
    fn name(&self) -> &'static str {
        "LimitReply"
    }

    fn modify_before_deserialization(
        &self,
        context: &mut BeforeDeserializationInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let response = context.response_mut();
        *response.body_mut() = SdkBody::from_body_1_x(Limited::new(response.take_body(), REPLY_LIMIT));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_an_endpoint_that_is_not_amazons_stands_in_for_other_services() {
        for (endpoint, expected) in [
            ("https://sqs.eu-west-1.amazonaws.com", true),
            ("https://vpce-0a1b.sqs.us-west-2.vpce.amazonaws.com", true),
            ("https://sqs.ap-south-1.api.aws", true),
            ("http://sqs.us-east-1.localhost:4566", false),
            ("http://amazonaws.com.example", false),
        ] {
            assert_eq!(super::is_amazons(&endpoint.parse().unwrap()), expected, "{endpoint}");
        }
    }
}
