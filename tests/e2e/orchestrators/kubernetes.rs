use std::path::PathBuf;
use std::time::Duration;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use testkit::kubernetes::{apply, file, kubectl};
use testkit::{Broker, Outcome, Proxy, Queue, Step, Tidegate, binary, eventually_eq, output, run, throughout, unique};
use tokio::process::Command;

use crate::support::{Kind, Workers, assert_mentions, recorded, with};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The kubeconfig of the shipped service account, with one part replaced.
fn kubeconfig(tidegate: &Tidegate, old: &str, new: &str) -> PathBuf {
    let path = tidegate.folder().join("kubeconfig");
    std::fs::write(&path, std::fs::read_to_string(file("tidegate")).unwrap().replace(old, new)).unwrap();
    path
}

fn shipped_token() -> String {
    std::fs::read_to_string(file("tidegate")).unwrap().rsplit('"').nth(1).unwrap().to_owned()
}

async fn check_as(tidegate: &Tidegate, token: &str) -> Outcome {
    output(tidegate.command(&["check"]).env("KUBECONFIG", kubeconfig(tidegate, &shipped_token(), token))).await
}

#[tokio::test]
async fn a_deployment_follows_a_burst_from_zero_and_back() {
    let queue = Queue::new(Broker::RedisStream).await;
    Workers::new(Kind::Deployment, &queue).await.follow_a_burst().await;
}

#[tokio::test]
async fn a_pool_at_rest_sends_the_api_nothing_and_outlasts_a_cut_connection() {
    let queue = Queue::new(Broker::RedisStream).await;
    let workers = Workers::new(Kind::Deployment, &queue).await;
    let tidegate = Tidegate::new(workers.pools(json!({"min": 1})));
    let (proxy, server) = Proxy::for_url("https://127.0.0.1:26400").await;
    let mut command = tidegate.command(&["run"]);
    command.env("KUBECONFIG", kubeconfig(&tidegate, "https://127.0.0.1:26400", &server));
    let daemon = tidegate.start_with(command).await;
    recorded(&queue, Step::Launched, 1).await;
    throughout(Duration::from_secs(2), "bytes sent", proxy.bytes_sent(), async || proxy.bytes_sent()).await;

    proxy.cut();
    daemon.complaint(queue.name(), &["cannot reach the Kubernetes API"]).await;
    kubectl(&["scale", "--replicas=0", &format!("deployment/{}", queue.name())]).await;
    proxy.restore();
    recorded(&queue, Step::Launched, 2).await;
}

#[tokio::test]
async fn pending_pods_are_no_workers_and_the_schedulers_reason_is_shown() {
    let queue = Queue::new(Broker::RedisStream).await;
    let workers = Workers::new(Kind::Deployment, &queue).await;
    let deployment = format!("deployment/{}", queue.name());
    kubectl(&["set", "resources", &deployment, "--requests=memory=1Ti"]).await;
    let tidegate = Tidegate::new(workers.pools(json!({"min": 2})));
    let daemon = tidegate.start().await;

    assert_mentions(&daemon.complaint(queue.name(), &["cannot be placed"]).await, &["Insufficient memory"]);
    daemon.shows(queue.name(), "workers", 0).await;
    tidegate.configure(workers.pools(json!({})));
    eventually_eq("replicas", "0", async || kubectl(&["get", &deployment, "--output=jsonpath={.spec.replicas}"]).await)
        .await;
}

#[tokio::test]
async fn a_statefulset_keeps_its_last_pod_in_a_long_job_while_a_lower_one_is_missing() {
    let queue = Queue::new(Broker::RedisStream).await;
    let workers = Workers::new(Kind::StatefulSet, &queue).await;
    let (tidegate, lowest) = (Tidegate::new(workers.pools(json!({"min": 2}))), format!("pod/{}-0", queue.name()));
    let daemon = tidegate.start().await;
    recorded(&queue, Step::Launched, 2).await;
    kubectl(&["patch", &lowest, "--patch", r#"{"metadata": {"finalizers": ["example.test/slow"]}}"#]).await;
    kubectl(&["delete", &lowest, "--wait=false"]).await;
    recorded(&queue, Step::Exited, 1).await;
    queue.publish(1, Duration::from_secs(600)).await;
    recorded(&queue, Step::Started(0), 1).await;

    tidegate.call(&["freeze", "--at", "0"]).await;

    super::says(&daemon, queue.name(), "2 stay until").await;
    let replicas = kubectl(&["get", "statefulset", queue.name(), "--output=jsonpath={.spec.replicas}"]).await;
    kubectl(&["patch", &lowest, "--type=merge", "--patch", r#"{"metadata": {"finalizers": null}}"#]).await;
    assert_eq!(replicas, "2");
}

#[tokio::test]
async fn a_paused_rollout_is_named_and_its_idle_pods_still_go() {
    let queue = Queue::new(Broker::RedisStream).await;
    let workers = Workers::new(Kind::Deployment, &queue).await;
    let (tidegate, deployment) =
        (Tidegate::new(workers.pools(json!({"min": 2}))), format!("deployment/{}", queue.name()));
    let daemon = tidegate.start().await;
    recorded(&queue, Step::Launched, 2).await;

    kubectl(&["rollout", "pause", &deployment]).await;
    kubectl(&["set", "env", &deployment, "VERSION=2"]).await;
    daemon.complaint(queue.name(), &["is paused or stuck"]).await;
    tidegate.configure(workers.pools(json!({})));
    workers.reach(0).await;
}

#[tokio::test]
async fn a_proxy_is_used_or_left_out_as_kubectl_would_and_its_password_is_not_shown() {
    let queue = Queue::new(Broker::RedisStream).await;
    let workers = Workers::new(Kind::Deployment, &queue).await;
    let tidegate = Tidegate::new(workers.pools(json!({})));
    let port = testkit::servers::free_port();
    for (scheme, exempt, code) in [("http", "", 1), ("ftp", "", 1), ("http", "127.0.0.1", 0)] {
        let mut check = tidegate.command(&["check"]);
        check
            .env("HTTPS_PROXY", format!("{scheme}://me:hunter2@127.0.0.1:{port}"))
            .env("NO_PROXY", exempt)
            .env("no_proxy", exempt);
        let outcome = output(&mut check).await;
        assert!(outcome.code == Some(code) && !outcome.stdout.contains("hunter2"), "{outcome:?}");
    }
}

#[tokio::test]
async fn a_workload_that_an_hpa_or_keda_drives_is_refused_until_that_is_gone() {
    let queue = Queue::new(Broker::RedisStream).await;
    let (workers, name) = (Workers::new(Kind::Deployment, &queue).await, queue.name());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let versions = json!([{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}]);
    let names = json!({"plural": "scaledobjects", "kind": "ScaledObject"});
    let spec = json!({"group": "keda.sh", "scope": "Namespaced", "names": names, "versions": versions});
    let definition = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec});
    apply(&with(definition, json!({"metadata": {"name": "scaledobjects.keda.sh"}}))).await;
    kubectl(&["wait", "--for=condition=Established", "crd/scaledobjects.keda.sh"]).await;
    let spec = json!({"scaleTargetRef": {"name": name}});
    apply(&json!({"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "metadata": {"name": name}, "spec": spec}))
        .await;
    kubectl(&["autoscale", "deployment", name, "--max=3"]).await;

    let daemon = workers.daemon(json!({"min": 1})).await;
    daemon.complaint(name, &[&format!("KEDA's ScaledObject `{name}` drives")]).await;
    kubectl(&["delete", "scaledobjects.keda.sh", name]).await;
    daemon.complaint(name, &[&format!("the HorizontalPodAutoscaler `{name}` drives")]).await;
    assert_eq!(queue.ledger().await.count(Step::Launched), 0);
    kubectl(&["delete", "hpa", name]).await;
    workers.reach(1).await;
}

#[tokio::test]
async fn each_right_of_the_shipped_role_is_needed_and_named_when_it_is_missing() {
    let queue = Queue::new(Broker::RedisStream).await;
    let workers = Workers::new(Kind::Deployment, &queue).await;
    let role: Value = kubectl(&["get", "role", "tidegate", "--output=json"]).await.parse().unwrap();
    let rules = role["rules"].as_array().unwrap();
    let verbs = rules
        .iter()
        .enumerate()
        .flat_map(|(index, rule)| rule["verbs"].as_array().unwrap().iter().map(move |verb| (index, verb)));
    let without = Vec::from_iter(verbs.map(|(index, verb)| {
        let (name, mut fewer) = (unique("less"), rules.clone());
        fewer[index]["verbs"] = rules[index]["verbs"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| if it == verb { "get" } else { it.as_str().unwrap() })
            .collect();
        (name, fewer, [verb.as_str().unwrap(), rules[index]["resources"][0].as_str().unwrap()])
    }));
    let objects = without.iter().flat_map(|(name, rules, _)| {
        let object = |kind: &str, rest| {
            with(json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": name}}), rest)
        };
        let binding =
            json!({"roleRef": {"kind": "Role", "name": name}, "subjects": [{"kind": "ServiceAccount", "name": name}]});
        [
            object("ServiceAccount", json!({"apiVersion": "v1"})),
            object("Role", json!({"rules": rules})),
            object("RoleBinding", binding),
        ]
    });
    apply(&json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(objects)})).await;

    let tidegate = Tidegate::new(workers.pools(json!({})));
    for (name, _, right) in &without {
        let outcome = check_as(&tidegate, &kubectl(&["create", "token", name]).await).await;
        assert_eq!(outcome.code, Some(1), "{right:?}");
        assert_mentions(&outcome.stdout, &["a right is missing", right[0], right[1]]);
    }
    assert_eq!((without.len(), check_as(&tidegate, &shipped_token()).await.code), (10, Some(0)));
}

#[tokio::test]
async fn an_expired_token_is_named_and_not_shown_and_a_new_one_is_taken_up() {
    let queue = Queue::new(Broker::RedisStream).await;
    let workers = Workers::new(Kind::StatefulSet, &queue).await;
    let (tidegate, good) = (Tidegate::new(workers.pools(json!({"min": 1}))), shipped_token());
    let [header, claims, _] = Vec::from_iter(good.split('.')).try_into().unwrap();
    let claims: Value = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(claims).unwrap()).unwrap();
    let claims = BASE64_URL_SAFE_NO_PAD
        .encode(with(claims, json!({"iat": 1_000_000, "nbf": 1_000_000, "exp": 2_000_000})).to_string());
    let (signed, signature) = (tidegate.folder().join("signed"), tidegate.folder().join("signature"));
    std::fs::write(&signed, format!("{header}.{claims}")).unwrap();
    run(Command::new("openssl")
        .args(["dgst", "-sha256", "-sign"])
        .arg(file("ca.key"))
        .arg("-out")
        .arg(&signature)
        .arg(signed))
    .await;
    let expired = format!("{header}.{claims}.{}", BASE64_URL_SAFE_NO_PAD.encode(std::fs::read(signature).unwrap()));
    let mut command = tidegate.command(&["run", "--log-level=debug"]);
    command.env("KUBECONFIG", kubeconfig(&tidegate, &good, &expired));
    let daemon = tidegate.start_with(command).await;

    assert_mentions(&daemon.error(queue.name()).await, &["token", "has expired"]);
    kubeconfig(&tidegate, &good, &format!("{good}\" }} ["));
    daemon.complaint(queue.name(), &["the kubeconfig is not valid YAML"]).await;
    assert_eq!(queue.ledger().await.count(Step::Launched), 0);
    kubeconfig(&tidegate, &good, &good);
    workers.reach(1).await;
    assert!(!daemon.log().contains(header), "{}", daemon.log());
}

#[tokio::test]
async fn the_example_is_admitted_and_its_config_works_with_a_pods_own_credentials() {
    let (namespace, queue) = (unique("shop"), Queue::new(Broker::RedisList).await);
    let within = format!("--namespace={namespace}");
    kubectl(&["create", "namespace", &namespace]).await;
    kubectl(&["label", "namespace", &namespace, "pod-security.kubernetes.io/warn=restricted"]).await;
    kubectl(&["apply", &within, "--warnings-as-errors", "--kustomize", &format!("{ROOT}/contrib/kubernetes")]).await;
    kubectl(&["apply", &within, "--kustomize", &format!("{ROOT}/examples/kubernetes")]).await;

    let tidegate = Tidegate::new(json!({}));
    let config = kubectl(&["get", &within, "configmap/tidegate", r"--output=jsonpath={.data.tidegate\.yaml}"]).await;
    tidegate.write_config(&(config.replace("redis://redis:6379", queue.source()["url"].as_str().unwrap()) + "\n"));
    std::fs::write(tidegate.folder().join("token"), kubectl(&["create", "token", "tidegate", &within]).await).unwrap();
    std::fs::write(tidegate.folder().join("namespace"), &namespace).unwrap();
    std::fs::copy(file("ca.crt"), tidegate.folder().join("ca.crt")).unwrap();
    let as_in_a_pod = "mount -t tmpfs none /run && mkdir -p $1 && cp token namespace ca.crt $1 && exec $0 check --json";
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-c", as_in_a_pod]).arg(binary("tidegate"));
    command.arg("/run/secrets/kubernetes.io/serviceaccount").current_dir(tidegate.folder()).env_remove("KUBECONFIG");
    command
        .env("HOME", tidegate.folder())
        .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        .env("KUBERNETES_SERVICE_PORT", "26400");

    let outcome = output(&mut command).await;

    kubectl(&["delete", &within, "deployments", "--all", "--wait=false"]).await;
    assert_eq!((outcome.code, &outcome.json()["pools"][0]["workers"]), (Some(0), &json!(1)), "{outcome:?}");
}
