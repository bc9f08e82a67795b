//! One connection, and what its errors mean.

use tokio::task::JoinHandle;
use tokio_postgres::{Client, Config, Error, Row, error::SqlState};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{
    probe::{Fault, causes},
    tls_files::TlsFiles,
};

/// The server gives up before the reading does, so a slow query is never left running. Nothing outlasts the
/// transaction, as a pooler such as PgBouncer requires.
const BEGIN: &str = "BEGIN READ ONLY; SET LOCAL statement_timeout = '3s'";

pub(super) struct Session {
    client: Client,
    socket: JoinHandle<Result<(), Error>>,
}

impl Session {
    pub async fn open(config: &Config, tls: &TlsFiles) -> Result<Self, Fault> {
        let (client, socket) = config.connect(MakeRustlsConnect::new(tls.client_config()?)).await.map_err(fault)?;
        Ok(Self { client, socket: tokio::spawn(socket) })
    }

    /// The outer error is the connection's. After an inner one it can be used again.
    pub async fn read_only(&self, statement: &str) -> Result<Result<Vec<Row>, Fault>, Fault> {
        self.client.batch_execute(BEGIN).await.map_err(fault)?;
        // The extended protocol takes one statement only, so the query cannot end the transaction.
        let rows = self.client.query_typed(statement, &[]).await;
        self.client.batch_execute("ROLLBACK").await.map_err(fault)?;
        Ok(rows.map_err(fault))
    }
}

impl Drop for Session {
    /// With a request unanswered, the task would wait for a hung server for ever.
    fn drop(&mut self) {
        self.socket.abort();
    }
}

fn fault(error: Error) -> Fault {
    let Some(refusal) = error.as_db_error() else {
        let says = |words| causes(&error).any(|cause| cause.to_string().contains(words));
        return if says("password missing") {
            Fault::new("it asks for a password", "Give `password`")
        } else if says("does not support TLS") {
            Fault::new("it does not offer TLS", "Turn `ssl` on in the server, or put `sslmode=disable` in `url`")
        } else {
            Fault::transport(&error)
        };
    };
    let advice = match *refusal.code() {
        SqlState::INVALID_PASSWORD => "Check the user in `url`, and `password`",
        SqlState::INVALID_AUTHORIZATION_SPECIFICATION => {
            "Check the user, the TLS settings and the server's pg_hba.conf"
        }
        SqlState::INVALID_CATALOG_NAME => "Check the database in `url`",
        SqlState::INSUFFICIENT_PRIVILEGE => "Grant the user SELECT on the tables in `query`",
        SqlState::UNDEFINED_TABLE => "Check the table's name and schema, and the database in `url`",
        SqlState::QUERY_CANCELED => "`query` may take 3 s: add an index, or count with a LIMIT",
        SqlState::SYNTAX_ERROR | SqlState::READ_ONLY_SQL_TRANSACTION | SqlState::FEATURE_NOT_SUPPORTED => {
            "`query` must be one SELECT that changes nothing"
        }
        ref code if matches!(code.code().get(..2), Some("22" | "42")) => "Correct `query`",
        // The server is starting or stopping, or has ended this session.
        ref code if matches!(code.code().get(..2), Some("08" | "57")) => return Fault::unreachable(refusal.message()),
        _ => "See the server's log",
    };
    Fault::new(refusal.message().chars().take(300).collect::<String>(), advice)
}
