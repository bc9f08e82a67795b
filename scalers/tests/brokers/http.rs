use nix::sys::signal::Signal;
use serde_json::{Value, json};
use testkit::servers;

use crate::{
    canned::Canned,
    own_server::{Server, certificates},
    support::{Reader, SECRET, assert_mentions, config, with},
};

fn source(server: &str) -> Value {
    json!({"type": "http", "url": format!("{server}/stats?token={SECRET}"), "pointer": "/n"})
}

/// A source whose server gives this reply to every request.
async fn replying(status: &'static str, body: &str) -> Value {
    source(&Canned::always(status, body).await.url)
}

#[tokio::test]
async fn a_count_may_be_an_integer_a_fraction_or_a_string() {
    for body in [r#"{"n": 7}"#, r#"{"n": 6.2}"#, r#"{"n": "7"}"#] {
        assert_eq!(Reader::new(replying("200 OK", body).await).read().await.waiting, 7, "{body}");
    }
}

#[tokio::test]
async fn a_reply_without_a_count_is_an_error_and_never_zero() {
    let oversized = json!({"n": 1, "padding": "x".repeat(2 << 20)}).to_string();
    for (status, body, words) in [
        ("200 OK", "{}", "no count at \"/n\""),
        ("200 OK", r#"{"n": null}"#, "no count"),
        ("200 OK", r#"{"n": -1}"#, "no count"),
        ("200 OK", r#"{"n": "NaN"}"#, "no count"),
        ("200 OK", "<html>", "not the JSON"),
        ("200 OK", &oversized, "larger than 1 MiB"),
        ("302 Found", "", "final URL"),
        ("401 Unauthorized", "", "password"),
        ("404 Not Found", "", "404"),
        ("503 Service Unavailable", r#"{"n": 0}"#, "503"),
    ] {
        assert_mentions(&Reader::new(replying(status, body).await).error().await, words);
    }
}

#[tokio::test]
async fn an_optional_count_that_is_missing_is_unknown_with_a_warning() {
    let source = with(replying("200 OK", r#"{"n": 2}"#).await, json!({"in_flight_pointer": "/busy"}));
    let reading = Reader::new(source).read().await;
    assert_eq!((reading.waiting, reading.in_flight), (2, None));
    assert_mentions(&reading.warnings.concat(), "/busy");
}

#[tokio::test]
async fn headers_and_a_token_are_sent_and_never_shown() {
    let server = Canned::always("200 OK", r#"{"n": 2}"#).await;
    let source = with(source(&server.url), json!({"headers": {"X-Api-Key": SECRET}, "token": SECRET}));
    assert_eq!(Reader::new(source.clone()).read().await.waiting, 2);
    assert_eq!(server.count(&format!("x-api-key: {SECRET}\r\n")), 1);
    assert_eq!(server.count(&format!("authorization: Bearer {SECRET}\r\n")), 1);
    assert_mentions(&format!("{:?}", config(source.clone())), "X-Api-Key");

    for (changes, words) in [
        (json!({"headers": {"X-Api-Key": format!("{SECRET}\r\nHost: other")}}), "line break"),
        (json!({"headers": {format!("X-Api-Key: {SECRET}"): ""}}), "does not allow"),
        (json!({"headers": {"Authorization": SECRET}}), "twice"),
        (json!({"url": "http://me:pw@localhost"}), "keep one"),
        (json!({"ca_file": "ca.pem"}), "https://"),
    ] {
        assert_mentions(&config(with(source.clone(), changes)).scaler().err().expect(words).problem, words);
    }
}

#[tokio::test]
async fn mutual_tls_works_and_an_unknown_authority_is_refused() {
    let (folder, port) = (tempfile::tempdir().unwrap(), servers::free_port());
    let tls = certificates(folder.path()).await;
    std::fs::write(folder.path().join("counts"), r#"{"n": 3}"#).unwrap();
    let mut command = std::process::Command::new("openssl");
    let arguments =
        format!("s_server -WWW -accept 127.0.0.1:{port} -cert cert.pem -key cert.key -CAfile ca.pem -Verify 1");
    let _server = Server::start(command.args(arguments.split(' ')), folder.path(), port, Signal::SIGKILL).await;

    let source = json!({"type": "http", "url": format!("https://127.0.0.1:{port}/counts"), "pointer": "/n"});
    assert_mentions(&Reader::new(source.clone()).error().await, "invalid peer certificate");
    assert_eq!(Reader::new(with(source, tls)).read().await.waiting, 3);
}
