//! The folders under `examples/`. Their brokers' images cannot be pulled here, so their Python meets the test brokers.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    path::{Path, PathBuf},
    time::Duration,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::json;
use tempfile::NamedTempFile;
use testkit::{Broker, Compose, Queue, Tidegate, binary, eventually, eventually_eq, run, servers};
use tokio::process::{Child, Command};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// Each with the services that it has beside `tidegate` and `producer`.
const EXAMPLES: [(&str, &[&str]); 6] = [
    ("redis", &["redis", "worker"]),
    ("rabbitmq", &["rabbitmq", "worker"]),
    ("kafka", &["kafka", "worker"]),
    ("sqs", &["sqs", "worker"]),
    ("batch-overnight", &["redis", "job"]),
    ("launch", &["redis", "orders", "emails"]),
];

fn folder(example: &str) -> PathBuf {
    Path::new(ROOT).join("examples").join(example)
}

#[tokio::test]
async fn every_examples_config_is_valid() {
    let tidegate = Tidegate::new(json!({}));
    for (example, _) in EXAMPLES {
        tidegate.write_config(&fs::read_to_string(folder(example).join("tidegate.yaml")).unwrap());
        run(&mut tidegate.command(&["check", "--offline"])).await;
    }
}

#[tokio::test]
async fn every_examples_compose_file_is_valid() {
    compose_files_are_valid(Compose::System).await;
}

#[tokio::test]
async fn every_examples_compose_file_is_valid_under_compose_5() {
    compose_files_are_valid(Compose::V5).await;
}

async fn compose_files_are_valid(compose: Compose) {
    for (example, services) in EXAMPLES {
        let listing =
            run(Command::new(compose.program()).args(["config", "--services"]).current_dir(folder(example))).await;
        let expected = services.iter().copied().chain(["producer", "tidegate"]);
        assert_eq!(BTreeSet::from_iter(listing.lines()), expected.collect());
    }
}

#[tokio::test]
async fn the_redis_example_loses_no_job_to_a_stop_signal() {
    app_loses_no_job("redis", Broker::RedisList).await;
}

#[tokio::test]
async fn the_rabbitmq_example_loses_no_job_to_a_stop_signal() {
    app_loses_no_job("rabbitmq", Broker::RabbitMq).await;
}

#[tokio::test]
async fn the_kafka_example_loses_no_job_to_a_stop_signal() {
    app_loses_no_job("kafka", Broker::Kafka).await;
}

#[tokio::test]
async fn the_sqs_example_loses_no_job_to_a_stop_signal() {
    app_loses_no_job("sqs", Broker::Sqs).await;
}

/// One worker is stopped in the middle of a job and a second does the rest, while Tidegate reads the queue.
async fn app_loses_no_job(example: &str, broker: Broker) {
    const JOBS: usize = 12;
    run(Command::new(format!("{ROOT}/tests/images")).arg("clients")).await;
    let queue = Queue::new(broker).await;
    let app = |args: &[&str]| {
        let search_path = std::env::join_paths([folder("common"), Path::new(ROOT).join("target/images/clients")]);
        let mut command = Command::new("/usr/bin/python3");
        command.arg(folder(example).join("app.py")).args(args).env_clear().envs(servers::AWS_ENV);
        command.env("PYTHONPATH", search_path.unwrap()).env("AWS_DEFAULT_REGION", "us-east-1");
        command.env("BROKER", broker.endpoint()).env("QUEUE", queue.name());
        command
    };
    let target = json!({"type": "process", "command": ["true"]});
    let tidegate = Tidegate::new(json!({"jobs": {"source": queue.source(), "target": target, "max": 1}}));
    let waiting = async || tidegate.call(&["check", "--json"]).await.json()["pools"][0]["waiting"].take();

    run(&mut app(&["produce", &JOBS.to_string()])).await;
    eventually_eq("waiting", JOBS, waiting).await;

    let mut first = Running::start(app(&["work"]).env("JOB_SECONDS", "2"));
    eventually("a job to start", async || first.printed("started ").pop()).await;
    first.stop(Signal::SIGTERM).await;
    let mut finished = first.printed("finished ");
    assert_eq!(finished, first.printed("started "));
    let left = JOBS - finished.len();
    eventually_eq("waiting", left, waiting).await;

    let mut second = Running::start(app(&["work"]).env("JOB_SECONDS", "0.01"));
    eventually_eq("jobs finished", left, async || second.printed("finished ").len()).await;
    second.stop(Signal::SIGTERM).await;
    finished.extend(second.printed("finished "));
    assert_eq!(finished.iter().collect::<BTreeSet<_>>().len(), JOBS);
    eventually_eq("waiting", 0, waiting).await;
}

#[tokio::test]
async fn the_batch_example_runs_one_job_for_each_message() {
    const JOBS: usize = 3;
    run(Command::new(format!("{ROOT}/tests/images")).arg("clients")).await;
    let (queue, done) = (Queue::new(Broker::RedisList).await, NamedTempFile::new().unwrap());
    let app = folder("batch-overnight").join("app.py");
    let search_path = format!("{ROOT}/examples/common:{ROOT}/target/images/clients");
    let env = [("PYTHONPATH", &*search_path), ("BROKER", &Broker::RedisList.endpoint()), ("QUEUE", queue.name())];
    run(Command::new("/usr/bin/python3").arg(&app).args(["produce", &JOBS.to_string()]).envs(env)).await;

    let command = json!(["sh", "-c", r#"/usr/bin/python3 "$0" work >>"$1""#, app, done.path()]);
    let target = json!({"type": "process", "command": command, "env": serde_json::Value::from_iter(env)});
    let tidegate =
        Tidegate::new(json!({"jobs": {"source": queue.source(), "target": target, "mode": "job", "max": 4}}));
    let daemon = tidegate.start().await;

    eventually_eq("jobs finished", JOBS, async || fs::read_to_string(&done).unwrap().matches("finished").count()).await;
    daemon.shows("jobs", "workers", 0).await;
}

#[tokio::test]
async fn the_custom_scaler_empties_its_spool_folder_from_zero_and_back() {
    const FILES: usize = 30;
    let spool = tempfile::tempdir().unwrap();
    let mut example = Running::start(Command::new(binary("examples/custom-scaler")).arg(spool.path()));
    let counts = |example: &Running| -> Vec<u32> {
        example.printed("workers: ").iter().map(|line| line.split(' ').next().unwrap().parse().unwrap()).collect()
    };
    eventually_eq("the workers", [0], async || counts(&example)).await;

    for number in 0..FILES {
        fs::write(spool.path().join(format!("waiting/job {number}")), "").unwrap();
    }
    eventually_eq("files done", FILES, async || fs::read_dir(spool.path().join("done")).unwrap().count()).await;
    eventually_eq("the workers", Some(0), async || counts(&example).pop()).await;
    assert!(counts(&example).into_iter().max() > Some(1), "{:?}", counts(&example));
    example.stop(Signal::SIGINT).await;
}

/// A program whose output can be read while it runs.
pub struct Running {
    child: Child,
    stdout: NamedTempFile,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let stdout = NamedTempFile::new().unwrap();
        let child = command.stdout(File::create(&stdout).unwrap()).kill_on_drop(true).spawn().unwrap();
        Self { child, stdout }
    }

    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into_owned()
    }

    /// The rest of each line that starts with `prefix`.
    pub fn printed(&self, prefix: &str) -> Vec<String> {
        self.output().lines().filter_map(|line| line.strip_prefix(prefix)).map(str::to_owned).collect()
    }

    /// Sends a signal, after which it must end well.
    pub async fn stop(&mut self, signal: Signal) {
        self.signal(signal);
        self.succeeds().await;
    }

    pub async fn succeeds(&mut self) {
        let status = eventually("the program to end", async || self.child.try_wait().unwrap()).await;
        assert!(status.success(), "{status}, after:\n{}", self.output());
    }

    fn signal(&self, signal: Signal) {
        if let Some(pid) = self.child.id() {
            kill(Pid::from_raw(pid.cast_signed()), signal).unwrap();
        }
    }
}

impl Drop for Running {
    /// After a failure, gives it a moment to stop its own workers before it is killed.
    fn drop(&mut self) {
        self.signal(Signal::SIGINT);
        for _ in 0..100 {
            if matches!(self.child.try_wait(), Ok(None)) {
                std::thread::sleep(Duration::from_millis(100));
            }
        }
        if std::thread::panicking() {
            eprintln!("--- its output ---\n{}", self.output());
        }
    }
}
