//! Requests to the SQS emulator beyond those of `testkit`.

use serde_json::Value;
use testkit::servers;

/// The account that the emulator gives to credentials that it does not know.
pub const DEFAULT_ACCOUNT: &str = "123456789012";

pub fn request(service: &str) -> reqwest::RequestBuilder {
    let authorization = format!("AWS4-HMAC-SHA256 Credential=test/20200101/us-east-1/{service}/aws4_request");
    servers::http_client().post(servers::sqs_endpoint()).header("authorization", authorization)
}

pub async fn sqs(account: &str, action: &str, body: Value) -> Value {
    let request = request("sqs")
        .header("x-moto-account-id", account)
        .header("content-type", "application/x-amz-json-1.0")
        .header("x-amz-target", format!("AmazonSQS.{action}"));
    request.body(body.to_string()).send().await.unwrap().error_for_status().unwrap().json().await.unwrap_or_default()
}
