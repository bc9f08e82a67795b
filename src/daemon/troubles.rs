//! Events that stay in a pool's status for a while, so that they are seen.

use std::time::{Duration, Instant};

use crate::{engine::Engine, targets::Observation};

const FAILURE_SHOWN_FOR: Duration = Duration::from_secs(30);
const CUT_SHORT_SHOWN_FOR: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Troubles {
    backing_off: bool,
    failure: Option<(Instant, String)>,
    cut_short: Option<(Instant, String)>,
}

impl Troubles {
    pub fn note(&mut self, seen: &Observation, engine: &Engine, wants_workers: bool) {
        if let Some(cause) = seen.failures.last() {
            self.failure = Some((Instant::now(), cause.clone()));
        }
        if let Some((_, name)) = seen.died_of_signal.iter().find(|(id, _)| !engine.stopped_idle(id)) {
            let warning = format!(
                "{name} died of its stop signal, so any job that it held was cut short; handle the signal, and exit when the job is done"
            );
            self.cut_short = Some((Instant::now(), warning));
        }
        self.failure.take_if(|(at, _)| at.elapsed() > FAILURE_SHOWN_FOR && !(wants_workers && engine.is_backing_off()));
        self.backing_off = engine.is_backing_off();
        self.cut_short.take_if(|(at, _)| at.elapsed() > CUT_SHORT_SHOWN_FOR);
    }

    /// Whether workers keep failing. One death, made good at once, is not that.
    pub fn is_failing(&self) -> bool {
        self.failure.is_some() && self.backing_off
    }

    pub fn error(&self) -> Option<String> {
        self.failure.as_ref().map(|(_, cause)| cause.clone())
    }

    pub fn warning(&self) -> Option<String> {
        self.cut_short.as_ref().map(|(_, warning)| warning.clone())
    }
}
