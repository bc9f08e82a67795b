use std::{
    fs,
    os::unix::{fs::chown, process::CommandExt},
    path::PathBuf,
    process::Command,
    time::Duration,
};

use nix::{sys::signal::Signal, unistd::geteuid};
use serde_json::{Value, json};
use tempfile::TempDir;
use testkit::{Proxy, eventually, eventually_eq, output, run, servers};

use crate::{
    own_server::{Server, certificates},
    support::{Reader, SECRET, assert_mentions, config, with},
};

const NOBODY: u32 = 65534;
const WAITING: &str = "SELECT count(*) FROM jobs WHERE state = 'ready'";

/// A server with 7 ready jobs, 2 running and 3 delayed. `reader` may select them, and `writer` may do anything.
struct Postgres {
    _server: Server,
    folder: TempDir,
    port: u16,
    tls: Value,
}

/// PostgreSQL refuses to run as root.
fn program(name: &str) -> Command {
    let versions = fs::read_dir("/usr/lib/postgresql").expect("has `tests/servers start` run?");
    let newest: PathBuf = versions.flatten().map(|entry| entry.path()).max().unwrap();
    let mut command = Command::new(newest.join("bin").join(name));
    if geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir("/").env("LC_ALL", "C");
    command
}

impl Postgres {
    /// With `tls`, it takes only clients that have a certificate.
    async fn start(tls: bool) -> Self {
        let (folder, port) = (tempfile::tempdir().unwrap(), servers::free_port());
        let (path, data) = (folder.path(), folder.path().join("data"));
        let keys = certificates(path).await;
        if geteuid().is_root() {
            [path, &path.join("cert.key")].iter().for_each(|path| chown(path, Some(NOBODY), None).unwrap());
        }
        let mut initdb = program("initdb");
        initdb.args(["--no-sync", "--username=admin"]).arg(&data);
        run(&mut initdb.into()).await;
        let (kind, option) = if tls { ("hostssl", "clientcert=verify-ca") } else { ("host", "") };
        let rules = format!("local all all trust\n{kind} all all 127.0.0.1/32 scram-sha-256 {option}\n");
        fs::write(data.join("pg_hba.conf"), rules).unwrap();

        let mut command = program("postgres");
        command.args(["-F", "-h", "127.0.0.1", "-p", &port.to_string(), "-D"]).arg(&data).arg("-k").arg(path);
        if tls {
            command.args([
                "-l",
                "--ssl_ca_file=../ca.pem",
                "--ssl_cert_file=../cert.pem",
                "--ssl_key_file=../cert.key",
            ]);
        }
        let server = Server::start(&mut command, path, port, Signal::SIGQUIT).await;
        let postgres = Self { _server: server, folder, port, tls: keys };
        eventually("a login", async || (output(&mut postgres.psql("")).await.code == Some(0)).then_some(())).await;
        let setup = format!(
            "CREATE TABLE jobs (state text, due timestamptz); CREATE TABLE private (); CREATE SEQUENCE ids;
             INSERT INTO jobs SELECT 'ready', now() - interval '1 hour' FROM generate_series(1, 7);
             INSERT INTO jobs SELECT 'running', now() FROM generate_series(1, 2);
             INSERT INTO jobs SELECT 'delayed', now() + interval '1 hour' FROM generate_series(1, 3);
             CREATE FUNCTION purge() RETURNS int AS 'DELETE FROM jobs RETURNING 1' LANGUAGE sql;
             CREATE USER reader PASSWORD '{SECRET}/@#'; GRANT SELECT ON jobs TO reader;
             CREATE USER writer SUPERUSER PASSWORD '{SECRET}/@#'"
        );
        run(&mut postgres.psql(&setup)).await;
        postgres
    }

    fn psql(&self, sql: &str) -> tokio::process::Command {
        let mut psql = program("psql");
        psql.args(["-XAt", "-U", "admin", "-d", "postgres", "-p", &self.port.to_string(), "-c", sql]);
        psql.arg("-h").arg(self.folder.path());
        psql.into()
    }

    fn url(&self, user: &str) -> String {
        format!("postgres://{user}@127.0.0.1:{}/postgres", self.port)
    }

    fn reader(&self, keys: Value) -> Reader {
        let password = format!("{SECRET}/@#");
        Reader::new(with(
            json!({"type": "postgres", "url": self.url("reader"), "password": password, "query": WAITING}),
            keys,
        ))
    }
}

#[tokio::test]
async fn the_first_column_waits_and_named_columns_give_the_rest() {
    let postgres = Postgres::start(false).await;
    let query = "SELECT count(*) FILTER (WHERE state = 'ready'), count(*) FILTER (WHERE state = 'running') AS in_flight,
        sum((state = 'delayed')::int)::numeric AS delayed, 12::smallint AS arrived, NULL AS completed,
        extract(epoch FROM max(due) - now()) AS next_due, extract(epoch FROM now() - min(due)) AS oldest_age FROM jobs;\n";
    let reading = postgres.reader(json!({"query": query})).read().await;
    assert_eq!((reading.waiting, reading.in_flight, reading.delayed), (7, Some(2), Some(3)));
    assert_eq!((reading.arrived, reading.completed, reading.warnings), (Some(12), None, vec![]));
    let hour = Duration::from_secs(3600);
    assert!(
        (hour / 2..hour).contains(&reading.next_due.unwrap())
            && (hour..2 * hour).contains(&reading.oldest_age.unwrap())
    );

    let query = "WITH a AS (SELECT 1.5 AS n) SELECT n, 1 AS inflight, interval '1 min' AS oldest_age FROM a -- why";
    let reading = postgres.reader(json!({"query": query})).read().await;
    assert_eq!((reading.waiting, reading.in_flight, reading.oldest_age), (2, None, None));
    assert_mentions(&reading.warnings[0], "\"inflight\" of `query` is ignored");
    assert_mentions(&reading.warnings[1], "extract(epoch");
}

#[tokio::test]
async fn each_mistake_is_named_and_none_reads_as_zero() {
    let postgres = Postgres::start(false).await;
    for (keys, words) in [
        (json!({"query": "SELECT sum(1) FROM jobs WHERE false"}), "NULL"),
        (json!({"query": "SELECT 1 WHERE false"}), "no row"),
        (json!({"query": "SELECT 0, generate_series(1, 100000000)"}), "more than one row"),
        (json!({"query": "SELECT -1"}), "not a count"),
        (json!({"query": "SELECT repeat('x', 5000000)"}), "not a count"),
        (json!({"query": "SELECT count(*) FROM job"}), "table's name"),
        (json!({"query": "SELECT count(*) FROM private"}), "Grant"),
        (json!({"query": "SELECT 1 FROM pg_sleep(60)"}), "may take 3 s"),
        (json!({"password": SECRET}), "password authentication failed"),
        (json!({"password": null}), "asks for a password"),
        (json!({"url": postgres.url("reader") + "x"}), "database in `url`"),
        (json!({"url": postgres.url("reader") + "?sslmode=require"}), "does not offer TLS"),
        (json!({"url": format!("postgres://me:{SECRET}@127.0.0.1:{}", servers::free_port())}), "running"),
    ] {
        assert_mentions(&postgres.reader(keys).error().await, words);
    }
}

#[tokio::test]
async fn a_query_cannot_write_even_as_a_superuser_and_its_errors_leak_no_connection() {
    let postgres = Postgres::start(false).await;
    let connections = async || {
        run(&mut postgres.psql("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'tidegate'")).await
    };
    for query in [
        "DELETE FROM jobs RETURNING 1",
        "WITH gone AS (DELETE FROM jobs RETURNING 1) SELECT count(*) FROM gone",
        "SELECT 1; COMMIT; DELETE FROM jobs",
        "SELECT purge()",
        "SELECT nextval('ids')",
    ] {
        let mut reader = postgres.reader(json!({"url": postgres.url("writer"), "query": query}));
        let error = reader.error().await;
        assert_mentions(&error, "changes nothing");
        assert_eq!(reader.error().await, error);
        eventually_eq("connections", "1\n", connections).await;
    }
    eventually_eq("connections", "0\n", connections).await;
    assert_eq!(postgres.reader(json!({})).read().await.waiting, 7);
}

#[tokio::test]
async fn it_recovers_from_an_ended_session_and_from_a_hung_server() {
    let postgres = Postgres::start(false).await;
    let (proxy, url) = Proxy::for_url(&postgres.url("reader")).await;
    let mut reader = postgres.reader(json!({"url": url}));
    assert_eq!(reader.read().await.waiting, 7);
    run(&mut postgres.psql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'reader'")).await;
    assert_eq!(reader.read().await.waiting, 7);
    proxy.freeze();
    assert_mentions(&reader.error().await, "no answer");
    proxy.restore();
    reader.settles(|reading| reading.waiting, 7).await;
}

#[tokio::test]
async fn mutual_tls_works_and_an_unknown_authority_is_refused() {
    let postgres = Postgres::start(true).await;
    let reader = |keys| postgres.reader(with(postgres.tls.clone(), keys));
    assert_eq!(reader(json!({})).read().await.waiting, 7);
    assert_eq!(reader(json!({"url": postgres.url("reader") + "?sslmode=verify-full"})).read().await.waiting, 7);
    assert_mentions(&postgres.reader(json!({})).error().await, "invalid peer certificate");
    assert_mentions(&reader(json!({"cert_file": null, "key_file": null})).error().await, "client certificate");
    assert_mentions(
        &postgres.reader(json!({"url": postgres.url("reader") + "?sslmode=disable"})).error().await,
        "pg_hba",
    );
}

#[test]
fn bad_settings_name_their_key_and_the_cause() {
    let url = format!("postgres://me:{SECRET}@localhost/app");
    for (changes, key, words) in [
        (json!({"url": "host=localhost"}), "url", "postgres://"),
        (json!({"url": "postgres://localhost"}), "url", "no user"),
        (json!({"url": format!("{url}?sslmode=sometimes")}), "url", "sslmode"),
        (json!({"url": format!("{url}?sslrootcert=ca.pem")}), "url", "`ca_file`"),
        (json!({"query": " ;"}), "query", "empty"),
        (json!({"ca_file": "/no/such"}), "ca_file", "cannot read"),
        (json!({"ca_file": "Cargo.toml"}), "ca_file", "no certificate"),
        (json!({"cert_file": "a.pem"}), "cert_file", "needs `key_file`"),
        (json!({"url": format!("{url}?sslmode=disable"), "ca_file": "ca.pem"}), "ca_file", "without TLS"),
    ] {
        let source = with(json!({"type": "postgres", "url": url, "query": WAITING}), changes);
        let invalid = config(source).scaler().err().expect(words);
        assert_eq!(invalid.key, key);
        assert_mentions(&invalid.problem, words);
    }
}
