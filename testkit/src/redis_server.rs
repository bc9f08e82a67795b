use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::brokers::redis::delete_key;
use crate::{eventually, servers};

/// A Redis of the test's own, to kill and to freeze. It syncs each write to disk before it answers.
pub struct RedisServer {
    folder: TempDir,
    port: u16,
    child: Option<Child>,
}

impl RedisServer {
    pub async fn new() -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let mut server = Self { folder, port: servers::free_port(), child: None };
        server.start().await;
        server
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Starts it after [`Self::kill`], and waits until it has loaded its data.
    pub async fn start(&mut self) {
        assert!(self.child.is_none(), "Redis already runs");
        let mut command = Command::new("redis-server");
        command.args(["--bind", "127.0.0.1", "--port", &self.port.to_string()]);
        command.args(["--save", "", "--appendonly", "yes", "--appendfsync", "always"]);
        self.child = Some(command.current_dir(&self.folder).stdout(Stdio::null()).spawn().expect("redis-server"));
        eventually("Redis to answer", async || delete_key(&self.url(), "absent").await.ok()).await;
    }

    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().and_then(|()| child.wait()).expect("a child can be killed");
        }
    }

    pub fn freeze(&self) {
        self.signal(Signal::SIGSTOP);
    }

    pub fn thaw(&self) {
        self.signal(Signal::SIGCONT);
    }

    fn signal(&self, signal: Signal) {
        let pid = self.child.as_ref().expect("a running Redis").id();
        kill(Pid::from_raw(pid.cast_signed()), signal).expect("a child takes signals");
    }
}

impl Drop for RedisServer {
    fn drop(&mut self) {
        self.kill();
    }
}
