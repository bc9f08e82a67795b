//! A job table in PostgreSQL, counted by the user's query.

mod row;
mod session;

use std::path::PathBuf;

use tokio::time::Instant;
use tokio_postgres::{Config, config::SslMode};
use url::Url;

use self::session::Session;
use crate::{
    InvalidSource, READ_TIMEOUT, Reading, Secret, address, async_trait,
    probe::{Fault, Probe},
    tls_files::TlsFiles,
};

/// Counts from one SQL query, which runs in a read-only transaction.
#[derive(Clone, Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PostgresConfig {
    /// `postgres://user@host:5432/database`. Add `?sslmode=require` to insist on TLS, or `disable` to go without.
    pub url: Secret,
    /// The password. It replaces the one in `url`.
    pub password: Option<Secret>,
    /// A `SELECT` of one row. Its first column is the number of waiting jobs. Others may be named `in_flight`,
    /// `delayed`, `arrived`, `completed`, and, in seconds, `next_due` and `oldest_age`.
    pub query: String,
    /// A PEM file of the certificate authorities to trust. Default: the system's.
    pub ca_file: Option<PathBuf>,
    /// A PEM file with the client's certificate, for mutual TLS.
    pub cert_file: Option<PathBuf>,
    /// A PEM file with that certificate's private key.
    pub key_file: Option<PathBuf>,
}

impl PostgresConfig {
    pub(crate) fn probe(&self) -> Result<impl Probe + use<>, InvalidSource> {
        let url = address::parse("url", self.url.expose(), &["postgres", "postgresql"])?;
        let place = format!("PostgreSQL at {}:{}", url.host_str().unwrap_or_default(), url.port().unwrap_or(5432));
        let mut config = client_config(url)?;
        if let Some(password) = &self.password {
            config.password(password.expose());
        }
        let lacks_tls = (config.get_ssl_mode() == SslMode::Disable).then_some("remove `sslmode=disable` from `url`");
        let tls = TlsFiles::new([&self.ca_file, &self.cert_file, &self.key_file], lacks_tls)?;
        if tls.are_given() {
            config.ssl_mode(SslMode::Require);
        }
        let query = self.query.trim_end_matches(|last: char| last == ';' || last.is_whitespace());
        if query.is_empty() {
            return Err(InvalidSource::new("query", "`query` is empty; give a SELECT that counts the waiting jobs"));
        }
        Ok(PostgresProbe { place, config, tls, statement: row::statement(query), session: None })
    }
}

fn client_config(mut url: Url) -> Result<Config, InvalidSource> {
    let invalid = |problem: &str| InvalidSource::new("url", format!("`url` {problem}"));
    if url.query_pairs().any(|(key, _)| matches!(&*key, "sslrootcert" | "sslcert" | "sslkey")) {
        return Err(invalid("names a certificate or a key; give `ca_file`, `cert_file` and `key_file` instead"));
    }
    // The client would read options out of a fragment.
    if url.fragment().is_some() {
        return Err(invalid("holds a `#`; write it as %23"));
    }
    // The client knows neither of libpq's verifying modes, but every TLS connection is verified in full.
    let parameters = url.query().map(|query| {
        query.replace("sslmode=verify-full", "sslmode=require").replace("sslmode=verify-ca", "sslmode=require")
    });
    url.set_query(parameters.as_deref());
    let mut config: Config = url.as_str().parse().map_err(|_| {
        invalid(
            "has a parameter or a value that is not supported; `sslmode` is disable, prefer, require or verify-full",
        )
    })?;
    if config.get_user().is_none_or(str::is_empty) {
        return Err(invalid("has no user; write postgres://user@host/database"));
    }
    if config.get_application_name().is_none() {
        config.application_name("tidegate");
    }
    config.connect_timeout(READ_TIMEOUT);
    Ok(config)
}

struct PostgresProbe {
    place: String,
    config: Config,
    tls: TlsFiles,
    statement: String,
    session: Option<Session>,
}

#[async_trait]
impl Probe for PostgresProbe {
    fn place(&self) -> String {
        self.place.clone()
    }

    async fn probe(&mut self, _deadline: Instant) -> Result<Reading, Fault> {
        let session = match self.session.take() {
            Some(session) => session,
            None => Session::open(&self.config, &self.tls).await?,
        };
        let outcome = session.read_only(&self.statement).await?;
        // A query that is wrong for hours must not cost the server a new process at each poll.
        self.session = Some(session);
        row::reading(&outcome?)
    }
}
