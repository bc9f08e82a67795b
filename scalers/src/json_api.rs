//! A bounded GET of one JSON document.

use reqwest::{Client, StatusCode, redirect};
use serde::de::DeserializeOwned;
use url::Url;

use crate::{READ_TIMEOUT, address, probe::Fault};

const MIB: usize = 1 << 20;

/// A URL that answers with JSON, or under which others do.
pub(crate) struct JsonApi {
    url: Url,
    login: Option<(String, String)>,
    limit_mib: usize,
    /// Made on first use, since that reads the system's certificates.
    client: tokio::sync::OnceCell<Client>,
}

impl JsonApi {
    pub fn new(url: Url, limit_mib: usize) -> Self {
        Self { url, login: None, limit_mib, client: Default::default() }
    }

    /// Logs in with these, unless the URL has a login of its own.
    pub fn or_login(mut self, username: &str, password: &str) -> Self {
        self.login = self.url.username().is_empty().then(|| (username.to_owned(), password.to_owned()));
        self
    }

    pub fn host_and_port(&self) -> String {
        address::host_and_port(&self.url)
    }

    /// The document, or `None` if the server says that there is none.
    pub async fn get<T: DeserializeOwned>(&self) -> Result<Option<T>, Fault> {
        self.fetch(self.url.clone()).await
    }

    /// The same for a document under the URL. The parts of `path` and `query` stay text.
    pub async fn get_under<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
    ) -> Result<Option<T>, Fault> {
        let mut url = self.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.extend(path);
        }
        url.query_pairs_mut().extend_pairs(query);
        self.fetch(url).await
    }

    async fn fetch<T: DeserializeOwned>(&self, url: Url) -> Result<Option<T>, Fault> {
        let client = self.client.get_or_try_init(async || self.new_client()).await.map_err(transport)?;
        let mut request = client.get(url).header("accept", "application/json");
        if let Some((username, password)) = &self.login {
            request = request.basic_auth(username, Some(password));
        }
        let mut response = request.send().await.map_err(transport)?;
        match response.status() {
            StatusCode::NOT_FOUND => return Ok(None),
            status if !status.is_success() => return Err(refusal(status)),
            _ => {}
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(transport)? {
            if body.len() + chunk.len() > self.limit_mib * MIB {
                let cause = format!("the reply is larger than {} MiB", self.limit_mib);
                return Err(Fault::new(cause, "Check the URL, or ask for less"));
            }
            body.extend_from_slice(&chunk);
        }
        serde_json::from_slice(&body).map_err(|_| Fault::new("the reply is not the JSON expected", "Check the URL"))
    }

    fn new_client(&self) -> reqwest::Result<Client> {
        // Neither a redirect nor a proxy from the environment may carry the login to another host.
        let builder = Client::builder().timeout(READ_TIMEOUT).redirect(redirect::Policy::none()).no_proxy();
        // Plain HTTP must work in an image that has no certificates.
        if self.url.scheme() == "http" { builder.tls_certs_only([]) } else { builder }.build()
    }
}

fn transport(error: reqwest::Error) -> Fault {
    if error.is_timeout() { Fault::timed_out() } else { Fault::transport(&error.without_url()) }
}

fn refusal(status: StatusCode) -> Fault {
    let advice = match status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => "Check the username, the password and the user's rights",
        _ if status.is_redirection() => "Redirects are not followed: give the final URL",
        _ => "See the server's log",
    };
    Fault::new(format!("it answered {status}"), advice)
}
