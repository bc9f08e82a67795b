//! `tidegate simulate`.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    fs::File,
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::Context;
use clap::{Args, ValueEnum, value_parser};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jiff::{Timestamp, civil::date};

use super::{WrongCall, report::emit};
use crate::{
    calendar::When,
    config::{Config, Sketch},
    engine::{Commons, Policy},
    sim::{
        Autoscaler, Behavior, Keda, Outcome, Plot, Query, START_COST, Scene, Setup, Simulation, Trace, TraceError,
        View, WorkerModel,
    },
    units::{Bytes, Rate, Share, Span},
};

/// The model keeps each job slot in memory.
const MOST_SLOTS: u64 = 10_000_000;

#[derive(Args)]
pub struct Options {
    /// The pool whose settings to use; needed if the config has several
    #[arg(long)]
    pool: Option<String>,
    /// CSV of `seconds,arrivals`, or one timestamp for each message
    #[arg(long, value_name = "FILE")]
    trace: PathBuf,
    /// What chooses the count
    #[arg(long, default_value = "tidegate", ignore_case = true)]
    policy: PolicyName,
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
    json: bool,
    /// Write `seconds,arrivals,backlog,workers` for every second
    #[arg(long, value_name = "OUT.csv")]
    timeline: Option<PathBuf>,
    /// Draw load, backlog and workers
    #[arg(long, value_name = "OUT.svg")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    workers: WorkerOptions,
    #[command(flatten)]
    scene: SceneOptions,
    #[command(flatten)]
    keda: KedaOptions,
}

#[derive(Args)]
#[command(next_help_heading = "For schedules, metrics and budgets")]
struct SceneOptions {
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
    beside: Vec<(String, PathBuf)>,
}

fn neighbour(text: &str) -> Result<(String, PathBuf), &'static str> {
    text.split_once('=').map(|(pool, trace)| (pool.into(), trace.into())).ok_or("write it like reports=reports.csv")
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum PolicyName {
    Tidegate,
    Keda,
}

#[derive(Args, Clone, Copy)]
#[command(next_help_heading = "How the workers really behave")]
struct WorkerOptions {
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

pub fn run(config: &Path, options: &Options) -> anyhow::Result<()> {
    let (budgets, pools) = Config::load_sketches(config)?;
    let mut pools = BTreeMap::from_iter(pools.into_iter().map(|(name, sketch)| (name, Some(sketch))));
    let names = Vec::from_iter(pools.keys().take(20).cloned()).join(", ");
    let only = pools.keys().next().filter(|_| pools.len() == 1).cloned();
    let pool = options.pool.clone().or(only).ok_or_else(|| WrongCall(format!("choose a pool with --pool: {names}")))?;
    let mut take = |name: &str| {
        let missing = || WrongCall(format!("{} has no pool `{name}`; it has: {names}", config.display()));
        let twice = || WrongCall(format!("the pool `{name}` is named twice"));
        pools.get_mut(name).ok_or_else(missing)?.take().ok_or_else(twice)
    };
    let sketch = take(&pool)?;
    let mut setup = options.setup(sketch, options.workers)?;
    let (trace, dated) = read_trace(&options.trace)?;
    setup.scene.start = options.scene.start(dated, &setup.policy)?;
    let mut neighbours = Vec::new();
    for (name, path) in &options.scene.beside {
        let own =
            WorkerOptions { worker_rate: None, startup: None, bottleneck: None, partitions: None, ..options.workers };
        let other = options.setup(take(name)?, own).map_err(|WrongCall(why)| WrongCall(format!("{name}: {why}")))?;
        neighbours.push((
            name,
            Setup { scene: Scene { start: setup.scene.start, ..other.scene }, ..other },
            read_trace(path)?.0,
        ));
    }
    let mut timeline =
        options.timeline.as_deref().map(|path| options.create(path, config)).transpose()?.map(csv::Writer::from_writer);
    let mut plot = options
        .plot
        .as_deref()
        .map(|path| options.create(path, config))
        .transpose()?
        .map(|file| (file, Plot::default()));

    let style = ProgressStyle::with_template("simulating {wide_bar} {percent}%, {eta} left")?;
    let progress = ProgressBar::new(trace.end() as u64).with_style(style).with_finish(ProgressFinish::AndClear);
    let commons = Rc::new(RefCell::new(Commons::default()));
    commons.borrow_mut().set_budgets(&budgets);
    let mut simulation = Simulation::new(&setup, &trace).among(&pool, &commons);
    let mut others = Vec::from_iter(
        neighbours.iter().map(|(name, setup, trace)| Simulation::new(setup, trace).among(name, &commons)),
    );
    for second in &mut simulation {
        others.retain_mut(|other| other.next().is_some());
        if let Some(timeline) = &mut timeline {
            timeline.serialize(second).context("cannot write the timeline")?;
        }
        if let Some((_, plot)) = &mut plot {
            plot.record(second);
        }
        progress.set_position(second.seconds);
    }
    drop(progress);

    let outcome = simulation.outcome();
    timeline.map(|mut timeline| timeline.flush()).transpose().context("cannot write the timeline")?;
    if let Some((mut file, plot)) = plot {
        let by = if options.policy == PolicyName::Keda { "KEDA" } else { "Tidegate" };
        let title = format!("{pool} under {by}: {:.2}% late, waste {:.0}", 100.0 * outcome.late_share, outcome.waste);
        std::io::Write::write_all(&mut file, plot.to_svg(&title)?.as_bytes()).context("cannot write the plot")?;
    }
    Ok(emit(if options.json { serde_json::to_string_pretty(&outcome)? } else { table(&outcome, &setup.policy) })?)
}

fn read_trace(path: &Path) -> Result<(Trace, Option<Timestamp>), WrongCall> {
    let trace = File::open(path).map_err(TraceError::from).and_then(Trace::read_dated);
    trace.map_err(|error| WrongCall(format!("{}: {error}", path.display())))
}

impl SceneOptions {
    fn start(&self, dated: Option<Timestamp>, policy: &Policy) -> Result<Timestamp, WrongCall> {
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
    fn setup(&self, Sketch { policy, has_source }: Sketch, workers: WorkerOptions) -> Result<Setup, WrongCall> {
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

    fn create(&self, path: &Path, config: &Path) -> anyhow::Result<File> {
        if path.canonicalize().is_ok_and(|path| {
            let beside = self.scene.beside.iter().map(|(_, trace)| trace.as_path());
            beside.chain([&self.trace, config]).any(|input| input.canonicalize().is_ok_and(|input| input == path))
        }) {
            return Err(WrongCall(format!(
                "{} is an input, and would be overwritten; name another file",
                path.display()
            ))
            .into());
        }
        File::create(path).with_context(|| format!("cannot write {}", path.display()))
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

fn table(outcome: &Outcome, policy: &Policy) -> String {
    let Outcome { messages, late, unserved, starts, peak_workers, .. } = outcome;
    let [p50, p99, longest] = [outcome.wait_p50, outcome.wait_p99, outcome.wait_max].map(Span::rounded);
    let never = if *unserved > 0 { format!("; {unserved} were never taken") } else { String::new() };
    let rows = [
        ("Messages", messages.to_string()),
        ("Late", format!("{:.2}% ({late} waited over {}{never})", 100.0 * outcome.late_share, policy.latency)),
        ("Wait", format!("median {p50}, 99th percentile {p99}, longest {longest}")),
        ("Workers", format!("{starts} started, at most {peak_workers} at once (max is {})", policy.max)),
        ("Worker-seconds", format!("{:.0}, of which {:.0} idle", outcome.worker_seconds, outcome.idle_worker_seconds)),
        ("Waste", format!("{:.0} (idle worker-seconds + {START_COST} for each start)", outcome.waste)),
    ];
    rows.map(|(name, value)| format!("{name:16}{value}")).join("\n")
}
