//! What one daemon's pools have in common.

use std::sync::{Arc, Mutex};

use crate::{
    config::{DaemonSettings, Reserve},
    engine::Commons,
    targets::host,
};

#[derive(Clone, Default)]
pub struct Neighbourhood {
    pub commons: Arc<Mutex<Commons>>,
    reserve: Reserve,
}

impl Neighbourhood {
    pub fn of(settings: &DaemonSettings) -> Self {
        Self { commons: Arc::default(), reserve: settings.memory_reserve }
    }

    /// The bytes that workers may yet take on this machine. `None` if that is not to be heeded, or cannot be told.
    pub fn free_memory(&self) -> Option<f64> {
        let memory = host::memory()?;
        Some((memory.available - self.reserve.of(memory.total)?).max(0.0))
    }
}
