use std::time::{Duration, SystemTime, UNIX_EPOCH};

use redis::{Commands, Connection, FromRedisValue, Value};
use serde_json::json;
use testkit::{Broker, Queue, servers, unique};

use crate::support::{Reader, SECRET, assert_mentions, fill, with};

fn connect() -> Connection {
    redis::Client::open(servers::redis_url()).unwrap().get_connection().unwrap()
}

fn run<T: FromRedisValue>(command: &str) -> T {
    let words: Vec<_> = command.split(' ').collect();
    redis::cmd(words[0]).arg(&words[1..]).query(&mut connect()).unwrap()
}

/// A stream whose entries have the ids 1-0 to `count`-0.
async fn numbered_stream(count: u32) -> (Queue, Reader) {
    let queue = Queue::new(Broker::RedisStream).await;
    let mut batch = redis::pipe();
    for id in 1..=count {
        batch.xadd(queue.name(), format!("{id}-0"), &[("job", "")]);
    }
    batch.exec(&mut connect()).unwrap();
    let reader = Reader::new(queue.source());
    (queue, reader)
}

#[tokio::test(flavor = "multi_thread")]
async fn deleted_entries_do_not_wait() {
    let (queue, mut reader) = numbered_stream(3_000).await;
    queue.take(10).await.ack().await;
    run::<Value>(&format!("XDEL {} 5-0 11-0 500-0 3000-0", queue.name()));
    let reading = reader.read().await;
    assert_eq!((reading.waiting, reading.warnings), (2_987, vec![]));
    assert_eq!(reading.oldest_age, None, "these ids are not times");
}

#[tokio::test(flavor = "multi_thread")]
async fn trimmed_entries_do_not_wait() {
    let (queue, mut reader) = numbered_stream(100).await;
    queue.take(10).await.ack().await;
    run::<Value>(&format!("XTRIM {} MAXLEN 30", queue.name()));
    assert_eq!(reader.read().await.waiting, 30);
    queue.take(25).await.ack().await;
    assert_eq!(reader.read().await.waiting, 5);
    run::<Value>(&format!("XTRIM {} MAXLEN 0", queue.name()));
    assert_eq!(reader.read().await.waiting, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_group_that_started_mid_stream_waits_only_for_what_follows() {
    let (queue, mut reader) = numbered_stream(50).await;
    run::<Value>(&format!("XGROUP SETID {0} {0} 20-0", queue.name()));
    assert_eq!(reader.read().await.waiting, 30);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backlog_too_long_to_count_is_an_upper_bound_with_a_warning() {
    let (queue, mut reader) = numbered_stream(25_000).await;
    queue.take(1).await.ack().await;
    run::<Value>(&format!("XDEL {} 7-0", queue.name()));
    let reading = reader.read().await;
    assert!((24_998..25_000).contains(&reading.waiting), "{reading:?}");
    assert_mentions(&reading.warnings.concat(), "may be too high");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_oldest_age_is_that_of_the_first_undelivered_entry() {
    let queue = Queue::new(Broker::RedisStream).await;
    let hours = |count: u64| Duration::from_secs(count * 3_600);
    for age in [hours(5), hours(2), hours(1)] {
        let id = (SystemTime::now() - age).duration_since(UNIX_EPOCH).unwrap().as_millis();
        run::<Value>(&format!("XADD {} {id}-0 job x", queue.name()));
    }
    let _held = queue.take(1).await;
    let age = Reader::new(queue.source()).read().await.oldest_age.unwrap();
    assert!((hours(2)..hours(3)).contains(&age), "{age:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn entries_held_by_a_dead_consumer_stay_in_flight_with_a_warning() {
    let (queue, mut reader) = numbered_stream(3).await;
    drop(queue.take(3).await);
    assert_eq!(reader.read().await.warnings, [""; 0]);
    run::<Value>(&format!("XCLAIM {0} {0} departed 0 1-0 IDLE 600000", queue.name()));
    let reading = reader.read().await;
    assert_eq!((reading.waiting, reading.in_flight), (0, Some(3)));
    assert_mentions(&reading.warnings.concat(), "\"departed\"");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_consumer_is_needed_until_the_group_exists() {
    let queue = Queue::new(Broker::RedisStream).await;
    let mut reader = Reader::new(queue.source());
    run::<Value>(&format!("DEL {}", queue.name()));
    assert_mentions(&reader.read().await.needs_consumer.unwrap(), "does not exist");
    assert!(!connect().exists::<_, bool>(queue.name()).unwrap());

    fill(&queue, 4).await;
    assert_mentions(&reader.read().await.needs_consumer.unwrap(), "does not exist");

    run::<Value>(&format!("XGROUP CREATE {0} {0} 0", queue.name()));
    let reading = reader.read().await;
    assert_eq!((reading.waiting, reading.needs_consumer), (4, None));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_of_the_other_type_is_an_error() {
    let (queue, _) = numbered_stream(1).await;
    let source = with(queue.source(), json!({"list": queue.name(), "stream": null, "group": null}));
    assert_mentions(&Reader::new(source).error().await, "another type");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_connection_closed_between_readings_is_no_error() {
    let queue = Queue::new(Broker::RedisList).await;
    let (proxy, source) = queue.proxied().await;
    let mut reader = Reader::new(source);
    reader.read().await;
    proxy.cut();
    fill(&queue, 1).await;
    proxy.restore();
    assert_eq!(reader.read().await.waiting, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_read_only_user_suffices_and_login_faults_are_told_apart() {
    let (queue, _) = numbered_stream(5).await;
    let _held = queue.take(2).await;
    let user = unique("reader");
    run::<Value>(&format!("ACL SETUSER {user} on >{SECRET}/@# ~{} +@read +@connection", queue.name()));
    let source = with(queue.source(), json!({"username": user, "password": format!("{SECRET}/@#")}));

    let reading = Reader::new(source.clone()).read().await;
    let wrong_password = Reader::new(with(source.clone(), json!({"password": SECRET}))).error().await;
    let no_rights = Reader::new(with(source, json!({"stream": "another"}))).error().await;
    run::<Value>(&format!("ACL DELUSER {user}"));

    assert_eq!((reading.waiting, reading.in_flight), (3, Some(2)));
    assert_mentions(&wrong_password, "login was refused");
    assert_mentions(&no_rights, "+@read");
}
