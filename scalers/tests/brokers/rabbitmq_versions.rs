//! What must hold on every RabbitMQ: on the shared broker, and on one RabbitMQ 4 node with TLS.

use std::{fs, path::Path, process::Command, time::Duration};

use futures::{StreamExt, future::join_all};
use lapin::{Channel, Connection, options::QueueDeclareOptions, types::FieldTable, uri::AMQPUri};
use nix::sys::signal::Signal;
use reqwest::Method;
use serde_json::{Value, json};
use testkit::{PATIENCE, eventually, eventually_eq, servers, unique};
use tokio::time::timeout;

use crate::{
    canned::Canned,
    own_server::{Server, certificates, installed},
    support::{Reader, SECRET, assert_mentions, with},
};

/// A virtual host of the test's own, and a user with the documented rights. All their names are awkward in a URL.
struct Site {
    admin: AMQPUri,
    api: String,
    source: Value,
    connection: Connection,
}

async fn manage(api: &str, admin: &AMQPUri, method: Method, path: &[&str], body: Value) -> Value {
    let mut url = url::Url::parse(api).unwrap();
    url.path_segments_mut().unwrap().push("api").extend(path);
    let login = &admin.authority.userinfo;
    let request = servers::http_client().request(method, url).basic_auth(&login.username, Some(&login.password));
    request.json(&body).send().await.unwrap().error_for_status().unwrap().json().await.unwrap_or_default()
}

impl Site {
    async fn new(url: &str, api: &str) -> Self {
        let (vhost, user, password) = (unique("a/b %2F?é"), unique("me@é"), format!("{SECRET}:/@#%é "));
        let admin = AMQPUri { vhost: vhost.clone(), ..url.parse().unwrap() };
        let rights = |others| json!({"configure": others, "write": others, "read": ".*"});
        for (path, body) in [
            (&["vhosts", &vhost][..], json!({})),
            (&["users", &user], json!({"password": password, "tags": "monitoring"})),
            (&["permissions", &vhost, &user], rights("^$")),
            (&["permissions", &vhost, &admin.authority.userinfo.username], rights(".*")),
        ] {
            manage(api, &admin, Method::PUT, path, body).await;
        }
        let source = json!({
            "type": "rabbitmq", "url": url, "management_url": api, "vhost": vhost, "username": user, "password": password,
        });
        let connection = Connection::connect_uri(admin.clone(), Default::default()).await.unwrap();
        Self { admin, api: api.to_owned(), source, connection }
    }

    async fn manage(&self, method: Method, path: &[&str], body: Value) -> Value {
        manage(&self.api, &self.admin, method, path, body).await
    }

    async fn remove(self) {
        self.manage(Method::DELETE, &["users", self.source["username"].as_str().unwrap()], json!({})).await;
        self.manage(Method::DELETE, &["vhosts", &self.admin.vhost], json!({})).await;
    }

    fn reader(&self, keys: Value) -> Reader {
        Reader::new(with(self.source.clone(), keys))
    }

    /// Declares a queue if need be, and adds messages to it.
    async fn fill(&self, name: &str, kind: &str, count: u32) -> Channel {
        let channel = self.connection.create_channel().await.unwrap();
        let mut arguments = FieldTable::default();
        arguments.insert("x-queue-type".into(), lapin::types::AMQPValue::LongString(kind.into()));
        channel.queue_declare(name.into(), QueueDeclareOptions::durable(), arguments).await.unwrap();
        for _ in 0..count {
            channel.basic_publish("".into(), name.into(), Default::default(), b"", Default::default()).await.unwrap();
        }
        channel
    }
}

async fn consume(channel: &Channel, queue: &str, prefetch: u16) -> lapin::Consumer {
    channel.basic_qos(prefetch, Default::default()).await.unwrap();
    channel.basic_consume(queue.into(), "".into(), Default::default(), Default::default()).await.unwrap()
}

async fn each_type_of_queue_is_counted_and_left_as_it_was(site: &Site) {
    let counts = async |name: &str, kind| {
        let channel = site.fill(name, kind, 35).await;
        let mut reader = site.reader(json!({"queue": name}));
        reader.settles(|reading| reading.waiting, 35).await;
        let mut deliveries = consume(&channel, name, 5).await;
        assert!(!deliveries.next().await.unwrap().unwrap().redelivered);
        let expected = (30, Some(5), Some(1), Some(35), vec![]);
        reader.settles(|it| (it.waiting, it.in_flight, it.consumers, it.arrived, it.warnings), expected).await;
        reader.consumers_until("the consumer", |all| all.len() == 1).await;
    };
    tokio::join!(counts("..", "classic"), counts("a+(b|[ é/#?%2F", "classic"), counts("quorum", "quorum"));

    site.fill("stream", "stream", 0).await;
    let mut reader = site.reader(json!({"queue": "stream"}));
    assert_mentions(&eventually("a refusal", async || reader.0.read().await.err()).await.to_string(), "stream queue");
}

async fn an_unlimited_prefetch_brings_a_warning(site: &Site) {
    let channel = site.fill("hoard", "classic", 500).await;
    let _deliveries = consume(&channel, "hoard", 0).await;
    let mut reader = site.reader(json!({"queue": "hoard"}));
    let reading = reader.until("all in flight", |reading| (reading.waiting, reading.in_flight) == (0, Some(500))).await;
    assert_mentions(&reading.warnings.concat(), "new workers cannot take");
}

async fn a_policy_that_expires_a_queue_keeps_a_consumer(site: &Site) {
    site.fill("fleeting", "classic", 0).await;
    let policy = json!({"pattern": "^fleeting$", "definition": {"expires": 600_000}, "apply-to": "queues"});
    site.manage(Method::PUT, &["policies", &site.admin.vhost, "expiry"], policy).await;
    let mut reader = site.reader(json!({"queue": "fleeting"}));
    reader.settles(|reading| reading.needs_consumer.is_some_and(|why| why.contains("expires")), true).await;
}

async fn with_statistics_off_there_are_totals_and_no_counters(site: &Site) {
    let channel = site.fill("plain", "classic", 3).await;
    let _deliveries = consume(&channel, "plain", 1).await;
    let mut reader =
        site.reader(json!({"queue": "plain", "management_url": format!("{}?disable_stats=true", site.api)}));
    reader.settles(|reading| (reading.waiting, reading.in_flight, reading.arrived), (2, Some(1), None)).await;
}

async fn a_message_ends_the_wait_for_an_arrival(site: &Site) {
    site.fill("sleepy", "quorum", 1).await;
    let mut reader = site.reader(json!({"queue": "sleepy"}));
    reader.settles(|reading| reading.waiting, 1).await;
    assert!(reader.0.sleeping_poll() > reader.0.default_poll());
    assert!(timeout(Duration::from_secs(1), reader.0.arrival()).await.is_err());
    tokio::join!(timeout(PATIENCE, reader.0.arrival()), site.fill("sleepy", "quorum", 1)).0.unwrap();
    assert_eq!(reader.read().await.waiting, 2);
}

async fn many_queues_are_summed_by_a_pattern_or_read_over_one_connection(site: &Site) {
    let names: Vec<_> = (0..250).map(|number| format!("tenant-{number}")).collect();
    for name in &names {
        site.fill(name, "classic", 2).await.close(200, "".into()).await.unwrap();
    }
    let mut pattern = site.reader(json!({"queue_pattern": "^tenant-"}));
    pattern.settles(|reading| (reading.waiting, reading.in_flight, reading.warnings), (500, Some(0), vec![])).await;
    drop(pattern);

    let mut readers: Vec<_> = names.iter().map(|name| site.reader(json!({"queue": name}))).collect();
    let counts = |reading: tidegate_scalers::Reading| (reading.waiting, reading.in_flight);
    join_all(readers.iter_mut().map(|reader| reader.settles(counts, (2, Some(0))))).await;
    let connections = async || {
        let all = site.manage(Method::GET, &["connections"], json!({})).await;
        all.as_array().unwrap().iter().filter(|connection| connection["user"] == site.source["username"]).count()
    };
    eventually_eq("connections", 1, connections).await;
}

async fn all_cases(site: &Site) {
    tokio::join!(
        Box::pin(each_type_of_queue_is_counted_and_left_as_it_was(site)),
        Box::pin(an_unlimited_prefetch_brings_a_warning(site)),
        Box::pin(a_policy_that_expires_a_queue_keeps_a_consumer(site)),
        Box::pin(with_statistics_off_there_are_totals_and_no_counters(site)),
        Box::pin(a_message_ends_the_wait_for_an_arrival(site)),
    );
    many_queues_are_summed_by_a_pattern_or_read_over_one_connection(site).await;
}

async fn on_the_shared_broker() -> Site {
    Site::new(&servers::rabbitmq_url(), &servers::rabbitmq_management_url()).await
}

#[tokio::test(flavor = "multi_thread")]
async fn the_shared_broker_passes_every_case() {
    let site = on_the_shared_broker().await;
    all_cases(&site).await;
    site.remove().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn sources_share_one_request_and_counts_that_it_lacks_are_unknown() {
    let site = on_the_shared_broker().await;
    let row = |name, count: Value| json!({"name": name, "vhost": site.admin.vhost, "messages_unacknowledged": count});
    let rows = [row("a", json!(4)), row("b", json!("unknown")), row("c", Value::Null)];
    let api = Canned::always("200 OK", &json!({"items": rows, "page_count": 1}).to_string()).await;
    let mut readers = Vec::new();
    for (name, in_flight) in [("a", Some(4)), ("b", None), ("c", None)] {
        site.fill(name, "classic", 1).await.close(200, "".into()).await.unwrap();
        readers.push((site.reader(json!({"queue": name, "management_url": api.url})), in_flight));
    }
    join_all(readers.iter_mut().map(async |(reader, in_flight)| {
        let expected = (1, *in_flight, in_flight.is_none());
        reader
            .settles(|it| (it.waiting, it.in_flight, it.warnings.concat().contains("gives no counts")), expected)
            .await;
    }))
    .await;
    assert_eq!(api.count("GET"), api.count("a%24%7Cb%24%7Cc%24"));
    site.remove().await;
}

/// Its ports are those of AMQP, the API, and both again with mutual TLS.
async fn rabbitmq_4(folder: &Path, [amqp, http, amqps, https]: [u16; 4]) -> [Server; 2] {
    let (home, at) = (installed("rabbitmq4"), folder.display());
    let mut settings = format!(
        "listeners.tcp.1 = 127.0.0.1:{amqp}\nlisteners.ssl.1 = 127.0.0.1:{amqps}\ndistribution.listener.interface = 127.0.0.1\n\
         management.tcp.ip = 127.0.0.1\nmanagement.tcp.port = {http}\nmanagement.ssl.ip = 127.0.0.1\nmanagement.ssl.port = {https}\n"
    );
    for key in ["ssl_options", "management.ssl"] {
        settings += &format!(
            "{key}.cacertfile = {at}/ca.pem\n{key}.certfile = {at}/cert.pem\n{key}.keyfile = {at}/cert.key\n\
             {key}.verify = verify_peer\n{key}.fail_if_no_peer_cert = true\n"
        );
    }
    fs::write(folder.join("rabbitmq.conf"), settings).unwrap();
    fs::write(folder.join("plugins"), "[rabbitmq_management].").unwrap();

    // Erlang would otherwise leave a port mapper of its own behind.
    let (mut epmd, epmd_port) = (Command::new(home.join("bin/epmd")), servers::free_port());
    epmd.args(["-address", "127.0.0.1", "-port", &epmd_port.to_string()]);
    let epmd = Server::start(&mut epmd, folder, epmd_port, Signal::SIGKILL).await;
    let mut node = Command::new(home.join("lib/rabbitmq/sbin/rabbitmq-server"));
    node.envs([
        ("PATH", format!("{}/bin:/usr/bin:/bin", home.display())),
        ("HOME", at.to_string()),
        ("ERL_EPMD_ADDRESS", "127.0.0.1".into()),
        ("ERL_EPMD_PORT", epmd_port.to_string()),
        ("RABBITMQ_DIST_PORT", servers::free_port().to_string()),
        ("RABBITMQ_NODENAME", "four@localhost".into()),
        ("RABBITMQ_CONF_ENV_FILE", "/dev/null".into()),
        ("RABBITMQ_CONFIG_FILE", format!("{at}/rabbitmq.conf")),
        ("RABBITMQ_ENABLED_PLUGINS_FILE", format!("{at}/plugins")),
        ("RABBITMQ_MNESIA_BASE", format!("{at}/data")),
        ("RABBITMQ_LOG_BASE", format!("{at}/log")),
        ("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", "+sbwt none +sbwtdcpu none +sbwtdio none".into()),
    ]);
    [Server::start(&mut node, folder, amqps, Signal::SIGKILL).await, epmd]
}

#[tokio::test(flavor = "multi_thread")]
async fn rabbitmq_4_from_conda_passes_every_case_and_takes_mutual_tls() {
    let (folder, ports) = (tempfile::tempdir().unwrap(), [(); 4].map(|()| servers::free_port()));
    let tls = certificates(folder.path()).await;
    let _node = rabbitmq_4(folder.path(), ports).await;
    let [amqp, http, amqps, https] = ports;
    let site = Site::new(&format!("amqp://127.0.0.1:{amqp}"), &format!("http://127.0.0.1:{http}")).await;
    all_cases(&site).await;

    let (url, api) = (format!("amqps://127.0.0.1:{amqps}"), format!("https://127.0.0.1:{https}"));
    let secure = with(tls, json!({"url": url, "management_url": api, "queue": "tenant-0"}));
    site.reader(secure.clone()).settles(|reading| (reading.waiting, reading.in_flight), (2, Some(0))).await;
    assert_mentions(
        &site.reader(with(secure.clone(), json!({"ca_file": null}))).error().await,
        "invalid peer certificate",
    );
    assert_mentions(&site.reader(with(secure, json!({"password": SECRET}))).error().await, "login was refused");
}
