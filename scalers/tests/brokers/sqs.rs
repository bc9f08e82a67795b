use serde_json::json;
use testkit::{Broker, Queue, servers};

use crate::support::{Reader, assert_mentions, fill, with};

#[tokio::test(flavor = "multi_thread")]
async fn the_queue_url_alone_is_enough_and_delayed_messages_do_not_wait() {
    let queue = Queue::new(Broker::Sqs).await;
    let source = with(queue.source(), json!({"region": null, "endpoint": null}));
    fill(&queue, 2).await;
    let delayed = json!({"QueueUrl": source["queue_url"], "MessageBody": "later", "DelaySeconds": 600});
    let request = servers::http_client()
        .post(servers::sqs_endpoint())
        .header("authorization", "AWS4-HMAC-SHA256 Credential=test/20200101/us-east-1/sqs/aws4_request")
        .header("content-type", "application/x-amz-json-1.0")
        .header("x-amz-target", "AmazonSQS.SendMessage");
    request.body(delayed.to_string()).send().await.unwrap().error_for_status().unwrap();

    let reading = Reader::new(source).read().await;
    assert_eq!((reading.waiting, reading.in_flight, reading.delayed), (2, Some(0), Some(1)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_missing_queue_is_an_error() {
    let source = Queue::new(Broker::Sqs).await.source();
    assert_mentions(&Reader::new(source).error().await, "the queue does not exist");
}
