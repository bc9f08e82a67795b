//! What the comparison runs on: recorded traces from a folder, and generated shapes.

use std::{fs::File, path::Path};

use anyhow::Context;
use rand::{Rng, SeedableRng, rngs::SmallRng};
use rand_distr::Poisson;
use tidegate::{
    engine::Policy,
    sim::{Autoscaler, Bucket, Setup, Trace, View, WorkerModel},
    units::{Rate, Span},
};

pub struct Workload {
    pub name: String,
    pub trace: Trace,
    /// Tidegate with counters and the true throughput. It is not told the start-up time.
    pub setup: Setup,
}

impl Workload {
    pub fn new(name: &str, trace: Trace, throughput: f64, latency: f64, startup: f64, max: u32, seed: u64) -> Self {
        let policy =
            Policy { latency: Span::rounded(latency), throughput: Some(Rate(throughput)), ..Policy::up_to(max) };
        let workers = WorkerModel::new(throughput, startup);
        let setup = Setup {
            policy,
            autoscaler: Autoscaler::Tidegate,
            workers,
            view: View::Exact,
            seed,
            scene: Default::default(),
        };
        Self { name: name.to_owned(), trace, setup }
    }
}

/// A row of `workloads.csv`: a stretch of `TRACE.csv` with its counts multiplied, and the pool that serves it.
#[derive(serde::Deserialize)]
struct Listed {
    trace: String,
    from_s: f64,
    length_s: f64,
    scale: f64,
    throughput: f64,
    latency_s: f64,
    startup_s: f64,
    max: u32,
}

pub fn recorded(folder: &Path, seed: u64) -> anyhow::Result<Vec<Workload>> {
    let open = |name: &str| {
        File::open(folder.join(name)).with_context(|| format!("cannot read {name} in {}", folder.display()))
    };
    let load = |row: csv::Result<Listed>| {
        let row = row?;
        let whole = Trace::read(open(&format!("{}.csv", row.trace))?).with_context(|| row.trace.clone())?;
        let stretch =
            whole.0.into_iter().filter(|bucket| (row.from_s..row.from_s + row.length_s).contains(&bucket.start));
        let scaled = stretch.map(|bucket| Bucket {
            start: bucket.start - row.from_s,
            count: (bucket.count as f64 * row.scale) as u64,
            ..bucket
        });
        Ok(Workload::new(
            &row.trace,
            Trace(scaled.collect()),
            row.throughput,
            row.latency_s,
            row.startup_s,
            row.max,
            seed,
        ))
    };
    csv::Reader::from_reader(open("workloads.csv")?).deserialize().map(load).collect()
}

/// Two hours of each shape.
pub fn generated(seed: u64) -> Vec<Workload> {
    const LENGTH: u32 = 7200;
    let mut random = SmallRng::seed_from_u64(seed);
    let mut poisson = |rate: &dyn Fn(f64) -> f64| {
        let count =
            |second: u32| Poisson::new(rate(second.into())).map_or(0.0, |arrivals| random.sample(arrivals)) as u64;
        Trace::from_counts(1.0, (0..LENGTH).map(count))
    };
    let flash_crowds =
        poisson(&|t| 30.0 + if t % 1800.0 < 600.0 { 0.0 } else { 900.0 * (-(t % 1800.0 - 600.0) / 120.0).exp() });
    let steps = poisson(&|t| [0.0, 2000.0, 200.0, 800.0, 50.0, 1200.0][(t / 400.0) as usize % 6]);
    let ramps = poisson(&|t| 600.0 * (1.0 - (t % 2400.0 / 1200.0 - 1.0).abs()));
    let trickle = poisson(&|_| 1.0 / 150.0);
    let long_jobs = poisson(&|t| if t % 3600.0 < 2400.0 { 0.1 } else { 0.01 });
    let dump = |index: u32| Bucket {
        start: f64::from(index) * 600.0 + random.random_range(30.0..300.0),
        length: 1.0,
        count: random.random_range(500..15_000),
    };
    let dumps = Trace((0..LENGTH / 600).map(dump).collect());
    vec![
        Workload::new("dumps", dumps, 10.0, 60.0, 3.0, 100, seed),
        Workload::new("flash crowds", flash_crowds, 20.0, 30.0, 5.0, 100, seed),
        Workload::new("steps", steps, 50.0, 30.0, 2.0, 100, seed),
        Workload::new("ramps", ramps, 10.0, 20.0, 10.0, 100, seed),
        Workload::new("trickle", trickle, 2.0, 30.0, 2.0, 100, seed),
        Workload::new("long jobs", long_jobs, 1.0 / 180.0, 60.0, 5.0, 100, seed),
    ]
}
