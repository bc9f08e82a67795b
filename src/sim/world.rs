//! A queue and its workers, message by message.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap, binary_heap::PeekMut},
    time::Duration,
};

use rand::{Rng, SeedableRng, rngs::SmallRng};
use rand_distr::StandardNormal;
use tidegate_scalers::Reading;

use super::{
    outcome::{Outcome, START_COST, Waits},
    trace::{Arrivals, Trace},
};
use crate::engine::{Fleet, Mode, Policy, Worker, WorkerState};

/// Job times are drawn from a table of this many, which is far quicker than drawing each afresh.
const JOB_TIMES: usize = 1 << 14;

/// How workers really behave. Times are in seconds.
#[derive(Clone, Debug, PartialEq)]
pub struct WorkerModel {
    /// Jobs that one worker finishes each second, when warm and unhindered.
    pub rate: f64,
    /// From a start request to the first job taken.
    pub startup: f64,
    /// A worker begins at half speed, and reaches full speed over this time.
    pub warm_up: f64,
    /// The standard deviation of job times, as a share of their mean. They are log-normal.
    pub spread: f64,
    /// The most jobs each second that all workers together can finish, as when they share a database.
    pub bottleneck: Option<f64>,
    /// Only this many consumers are given work.
    pub partitions: Option<u32>,
    /// The bytes that one worker uses, which is half its limit.
    pub memory: f64,
}

impl WorkerModel {
    /// Workers with no warm-up and nothing shared.
    pub fn new(rate: f64, startup: f64) -> Self {
        Self {
            rate,
            startup,
            warm_up: 0.0,
            spread: 0.25,
            bottleneck: None,
            partitions: None,
            memory: f64::from(256 << 20),
        }
    }
}

/// Room for one job in a worker. Times are kept as their bits, which order as the times do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Slot {
    free_at: u64,
    ready_at: u64,
    worker: u64,
}

impl Slot {
    fn is_busy(&self, now: f64) -> bool {
        self.free_at > self.ready_at && f64::from_bits(self.free_at) > now
    }
}

pub(super) struct World<'a> {
    pub model: WorkerModel,
    latency: f64,
    concurrency: u32,
    drain_timeout: f64,
    now: f64,
    /// Two cursors over the same arrivals: the queue is what lies between them.
    tail: Arrivals<'a>,
    head: Arrivals<'a>,
    slots: BinaryHeap<Reverse<Slot>>,
    /// Slots that no partition is left for.
    benched: Vec<Slot>,
    active: Vec<u64>,
    /// When each active worker was started, and in `mode: job` its slots that have yet to end.
    lives: HashMap<u64, (f64, u32)>,
    /// Each slot takes one message, if one waits, and ends.
    jobs: bool,
    successes: u32,
    /// When each draining worker ends, and when each of their jobs does.
    draining: Vec<f64>,
    draining_jobs: Vec<f64>,
    bottleneck_free_at: f64,
    job_times: Vec<f64>,
    random: SmallRng,
    waits: Waits,
    busy_seconds: f64,
    totals: Outcome,
}

impl<'a> World<'a> {
    pub fn new(trace: &'a Trace, model: &WorkerModel, policy: &Policy, seed: u64) -> Self {
        let mut random = SmallRng::seed_from_u64(!seed);
        let sigma = model.spread.powi(2).ln_1p().sqrt();
        let mut job_times: Vec<f64> =
            (0..JOB_TIMES).map(|_| (sigma * random.sample::<f64, _>(StandardNormal)).exp()).collect();
        let mean = job_times.iter().sum::<f64>() / JOB_TIMES as f64;
        job_times.iter_mut().for_each(|time| *time /= mean);
        Self {
            model: model.clone(),
            latency: policy.latency.seconds(),
            concurrency: policy.concurrency,
            drain_timeout: policy.drain_timeout.map_or(f64::INFINITY, |timeout| timeout.seconds()),
            now: 0.0,
            tail: trace.arrivals(seed),
            head: trace.arrivals(seed),
            slots: BinaryHeap::new(),
            benched: Vec::new(),
            active: Vec::new(),
            lives: HashMap::new(),
            jobs: policy.mode == Mode::Job,
            successes: 0,
            draining: Vec::new(),
            draining_jobs: Vec::new(),
            bottleneck_free_at: 0.0,
            job_times,
            random,
            waits: Waits::new(),
            busy_seconds: 0.0,
            totals: Outcome::default(),
        }
    }

    pub fn arrived(&self) -> u64 {
        self.tail.passed
    }

    pub fn waiting(&self) -> u64 {
        self.tail.passed - self.head.passed
    }

    pub fn is_drained(&self) -> bool {
        self.head.next.is_infinite() && self.in_flight() == 0
    }

    pub fn alive(&self) -> u32 {
        (self.active.len() + self.draining.len()) as u32
    }

    /// As for containers with no health check, a worker that is starting shows as running.
    pub fn observe(&mut self) -> Fleet {
        let (running, draining) = (self.active.len() as u32, self.draining.len() as u32);
        Fleet { running, draining, successes: std::mem::take(&mut self.successes), ..Fleet::default() }
    }

    pub fn workers(&self) -> impl Iterator<Item = Worker> {
        self.active.iter().map(|id| {
            let age = Duration::from_secs_f64(self.now - self.lives[id].0);
            Worker::new(id.to_string(), id.to_string(), WorkerState::Running, Some(age))
        })
    }

    /// The seconds that all slots together have spent on jobs so far.
    pub fn worked(&self) -> f64 {
        let running =
            self.slots.iter().filter(|slot| slot.0.is_busy(self.now)).map(|slot| f64::from_bits(slot.0.free_at));
        self.busy_seconds - running.chain(self.draining_jobs.iter().copied()).map(|end| end - self.now).sum::<f64>()
    }

    fn in_flight(&self) -> u64 {
        (self.slots.iter().filter(|slot| slot.0.is_busy(self.now)).count() + self.draining_jobs.len()) as u64
    }

    /// The job slots of the workers that are ready.
    pub fn consumers(&self) -> u32 {
        let slots = self.slots.iter().map(|slot| &slot.0).chain(&self.benched);
        slots.filter(|slot| f64::from_bits(slot.ready_at) <= self.now).count() as u32
    }

    pub fn truth(&self) -> Reading {
        let in_flight = self.in_flight();
        Reading {
            waiting: self.waiting(),
            in_flight: Some(in_flight),
            arrived: Some(self.tail.passed),
            completed: Some(self.head.passed - in_flight),
            max_consumers: self.model.partitions,
            ..Reading::default()
        }
    }

    pub fn advance(&mut self, to: f64) {
        while self.tail.next < to {
            self.tail.pass();
        }
        let job_time = f64::from(self.concurrency) / self.model.rate;
        while let Some(mut first) = self.slots.peek_mut() {
            let free_at = f64::from_bits(first.0.free_at);
            if self.jobs && free_at < to && (first.0.free_at > first.0.ready_at || self.head.next > free_at) {
                let worker = PeekMut::pop(first).0.worker;
                self.lives.entry(worker).and_modify(|(_, slots)| *slots -= 1);
                if self.lives[&worker].1 == 0 {
                    self.lives.remove(&worker);
                    self.active.retain(|other| *other != worker);
                    self.draining.push(free_at);
                    self.successes += 1;
                }
                continue;
            }
            let taken = self.head.next.max(free_at);
            if taken >= to {
                break;
            }
            let wait = taken - self.head.next;
            self.waits.record(wait);
            self.totals.late += u64::from(wait > self.latency);
            self.head.pass();

            let mut time = job_time * self.job_times[self.random.random::<u32>() as usize % JOB_TIMES];
            let age = taken - f64::from_bits(first.0.ready_at);
            if age < self.model.warm_up {
                time /= 0.5 + 0.5 * age / self.model.warm_up;
            }
            if let Some(limit) = self.model.bottleneck {
                self.bottleneck_free_at = self.bottleneck_free_at.max(taken) + 1.0 / limit;
                time = time.max(self.bottleneck_free_at - taken);
            }
            self.busy_seconds += time;
            first.0.free_at = (taken + time).to_bits();
        }
        let draining: f64 = self.draining.iter().map(|end| end.min(to) - self.now).sum();
        self.totals.worker_seconds += self.active.len() as f64 * (to - self.now) + draining;
        self.draining.retain(|end| *end > to);
        self.draining_jobs.retain(|end| *end > to);
        self.now = to;
    }

    pub fn resize(&mut self, count: u32) {
        match (count as usize).checked_sub(self.active.len()) {
            Some(0) => return,
            Some(missing) => (0..missing).for_each(|_| self.start_worker()),
            None => self.stop_workers(self.active.len() - count as usize),
        }
        let room = self.model.partitions.map_or(usize::MAX, |partitions| partitions as usize - self.slots.len());
        let now = self.now.to_bits();
        let fed = self.benched.drain(..room.min(self.benched.len()));
        self.slots.extend(fed.map(|slot| Reverse(Slot { free_at: slot.free_at.max(now), ..slot })));
        self.totals.peak_workers = self.totals.peak_workers.max(self.alive());
    }

    fn start_worker(&mut self) {
        let (ready_at, worker) = ((self.now + self.model.startup).to_bits(), self.totals.starts);
        self.totals.starts += 1;
        self.active.push(worker);
        self.lives.insert(worker, (self.now, self.concurrency));
        self.benched.extend((0..self.concurrency).map(|_| Slot { free_at: ready_at, ready_at, worker }));
    }

    /// Idle workers go first, and among equals the newest. A busy one finishes its jobs.
    fn stop_workers(&mut self, count: usize) {
        let now = self.now;
        let mut busy_until: HashMap<u64, f64> = HashMap::new();
        for Reverse(slot) in self.slots.iter().filter(|slot| slot.0.is_busy(now)) {
            let until = busy_until.entry(slot.worker).or_default();
            *until = until.max(f64::from_bits(slot.free_at));
        }
        self.active.sort_by_key(|worker| (!busy_until.contains_key(worker), *worker));
        let mut leaving = self.active.split_off(self.active.len() - count);
        leaving.sort_unstable();
        leaving.iter().for_each(|worker| _ = self.lives.remove(worker));
        let killed_at = now + self.drain_timeout;
        self.draining.extend(leaving.iter().filter_map(|worker| busy_until.get(worker)).map(|end| end.min(killed_at)));
        self.benched.retain(|slot| leaving.binary_search(&slot.worker).is_err());
        self.slots.retain(|Reverse(slot)| {
            let leaves = leaving.binary_search(&slot.worker).is_ok();
            if leaves && slot.is_busy(now) {
                self.draining_jobs.push(f64::from_bits(slot.free_at).min(killed_at));
            }
            !leaves
        });
    }

    pub fn outcome(&self) -> Outcome {
        let (messages, unserved) = (self.arrived(), self.waiting());
        let late = self.totals.late + unserved;
        let idle = (self.totals.worker_seconds - self.busy_seconds / f64::from(self.concurrency)).max(0.0);
        Outcome {
            messages,
            late,
            late_share: late as f64 / messages.max(1) as f64,
            unserved,
            wait_p50: self.waits.quantile(0.5),
            wait_p99: self.waits.quantile(0.99),
            wait_max: self.waits.longest,
            idle_worker_seconds: idle,
            waste: idle + START_COST * self.totals.starts as f64,
            ..self.totals
        }
    }
}
