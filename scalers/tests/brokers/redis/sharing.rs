//! One connection for all sources, and waking on its reports.

use std::{path::Path, time::Duration};

use futures::future::join_all;
use serde_json::json;
use testkit::{Proxy, eventually_eq};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

use super::process::{Process, is_asleep, valkey, wakes};
use crate::support::{Reader, SECRET, assert_mentions};

async fn read_all(readers: &mut [Reader]) {
    join_all(readers.iter_mut().map(Reader::read)).await;
}

#[tokio::test]
async fn a_thousand_sources_share_one_connection_and_one_scan_and_wake_one_by_one() {
    let redis = Process::redis("").await;
    let mut readers: Vec<_> =
        (0..1_000).map(|number| redis.reader(json!({"list": format!("jobs-{number}")}))).collect();
    read_all(&mut readers).await;
    let connections = async || redis.statistic("connected_clients:") - 1;
    eventually_eq("the connections", 1, connections).await;
    assert!(redis.statistic("cmdstat_scan:calls=") <= 3);

    redis.run("RPUSH jobs-617 x");
    wakes(&mut readers[617]).await;
    assert_eq!(readers[617].read().await.waiting, 1);
    assert!(readers.iter_mut().all(is_asleep));
    assert!(readers.iter().all(|reader| reader.0.sleeping_poll() == Duration::from_secs(30)));

    drop(readers);
    eventually_eq("the connections", 0, connections).await;
}

async fn every_kind_of_queue_wakes_a_read_only_user_and_stays_unchanged(program: &Path) {
    let redis = Process::start(program, "").await;
    redis.run(&format!("ACL SETUSER reader on >{SECRET} ~* +@read +@connection -@dangerous +time"));
    redis.run("XGROUP CREATE stream g $ MKSTREAM");
    for (mut keys, publish) in [
        (json!({"list": "list"}), "RPUSH list JOB"),
        (json!({"sorted_set": "set"}), "ZADD set 1 JOB"),
        (json!({"stream": "stream", "group": "g"}), "XADD stream * job JOB"),
        (json!({"framework": "celery", "queue": "celery"}), "LPUSH celery\x06\x163 JOB"),
        (json!({"framework": "bullmq", "queue": "q"}), "ZADD bull:q:prioritized 1 JOB"),
    ] {
        (keys["username"], keys["password"]) = (json!("reader"), json!(SECRET));
        let mut reader = redis.reader(keys);
        assert_eq!(reader.read().await.waiting, 0);
        // A key is reported once, so the second round shows that a reading renews the tracking.
        for round in 1..=2 {
            assert!(is_asleep(&mut reader), "{publish}");
            redis.run(&publish.replace("JOB", &round.to_string()));
            wakes(&mut reader).await;
            let changes = redis.statistic("rdb_changes_since_last_save:");
            assert_eq!(reader.read().await.waiting, round, "{publish}");
            assert_eq!(redis.statistic("rdb_changes_since_last_save:"), changes);
        }
    }
}

#[tokio::test]
async fn every_kind_of_queue_wakes_on_redis() {
    every_kind_of_queue_wakes_a_read_only_user_and_stays_unchanged(Path::new("redis-server")).await;
}

#[tokio::test]
async fn every_kind_of_queue_wakes_on_valkey_from_conda() {
    every_kind_of_queue_wakes_a_read_only_user_and_stays_unchanged(&valkey()).await;
}

#[tokio::test]
async fn a_write_to_a_key_that_queues_share_is_no_traffic_in_this_one() {
    let redis = Process::redis("").await;
    let mut reader = redis.reader(json!({"framework": "sidekiq", "queue": "mail"}));
    reader.read().await;
    redis.run(r#"ZADD schedule 9999999999 {"queue":"other"}"#);
    wakes(&mut reader).await;
    assert_eq!(reader.read().await.written, Some(false));
}

#[tokio::test]
async fn a_lost_connection_or_a_flush_wakes_every_source() {
    let redis = Process::redis("").await;
    let mut readers = ["a", "b", "c"].map(|key| redis.reader(json!({"list": key})));
    read_all(&mut readers).await;
    for upset in ["CLIENT KILL TYPE normal", "FLUSHALL"] {
        assert!(readers.iter_mut().all(is_asleep));
        redis.run(upset);
        for reader in &mut readers {
            wakes(reader).await;
            assert_eq!(reader.read().await.written, None, "a write may have been missed");
        }
    }
    redis.run("RPUSH b x");
    wakes(&mut readers[1]).await;
}

#[tokio::test]
async fn a_connection_that_hangs_while_all_sleep_is_replaced() {
    let redis = Process::redis("").await;
    let proxy = Proxy::new(&redis.address()).await;
    let mut reader = redis.reader(json!({"url": format!("redis://{}", proxy.address()), "list": "jobs"}));
    reader.read().await;
    proxy.freeze();
    redis.run("RPUSH jobs x");
    wakes(&mut reader).await;
    proxy.restore();
    assert_eq!(reader.read().await.waiting, 1);
    eventually_eq("the connections", 2, async || redis.statistic("connected_clients:")).await;
}

#[tokio::test]
async fn without_tracking_a_sleeping_source_is_polled_as_usual() {
    for settings in ["rename-command HELLO \"\"", "user default on nopass ~* +@all -client|tracking"] {
        let redis = Process::redis(settings).await;
        let mut reader = redis.reader(json!({"list": "jobs"}));
        reader.read().await;
        redis.run("RPUSH jobs x");
        let reading = reader.read().await;
        assert_eq!((reading.waiting, reading.written), (1, None));
        assert_eq!(reader.0.sleeping_poll(), reader.0.default_poll());
    }
}

#[tokio::test]
async fn one_sources_error_leaves_the_connection_to_the_others() {
    let redis = Process::redis("").await;
    redis.run("SET text x");
    let [mut good, mut bad] = [json!({"list": "jobs"}), json!({"sorted_set": "text"})].map(|keys| redis.reader(keys));
    good.read().await;
    assert_mentions(&bad.error().await, "another type");
    assert_eq!(good.read().await.written, Some(false));
    let url = format!("redis://{}/99", redis.address());
    assert_mentions(&redis.reader(json!({"url": url, "list": "jobs"})).error().await, "no such database");
}

#[tokio::test]
async fn a_reply_that_is_no_count_is_an_error() {
    for reply in [":-5\r\n", "$-1\r\n", "+OK\r\n", ":99999999999999999999999\r\n", "HTTP/1.1 400 Bad Request\r\n\r\n"] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("redis://{}", listener.local_addr().unwrap());
        let server = tokio::spawn(async move {
            while let Ok((mut socket, _)) = listener.accept().await {
                let mut request = [0; 4_096];
                while let Ok(length @ 1..) = socket.read(&mut request).await {
                    for command in String::from_utf8_lossy(&request[..length]).split('*').skip(1) {
                        let answer = if command.contains("LLEN") { reply } else { "-ERR unknown command\r\n" };
                        _ = socket.write_all(answer.as_bytes()).await;
                    }
                }
            }
        });
        let error = Reader::new(json!({"type": "redis", "url": url, "list": "jobs"})).error().await;
        assert_mentions(&error, "not one that Redis gives");
        server.abort();
    }
}
