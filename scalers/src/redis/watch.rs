//! Passes the server's reports of writes on to the sources that read those keys.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use tokio::{
    sync::Notify,
    time::{Instant, sleep_until},
};

use crate::lock;

/// A key that changes all the time without bringing work, such as a schedule that many queues share,
/// hastens a few readings at once and then one in each `PACE`.
const PACE: Duration = Duration::from_millis(100);
const BURST: u32 = 5;

/// Who watches which key, on one server.
#[derive(Default)]
pub(super) struct Watchers(Mutex<HashMap<Vec<u8>, Vec<Watcher>>>);

struct Watcher {
    signal: Arc<Signal>,
    /// A write to a key that queues share is worth a reading, but is no sign of traffic in this one.
    owns_key: bool,
}

#[derive(Default)]
struct Signal {
    /// A key was written to since the last reading ended.
    written: AtomicBool,
    /// Every write since the last reading ended was reported.
    unbroken: AtomicBool,
    /// Something happened since the last reading began. Redis reports a key only once until it is read again.
    stale: AtomicBool,
    changed: Notify,
}

impl Signal {
    fn wake(&self) {
        self.stale.store(true, SeqCst);
        self.changed.notify_one();
    }
}

impl Watchers {
    pub fn report_write(&self, key: &[u8]) {
        for Watcher { signal, owns_key } in lock(&self.0).get(key).into_iter().flatten() {
            signal.written.fetch_or(*owns_key, SeqCst);
            signal.wake();
        }
    }

    /// Writes may go unreported from now on, so every source has to read again.
    pub fn interrupt(&self) {
        for Watcher { signal, .. } in lock(&self.0).values().flatten() {
            signal.unbroken.store(false, SeqCst);
            signal.wake();
        }
    }

    pub fn is_watched(&self, key: &str) -> bool {
        lock(&self.0).contains_key(key.as_bytes())
    }
}

/// One source's interest in its keys.
pub(super) struct Watch {
    watchers: Arc<Watchers>,
    own: Vec<String>,
    shared: Vec<String>,
    signal: Arc<Signal>,
    /// When the wakings so far would have been over at an even pace.
    paced_until: Instant,
}

impl Watch {
    pub fn new(watchers: Arc<Watchers>, own: Vec<String>, shared: Vec<String>) -> Self {
        let signal = Arc::<Signal>::default();
        for key in own.iter().chain(&shared) {
            let watcher = Watcher { signal: signal.clone(), owns_key: own.contains(key) };
            lock(&watchers.0).entry(key.clone().into_bytes()).or_default().push(watcher);
        }
        Self { watchers, own, shared, signal, paced_until: Instant::now() }
    }

    pub fn own_keys(&self) -> &[String] {
        &self.own
    }

    pub fn begin_reading(&self) {
        self.signal.stale.store(false, SeqCst);
    }

    /// Whether a key was written to since the reading before. A job that a blocked worker took at once counts.
    pub fn end_reading(&self, is_tracked: bool) -> Option<bool> {
        let written = self.signal.written.swap(false, SeqCst);
        let was_unbroken = self.signal.unbroken.swap(is_tracked, SeqCst);
        (written || was_unbroken).then_some(written)
    }

    /// Resolves once the last reading may be out of date.
    pub async fn changed(&mut self) {
        while !self.signal.stale.load(SeqCst) {
            self.signal.changed.notified().await;
        }
        let now = Instant::now();
        if self.paced_until > now + PACE * BURST {
            sleep_until(self.paced_until - PACE * BURST).await;
        }
        self.paced_until = self.paced_until.max(now) + PACE;
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut watchers = lock(&self.watchers.0);
        for key in self.own.iter().chain(&self.shared).map(String::as_bytes) {
            let Some(of_key) = watchers.get_mut(key) else { continue };
            of_key.retain(|watcher| !Arc::ptr_eq(&watcher.signal, &self.signal));
            if of_key.is_empty() {
                watchers.remove(key);
            }
        }
    }
}
