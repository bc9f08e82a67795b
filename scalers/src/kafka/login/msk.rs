//! Amazon MSK's IAM login: the token is a presigned request to connect, which the broker checks with AWS.

use std::{
    error::Error,
    time::{Duration, SystemTime},
};

use aws_config::{Region, default_provider::credentials::DefaultCredentialsChain};
use aws_credential_types::{Credentials, provider::ProvideCredentials};
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign},
    sign::v4,
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use tokio::sync::OnceCell;
use url::Url;

use super::{Login, Token};
use crate::{InvalidSource, probe::Fault};

const LIFE: Duration = Duration::from_secs(900);

/// A login to Amazon MSK with IAM. Credentials come from the standard AWS chain.
#[derive(Clone, Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MskIam {
    /// The cluster's region, such as `eu-west-1`.
    pub region: String,
}

impl MskIam {
    pub(in crate::kafka) fn login(&self) -> Result<Login, InvalidSource> {
        if self.region.is_empty() || !self.region.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-')) {
            return Err(InvalidSource::new("msk_iam", "`msk_iam.region` must name a region, such as eu-west-1"));
        }
        Ok(Login::Msk(self.clone()))
    }
}

#[derive(Default)]
pub(super) struct Signer(OnceCell<DefaultCredentialsChain>);

impl Signer {
    pub async fn token(&self, region: &str) -> Result<Token, Fault> {
        let chain = || DefaultCredentialsChain::builder().region(Region::new(region.to_owned())).build();
        let credentials = self.0.get_or_init(chain).await.provide_credentials().await.map_err(|_| {
            Fault::new("no AWS credentials could be loaded", "Give them in the environment, a profile or a role")
        })?;
        let now = SystemTime::now();
        let expires = credentials.expiry().map_or(now + LIFE, |expiry| expiry.min(now + LIFE));
        let url = presign(credentials, region, now)
            .map_err(|_| Fault::new("the login could not be signed", "Check the AWS credentials"))?;
        Ok(Token { value: URL_SAFE_NO_PAD.encode(url).into(), expires })
    }
}

fn presign(credentials: Credentials, region: &str, now: SystemTime) -> Result<String, Box<dyn Error>> {
    let mut url = Url::parse(&format!("https://kafka.{region}.amazonaws.com/?Action=kafka-cluster%3AConnect"))?;
    let mut settings = SigningSettings::default();
    (settings.signature_location, settings.expires_in) = (SignatureLocation::QueryParams, Some(LIFE));
    let identity = credentials.into();
    let params = v4::SigningParams::builder().identity(&identity).region(region).name("kafka-cluster");
    let params = params.time(now).settings(settings).build()?.into();
    let request = SignableRequest::new("GET", url.as_str(), std::iter::empty(), SignableBody::empty())?;
    let (signed, _) = sign(request, &params)?.into_parts();
    url.query_pairs_mut().extend_pairs(signed.params()).append_pair("User-Agent", "tidegate");
    Ok(url.into())
}
