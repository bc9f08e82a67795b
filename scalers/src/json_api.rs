//! A bounded GET of one JSON document.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

use reqwest::{
    Client, StatusCode,
    header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue},
    redirect,
};
use serde::de::DeserializeOwned;
use url::Url;

use crate::{InvalidSource, READ_TIMEOUT, Secret, address, commons::Commons, lock, probe::Fault, tls_files::TlsFiles};

const MIB: usize = 1 << 20;

/// A client, with its pool of connections, for each origin. It is made on first use, since that reads certificates.
static CLIENTS: Commons<(url::Origin, TlsFiles), Mutex<Option<Client>>> = Commons::new();

/// A URL that answers with JSON, or under which others do.
pub(crate) struct JsonApi {
    url: Url,
    tls: TlsFiles,
    login: Option<(String, String)>,
    headers: HeaderMap,
    /// A refusal of the request itself is a document too, which says why.
    pub explains_refusals: bool,
    pub timeout: Duration,
    limit_mib: usize,
    client: Arc<Mutex<Option<Client>>>,
}

impl JsonApi {
    pub fn new(url: Url, tls: TlsFiles, limit_mib: usize) -> Self {
        let client = CLIENTS.get((url.origin(), tls.clone()), |_| Mutex::default());
        Self {
            url,
            tls,
            login: None,
            headers: HeaderMap::new(),
            explains_refusals: false,
            timeout: READ_TIMEOUT,
            limit_mib,
            client,
        }
    }

    /// From the keys `url`, `token`, `headers`, and `ca_file`, `cert_file` and `key_file`, for replies of up to 1 MiB.
    pub fn configured(
        url: &Secret,
        token: Option<&Secret>,
        headers: &BTreeMap<String, Secret>,
        tls: [&Option<PathBuf>; 3],
    ) -> Result<Self, InvalidSource> {
        let (url, headers) = (address::parse_http("url", url.expose())?, header_map(token, headers)?);
        if headers.contains_key(AUTHORIZATION) && (!url.username().is_empty() || url.password().is_some()) {
            return Err(InvalidSource::new("url", "`url` has a login, and so has `token` or `headers`; keep one"));
        }
        let tls = TlsFiles::new(tls, (url.scheme() == "http").then_some("start `url` with https://"))?;
        Ok(Self { headers, ..Self::new(url, tls, 1) })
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
            segments.pop_if_empty().extend(path);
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
                lock(&self.client).take();
            }
            self.transport(error)
        })?;
        match response.status() {
            StatusCode::NOT_FOUND => return Ok(None),
            StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY if self.explains_refusals => {}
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
        let mut client = lock(&self.client);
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

fn header_map(token: Option<&Secret>, given: &BTreeMap<String, Secret>) -> Result<HeaderMap, InvalidSource> {
    let given = given.iter().map(|(name, value)| ("headers", name.as_str(), value.expose().to_owned()));
    let token = token.map(|token| ("token", "authorization", format!("Bearer {}", token.expose())));
    let mut headers = HeaderMap::new();
    for (key, name, value) in given.chain(token) {
        // A bad name is not quoted: it may be a whole header, with its secret.
        let name = HeaderName::try_from(name).map_err(|_| {
            InvalidSource::new(key, "`headers` has a name that HTTP does not allow; write `X-Api-Key: value`")
        })?;
        let mut value = HeaderValue::try_from(value).map_err(|_| {
            InvalidSource::new(key, format!("the header `{name}` has a line break or a control character"))
        })?;
        value.set_sensitive(true);
        if headers.insert(&name, value).is_some() {
            return Err(InvalidSource::new(key, format!("the header `{name}` is given twice")));
        }
    }
    Ok(headers)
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
