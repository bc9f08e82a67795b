//! Tokens from an OAuth 2 server, or from a file that something else keeps fresh.

use std::{
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use reqwest::{header::CONTENT_TYPE, redirect::Policy};
use serde_json::Value;
use tokio::io::AsyncReadExt;
use url::{Url, form_urlencoded};

use super::{LENT_FOR, Login, Token};
use crate::{
    InvalidSource, Secret, address,
    probe::{Fault, causes},
};

const LARGEST_TOKEN: usize = 64 * 1024;
/// In seconds, for a server that does not say how long its tokens last.
const ASSUMED_LIFE: u64 = 120;
const LONGEST_LIFE: u64 = 86_400;
const CHECK_URL: &str = "Check `oauth.token_url`";

/// A login with SASL OAUTHBEARER: either `token_file`, or `token_url` with `client_id` and `client_secret`.
#[derive(Clone, Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Oauth {
    /// A file that holds the token. It is read again every few seconds, so it may be rotated.
    pub token_file: Option<PathBuf>,
    /// The token endpoint, for the client credentials grant.
    pub token_url: Option<Secret>,
    /// The client's name at that endpoint.
    pub client_id: Option<String>,
    /// The client's secret.
    pub client_secret: Option<Secret>,
    /// The scopes to ask for, separated by spaces.
    pub scope: Option<String>,
}

impl Oauth {
    pub(in crate::kafka) fn login(&self) -> Result<Login, InvalidSource> {
        match self.clone() {
            Self { token_file: Some(path), token_url: None, client_id: None, client_secret: None, scope: None } => {
                Ok(Login::File(path))
            }
            Self {
                token_file: None,
                token_url: Some(url),
                client_id: Some(id),
                client_secret: Some(secret),
                scope,
            } => {
                let url = address::parse_http("token_url", url.expose());
                let url = url.map_err(|invalid| InvalidSource::new("oauth", invalid.problem))?;
                Ok(Login::ClientCredentials(Box::new(ClientCredentials { url, id, secret, scope })))
            }
            _ => Err(InvalidSource::new(
                "oauth",
                "`oauth` needs either `token_file` alone, or `token_url`, `client_id` and `client_secret`",
            )),
        }
    }
}

#[derive(Clone, PartialEq)]
pub(in crate::kafka) struct ClientCredentials {
    url: Url,
    id: String,
    secret: Secret,
    scope: Option<String>,
}

impl ClientCredentials {
    pub(super) async fn request_token(&self) -> Result<Token, Fault> {
        let server = format!("the token endpoint at {}", address::host_and_port(&self.url));
        let unreachable = |error: reqwest::Error| {
            let is_untrusted = causes(&error.without_url()).any(|cause| cause.to_string().contains("certificate"));
            if is_untrusted {
                Fault::new(format!("the certificate of {server} is not trusted"), "Name its authority in SSL_CERT_FILE")
            } else {
                Fault::new(format!("{server} cannot be reached"), CHECK_URL)
            }
        };
        let form = form_urlencoded::Serializer::new(String::new())
            .append_pair("grant_type", "client_credentials")
            .extend_pairs(self.scope.iter().map(|scope| ("scope", scope)))
            .finish();
        let client = reqwest::Client::builder().redirect(Policy::none()).build().map_err(unreachable)?;
        let request = client.post(self.url.clone()).basic_auth(&self.id, Some(self.secret.expose()));
        let request = request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form);
        let mut response = request.send().await.map_err(unreachable)?;
        match response.status().as_u16() {
            200 => {}
            400 | 401 | 403 => {
                return Err(Fault::new(format!("{server} refused"), "Check `client_id`, `client_secret` and `scope`"));
            }
            status => return Err(Fault::new(format!("{server} answered with status {status}"), CHECK_URL)),
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(unreachable)?.filter(|_| body.len() <= LARGEST_TOKEN) {
            body.extend(chunk);
        }
        let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
        // Some servers give the number as text.
        let life = reply["expires_in"].as_u64().or_else(|| reply["expires_in"].as_str()?.parse().ok());
        let life = Duration::from_secs(life.unwrap_or(ASSUMED_LIFE).clamp(1, LONGEST_LIFE));
        let token = reply["access_token"].as_str().and_then(|text| token(text, life));
        token.ok_or_else(|| Fault::new(format!("{server} gave no token"), CHECK_URL))
    }
}

pub(super) async fn read_token(path: &Path) -> Result<Token, Fault> {
    let fault = |problem: String| Fault::new(format!("{} {problem}", path.display()), "Check `oauth.token_file`");
    let mut text = String::new();
    let reading =
        async { tokio::fs::File::open(path).await?.take(LARGEST_TOKEN as u64 + 1).read_to_string(&mut text).await };
    reading.await.map_err(|error| fault(format!("cannot be read: {error}")))?;
    token(&text, 2 * LENT_FOR).ok_or_else(|| fault("does not hold a token".into()))
}

/// `None` unless it is a bearer token as RFC 6750 spells them.
fn token(text: &str, life: Duration) -> Option<Token> {
    let value = text.trim();
    let is_legal = value.chars().all(|c| c.is_ascii_alphanumeric() || "-._~+/=".contains(c));
    (is_legal && !value.is_empty() && text.len() <= LARGEST_TOKEN)
        .then(|| Token { value: value.into(), expires: SystemTime::now() + life })
}
