//! A forecast's way from the store to the engine, and from there to the board.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::oneshot;

use crate::{
    engine::{Engine, Minute, Policy, Prediction},
    store::Store,
};

const REDRAW_EVERY: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct History {
    /// No decision waits for the disk.
    coming: Option<oneshot::Receiver<Vec<Minute>>>,
    drawn: Option<Instant>,
}

impl History {
    pub fn fetch(store: &Store, pool: &str, policy: &Policy) -> Self {
        Self { coming: policy.forecast.map(|_| store.arrivals(pool)), drawn: None }
    }

    pub fn is_coming(&self) -> bool {
        self.coming.as_ref().is_some_and(|coming| !coming.is_terminated())
    }

    pub fn hand_over(&mut self, engine: &mut Engine) {
        if let Some(Ok(minutes)) = self.coming.as_mut().map(oneshot::Receiver::try_recv) {
            engine.recall_history(&minutes);
            *self = Self::default();
        }
    }

    pub fn redraw(&mut self, engine: &Engine, chart: &mut Option<Prediction>) {
        if self.drawn.is_none_or(|at| at.elapsed() >= REDRAW_EVERY) {
            (*chart, self.drawn) = (engine.prediction(Timestamp::now()), Some(Instant::now()));
        }
    }
}
