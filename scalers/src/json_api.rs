//! A bounded GET of one JSON document.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use reqwest::{Client, StatusCode, header::HeaderMap, redirect};
use serde::de::DeserializeOwned;
use url::Url;

use crate::{READ_TIMEOUT, address, commons::Commons, probe::Fault, tls_files::TlsFiles};

const MIB: usize = 1 << 20;

/// A client, with its pool of connections, for each origin. It is made on first use, since that reads certificates.
static CLIENTS: Commons<(url::Origin, TlsFiles), Mutex<Option<Client>>> = Commons::new();

/// A URL that answers with JSON, or under which others do.
pub(crate) struct JsonApi {
    url: Url,
    tls: TlsFiles,
    login: Option<(String, String)>,
    pub headers: HeaderMap,
    pub timeout: Duration,
    limit_mib: usize,
    client: Arc<Mutex<Option<Client>>>,
}

impl JsonApi {
    pub fn new(url: Url, tls: TlsFiles, limit_mib: usize) -> Self {
        let client = CLIENTS.get((url.origin(), tls.clone()), |_| Mutex::default());
        Self { url, tls, login: None, headers: HeaderMap::new(), timeout: READ_TIMEOUT, limit_mib, client }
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
        let request = self.client()?.get(url).timeout(self.timeout).header("accept", "application/json");
        let mut request = request.headers(self.headers.clone());
        if let Some((username, password)) = &self.login {
            request = request.basic_auth(username, Some(password));
        }
        let mut response = request.send().await.map_err(|error| {
            if error.is_connect() && self.tls.are_given() {
                // The files may have been renewed since the client read them.
                self.client.lock().unwrap_or_else(PoisonError::into_inner).take();
            }
            self.transport(error)
        })?;
        match response.status() {
            StatusCode::NOT_FOUND => return Ok(None),
            status if !status.is_success() => return Err(refusal(status)),
            _ => {}
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.transport(error))? {
            if body.len() + chunk.len() > self.limit_mib * MIB {
                let cause = format!("the reply is larger than {} MiB", self.limit_mib);
                return Err(Fault::new(cause, "Check the URL, or ask for less"));
            }
            body.extend_from_slice(&chunk);
        }
        serde_json::from_slice(&body).map_err(|_| Fault::new("the reply is not the JSON expected", "Check the URL"))
    }

    fn client(&self) -> Result<Client, Fault> {
        let mut client = self.client.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(client) = &*client {
            return Ok(client.clone());
        }
        // Neither a redirect nor a proxy from the environment may carry the login to another host.
        let builder = Client::builder().redirect(redirect::Policy::none()).no_proxy();
        let builder = match self.url.scheme() {
            // Plain HTTP must work in an image that has no certificates.
            "http" => builder.tls_certs_only([]),
            _ => builder.tls_backend_preconfigured(self.tls.client_config()?),
        };
        Ok(client.insert(builder.build().map_err(|error| self.transport(error))?).clone())
    }

    fn transport(&self, error: reqwest::Error) -> Fault {
        if error.is_timeout() {
            return Fault::unreachable(format!("no answer within {} s", self.timeout.as_secs()));
        }
        Fault::transport(&error.without_url())
    }
}

fn refusal(status: StatusCode) -> Fault {
    let advice = match status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            "Check the username and password, or the token, and their rights"
        }
        _ if status.is_redirection() => "Redirects are not followed: give the final URL",
        _ => "See the server's log",
    };
    Fault::new(format!("it answered {status}"), advice)
}
