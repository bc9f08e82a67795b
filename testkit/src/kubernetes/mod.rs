//! Workloads on the control plane that `tests/servers` runs. Put `kubernetes` in the name of a test that needs it.

mod kubelet;

use std::path::PathBuf;

use serde_json::{Value, json};
use tokio::process::Command;

use self::kubelet::Kubelet;
use crate::shell::{clean_up, profile_dir};
use crate::{Queue, Worker, binary, run};

/// The context of both kubeconfigs. Naming it keeps a test off any other cluster.
pub const CONTEXT: &str = "tidegate-test";

/// A file of the control plane: `admin` and `tidegate` are kubeconfigs, the second with the shipped Role's rights.
pub fn file(name: &str) -> PathBuf {
    let path = profile_dir().with_file_name("servers/run/kubernetes").join(name);
    assert!(path.exists(), "{} is missing; has `tests/servers start` run, with micromamba installed?", path.display());
    path
}

/// Runs `kubectl` as the administrator. It must succeed.
pub async fn kubectl(args: &[&str]) -> String {
    let mut command = Command::new(profile_dir().with_file_name("servers/kubernetes/bin/kubectl"));
    command.arg("--kubeconfig").arg(file("admin")).arg("--cache-dir").arg(file("").join("cache"));
    run(command.args(args)).await.trim().to_owned()
}

/// Creates or changes an object.
pub async fn apply(object: &Value) {
    let manifest = tempfile::NamedTempFile::new().expect("a temporary file");
    std::fs::write(&manifest, object.to_string()).expect("a writable file");
    kubectl(&["apply", "--validate=false", "--filename", &manifest.path().to_string_lossy()]).await;
}

/// A Deployment or StatefulSet of workers, with no replicas at first. It has its queue's name, and is deleted on drop.
pub struct Workload {
    /// As `kubectl` takes it: `deployment/NAME`.
    pub reference: String,
    kubelet: Kubelet,
}

impl Workload {
    /// Its pods are killed `grace` seconds after their signal.
    pub async fn new(kind: &str, queue: &Queue, options: &Worker, grace: u64) -> Self {
        let (name, labels) = (queue.name(), json!({"app": queue.name()}));
        let env =
            Vec::from_iter(queue.worker_env(options).iter().map(|(name, value)| json!({"name": name, "value": value})));
        let container = json!({"name": "worker", "image": "none", "command": [binary("test-worker")], "env": env});
        let pod = json!({"containers": [container], "terminationGracePeriodSeconds": grace});
        let spec = json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
        apply(&json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})).await;
        Self { reference: format!("{}/{name}", kind.to_lowercase()), kubelet: Kubelet::start(name) }
    }

    /// The pods whose worker runs, sorted, each with its pid.
    pub fn running(&self) -> Vec<(String, u32)> {
        self.kubelet.running()
    }
}

impl Drop for Workload {
    fn drop(&mut self) {
        let label = format!("--selector=app={}", self.reference.split('/').next_back().unwrap_or_default());
        clean_up(async {
            kubectl(&["delete", &self.reference, "--wait=false"]).await;
            kubectl(&["delete", "pods", &label, "--force", "--wait=false"]).await;
        });
    }
}
