//! Measuring workers' CPU and memory in the background, so that no decision waits for it.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use futures::FutureExt;
use tokio::task::JoinHandle;

use crate::engine::{Usage, Worker, WorkerState};

const AT_ONCE: usize = 16;
/// For a pool that scales on the figures, and for a worker too young to have settled.
const OFTEN: Duration = Duration::from_secs(2);
const SELDOM: Duration = Duration::from_secs(30);
const STALE: Duration = Duration::from_secs(90);

/// What a worker has used by one moment.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub at: Instant,
    pub cpu_seconds: f64,
    /// All but the CPU, which is the difference between two samples.
    pub usage: Usage,
}

#[derive(Default)]
struct Probe {
    asked: Option<Instant>,
    call: Option<JoinHandle<Option<Sample>>>,
    latest: Option<Sample>,
}

#[derive(Default)]
pub struct Sampler(HashMap<String, Probe>);

impl Sampler {
    /// Gives each worker its latest figures, and has `measure` sample those that are due.
    pub fn follow<F>(&mut self, workers: &mut [Worker], often: bool, measure: impl Fn(&Worker) -> F)
    where
        F: Future<Output = Option<Sample>> + Send + 'static,
    {
        // An engine that is starting containers has no time to spare.
        let hold_back = !often && workers.iter().any(|worker| worker.age.is_none());
        let (mut known, mut due) = (std::mem::take(&mut self.0), Vec::new());
        for worker in workers.iter_mut().filter(|worker| worker.state != WorkerState::Draining) {
            let Some(age) = worker.age else { continue };
            let mut probe = known.remove(&worker.id).unwrap_or_default();
            probe.collect(age);
            worker.usage = probe.latest.map(|sample| sample.usage);
            let period = if often { OFTEN } else { (age / 3).clamp(OFTEN, SELDOM) };
            if probe.call.is_none() && probe.asked.map_or(age >= OFTEN / 2, |at| at.elapsed() >= period) && !hold_back {
                due.push((probe.asked, &*worker));
            }
            self.0.insert(worker.id.clone(), probe);
        }
        let under_way = self.0.values().filter(|probe| probe.call.is_some()).count();
        due.sort_by_key(|(asked, _)| *asked);
        for (_, worker) in due.into_iter().take(AT_ONCE.saturating_sub(under_way)) {
            self.0.entry(worker.id.clone()).and_modify(|probe| {
                (probe.asked, probe.call) = (Some(Instant::now()), Some(tokio::spawn(measure(worker))));
            });
        }
    }
}

impl Probe {
    fn collect(&mut self, age: Duration) {
        // A container that was restarted keeps its id.
        self.latest.take_if(|sample| sample.at.elapsed() > STALE.min(age));
        let call = self.call.take_if(|call| call.is_finished());
        let Some(Ok(Some(mut new))) = call.and_then(|call| tokio::task::unconstrained(call).now_or_never()) else {
            return;
        };
        let since = |old: Sample| (new.cpu_seconds - old.cpu_seconds) / (new.at - old.at).as_secs_f64();
        new.usage.cpu = self.latest.map(since).filter(|cores| cores.is_finite() && *cores >= 0.0);
        self.latest = Some(new);
    }
}
