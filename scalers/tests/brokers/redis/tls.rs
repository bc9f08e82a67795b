use std::{path::Path, process::Command};

use serde_json::json;
use testkit::servers::free_port;

use super::process::{Process, wakes};
use crate::support::{assert_mentions, config, with};

/// Writes NAME.crt and NAME.key: a self-signed certificate for 127.0.0.1, which is its own authority.
fn certificate(folder: &Path, name: &str) -> [String; 2] {
    let [certificate, key] = ["crt", "key"].map(|kind| format!("{}/{name}.{kind}", folder.display()));
    let options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    let mut openssl = Command::new("openssl");
    openssl.args(options.split(' ')).args(["-subj", &format!("/CN={name}"), "-out", &certificate, "-keyout", &key]);
    assert!(openssl.output().unwrap().status.success());
    [certificate, key]
}

#[tokio::test]
async fn mutual_tls_works_and_its_faults_are_told_apart() {
    let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
    let [[server, server_key], [client, client_key]] =
        ["server", "client"].map(|name| certificate(folder.path(), name));
    let settings =
        format!("tls-port {port}\ntls-cert-file {server}\ntls-key-file {server_key}\ntls-ca-cert-file {client}");
    let redis = Process::redis(&settings).await;
    let url = format!("rediss://127.0.0.1:{port}");
    let keys = json!({"url": url, "list": "jobs", "ca_file": server, "cert_file": client, "key_file": client_key});

    let mut reader = redis.reader(keys.clone());
    assert_eq!(reader.read().await.waiting, 0);
    redis.run("RPUSH jobs x");
    wakes(&mut reader).await;
    assert_eq!(reader.read().await.waiting, 1);

    let plain = json!({"url": url.replace("rediss", "redis"), "ca_file": null, "cert_file": null, "key_file": null});
    for (changes, words) in [
        (json!({"ca_file": null}), "`ca_file`"),
        (json!({"ca_file": client}), "`ca_file`"),
        (json!({"url": format!("rediss://localhost:{port}")}), "not valid for name"),
        (json!({"cert_file": null, "key_file": null}), "`cert_file`"),
        (plain, "rediss://"),
    ] {
        assert_mentions(&redis.reader(with(keys.clone(), changes)).error().await, words);
    }
    for (changes, key, words) in [
        (json!({"ca_file": "/no/such/file"}), "ca_file", "cannot read"),
        (json!({"key_file": client}), "key_file", "private key"),
        (json!({"key_file": null}), "cert_file", "needs `key_file`"),
        (json!({"url": "redis://localhost"}), "ca_file", "rediss://"),
    ] {
        let invalid = config(redis.source(with(keys.clone(), changes))).scaler().err().unwrap();
        assert_eq!(invalid.key, key);
        assert_mentions(&invalid.problem, words);
    }
}
