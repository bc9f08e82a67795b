use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};

use crate::support::{Reader, SECRET, assert_mentions, with};

/// A source whose server gives this reply to every request.
async fn replying(status: &str, body: &str) -> Value {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/stats?token={SECRET}", listener.local_addr().unwrap());
    let reply = format!("HTTP/1.1 {status}\r\nlocation: /elsewhere\r\nconnection: close\r\n\r\n{body}");
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let mut lines = BufReader::new(&mut stream).lines();
            while lines.next_line().await.unwrap().is_some_and(|line| !line.is_empty()) {}
            // The client hangs up on an oversized reply.
            stream.write_all(reply.as_bytes()).await.ok();
        }
    });
    json!({"type": "http", "url": url, "pointer": "/n"})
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
