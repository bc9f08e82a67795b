//! Each link of the AWS credential chain, through `check`. The queue is in another account, so only the right
//! credentials find it. The instance metadata address stays off, and every AWS service is the emulator.

use axum::{Json, Router, routing::get};
use serde_json::{Value, json};
use testkit::{Tidegate, output, servers, unique};

use crate::moto;
use crate::support::{assert_mentions, pool, with};

const ACCOUNT: &str = "210987654321";
const ROLE: &str = "arn:aws:iam::210987654321:role/reader";

/// The pool's status, with no credentials but those of `env` and of an AWS config file.
async fn check(source: Value, env: &[(&str, &str)], aws_config: &str) -> Value {
    let tidegate =
        Tidegate::new(json!({"jobs": pool(source, json!({"type": "process", "command": ["true"]}), json!({}))}));
    std::fs::write(tidegate.folder().join("aws"), aws_config).unwrap();
    std::fs::write(tidegate.folder().join("token"), "a web identity").unwrap();
    let mut command = tidegate.command(&["check", "--json"]);
    command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", tidegate.folder()).env("AWS_CONFIG_FILE", "aws");
    command.env("AWS_EC2_METADATA_DISABLED", "true").envs(env.iter().copied());
    command.envs(["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_STS"].map(|name| (name, servers::sqs_endpoint())));
    output(&mut command).await.json()["pools"][0].take()
}

/// The role's key, secret and session token.
async fn role_credentials() -> [String; 3] {
    let request = moto::request("sts").header("content-type", "application/x-www-form-urlencoded");
    let body = format!("Action=AssumeRole&Version=2011-06-15&RoleSessionName=test&RoleArn={ROLE}");
    let reply = request.body(body).send().await.unwrap().text().await.unwrap();
    ["<AccessKeyId>", "<SecretAccessKey>", "<SessionToken>"]
        .map(|tag| reply.split(tag).nth(1).and_then(|rest| rest.split('<').next()).expect(tag).to_owned())
}

#[tokio::test]
async fn every_source_of_credentials_reaches_the_queue() {
    let url = moto::sqs(ACCOUNT, "CreateQueue", json!({"QueueName": unique("jobs")})).await["QueueUrl"].take();
    let source = json!({"type": "sqs", "queue_url": url, "endpoint": servers::sqs_endpoint()});
    let [key, secret, token] = role_credentials().await;
    let document = json!({
        "Version": 1, "AccessKeyId": key, "SecretAccessKey": secret, "Token": token, "Expiration": "2100-01-01T00:00:00Z",
    });
    let process = format!("[default]\ncredential_process = echo '{document}'\n");
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let container = format!("http://{}/", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().route("/", get(Json(document)))).into_future());

    let strangers = [("AWS_ACCESS_KEY_ID", "test"), ("AWS_SECRET_ACCESS_KEY", "test")];
    assert_mentions(&check(source.clone(), &[], "").await["error"].to_string(), &["no AWS credentials"]);
    assert_mentions(&check(source.clone(), &strangers, "").await["error"].to_string(), &["does not exist"]);

    let keys = format!("[profile work]\naws_access_key_id = {key}\naws_secret_access_key = {secret}\n");
    let role = format!("[default]\nrole_arn = {ROLE}\nsource_profile = base\n")
        + "[profile base]\naws_access_key_id = test\naws_secret_access_key = test\n";
    for (settings, env, aws_config) in [
        (json!({}), &[("AWS_ACCESS_KEY_ID", &*key), ("AWS_SECRET_ACCESS_KEY", &*secret)][..], ""),
        (json!({}), &[("AWS_PROFILE", "work")], &*keys),
        (json!({}), &[], &*role),
        (json!({}), &[], &*process),
        (json!({}), &[("AWS_ROLE_ARN", ROLE), ("AWS_WEB_IDENTITY_TOKEN_FILE", "token")], ""),
        (json!({}), &[("AWS_CONTAINER_CREDENTIALS_FULL_URI", &*container)], ""),
        (json!({"role_arn": ROLE, "external_id": "shared"}), &strangers, ""),
    ] {
        let status = check(with(source.clone(), settings), env, aws_config).await;
        assert_eq!((&status["error"], &status["waiting"]), (&Value::Null, &json!(0)), "{env:?} {aws_config}");
    }
    moto::sqs(ACCOUNT, "DeleteQueue", json!({"QueueUrl": url})).await;
}
