//! Servers of a test's own, in whatever role it needs.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use redis::{Connection, FromRedisValue, RedisResult};
use serde_json::{Value, json};
use tempfile::TempDir;
use testkit::{PATIENCE, eventually, servers::free_port};
use tokio::time::timeout;

use crate::support::{Reader, with};

pub struct Process {
    pub port: u16,
    password: Option<String>,
    child: Child,
    _folder: TempDir,
}

impl Process {
    /// `settings` are lines of redis.conf.
    pub async fn redis(settings: &str) -> Self {
        Self::start(Path::new("redis-server"), settings).await
    }

    pub async fn start(program: &Path, settings: &str) -> Self {
        let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
        let file = folder.path().join("redis.conf");
        fs::write(&file, format!("bind 127.0.0.1\nport {port}\n{settings}\n")).unwrap();
        let mut command = Command::new(program);
        command.arg(file).args(settings.contains("sentinel monitor").then_some("--sentinel"));
        let child = command.current_dir(&folder).stdout(Stdio::null()).spawn().expect("run tests/extras/redis first");
        let password = settings.lines().find_map(|line| line.strip_prefix("requirepass ")).map(str::to_owned);
        let process = Self { port, password, child, _folder: folder };
        eventually("the server to answer", async || process.attempt::<()>("PING").ok()).await;
        process
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn source(&self, keys: Value) -> Value {
        with(json!({"type": "redis", "url": format!("redis://{}", self.address())}), keys)
    }

    pub fn reader(&self, keys: Value) -> Reader {
        Reader::new(self.source(keys))
    }

    pub fn connect(&self) -> RedisResult<Connection> {
        let login = self.password.as_ref().map(|password| format!(":{password}@")).unwrap_or_default();
        redis::Client::open(format!("redis://{login}{}", self.address()))?.get_connection()
    }

    /// Runs commands that `; ` separates, and gives the last one's reply.
    pub fn attempt<T: FromRedisValue>(&self, commands: &str) -> RedisResult<T> {
        let (mut connection, mut reply) = (self.connect()?, redis::Value::Nil);
        for words in commands.split("; ").map(|command| command.split(' ').collect::<Vec<_>>()) {
            reply = redis::cmd(words[0]).arg(&words[1..]).query(&mut connection)?;
        }
        Ok(T::from_redis_value(reply)?)
    }

    pub fn run(&self, commands: &str) {
        self.attempt::<()>(commands).unwrap();
    }

    pub fn text(&self, command: &str) -> String {
        self.attempt(command).unwrap()
    }

    /// A number from INFO, such as `connected_clients:` or `cmdstat_scan:calls=`.
    pub fn statistic(&self, label: &str) -> u64 {
        let info = self.text("INFO all");
        let digits = info.split_once(&format!("\n{label}")).and_then(|(_, rest)| rest.split([',', '\r']).next());
        digits.map_or(0, |digits| digits.parse().unwrap())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

/// Where tests/extras/redis puts it.
pub fn valkey() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("servers/valkey/bin/valkey-server")
}

pub async fn wakes(reader: &mut Reader) {
    timeout(PATIENCE, reader.0.arrival()).await.expect("a waking");
}

pub fn is_asleep(reader: &mut Reader) -> bool {
    futures::FutureExt::now_or_never(reader.0.arrival()).is_none()
}
