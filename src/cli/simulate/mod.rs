//! `tidegate simulate`.

mod options;

use std::{cell::RefCell, collections::BTreeMap, fs::File, path::Path, rc::Rc};

use anyhow::Context;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jiff::Timestamp;

pub use self::options::Options;
use self::options::PolicyName;
use super::{WrongCall, report::emit};
use crate::{
    config::Config,
    engine::{Commons, Policy},
    sim::{Outcome, Plot, START_COST, Scene, Setup, Simulation, Trace, TraceError},
    units::Span,
};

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
        let own = options.workers.of_a_neighbour();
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

impl Options {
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
