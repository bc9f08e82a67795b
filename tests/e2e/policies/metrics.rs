use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use testkit::docker::worker_image;
use testkit::{Tidegate, eventually, servers, throughout, unique};
use tokio::process::{Child, Command};

use super::explains;
use crate::support::{PoolContainers, assert_mentions, with};

/// A real Prometheus that scrapes the gauge `load` from this test.
struct Prometheus {
    url: String,
    load: Arc<Mutex<f64>>,
    server: Child,
    _folder: tempfile::TempDir,
}

impl Prometheus {
    async fn start(first: f64) -> Self {
        let (load, folder) = (Arc::new(Mutex::new(first)), tempfile::tempdir().unwrap());
        let (listener, shown) = (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), load.clone());
        let scrape = json!({"job_name": "test", "static_configs": [{"targets": [listener.local_addr().unwrap()]}]});
        let page =
            async move || format!("load {0}\ntwins{{n=\"1\"}} {0}\ntwins{{n=\"2\"}} {0}\n", shown.lock().unwrap());
        tokio::spawn(
            axum::serve(listener, axum::Router::new().route("/metrics", axum::routing::get(page))).into_future(),
        );
        let config = json!({"global": {"scrape_interval": "500ms"}, "scrape_configs": [scrape]});
        std::fs::write(folder.path().join("config.yml"), config.to_string()).unwrap();
        let address = format!("127.0.0.1:{}", servers::free_port());
        let mut command = Command::new("prometheus");
        command.args(["--config.file=config.yml", "--storage.tsdb.path=data", "--web.listen-address", &address]);
        let server = command.current_dir(&folder).stderr(Stdio::null()).kill_on_drop(true).spawn().expect("prometheus");
        let url = format!("http://{address}");
        let scraped = async || {
            let reply = servers::http_client().get(format!("{url}/api/v1/query?query=load")).send().await.ok()?;
            reply.text().await.ok().filter(|text| text.contains("\"value\""))
        };
        eventually("Prometheus to scrape", scraped).await;
        Self { url, load, server, _folder: folder }
    }

    fn pool(&self, query: &str, rule: Value) -> Value {
        let metric = with(json!({"type": "prometheus", "url": self.url, "query": query, "warm_up": "0s"}), rule);
        let target = json!({"type": "process", "command": ["sleep", "600"]});
        json!({"target": target, "max": 6, "poll": "200ms", "scale_in": {"window": "1s"}, "metrics": [metric]})
    }
}

#[tokio::test]
async fn pools_with_no_queue_follow_a_query_by_target_and_by_steps_and_hold_while_it_fails() {
    let mut prometheus = Prometheus::start(350.0).await;
    let steps = json!([{"above": 150, "add": 1}, {"below": 20, "remove": 1}]);
    let tidegate = Tidegate::new(json!({
        "tracked": prometheus.pool("sum(load{job=~\"te.+\"}) + 0", json!({"target": 100, "total": true})),
        "stepped": prometheus.pool("load", json!({"steps": steps, "total": true, "cooldown_out": "1s", "cooldown_in": "1s"})),
    }));
    assert_mentions(&tidegate.call(&["check"]).await.stdout, &["1 × 350 ÷ 100 calls for 4"]);
    let daemon = tidegate.start().await;
    daemon.shows("tracked", "workers", 4).await;
    explains(&tidegate, "stepped", "3    `load` per worker is 117, in no band").await;

    *prometheus.load.lock().unwrap() = 0.0;
    daemon.shows("tracked", "workers", 0).await;
    daemon.shows("stepped", "workers", 0).await;
    *prometheus.load.lock().unwrap() = 200.0;
    daemon.shows("tracked", "workers", 2).await;

    let faulty = ["twins", "absent_metric", "load / 0", "twins + on() twins"]
        .map(|query| prometheus.pool(query, json!({"target": 1})));
    let outcome =
        Tidegate::new(json!({"a": faulty[0], "b": faulty[1], "c": faulty[2], "d": faulty[3]})).call(&["check"]).await;
    assert_eq!(outcome.code, Some(1));
    assert_mentions(&outcome.stdout, &["several series", "no series", "an infinity", "many-to-many"]);

    prometheus.server.kill().await.unwrap();
    daemon.complaint("tracked", &["cannot read a query from Prometheus"]).await;
    throughout(Duration::from_secs(3), "workers", 2, async || daemon.pool("tracked").await["workers"].take()).await;
}

#[tokio::test]
async fn containers_and_processes_grow_with_the_cpu_and_the_memory_that_they_use() {
    let name = unique("spin");
    let _containers = PoolContainers::of(&name);
    let spin = ["/bin/sh", "-c", "trap 'exit 0' TERM; while :; do :; done"];
    let spinning = json!({"type": "docker", "image": worker_image().await, "command": spin, "network": "none", "cpus": 0.02, "memory": "64m"});
    let metric = |kind: &str, target: &str| json!({"type": kind, "target": target, "warm_up": "0s"});
    let tidegate = Tidegate::new(json!({
        &name: {"target": spinning, "max": 2, "metrics": [metric("cpu", "30%"), metric("memory", "90%")]},
        "sleepers": {"target": {"type": "process", "command": ["sleep", "600"]}, "max": 2, "metrics": metric("memory", "8k")},
    }));
    let daemon = tidegate.start().await;

    daemon.shows(&name, "workers", 2).await;
    daemon.shows("sleepers", "workers", 2).await;
    assert_mentions(&explains(&tidegate, &name, "% ÷ 30% calls for").await, &["% ÷ 90% calls for 1"]);
}
