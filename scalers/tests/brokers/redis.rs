mod cluster;
mod mistyped;
mod process;
mod sentinel;
mod sharing;
mod sorted_sets;
mod tls;

use std::{
    io::Write,
    net::TcpStream,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use redis::{Commands, Connection, FromRedisValue, Value};
use serde_json::json;
use testkit::{Broker, Queue, eventually_eq, servers, unique};
use tidegate_scalers::{Activity, Consumer};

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

#[tokio::test(flavor = "multi_thread")]
async fn a_mistyped_stream_or_group_brings_a_warning() {
    let (queue, mut reader) = numbered_stream(1).await;
    assert_eq!(reader.read().await.warnings, [""; 0]);
    for key in ["stream", "group"] {
        let reading = Reader::new(with(queue.source(), json!({key: "typo"}))).read().await;
        assert_mentions(&reading.warnings.concat(), &format!("{key} \"typo\""));
    }
}

/// A client that has sent these commands and reads no reply. Dropping it disconnects it.
fn client(name: &str, commands: &[&str]) -> TcpStream {
    let url = url::Url::parse(&servers::redis_url()).unwrap();
    let mut socket = TcpStream::connect(&*url.socket_addrs(|| Some(6379)).unwrap()).unwrap();
    if let Some(password) = url.password() {
        write!(socket, "AUTH {} {password}\r\n", url.username()).unwrap();
    }
    write!(socket, "SELECT {}\r\nCLIENT SETNAME {name}\r\n{}\r\n", database(), commands.join("\r\n")).unwrap();
    socket
}

fn database() -> i64 {
    redis::ConnectionLike::get_db(&connect())
}

/// Those whose names begin with the queue's, in order. Other tests' clients wait in the same database.
async fn consumers(reader: &mut Reader, queue: &Queue) -> Vec<Consumer> {
    let mut all = reader.0.consumers().await;
    all.retain(|consumer| consumer.name.as_ref().is_some_and(|name| name.starts_with(queue.name())));
    all.sort_by_key(|consumer| consumer.name.clone());
    all
}

fn waiting(name: &str, socket: &TcpStream) -> Consumer {
    Consumer { address: socket.local_addr().ok(), name: Some(name.into()), activity: Activity::Waiting, takes: None }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_is_seen_though_a_blocked_worker_takes_the_job_at_once() {
    let queue = Queue::new(Broker::RedisList).await;
    let mut reader = Reader::new(queue.source());
    assert_eq!(reader.read().await.written, None);
    for _ in 0..2 {
        let worker = client(queue.name(), &[&format!("BLPOP {} 0", queue.name())]);
        eventually_eq("the worker", [waiting(queue.name(), &worker)], async || consumers(&mut reader, &queue).await)
            .await;
        assert_eq!(reader.read().await.written, Some(false));
        fill(&queue, 1).await;
        assert_eq!(reader.until("the write", |reading| reading.written == Some(true)).await.waiting, 0);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn only_clients_blocked_on_a_list_in_this_database_are_waiting() {
    let queue = Queue::new(Broker::RedisList).await;
    let (key, mut reader) = (queue.name(), Reader::new(queue.source()));
    let _others = [
        client(key, &[&format!("LLEN {key}")]),
        client(key, &[&format!("BZPOPMIN {key}-set 0")]),
        client(key, &[&format!("SELECT {}", database() ^ 1), &format!("BLPOP {key} 0")]),
    ];
    let commands = ["BLPOP K 0", "BRPOP K 0", "BLMPOP 0 1 K LEFT", "BLMOVE K K-2 LEFT LEFT 0", "BRPOPLPUSH K K-2 0"];
    let (mut workers, mut expected) = (Vec::new(), Vec::new());
    for (number, command) in commands.into_iter().enumerate() {
        let name = format!("{key}-{number}");
        workers.push(client(&name, &[&command.replace('K', key)]));
        expected.push(waiting(&name, &workers[number]));
    }
    eventually_eq("the blocked", expected, async || consumers(&mut reader, &queue).await).await;
    fill(&queue, 5).await;
    assert_eq!(consumers(&mut reader, &queue).await, []);
    run::<Value>(&format!("DEL {key}-2"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stream_consumer_holds_its_pending_entries_and_a_blocked_one_waits() {
    let (queue, mut reader) = numbered_stream(2).await;
    let key = queue.name();
    let mut after = async |command: String| {
        run::<Value>(&command);
        let [only] = &consumers(&mut reader, &queue).await[..] else { panic!("not one consumer") };
        (only.activity, only.takes)
    };
    let take = format!("XREADGROUP GROUP {key} {key}-host COUNT 1 STREAMS {key} >");
    let (first, second) = (after(take.clone()).await, after(take).await);
    assert!(matches!((first, second), ((Activity::Holding, Some(a)), (Activity::Holding, Some(b))) if a != b));
    assert_eq!(after(format!("XACK {key} {key} 1-0")).await, second);
    assert_eq!(after(format!("XACK {key} {key} 2-0")).await, (Activity::Empty, None));

    let worker = client(key, &[&format!("XREADGROUP GROUP {key} {key}-host BLOCK 0 STREAMS {key} >")]);
    reader.consumers_until("the blocked client", |all| all.contains(&waiting(key, &worker))).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn thousands_of_dead_consumers_do_not_hide_a_live_one() {
    let (queue, mut reader) = numbered_stream(1_501).await;
    let key = queue.name();
    let join = |numbers: std::ops::Range<u32>| {
        let mut batch = redis::pipe();
        for name in numbers.map(|number| format!("{key}-dead-{number}")) {
            batch.cmd("XGROUP").arg(&["CREATECONSUMER", key, key, &name]);
        }
        batch.exec(&mut connect()).unwrap();
    };
    join(0..3_000);
    let mut batch = redis::pipe();
    for name in (0..1_500).map(|number| format!("{key}-dead-{number}")) {
        batch.cmd("XREADGROUP").arg(&["GROUP", key, &name, "COUNT", "1", "STREAMS", key, ">"]);
    }
    batch.exec(&mut connect()).unwrap();
    // Idle times are in milliseconds.
    tokio::time::sleep(Duration::from_millis(5)).await;
    run::<Value>(&format!("XREADGROUP GROUP {key} {key}-live COUNT 1 STREAMS {key} >"));

    let all = consumers(&mut reader, &queue).await;
    let live = all.last().unwrap();
    assert_eq!((all.len(), &live.name, live.activity), (2_000, &Some(format!("{key}-live")), Activity::Holding));
    assert!(live.takes.is_some());
    join(3_000..4_000);
    assert_eq!(consumers(&mut reader, &queue).await, []);
}

#[tokio::test(flavor = "multi_thread")]
async fn blocked_clients_need_a_right_and_a_refusal_is_remembered() {
    let (queue, _) = numbered_stream(1).await;
    let (key, user) = (queue.name(), unique("reader"));
    let read = format!("XREADGROUP GROUP {key} {key}-host BLOCK 0 STREAMS {key} >");
    let worker = client(key, &[&read, &read]);
    let source = with(queue.source(), json!({"username": user, "password": SECRET}));
    let allow =
        |more| run::<Value>(&format!("ACL SETUSER {user} on >{SECRET} ~{key} +@read +@connection -@dangerous{more}"));

    allow("");
    let mut refused = Reader::new(source.clone());
    refused.settles(|reading| reading.in_flight, Some(1)).await;
    let holder = refused.0.consumers().await;
    assert!(matches!(holder[..], [Consumer { activity: Activity::Holding, .. }]), "{holder:?}");

    allow(" +client|list");
    Reader::new(source).consumers_until("the blocked client", |all| all.contains(&waiting(key, &worker))).await;
    assert_eq!(refused.0.consumers().await, holder);
    run::<Value>(&format!("ACL DELUSER {user}"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hung_server_shows_no_consumers_and_spoils_no_later_reading() {
    let (queue, _) = numbered_stream(3).await;
    let _held = queue.take(1).await;
    let (proxy, source) = queue.proxied().await;
    let mut reader = Reader::new(source);
    assert_ne!(reader.0.consumers().await, []);
    proxy.freeze();
    assert_eq!(reader.0.consumers().await, []);
    proxy.restore();
    assert_eq!(reader.read().await.waiting, 2);
}

#[tokio::test]
async fn large_entries_are_counted_a_few_at_a_time() {
    let redis = process::Process::redis("").await;
    let body = "x".repeat(100_000);
    for id in 1..=40 {
        redis.run(&format!("XADD jobs {id}-0 job {body}"));
    }
    redis.run("XGROUP CREATE jobs g 2-0; XDEL jobs 20-0");
    assert_eq!(redis.reader(json!({"stream": "jobs", "group": "g"})).read().await.waiting, 37);
    assert!(redis.statistic("cmdstat_xrange:calls=") > 15);
}
