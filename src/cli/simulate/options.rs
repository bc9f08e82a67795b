//! The options of `simulate`, and the model that they describe.

use std::path::PathBuf;

use clap::{Args, ValueEnum, value_parser};
use jiff::{Timestamp, civil::date};

use crate::{
    calendar::When,
    cli::WrongCall,
    config::Sketch,
    engine::Policy,
    sim::{Autoscaler, Behavior, Keda, Query, Scene, Setup, View, WorkerModel},
    units::{Bytes, Rate, Share, Span},
};

/// The model keeps each job slot in memory.
const MOST_SLOTS: u64 = 10_000_000;

#[derive(Args)]
pub struct Options {
    /// The pool whose settings to use; needed if the config has several
    #[arg(long)]
    pub(super) pool: Option<String>,
    /// CSV of `seconds,arrivals`, or one timestamp for each message
    #[arg(long, value_name = "FILE")]
    pub(super) trace: PathBuf,
    /// What chooses the count
    #[arg(long, default_value = "tidegate", ignore_case = true)]
    pub(super) policy: PolicyName,
    /// Show the engine only what a Redis list shows
    #[arg(long, group = "view")]
    no_counters: bool,
    /// Refresh the counters only this often, as RabbitMQ does
    #[arg(long, value_name = "TIME", group = "view")]
    report_every: Option<Span>,
    /// Count a message as waiting until a commit, made this often, as Kafka does
    #[arg(long, value_name = "TIME", group = "view")]
    commit_every: Option<Span>,
    /// The same seed gives the same run
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Print JSON
    #[arg(long)]
    pub(super) json: bool,
    /// Write `seconds,arrivals,backlog,workers` for every second
    #[arg(long, value_name = "OUT.csv")]
    pub(super) timeline: Option<PathBuf>,
    /// Draw load, backlog and workers
    #[arg(long, value_name = "OUT.svg")]
    pub(super) plot: Option<PathBuf>,
    #[command(flatten)]
    pub(super) workers: WorkerOptions,
    #[command(flatten)]
    pub(super) scene: SceneOptions,
    #[command(flatten)]
    keda: KedaOptions,
}

#[derive(Args)]
#[command(next_help_heading = "For schedules, metrics and budgets")]
pub(super) struct SceneOptions {
    /// The date and time at the trace's start [default: its first timestamp, or a Monday's midnight]
    #[arg(long, value_name = "DATE", value_parser = |text: &str| When::try_from(text.to_owned()))]
    start: Option<When>,
    /// What the pool's `prometheus` metrics measure
    #[arg(long, ignore_case = true)]
    query: Option<Query>,
    /// The memory that the host has for the pool's workers
    #[arg(long, value_name = "MEMORY")]
    host_memory: Option<Bytes>,
    /// Also run this pool, on the same budgets, with its own `throughput` and `startup`
    #[arg(long, value_name = "POOL=TRACE", value_parser = neighbour)]
    pub(super) beside: Vec<(String, PathBuf)>,
}

fn neighbour(text: &str) -> Result<(String, PathBuf), &'static str> {
    text.split_once('=').map(|(pool, trace)| (pool.into(), trace.into())).ok_or("write it like reports=reports.csv")
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum PolicyName {
    Tidegate,
    Keda,
}

#[derive(Args, Clone, Copy)]
#[command(next_help_heading = "How the workers really behave")]
pub(super) struct WorkerOptions {
    /// One worker's rate [default: the pool's `throughput`]
    #[arg(long, value_name = "RATE")]
    worker_rate: Option<Rate>,
    /// From a start request to the first job [default: the pool's `startup`, or 2s]
    #[arg(long, value_name = "TIME")]
    startup: Option<Span>,
    /// A worker goes from half speed to full speed over this time
    #[arg(long, value_name = "TIME", default_value = "0s")]
    warm_up: Span,
    /// The standard deviation of job times, as a share of their mean
    #[arg(long, value_name = "SHARE", default_value = "25%")]
    spread: Share,
    /// The most that all workers together can do, as behind one database
    #[arg(long, value_name = "RATE")]
    bottleneck: Option<Rate>,
    /// Only this many consumers are given work
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    partitions: Option<u32>,
    /// What one worker uses, which is half its limit
    #[arg(long, value_name = "MEMORY", default_value = "256m")]
    worker_memory: Bytes,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "With --policy keda")]
struct KedaOptions {
    /// Waiting messages for each replica [default: latency × throughput]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    keda_target: Option<u64>,
    /// pollingInterval, in seconds [default: 30]
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u32).range(1..))]
    keda_polling: Option<u32>,
    /// cooldownPeriod, in seconds [default: 300]
    #[arg(long, value_name = "SECONDS")]
    keda_cooldown: Option<u32>,
    /// The scale-down window, in seconds; it gives the HPA a `behavior` [default: none, which acts as 300]
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u32).range(..=3600))]
    keda_window: Option<u32>,
    /// When KEDA first polls [default: chosen by the seed]
    #[arg(long, value_name = "TIME")]
    keda_phase: Option<Span>,
}

impl SceneOptions {
    pub(super) fn start(&self, dated: Option<Timestamp>, policy: &Policy) -> Result<Timestamp, WrongCall> {
        let zone = policy
            .schedules
            .iter()
            .find_map(|schedule| schedule.timezone.clone())
            .filter(|_| policy.timezone.is_none());
        let monday = When::Local(date(2024, 1, 1).at(0, 0, 0, 0));
        let start = self.start.clone().or(dated.map(When::Exact)).unwrap_or(monday);
        let start = start.once(&zone.map_or_else(|| policy.zone(), |zone| zone.0));
        start.ok_or_else(|| WrongCall("--start takes a date and time, like \"2027-03-01 09:00\"".into()))
    }
}

impl Options {
    pub(super) fn setup(
        &self,
        Sketch { policy, has_source }: Sketch,
        workers: WorkerOptions,
    ) -> Result<Setup, WrongCall> {
        let refuse = |why: &str| Err(WrongCall(why.into()));
        let WorkerOptions { worker_rate, startup, warm_up, spread, bottleneck, partitions, worker_memory } = workers;
        let Some(Rate(rate)) = worker_rate.or(policy.throughput) else {
            return refuse(
                "the pool has no `throughput`, so say how fast a worker really is with --worker-rate, like 50/s",
            );
        };
        if !(1..=MOST_SLOTS).contains(&(u64::from(policy.max) * u64::from(policy.concurrency))) {
            return refuse("`max` × `concurrency` must be from 1 to 10,000,000 to be simulated");
        }
        if self.scene.query.is_none() && policy.metrics.iter().any(|metric| !metric.is_of_workers()) {
            return refuse("say what the pool's `prometheus` metric measures with --query waiting, arrivals or busy");
        }
        let autoscaler = match self.policy {
            PolicyName::Keda => Autoscaler::Keda(
                self.keda.settings(policy.latency.seconds() * policy.throughput.map_or(rate, |given| given.0)),
            ),
            PolicyName::Tidegate if self.keda == KedaOptions::default() => Autoscaler::Tidegate,
            PolicyName::Tidegate => return refuse("the --keda-… options need --policy keda"),
        };
        let workers = WorkerModel {
            rate,
            startup: startup.or(policy.startup).map_or(2.0, Span::seconds),
            warm_up: warm_up.seconds(),
            spread: spread.0,
            bottleneck: bottleneck.map(|limit| limit.0),
            partitions,
            memory: worker_memory.0 as f64,
        };
        let view = match (self.report_every, self.commit_every) {
            (Some(period), _) => View::ReportedEvery(period.seconds()),
            (_, Some(period)) => View::CommittedEvery(period.seconds()),
            _ if self.no_counters => View::DepthOnly,
            _ => View::Exact,
        };
        let (query, host_memory) = (self.scene.query, self.scene.host_memory.map(|memory| memory.0 as f64));
        let scene =
            Scene { query, host_memory, no_queue: !has_source && !policy.metrics.is_empty(), ..Scene::default() };
        Ok(Setup { policy, autoscaler, workers, view, seed: self.seed, scene })
    }
}

impl KedaOptions {
    fn settings(&self, usual_target: f64) -> Keda {
        let defaults = Keda::with_target(self.keda_target.map_or(usual_target, |target| target as f64));
        Keda {
            polling: self.keda_polling.map_or(defaults.polling, f64::from),
            cooldown: self.keda_cooldown.map_or(defaults.cooldown, f64::from),
            behavior: self.keda_window.map(|window| Behavior { down_window: window.into(), ..Behavior::default() }),
            phase: self.keda_phase.map(Span::seconds),
            ..defaults
        }
    }
}

impl WorkerOptions {
    /// Another pool's workers are as its own settings say.
    pub(super) fn of_a_neighbour(self) -> Self {
        Self { worker_rate: None, startup: None, bottleneck: None, partitions: None, ..self }
    }
}
