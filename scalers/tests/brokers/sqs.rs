use std::{
    sync::atomic::{AtomicU32, Ordering},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use serde_json::{Value, json};
use testkit::{Broker, Queue, servers, unique};

use crate::{
    canned::Canned,
    support::{Reader, SECRET, assert_mentions, config, fill, with},
};

const SQS_REQUEST: &str = "AmazonSQS.GetQueueAttributes";
const CLOUDWATCH_REQUEST: &str = "GetMetricStatistics";

async fn call(service: &str, target: &str, request: Value) -> Value {
    let post = servers::http_client()
        .post(servers::sqs_endpoint())
        .header("authorization", format!("AWS4-HMAC-SHA256 Credential=test/20200101/us-east-1/{service}/aws4_request"))
        .header("content-type", "application/x-amz-json-1.0")
        .header("x-amz-target", target);
    let reply = post.body(request.to_string()).send().await.unwrap().error_for_status().unwrap();
    reply.json().await.unwrap_or_default()
}

async fn sqs(action: &str, request: Value) -> Value {
    call("sqs", &format!("AmazonSQS.{action}"), request).await
}

fn source_at(server: &Canned, keys: Value) -> Value {
    servers::require_aws_env();
    with(json!({"type": "sqs", "queue_url": format!("{}/123456789012/jobs", server.url)}), keys)
}

fn counting(waiting: impl ToString) -> String {
    json!({"Attributes": {"ApproximateNumberOfMessages": waiting.to_string()}}).to_string()
}

fn refusal(code: &str) -> String {
    json!({"__type": format!("com.amazonaws.sqs#{code}"), "message": SECRET}).to_string()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_queue_url_alone_is_enough_and_delayed_messages_do_not_wait() {
    let queue = Queue::new(Broker::Sqs).await;
    let source = with(queue.source(), json!({"region": null, "endpoint": null}));
    fill(&queue, 2).await;
    sqs("SendMessage", json!({"QueueUrl": source["queue_url"], "MessageBody": "later", "DelaySeconds": 600})).await;

    let reading = Reader::new(source).read().await;
    assert_eq!((reading.waiting, reading.in_flight, reading.delayed, reading.grouped), (2, Some(0), Some(1), false));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fifo_queue_is_grouped_and_reading_it_receives_nothing() {
    servers::require_aws_env();
    let name = unique("jobs") + ".fifo";
    let url =
        sqs("CreateQueue", json!({"QueueName": name, "Attributes": {"FifoQueue": "true"}})).await["QueueUrl"].take();
    let message = json!({"QueueUrl": url, "MessageBody": "a", "MessageGroupId": "a", "MessageDeduplicationId": "a"});
    sqs("SendMessage", message).await;

    let reading =
        Reader::new(json!({"type": "sqs", "queue_url": url, "endpoint": servers::sqs_endpoint()})).read().await;

    let received = sqs("ReceiveMessage", json!({"QueueUrl": url, "AttributeNames": ["All"]})).await;
    sqs("DeleteQueue", json!({"QueueUrl": url})).await;
    assert_eq!((reading.waiting, reading.grouped), (1, true));
    assert_eq!(received["Messages"][0]["Attributes"]["ApproximateReceiveCount"], "1");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_missing_queue_is_an_error() {
    let source = Queue::new(Broker::Sqs).await.source();
    assert_mentions(&Reader::new(source).error().await, "the queue does not exist");
}

#[tokio::test(flavor = "multi_thread")]
async fn cloudwatch_gives_a_rate_and_an_age_that_goes_when_the_queue_empties() {
    let queue = Queue::new(Broker::Sqs).await;
    fill(&queue, 1).await;
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let point = |metric: &str, minutes_ago: u64, value: u32| {
        let dimensions = json!([{"Name": "QueueName", "Value": queue.name()}]);
        json!({"MetricName": metric, "Dimensions": dimensions, "Timestamp": now - 60 * minutes_ago, "Value": value})
    };
    let sent = "NumberOfMessagesSent";
    let points = [point(sent, 3, 6000), point(sent, 2, 300), point("ApproximateAgeOfOldestMessage", 2, 45)];
    let request = json!({"Namespace": "AWS/SQS", "MetricData": points});
    call("monitoring", "GraniteServiceVersion20100801.PutMetricData", request).await;

    let mut reader = Reader::new(with(queue.source(), json!({"cloudwatch": true})));
    let expected = (Some(5.0), Some(Duration::from_secs(45)), None, vec![]);
    reader
        .settles(|reading| (reading.reported_rate, reading.oldest_age, reading.arrived, reading.warnings), expected)
        .await;

    queue.take(1).await.ack().await;
    assert_eq!(reader.read().await.oldest_age, None);
    fill(&queue, 1).await;
    assert_eq!(reader.read().await.oldest_age, None);
}

#[tokio::test(flavor = "multi_thread")]
async fn cloudwatch_is_asked_sparingly_and_its_refusal_fails_no_reading() {
    for (waiting, cloudwatch, requests) in [(0, None, 0), (3, Some(false), 0), (3, None, 1), (0, Some(true), 1)] {
        let reply = move |head: &str| match head.contains(SQS_REQUEST) {
            true => ("200 OK", counting(waiting)),
            false => ("403 Forbidden", String::new()),
        };
        let server = Canned::new(reply).await;
        let mut reader = Reader::new(source_at(&server, json!({"cloudwatch": cloudwatch})));
        let warnings = usize::from(cloudwatch == Some(true));
        for _ in 0..5 {
            let shown = |reading: tidegate_scalers::Reading| {
                (reading.waiting, reading.reported_rate, reading.warnings.len(), server.count(CLOUDWATCH_REQUEST))
            };
            reader.settles(shown, (waiting, None, warnings, requests)).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn throttling_is_a_steady_error_that_slows_the_requests_until_it_ends() {
    let answered = AtomicU32::new(0);
    let server = Canned::new(move |_| match answered.fetch_add(1, Ordering::Relaxed) {
        0..4 => ("400 Bad Request", refusal("RequestThrottled")),
        _ => ("200 OK", counting(4)),
    });
    let server = server.await;
    let mut reader = Reader::new(source_at(&server, json!({"cloudwatch": false})));
    let error = reader.error().await;
    assert_mentions(&error, "throttled");
    for _ in 0..20 {
        assert_eq!(reader.error().await, error);
    }
    assert!(server.count(SQS_REQUEST) <= 4);
    reader.settles(|reading| reading.waiting, 4).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn refusals_are_told_apart_and_a_bad_reply_is_never_zero() {
    let oversized = counting(0).replacen('{', &format!("{{{}", " ".repeat(2 << 20)), 1);
    for (status, body, words) in [
        ("403 Forbidden", refusal("AccessDenied"), "Allow sqs:GetQueueAttributes"),
        ("403 Forbidden", refusal("InvalidClientTokenId"), "Check the AWS credentials"),
        ("400 Bad Request", refusal("ExpiredToken"), "Renew"),
        ("200 OK", "{}".into(), "no message count"),
        ("200 OK", counting(-1), "no message count"),
        ("200 OK", "<html>".into(), "no AWS reply"),
        ("200 OK", oversized, "larger than 1 MiB"),
    ] {
        let server = Canned::always(status, &body).await;
        assert_mentions(&Reader::new(source_at(&server, json!({}))).error().await, words);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn counts_that_the_reply_lacks_are_unknown() {
    let server = Canned::always("200 OK", &counting(0)).await;
    let reading = Reader::new(source_at(&server, json!({}))).read().await;
    assert_eq!((reading.waiting, reading.in_flight, reading.delayed), (0, None, None));
}

const ROLE: &str = "arn:aws:iam::123456789012:role/reader";

#[tokio::test(flavor = "multi_thread")]
async fn many_sources_assume_their_role_once() {
    const GRANT: &str = "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>ASSUMED</AccessKeyId>\
        <SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken><Expiration>2100-01-01T00:00:00Z</Expiration>\
        </Credentials></AssumeRoleResult></AssumeRoleResponse>";
    let server =
        Canned::new(|head| ("200 OK", if head.contains(SQS_REQUEST) { counting(0) } else { GRANT.into() })).await;
    let readers: Vec<_> = (0..250).map(|_| Reader::new(source_at(&server, json!({"role_arn": ROLE})))).collect();
    let reads = readers.into_iter().map(|mut reader| async move {
        reader.settles(|reading| reading.waiting, 0).await;
        reader
    });
    futures::future::join_all(reads).await;
    assert_eq!(server.count("/sts/aws4_request"), 1);
    assert!(server.count("Credential=ASSUMED/") >= 250);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_role_that_is_refused_or_miswritten_is_named() {
    let server =
        Canned::always("403 Forbidden", "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>");
    let server = server.await;
    let source = source_at(&server, json!({"role_arn": ROLE, "external_id": SECRET}));
    assert_mentions(&Reader::new(source.clone()).error().await, "STS refused the role");
    for (role_arn, key) in [(Some("reader"), "role_arn"), (None, "external_id")] {
        assert_eq!(config(with(source.clone(), json!({"role_arn": role_arn}))).scaler().err().unwrap().key, key);
    }
}
