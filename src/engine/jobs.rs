//! `mode: job`: each worker takes its messages once, and ends by itself.
//!
//! A job that has taken its message is no use to those that wait, and one that is starting will take one. No broker
//! says which is which, so each take that the queue shows is put down to the oldest job that has had none.

use std::collections::HashMap;

use super::{Fleet, Plan, Seconds, Worker, WorkerState, model::Interval};

/// A job that is known to have taken nothing is waited for this long before another is started in its place.
const PATIENCE: Seconds = 300.0;
/// After a job found nothing to do, none is started for this long unless messages wait.
const REST: Seconds = 10.0;

/// A job that has begun to take messages gets no more of its batch after this long.
const FILLING: Seconds = 2.0;

#[derive(Clone, Copy, Debug)]
struct Job {
    since: Seconds,
    first_take: Option<Seconds>,
    /// Messages that it has yet to take.
    room: f64,
    /// Arrivals may have hidden its take.
    in_doubt: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Jobs {
    /// By name, which a container has before it has an id.
    running: HashMap<String, Job>,
    /// Jobs that ended with no take to their name. The queue is read first, so the next reading may yet show it.
    unexplained: f64,
    /// When jobs were ordered whose first take could be no other job's.
    timed_from: Option<Seconds>,
    resting_until: Seconds,
    /// Jobs are ending without a take although messages wait.
    pub fruitless: bool,
}

/// What [`Jobs::observe`] needs to know of the pool.
pub struct Batch<'a> {
    pub interval: Option<&'a Interval>,
    /// Messages that one job takes.
    pub size: f64,
    /// By this age a job has most likely taken them.
    pub taken_by: Seconds,
}

/// What became of the jobs since the last look.
pub struct Progress {
    /// With its successes and failures as the queue bears them out.
    pub fleet: Fleet,
    /// The time from an order to its first take, if that was just seen.
    pub startup: Option<Seconds>,
}

/// Cancels starts beyond `count`. The only workers that are signalled are those left from `mode: service`.
pub fn plan(count: u32, workers: &[Worker]) -> Plan {
    let Plan { stop: surplus, .. } = Plan::toward(count, workers);
    let goes = |worker: &&Worker| match worker.age {
        None => surplus.contains(&worker.id),
        Some(_) => worker.outdated && worker.state != WorkerState::Draining,
    };
    let leaving = Vec::from_iter(workers.iter().filter(goes));
    // Those that drain still count toward the ceiling, so their successors wait for the next decision.
    let count = count.saturating_sub(leaving.iter().filter(|worker| worker.outdated).count() as u32);
    Plan { count, stop: leaving.into_iter().map(|worker| worker.id.clone()).collect(), kill: Vec::new() }
}

impl Jobs {
    pub fn observe(&mut self, now: Seconds, workers: &[Worker], fleet: &Fleet, batch: &Batch<'_>) -> Progress {
        let startup = self.time_the_start(now, workers, batch.interval);
        let mut before = std::mem::take(&mut self.running);
        for worker in workers {
            let since = now - worker.age.map_or(0.0, |age| age.as_secs_f64());
            let mut job = before.remove(&worker.name).unwrap_or(Job {
                since,
                first_take: None,
                room: batch.size,
                in_doubt: false,
            });
            job.first_take = job.first_take.or((job.room < batch.size).then_some(now));
            job.in_doubt |= batch.interval.is_none_or(|interval| !interval.takes_are_exact());
            if worker.state == WorkerState::Draining || job.first_take.is_some_and(|at| now - at >= FILLING) {
                job.room = 0.0;
            } else if worker.state == WorkerState::Starting {
                job.since = now;
            } else if now - job.since >= if job.in_doubt { batch.taken_by } else { PATIENCE.max(batch.taken_by) } {
                job.room = 0.0;
            }
            self.running.insert(worker.name.clone(), job);
        }

        let mut taken = batch.interval.map_or(0.0, |interval| interval.taken);
        // Puts takes down to some room, and gives the room that is left.
        let mut explain = |room: f64| {
            let filled = room.min(taken);
            taken -= filled;
            room - filled
        };
        let barren = explain(self.unexplained);
        let unseen = (fleet.successes + fleet.failures).saturating_sub(before.len() as u32);
        let untouched = before.values().filter(|job| job.room == batch.size).count() as u32 + unseen;
        self.unexplained = explain(f64::from(untouched.saturating_sub(fleet.failures)) * batch.size);
        let mut oldest_first = Vec::from_iter(self.running.values_mut());
        oldest_first.sort_by(|a, b| a.since.total_cmp(&b.since));
        oldest_first.into_iter().for_each(|job| job.room = explain(job.room));

        let barren = (barren / batch.size) as u32;
        let nothing_taken = batch.interval.is_some_and(|interval| interval.taken_any == Some(false));
        let successes = fleet.successes.saturating_sub((self.unexplained / batch.size) as u32);
        self.fruitless = barren > 0 && nothing_taken || self.fruitless && batch.interval.is_none_or(|_| nothing_taken);
        if barren > 0 || self.unexplained >= batch.size {
            self.resting_until = now + REST;
        }
        let failures = fleet.failures + if nothing_taken { barren } else { 0 };
        Progress { fleet: Fleet { successes, failures, ..*fleet }, startup }
    }

    fn time_the_start(&mut self, now: Seconds, workers: &[Worker], interval: Option<&Interval>) -> Option<Seconds> {
        let interval = interval.filter(|interval| interval.waiting_before > 0.0 && !workers.is_empty());
        self.timed_from.take_if(|_| interval.is_none());
        let interval = interval?;
        if self.spoken_for() == 0.0 && workers.iter().any(|worker| !self.running.contains_key(&worker.name)) {
            self.timed_from.get_or_insert(now - interval.length);
        }
        self.timed_from.take_if(|_| interval.taken > 0.0).map(|ordered| now - interval.length / 2.0 - ordered)
    }

    /// Waiting messages that jobs already started are expected to take.
    pub fn spoken_for(&self) -> f64 {
        self.unexplained + self.running.values().map(|job| job.room).sum::<f64>()
    }

    /// For how much longer a job is started only for a waiting message.
    pub fn rest(&self, now: Seconds) -> Seconds {
        (self.resting_until - now).max(0.0)
    }
}
