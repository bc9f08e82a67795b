//! Mutual TLS, with `socat` in front of the machine's engine.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;
use testkit::{Broker, Queue, Tidegate, eventually, run, servers};
use tokio::process::Command;

use super::{Checker, Server, Way, eager, start, there_and_back, usual_host};
use crate::support::{Kind, Workers, with};

const EC: &str = "ecparam -name prime256v1 -genkey";
const CLIENT: &str = "ca=ca.pem,cert=client/cert.pem,key=client/key.pem";
const RSA: &str = "genrsa -traditional 2048";

/// Folders that each hold `cert.pem`, `key.pem` and the `ca.pem` that signed them.
struct Pki(TempDir);

impl Pki {
    async fn new() -> Self {
        let pki = Self(tempfile::tempdir().unwrap());
        fs::write(pki.path("names"), "subjectAltName=IP:127.0.0.1").unwrap();
        for ca in ["ca", "stranger"] {
            pki.openssl(&format!("{EC} -out {ca}.key")).await;
            pki.openssl(&format!("req -x509 -key {ca}.key -subj /CN={ca} -days 2 -out {ca}.pem")).await;
        }
        pki
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    async fn openssl(&self, line: &str) {
        run(Command::new("openssl").args(line.split(' ')).current_dir(&self.0)).await;
    }

    async fn issue(&self, name: &str, key: &str, ca: &str, days: i32) -> PathBuf {
        fs::create_dir(self.path(name)).unwrap();
        self.openssl(&key.replacen(' ', &format!(" -out {name}/key.pem "), 1)).await;
        self.openssl(&format!("req -new -key {name}/key.pem -subj /CN={name} -out request")).await;
        let signer = format!("-CA {ca}.pem -CAkey {ca}.key");
        self.openssl(&format!("x509 -req -in request {signer} -days {days} -extfile names -out {name}/cert.pem")).await;
        fs::copy(self.path("ca.pem"), self.path(name).join("ca.pem")).unwrap();
        self.path(name)
    }

    /// A front whose certificate lasts so many days, and its address.
    async fn front(&self, days: i32) -> (Server, String) {
        let port = servers::free_port();
        let folder = self.issue(&format!("front{port}"), EC, "ca", days).await;
        let listen =
            format!("OPENSSL-LISTEN:{port},bind=127.0.0.1,fork,backlog=64,cert=cert.pem,key=key.pem,cafile=ca.pem");
        let mut socat = std::process::Command::new("socat");
        socat.current_dir(folder).arg(listen).arg(usual_host().await.replace("unix://", "UNIX-CONNECT:"));
        (Server::on_port(&mut socat, port).await, format!("tcp://127.0.0.1:{port}"))
    }

    /// Has the `docker` command make a context and choose it.
    async fn context(&self, name: &str, settings: &str) -> Way {
        let config = self.path("config").display().to_string();
        for args in [&["create", name, "--docker", settings][..], &["use", name]] {
            run(Command::new("docker").args(["--config", &config, "context"]).args(args).current_dir(&self.0)).await;
        }
        vec![("DOCKER_CONFIG", config)]
    }
}

fn verified(host: &str, folder: &Path) -> Way {
    let folder = folder.display().to_string();
    vec![("DOCKER_HOST", host.into()), ("DOCKER_TLS_VERIFY", "1".into()), ("DOCKER_CERT_PATH", folder)]
}

#[tokio::test]
async fn the_variables_lead_to_an_engine_behind_tls() {
    let pki = Pki::new().await;
    let (_front, host) = pki.front(1).await;
    there_and_back(Kind::Docker, &verified(&host, &pki.issue("client", RSA, "ca", 1).await)).await;
}

#[tokio::test]
async fn a_context_leads_to_an_engine_behind_tls() {
    let pki = Pki::new().await;
    let (_front, host) = pki.front(1).await;
    pki.issue("client", EC, "ca", 1).await;
    let way = pki.context("far", &format!("host={host},{CLIENT}")).await;
    there_and_back(Kind::Compose, &way).await;
}

#[tokio::test]
async fn this_machines_memory_does_not_limit_a_contexts_engine() {
    let (pki, queue) = (Pki::new().await, Queue::new(Broker::RedisStream).await);
    let (_front, host) = pki.front(1).await;
    pki.issue("client", EC, "ca", 1).await;
    let way = pki.context("far", &format!("host={host},{CLIENT}")).await;
    let workers = Workers::new(Kind::Docker, &queue).await;
    let tidegate = Tidegate::new(json!({}));
    tidegate
        .write_config(&format!("memory_reserve: 100%\npools: {}\n", workers.pools(with(eager(2), json!({"min": 1})))));
    let _daemon = start(&tidegate, &way).await;
    let is_measured = async || tidegate.call(&["explain", queue.name()]).await.stdout.contains("Advice").then_some(());
    eventually("a worker's memory to be known", is_measured).await;

    queue.publish(5, Duration::from_secs(600)).await;

    workers.reach(2).await;
}

#[tokio::test]
async fn what_is_wrong_with_a_certificate_is_named() {
    let (pki, check) = (Pki::new().await, Checker::new().await);
    let (_front, host) = pki.front(1).await;
    let client = pki.issue("client", EC, "ca", 1).await;
    let way = verified(&host, &client);
    check.passes(&way).await;

    let (_stale_front, stale) = pki.front(-1).await;
    check.fails(&verified(&stale, &client), &[&stale, "its certificate has expired"]).await;
    check.fails(&verified(&host.replace("127.0.0.1", "localhost"), &client), &["not valid for name"]).await;
    check.fails(&verified(&host, &pki.issue("old", EC, "ca", -1).await), &["old/cert.pem", "expired"]).await;
    check.fails(&verified(&host, &pki.issue("alien", EC, "stranger", 1).await), &["alien/cert.pem", "signed"]).await;
    check.fails(&verified(&host, &pki.path("absent")), &["absent/ca.pem", "not found"]).await;

    fs::copy(pki.path("old/key.pem"), client.join("key.pem")).unwrap();
    check.fails(&way, &["key.pem is not the key of"]).await;
    fs::write(client.join("key.pem"), "-----BEGIN PRIVATE KEY-----hunter2\nhunter2\n").unwrap();
    assert!(!check.fails(&way, &["key.pem holds no"]).await.contains("hunter2"));
    fs::remove_file(client.join("key.pem")).unwrap();
    fs::remove_file(client.join("cert.pem")).unwrap();
    check.fails(&way, &["client/cert.pem"]).await;
    fs::copy(pki.path("stranger.pem"), client.join("ca.pem")).unwrap();
    check.fails(&way, &["not signed by the CA", "client/ca.pem"]).await;
}

#[tokio::test]
async fn plain_http_is_spoken_only_where_nothing_asks_for_tls() {
    let (pki, check) = (Pki::new().await, Checker::new().await);
    let port = servers::free_port();
    let host = format!("tcp://127.0.0.1:{port}");
    // A stand-in, since the engine itself must not be open to every user of this machine.
    let routes = axum::Router::new().fallback(async || (axum::http::StatusCode::FORBIDDEN, "heard in plain"));
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await.unwrap();
    tokio::spawn(axum::serve(listener, routes).into_future());
    let with = |name, value: &str| vec![("DOCKER_HOST", host.clone()), (name, value.to_owned())];

    check.fails(&with("DOCKER_TLS_VERIFY", ""), &["heard in plain"]).await;
    check.fails(&with("DOCKER_TLS", "1"), &["DOCKER_TLS_VERIFY=1"]).await;
    check.fails(&pki.context("bare", &format!("host={host}")).await, &["heard in plain"]).await;
    check.fails(&pki.context("lax", &format!("host={host},skip-tls-verify=true")).await, &["`lax`", "unchecked"]).await;
    let secure = pki.context("secure", &format!("host={host},ca=ca.pem")).await;
    check.fails(&secure, &["does not speak TLS"]).await;

    let and = |name, value: &str| [secure.clone(), vec![(name, value.to_owned())]].concat();
    check.fails(&and("DOCKER_CONTEXT", "bare"), &["heard in plain"]).await;
    check.fails(&and("DOCKER_CONTEXT", "absent"), &["no Docker context `absent`"]).await;
    check.passes(&and("DOCKER_HOST", &usual_host().await)).await;
}
