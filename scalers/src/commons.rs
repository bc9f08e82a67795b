//! Connections and clients that sources with the same settings have in common.

use std::sync::{Arc, Mutex, Weak};

use tokio::runtime::{Handle, Id};

use crate::lock;

/// Values by their settings. Each lives for as long as a source holds it.
pub(crate) struct Commons<K, V>(Mutex<Vec<Entry<K, V>>>);

struct Entry<K, V> {
    /// A connection's tasks end with the runtime that opened it, so no other may depend on it.
    runtime: Option<Id>,
    key: K,
    value: Weak<V>,
}

impl<K: PartialEq, V> Commons<K, V> {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub fn get(&self, key: K, make: impl FnOnce(&K) -> V) -> Arc<V> {
        let runtime = Handle::try_current().ok().map(|handle| handle.id());
        let mut entries = lock(&self.0);
        entries.retain(|entry| entry.value.strong_count() > 0);
        let found = entries.iter().find(|entry| entry.runtime == runtime && entry.key == key);
        found.and_then(|entry| entry.value.upgrade()).unwrap_or_else(|| {
            let value = Arc::new(make(&key));
            entries.push(Entry { runtime, key, value: Arc::downgrade(&value) });
            value
        })
    }
}
