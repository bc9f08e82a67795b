//! TLS and SASL, through a front that gives the test broker both.

use std::{fs, path::PathBuf, process::Stdio, time::Duration};

use serde_json::{Value, json};
use testkit::{PATIENCE, Queue, servers, unique};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
    time::{sleep, timeout},
};

use super::watched;
use crate::support::{Reader, SECRET, assert_mentions, config, fill, with};

/// A topic of 3 records behind `front.py`.
struct Front {
    queue: Queue,
    folder: PathBuf,
    source: Value,
    token_url: String,
    _process: Child,
}

impl Front {
    async fn new(transport: &str, mechanism: &str) -> Self {
        let folder = std::env::temp_dir().join(unique("kafka-front"));
        fs::create_dir(&folder).unwrap();
        let mut command = Command::new("python3");
        command.args(["-c", include_str!("front.py"), &servers::kafka_brokers()]).arg(&folder);
        command.args([transport, mechanism, SECRET]).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        let mut process = command.spawn().expect("python3");
        let ports = BufReader::new(process.stdout.take().unwrap()).lines().next_line().await.unwrap();
        let (port, token_port) = ports.as_deref().and_then(|ports| ports.split_once(' ')).expect("the front's ports");
        let queue = Queue::kafka(1).await;
        fill(&queue, 3).await;
        let source = with(queue.source(), json!({"brokers": format!("127.0.0.1:{port}")}));
        Self { queue, folder, source, token_url: format!("http://127.0.0.1:{token_port}/token"), _process: process }
    }

    /// A reader that trusts the front's certificate.
    fn reader(&self, properties: Value, keys: Value) -> Reader {
        let properties = with(json!({"ssl.ca.location": self.folder.join("broker.pem")}), properties);
        Reader::new(with(with(self.source.clone(), json!({"properties": properties})), keys))
    }

    fn login(&self, mechanism: &str, password: &str) -> Reader {
        let properties = json!({
            "security.protocol": "SASL_SSL", "sasl.mechanism": mechanism, "sasl.username": "me", "sasl.password": password,
        });
        self.reader(properties, json!({}))
    }
}

impl Drop for Front {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.folder);
    }
}

async fn reads(mut reader: Reader) {
    reader.settles(|reading| reading.waiting, 3).await;
}

async fn fails(mut reader: Reader, words: &str) {
    assert_mentions(&reader.error().await, words);
}

#[tokio::test(flavor = "multi_thread")]
async fn tls_reads_only_with_a_trusted_certificate_for_the_right_name() {
    let front = Front::new("tls", "none").await;
    let tls = json!({"security.protocol": "ssl"});
    let other_authority = with(tls.clone(), json!({"ssl.ca.location": front.folder.join("client.pem")}));
    let other_name = json!({"brokers": front.source["brokers"].as_str().unwrap().replace("127.0.0.1", "localhost")});
    tokio::join!(
        reads(front.reader(tls.clone(), json!({}))),
        fails(front.reader(other_authority, json!({})), "certificate is not trusted"),
        fails(front.reader(tls.clone(), other_name), "for another name"),
        fails(front.reader(json!({}), json!({})), "`security.protocol`"),
        fails(front.reader(with(tls.clone(), json!({"ssl.ca.location": "/no/such"})), json!({})), "ssl.ca.location"),
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn mutual_tls_reads_only_with_a_client_certificate_that_the_broker_trusts() {
    let front = Front::new("mutual-tls", "none").await;
    let showing = |name: &str| {
        let [certificate, key] = ["pem", "key"].map(|kind| front.folder.join(format!("{name}.{kind}")));
        json!({"security.protocol": "ssl", "ssl.certificate.location": certificate, "ssl.key.location": key})
    };
    tokio::join!(
        reads(front.reader(showing("client"), json!({}))),
        fails(front.reader(showing("broker"), json!({})), "wants a client certificate"),
        fails(front.reader(json!({"security.protocol": "ssl"}), json!({})), "wants a client certificate"),
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn plain_and_scram_tell_a_wrong_password_from_a_wrong_mechanism() {
    let log_in = async |mechanism, other| {
        let front = Front::new("tls", mechanism).await;
        tokio::join!(
            reads(front.login(mechanism, SECRET)),
            fails(front.login(mechanism, &format!("{SECRET}!")), "the login was refused"),
            fails(front.login(other, SECRET), "does not offer this SASL mechanism"),
        );
    };
    tokio::join!(log_in("PLAIN", "SCRAM-SHA-256"), log_in("SCRAM-SHA-256", "PLAIN"), log_in("SCRAM-SHA-512", "PLAIN"));
}

#[tokio::test(flavor = "multi_thread")]
async fn client_credentials_are_exchanged_for_tokens_as_each_expires() {
    let front = Front::new("tls", "OAUTHBEARER").await;
    let oauth = json!({"token_url": front.token_url, "client_id": "me", "client_secret": SECRET, "scope": "kafka a&b"});
    let changed = |changes| front.reader(json!({}), json!({"oauth": with(oauth.clone(), changes)}));
    fails(changed(json!({"client_secret": format!("{SECRET}!")})), "`client_secret`").await;
    let nowhere = format!("http://127.0.0.1:{}/?key={SECRET}", servers::free_port());
    fails(changed(json!({"token_url": nowhere})), "cannot be reached").await;

    let mut reader = changed(json!({}));
    reader.settles(|reading| reading.waiting, 3).await;
    // The first token is dead by the time the watch opens its connections.
    sleep(Duration::from_secs(5)).await;
    watched(&mut reader).await;
    fill(&front.queue, 1).await;
    timeout(PATIENCE, reader.0.arrival()).await.unwrap();
    assert_eq!(reader.read().await.waiting, 4);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_file_is_read_once_it_is_there() {
    let front = Front::new("tls", "OAUTHBEARER").await;
    let from = |name| front.reader(json!({}), json!({"oauth": {"token_file": front.folder.join(name)}}));
    let mut reader = from("token");
    assert_mentions(&reader.error().await, "cannot be read");
    fs::write(front.folder.join("token"), "from-a-file\n").unwrap();
    fs::write(front.folder.join("wrong"), SECRET).unwrap();
    tokio::join!(
        reads(reader),
        fails(from("wrong"), "the login was refused"),
        fails(from("client.key"), "does not hold a token")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_msk_login_is_signed_for_its_region() {
    servers::require_aws_env();
    let front = Front::new("tls", "OAUTHBEARER").await;
    let at = |region| front.reader(json!({}), json!({"msk_iam": {"region": region}}));
    tokio::join!(reads(at("eu-west-1")), fails(at("us-east-1"), "the login was refused"));
}

#[test]
fn settings_that_cannot_work_together_are_refused() {
    let source = json!({"type": "kafka", "brokers": "localhost:1", "group": "g", "topic": "t"});
    let msk = json!({"region": "eu-west-1"});
    for (changes, words) in [
        (json!({"topic": null}), "needs `topic` or `topic_pattern`"),
        (json!({"topic_pattern": "t.*"}), "not both"),
        (json!({"topic": null, "topic_pattern": "a)(b"}), "not a regular expression"),
        (json!({"stuck_after": "0s"}), "above zero"),
        (json!({"oauth": {"client_secret": SECRET}}), "`token_url`"),
        (json!({"oauth": {"token_file": "t"}, "msk_iam": msk}), "not both"),
        (json!({"msk_iam": {"region": "x.example/"}}), "must name a region"),
        (json!({"msk_iam": msk, "properties": {"sasl.mechanism": "PLAIN"}}), "remove `sasl.mechanism`"),
        (json!({"properties": {"sasl.mechanism": "OAUTHBEARER"}}), "needs `oauth`"),
        (json!({"properties": {"sasl.username": "me", "sasl.password": SECRET}}), "`security.protocol`"),
    ] {
        assert_mentions(&config(with(source.clone(), changes)).scaler().err().expect(words).problem, words);
    }
}
