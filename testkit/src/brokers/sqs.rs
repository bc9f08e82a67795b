//! SQS's JSON protocol, unsigned: the emulator checks no signature, and no credential is looked for.

use anyhow::{Result, ensure};
use async_trait::async_trait;
use serde_json::{Value, json};

use super::{Address, Client, Consumer, Delivery, Message};
use crate::{Worker, servers};

/// The emulator picks the service and the region from this.
const AUTHORIZATION: &str =
    "AWS4-HMAC-SHA256 Credential=test/20200101/us-east-1/sqs/aws4_request, SignedHeaders=host, Signature=0";

fn queue_url(at: &Address) -> String {
    format!("{}/123456789012/{}", at.endpoint.trim_end_matches('/'), at.name)
}

async fn call(at: &Address, action: &str, mut request: Value) -> Result<Value> {
    if action != "CreateQueue" {
        request["QueueUrl"] = queue_url(at).into();
    }
    let response = servers::http_client()
        .post(&at.endpoint)
        .header("authorization", AUTHORIZATION)
        .header("content-type", "application/x-amz-json-1.0")
        .header("x-amz-target", format!("AmazonSQS.{action}"))
        .body(request.to_string())
        .send()
        .await?;
    let (status, reply) = (response.status(), response.text().await?);
    ensure!(status.is_success(), "{action}: {status}: {reply}");
    Ok(if reply.is_empty() { Value::Null } else { serde_json::from_str(&reply)? })
}

pub(super) struct Sqs;

#[async_trait]
impl Client for Sqs {
    fn source(&self, at: &Address) -> Value {
        json!({"type": "sqs", "queue_url": queue_url(at), "region": "us-east-1", "endpoint": at.endpoint})
    }

    async fn create(&self, at: &Address, _: u32) -> Result<()> {
        let request = json!({"QueueName": at.name, "Attributes": {"VisibilityTimeout": "300"}});
        call(at, "CreateQueue", request).await.map(drop)
    }

    async fn publish(&self, at: &Address, messages: &[Message]) -> Result<()> {
        for batch in messages.chunks(10) {
            let entry = |(id, message): (usize, &Message)| json!({"Id": id.to_string(), "MessageBody": message.body});
            let entries: Vec<_> = batch.iter().enumerate().map(entry).collect();
            let reply = call(at, "SendMessageBatch", json!({"Entries": entries})).await?;
            ensure!(reply["Failed"][0].is_null(), "some messages were refused: {reply}");
        }
        Ok(())
    }

    async fn consumer(&self, at: &Address, _: &Worker) -> Result<Box<dyn Consumer>> {
        Ok(Box::new(Receiver(at.clone())))
    }

    async fn delete(&self, at: &Address) -> Result<()> {
        call(at, "DeleteQueue", json!({})).await.map(drop)
    }
}

struct Receiver(Address);

#[async_trait]
impl Consumer for Receiver {
    async fn next(&mut self) -> Result<Option<Delivery>> {
        let reply = call(&self.0, "ReceiveMessage", json!({"WaitTimeSeconds": 1})).await?;
        let field = |name: &str| reply["Messages"][0][name].as_str().map(str::to_owned);
        Ok(field("Body").zip(field("ReceiptHandle")).map(|(body, receipt)| Delivery { body, receipt }))
    }

    async fn ack(&mut self, delivery: &Delivery) -> Result<()> {
        call(&self.0, "DeleteMessage", json!({"ReceiptHandle": delivery.receipt})).await.map(drop)
    }
}
