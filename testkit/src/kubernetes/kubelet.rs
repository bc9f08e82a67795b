//! A stand-in for the kubelet, which needs a container runtime of its own. It runs a pod's command as a process,
//! restarts it, signals it when the pod is deleted, kills it after the grace, and reports all that to the real API server.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use reqwest::{Certificate, Client, Method};
use serde_json::{Value, json};
use tokio::process::{Child, Command};
use tokio::task::JoinSet;

use super::file;

const PODS: &str = "https://127.0.0.1:26400/api/v1/namespaces/workers/pods";
const LOOK_EVERY: Duration = Duration::from_millis(150);

#[derive(Default)]
struct Pod {
    name: String,
    process: Option<Child>,
    starts: u32,
    last_end: Value,
    kill_at: Option<Instant>,
}

/// By uid, since a StatefulSet uses a name again.
type Pods = Arc<Mutex<BTreeMap<String, Pod>>>;

pub struct Kubelet {
    pods: Pods,
    _task: JoinSet<()>,
}

impl Kubelet {
    /// Tends the pods that have the label `app`.
    pub fn start(app: &str) -> Self {
        let (pods, mut task) = (Pods::default(), JoinSet::new());
        task.spawn(tend_all(pods.clone(), format!("{PODS}?labelSelector=app={app}")));
        Self { pods, _task: task }
    }

    pub fn running(&self) -> Vec<(String, u32)> {
        let pods = self.pods.lock().expect("a lock");
        let running = pods.values().filter_map(|pod| Some((pod.name.clone(), pod.process.as_ref()?.id()?)));
        Vec::from_iter(BTreeMap::from_iter(running))
    }
}

async fn tend_all(pods: Pods, listing: String) {
    let authority = Certificate::from_pem(&std::fs::read(file("ca.crt")).expect("a file")).expect("a certificate");
    let client = Client::builder().no_proxy().tls_certs_only([authority]).build().expect("a client");
    let token = std::fs::read_to_string(file("tokens")).expect("a file").split(',').take(1).collect::<String>();
    loop {
        let listed: Value =
            client.get(&listing).bearer_auth(&token).send().await.expect("the API").json().await.expect("JSON");
        for object in listed["items"].as_array().expect("pods").iter().filter(|pod| pod["spec"]["nodeName"].is_string())
        {
            let report =
                pods.lock().expect("a lock").entry(object["metadata"]["uid"].to_string()).or_default().tend(object);
            let Some((method, path, body)) = report else { continue };
            let kind =
                if method == Method::PATCH { "application/strategic-merge-patch+json" } else { "application/json" };
            let request =
                client.request(method, format!("{PODS}{path}")).bearer_auth(&token).header("content-type", kind);
            request.body(body.to_string()).send().await.expect("the API");
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

impl Pod {
    /// Takes the next step, and gives the request that reports it.
    fn tend(&mut self, object: &Value) -> Option<(Method, String, Value)> {
        self.name = object["metadata"]["name"].as_str()?.to_owned();
        let (grace, now) = (object["metadata"]["deletionGracePeriodSeconds"].as_u64(), Timestamp::now());
        let state = match (&mut self.process, grace) {
            (None, Some(_)) => {
                let this_pod = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": object["metadata"]["uid"]}});
                return Some((Method::DELETE, format!("/{}", self.name), this_pod));
            }
            (None, None) => {
                (self.process, self.starts) =
                    (Some(spawn(&self.name, &object["spec"]["containers"][0])?), self.starts + 1);
                json!({"running": {"startedAt": now}, "terminated": null})
            }
            (Some(process), _) => {
                let Some(exit) = process.try_wait().ok()? else {
                    let pid = Pid::from_raw(process.id()?.cast_signed());
                    let signal = self
                        .kill_at
                        .map_or(Some(Signal::SIGTERM), |at| (Instant::now() >= at).then_some(Signal::SIGKILL));
                    self.kill_at.get_or_insert(Instant::now() + Duration::from_secs(grace?));
                    return kill(pid, signal).ok().and(None);
                };
                let code = exit.code().unwrap_or(128 + exit.signal().unwrap_or(0));
                (self.process, self.last_end) = (None, json!({"terminated": {"exitCode": code, "finishedAt": now}}));
                self.last_end.clone()
            }
        };
        let ready = self.process.is_some();
        let container = json!({
            "name": "worker", "image": "none", "imageID": "", "ready": ready, "restartCount": self.starts - 1,
            "state": state, "lastState": self.last_end,
        });
        let conditions =
            json!([{"type": "Ready", "status": if ready { "True" } else { "False" }, "lastTransitionTime": now}]);
        let status =
            json!({"status": {"phase": "Running", "conditions": conditions, "containerStatuses": [container]}});
        Some((Method::PATCH, format!("/{}/status", self.name), status))
    }
}

fn spawn(pod: &str, container: &Value) -> Option<Child> {
    let env =
        container["env"].as_array()?.iter().filter_map(|pair| Some((pair["name"].as_str()?, pair["value"].as_str()?)));
    let mut command = Command::new(container["command"][0].as_str()?);
    command.envs(env).env(crate::worker::NAME_VARIABLE, pod).stdin(Stdio::null()).kill_on_drop(true).spawn().ok()
}
