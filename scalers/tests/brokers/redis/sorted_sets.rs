use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::json;

use super::process::{Process, wakes};
use crate::support::{SECRET, assert_mentions};

fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64()
}

#[tokio::test]
async fn due_members_wait_and_the_rest_are_delayed_in_seconds_or_milliseconds() {
    let redis = Process::redis("").await;
    for (key, per_second) in [("seconds", 1.0), ("milliseconds", 1e3)] {
        let mut reader = redis.reader(json!({"sorted_set": key}));
        let empty = reader.read().await;
        assert_eq!((empty.waiting, empty.delayed, empty.next_due), (0, Some(0), None));

        for offset in [-3_600.0, -5.0, 600.0, 86_400.0] {
            redis.run(&format!("ZADD {key} {} job{offset}", (now() + offset) * per_second));
        }
        redis.run(&format!("ZADD {key} +inf never"));
        let reading = reader.read().await;
        assert_eq!((reading.waiting, reading.delayed, &reading.warnings[..]), (2, Some(3), &[][..]));
        assert!((500..=600).contains(&reading.next_due.unwrap().as_secs()), "{reading:?}");
        assert!((3_599..3_700).contains(&reading.oldest_age.unwrap().as_secs()), "{reading:?}");
    }
    assert_eq!(redis.statistic("cmdstat_time:calls="), 4, "the clock is the server's");
}

#[tokio::test]
async fn scores_that_are_not_times_are_due_at_once_or_bring_a_warning() {
    let redis = Process::redis("").await;
    redis.run(&format!("ZADD jobs -inf a 0 b 7 c {} nanoseconds", now() * 1e9));
    let reading = redis.reader(json!({"sorted_set": "jobs"})).read().await;
    assert_eq!((reading.waiting, reading.delayed, reading.oldest_age, reading.next_due), (3, Some(1), None, None));
    assert_mentions(&reading.warnings.concat(), "never count as due");
}

#[tokio::test]
async fn putting_off_a_job_is_no_traffic_and_its_due_time_is_an_arrival() {
    let redis = Process::redis("").await;
    // This user may not ask for the time.
    redis.run(&format!("ACL SETUSER reader on >{SECRET} ~jobs +@read +@connection"));
    let mut reader = redis.reader(json!({"sorted_set": "jobs", "username": "reader", "password": SECRET}));
    reader.read().await;
    redis.run(&format!("ZADD jobs {} tomorrow", now() + 86_400.0));
    wakes(&mut reader).await;
    assert_eq!(reader.read().await.written, Some(false));

    redis.run(&format!("ZADD jobs {} soon", now() + 1.0));
    while reader.read().await.waiting == 0 {
        wakes(&mut reader).await;
    }
    assert!(reader.read().await.next_due > Some(Duration::from_secs(80_000)));
}
