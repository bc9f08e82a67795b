//! One worker process.

use std::{
    io,
    process::Stdio,
    time::{Duration, Instant},
};

use nix::{
    sys::{
        signal::{Signal, kill, killpg},
        wait::{WaitPidFlag, waitpid},
    },
    unistd::Pid,
};
use tokio::{process::Command, sync::oneshot, task::JoinHandle};

use crate::targets::containers::SHORTEST_LIFE;

/// Signals the worker when its input closes, which happens however the daemon ends, `kill -9` included.
const WATCHDOG: &str = r#"read -r _; kill -TERM "$0"; while kill -0 "$0"; do sleep 1; done; kill -TERM "-$0""#;

pub struct Child {
    pub pid: u32,
    pub started: Instant,
    /// Dropping it stops the worker. `None` once that is done.
    keep_running: Option<oneshot::Sender<()>>,
    /// Ends with the process, and gives the cause if it died.
    pub end: JoinHandle<Option<String>>,
}

impl Child {
    pub fn spawn(mut command: Command, kill_after: Option<Duration>) -> io::Result<Self> {
        // In groups of their own, so that a terminal's Ctrl-C is not a second signal.
        let mut process = command.stdin(Stdio::null()).process_group(0).spawn()?;
        let pid = process.id().unwrap_or_default();
        let mut watchdog = Command::new("/bin/sh");
        watchdog
            .args(["-c", WATCHDOG, &pid.to_string()])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        // An image without a shell is a container, whose processes all end with the daemon anyway.
        let watchdog = watchdog.process_group(0).spawn().ok();
        let (keep_running, stop) = oneshot::channel();
        let started = Instant::now();
        let end = tokio::spawn(async move {
            let exit = tokio::select! {
                exit = process.wait() => exit.ok(),
                _ = stop => None,
            };
            if let Some(mut watchdog) = watchdog {
                let _input = watchdog.stdin.take();
                let _ = watchdog.kill().await;
            }
            let group = Pid::from_raw(pid as i32);
            if exit.is_none() {
                // Signalling fails only if the process has ended already.
                let _ = kill(group, Signal::SIGTERM);
            }
            if tokio::time::timeout(kill_after.unwrap_or(Duration::MAX), whole_group_ends(&mut process, group))
                .await
                .is_err()
            {
                let _ = killpg(group, Signal::SIGKILL);
                let _ = process.wait().await;
            }
            let died = exit.filter(|exit| !exit.success() || started.elapsed() < SHORTEST_LIFE);
            died.map(|exit| format!("a worker process ended by itself ({exit})"))
        });
        Ok(Self { pid, started, keep_running: Some(keep_running), end })
    }

    pub fn stop(&mut self) {
        self.keep_running = None;
    }

    pub fn is_draining(&self) -> bool {
        self.keep_running.is_none()
    }
}

/// A shell that wraps the worker dies of the signal without passing it on, so what it leaves behind gets it next.
async fn whole_group_ends(leader: &mut tokio::process::Child, group: Pid) {
    let _ = leader.wait().await;
    let mut signal = Some(Signal::SIGTERM);
    while killpg(group, signal.take()).is_ok() {
        // Where the daemon is a container's first process, orphans are its to collect.
        while waitpid(Pid::from_raw(-group.as_raw()), Some(WaitPidFlag::WNOHANG))
            .is_ok_and(|status| status.pid().is_some())
        {}
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
