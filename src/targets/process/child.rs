//! One worker process.

use std::{
    io,
    os::unix::process::ExitStatusExt,
    process::Stdio,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::FutureExt;
use nix::{
    sys::{
        signal::{Signal, kill, killpg},
        wait::{WaitPidFlag, waitpid},
    },
    unistd::Pid,
};
use tokio::{
    process::{Child as Process, Command},
    sync::{Notify, oneshot},
    task::JoinHandle,
};

use crate::targets::containers::SHORTEST_LIFE;

/// Signals the worker when its input closes, which happens however the daemon ends, `kill -9` included.
const WATCHDOG: &str = r#"read -r _; kill -TERM "$0"; while kill -0 "$0"; do sleep 1; done; kill -TERM "-$0""#;

pub struct Child {
    pub pid: u32,
    pub started: Instant,
    pub signalled: Option<Instant>,
    pub outdated: bool,
    pub is_job: bool,
    /// Dropping it stops the worker.
    keep_running: Option<oneshot::Sender<()>>,
    pub end: JoinHandle<End>,
}

pub enum End {
    InOrder,
    JobDone,
    Died(String),
    OfItsSignal,
}

impl Child {
    pub fn spawn(mut command: Command, is_job: bool, wake: Arc<Notify>) -> io::Result<Self> {
        // In groups of their own, so that a terminal's Ctrl-C is not a second signal.
        let process = command.stdin(Stdio::null()).process_group(0).spawn()?;
        let pid = process.id().unwrap_or_default();
        let mut watchdog = Command::new("/bin/sh");
        watchdog
            .args(["-c", WATCHDOG, &pid.to_string()])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        // An image without a shell is a container, whose processes all end with the daemon anyway.
        let watchdog = (!is_job).then(|| watchdog.process_group(0).spawn().ok()).flatten();
        let (keep_running, stop) = oneshot::channel();
        let end = tokio::spawn(
            supervise(process, Pid::from_raw(pid as i32), watchdog, stop, is_job).inspect(move |_| wake.notify_one()),
        );
        Ok(Self {
            pid,
            started: Instant::now(),
            signalled: None,
            outdated: false,
            is_job,
            keep_running: Some(keep_running),
            end,
        })
    }

    pub fn stop(&mut self) {
        self.keep_running = None;
        self.signalled.get_or_insert_with(Instant::now);
    }

    pub fn kill(&self) {
        if !self.end.is_finished() {
            let _ = killpg(Pid::from_raw(self.pid as i32), Signal::SIGKILL);
        }
    }
}

async fn supervise(
    mut process: Process,
    group: Pid,
    watchdog: Option<Process>,
    stop: oneshot::Receiver<()>,
    is_job: bool,
) -> End {
    let started = Instant::now();
    let unasked = tokio::select! {
        _ = process.wait() => true,
        _ = stop, if !is_job => false,
    };
    if let Some(mut watchdog) = watchdog {
        let _input = watchdog.stdin.take();
        let _ = watchdog.kill().await;
    }
    if !unasked {
        // Signalling fails only if the process has ended already.
        let _ = kill(group, Signal::SIGTERM);
    }
    let (exit, life) = (process.wait().await.ok(), started.elapsed());
    let was_wrapper = whole_group_ends(group).await;
    match exit {
        Some(exit) if is_job && exit.success() => End::JobDone,
        Some(exit) if unasked && (!exit.success() || life < SHORTEST_LIFE) => {
            End::Died(format!("a worker process ended by itself ({exit})"))
        }
        Some(exit) if exit.signal() == Some(Signal::SIGTERM as i32) && !was_wrapper => End::OfItsSignal,
        _ => End::InOrder,
    }
}

/// A shell that wraps the worker dies of the signal without passing it on, so what it leaves behind gets it next.
/// `false` if nothing was left.
async fn whole_group_ends(group: Pid) -> bool {
    let anything_left = killpg(group, Signal::SIGTERM).is_ok();
    while killpg(group, None).is_ok() {
        // Where the daemon is a container's first process, orphans are its to collect.
        while waitpid(Pid::from_raw(-group.as_raw()), Some(WaitPidFlag::WNOHANG))
            .is_ok_and(|status| status.pid().is_some())
        {}
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    anything_left
}
