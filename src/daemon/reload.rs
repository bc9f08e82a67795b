//! Noticing that the config should be read again.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use tokio::signal::unix::{Signal, SignalKind, signal};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// A file is read once it has stopped changing, since half of one may be a valid config with fewer pools.
const SETTLE: Duration = Duration::from_millis(250);

/// Polling works through bind mounts, replaced files and swapped links alike, where notifications do not.
pub struct Reloads {
    path: PathBuf,
    stamp: Option<[i64; 4]>,
    hangups: Signal,
}

impl Reloads {
    pub fn watch(path: &Path) -> std::io::Result<Self> {
        Ok(Self { path: path.to_owned(), stamp: stamp(path), hangups: signal(SignalKind::hangup())? })
    }

    /// Resolves when the file has changed, or at a SIGHUP.
    pub async fn next(&mut self) {
        while tokio::time::timeout(LOOK_EVERY, self.hangups.recv()).await.is_err() {
            let seen = stamp(&self.path);
            if seen != self.stamp {
                tokio::time::sleep(SETTLE).await;
                if seen == stamp(&self.path) {
                    break;
                }
            }
        }
        self.stamp = stamp(&self.path);
    }
}

fn stamp(path: &Path) -> Option<[i64; 4]> {
    let file = path.metadata().ok()?;
    Some([file.ino() as i64, file.size() as i64, file.ctime(), file.ctime_nsec()])
}
