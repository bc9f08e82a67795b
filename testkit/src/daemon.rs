use std::fs::{self, File};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{Child, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use crate::{Outcome, Proxy, binary, eventually, output, servers};

/// The real `tidegate` binary, with a folder, a config file, a state folder and a port of its own.
#[derive(Clone)]
pub struct Tidegate {
    folder: Arc<TempDir>,
    port: u16,
}

impl Tidegate {
    /// Writes a config with these `pools`, and runs nothing.
    pub fn new(pools: Value) -> Self {
        let folder = Arc::new(tempfile::tempdir().expect("a temporary folder"));
        let tidegate = Self { folder, port: servers::free_port() };
        tidegate.configure(pools);
        tidegate
    }

    /// Replaces the config's `pools`.
    pub fn configure(&self, pools: Value) {
        self.write_config(&format!("pools: {pools:#}\n"));
    }

    /// Replaces the config with `yaml`. `listen` and `state_dir` are added below it, so its lines keep their numbers.
    pub fn write_config(&self, yaml: &str) {
        let state_dir = json!(self.state_dir());
        let text = format!("{yaml}listen: 127.0.0.1:{}\nstate_dir: {state_dir}\n", self.port);
        // A daemon that watches the file must not see half of it.
        let draft = self.folder().join("draft");
        fs::write(&draft, text).and_then(|()| fs::rename(draft, self.config_path())).expect("a writable folder");
    }

    /// The folder in which commands run.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn config_path(&self) -> PathBuf {
        self.folder().join("tidegate.yaml")
    }

    pub fn state_dir(&self) -> PathBuf {
        self.folder().join("state")
    }

    /// Writes a pool's history for the forecast into a state file that a daemon has made. `minutes` count from 1970.
    pub fn seed_arrivals(&self, pool: &str, minutes: Range<i64>, load: impl Fn(i64) -> f32) {
        let mut state = rusqlite::Connection::open(self.state_dir().join("state.db")).expect("a state file");
        let transaction = state.transaction().expect("a transaction");
        for hour in minutes.start / 60..=minutes.end / 60 {
            let known = |minute| if minutes.contains(&minute) { load(minute) } else { f32::NAN };
            let loads = Vec::from_iter((60 * hour..60 * hour + 60).flat_map(|minute| known(minute).to_le_bytes()));
            transaction
                .execute("REPLACE INTO arrivals VALUES (?, ?, ?)", (pool, hour * 3_600_000, loads))
                .expect("the table");
        }
        transaction.commit().expect("a writable file");
    }

    /// Where the daemon serves HTTP.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// `tidegate ARGS`, ready to run. It finds the config by its default name.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(binary("tidegate"));
        command.args(args).current_dir(self.folder()).envs(servers::AWS_ENV);
        for inherited in ["TIDEGATE_CONFIG", "TIDEGATE_LOG", "TIDEGATE_LOG_FORMAT", "AWS_PROFILE", "AWS_SESSION_TOKEN"]
        {
            command.env_remove(inherited);
        }
        command
    }

    /// Runs `tidegate ARGS` to its end.
    pub async fn call(&self, args: &[&str]) -> Outcome {
        output(&mut self.command(args)).await
    }

    /// Starts `tidegate run`, and waits until it answers.
    pub async fn start(&self) -> Daemon {
        self.start_with(self.command(&["run"])).await
    }

    /// Like [`Self::start`], reaching the Docker engine through [`Proxy::engine`].
    pub async fn start_behind(&self, engine: &Proxy) -> Daemon {
        let mut command = self.command(&["run"]);
        command.env("DOCKER_HOST", engine.address());
        self.start_with(command).await
    }

    /// Like [`Self::start`], for a [`Self::command`] with other arguments or variables.
    pub async fn start_with(&self, command: Command) -> Daemon {
        let log = self.folder().join(crate::unique("log"));
        let stderr = File::create(&log).expect("a log file");
        let child = command.into_std().stdin(Stdio::null()).stdout(Stdio::null()).stderr(stderr).spawn();
        let http = servers::http_client();
        let mut daemon = Daemon { tidegate: self.clone(), child: child.expect("starting tidegate"), log, http };
        eventually("the daemon to answer", async || {
            assert_eq!(daemon.exit_status(), None, "the daemon ended");
            daemon.http.get(format!("{}/api/pools", self.url())).send().await.ok()
        })
        .await;
        daemon
    }
}

/// A running `tidegate run`. It is stopped on drop, and its log is shown if the test failed.
pub struct Daemon {
    tidegate: Tidegate,
    child: Child,
    log: PathBuf,
    http: reqwest::Client,
}

impl Daemon {
    /// Starts a daemon with these `pools`.
    pub async fn start(pools: Value) -> Self {
        Tidegate::new(pools).start().await
    }

    /// The reply of `GET /api/pools`.
    pub async fn pools(&self) -> Value {
        let response = self.http.get(format!("{}/api/pools", self.tidegate.url())).send().await;
        response.and_then(|response| response.error_for_status()).expect("GET /api/pools").json().await.expect("JSON")
    }

    /// One pool of [`Self::pools`]; `null` if it is not listed.
    pub async fn pool(&self, name: &str) -> Value {
        let reply = self.pools().await;
        reply["pools"].as_array().expect("a list").iter().find(|pool| pool["name"] == name).cloned().unwrap_or_default()
    }

    /// Waits until one field of a pool has a value.
    pub async fn shows(&self, pool: &str, field: &str, expected: impl Into<Value>) {
        let probe = async || self.pool(pool).await[field].take();
        crate::eventually_eq(&format!("`{field}` of {pool}"), expected.into(), probe).await;
    }

    /// Waits until a pool shows an error, and returns it.
    pub async fn error(&self, pool: &str) -> String {
        eventually(&format!("an error on {pool}"), async || self.pool(pool).await["error"].as_str().map(str::to_owned))
            .await
    }

    /// Waits until a pool shows an error or a warning that holds one of `phrases`, and returns it.
    pub async fn complaint(&self, pool: &str, phrases: &[&str]) -> String {
        eventually(&format!("{pool} to say one of {phrases:?}"), async || {
            let status = self.pool(pool).await;
            let all = status["warnings"].as_array().into_iter().flatten().chain([&status["error"]]);
            let mut texts = all.filter_map(Value::as_str);
            texts.find(|text| phrases.iter().any(|phrase| text.contains(phrase))).map(str::to_owned)
        })
        .await
    }

    /// Waits until its log holds `phrase` at least so many times.
    pub async fn logs(&self, phrase: &str, times: usize) {
        let said = async || (self.log().matches(phrase).count() >= times).then_some(());
        eventually(&format!("the log to say {phrase:?} {times} times"), said).await;
    }

    /// What it has written to standard error.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Sends a signal, unless it has ended.
    pub fn signal(&mut self, signal: Signal) {
        if self.exit_status().is_none() {
            kill(Pid::from_raw(self.pid().cast_signed()), signal).expect("a child takes signals");
        }
    }

    /// Sends a signal and waits for it to end.
    pub async fn stop(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        eventually("the daemon to end", async || self.exit_status()).await
    }

    fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("a child can be waited for")
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // Not SIGKILL at once: it has its `process` workers to stop.
        self.signal(Signal::SIGTERM);
        let start = Instant::now();
        while self.exit_status().is_none() {
            if start.elapsed() > Duration::from_secs(10) {
                self.signal(Signal::SIGKILL);
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        if std::thread::panicking() {
            eprintln!("--- tidegate's log ---\n{}", self.log());
        }
    }
}
