//! The forecast against "same time yesterday" and "same time last week": `cargo bench --bench forecast -- FOLDER`.
//!
//! It first simulates bursts that recur daily, which needs no folder. The folder holds `nasa_july.csv` and `nyc_taxi.csv`. Names after it choose other traces, in whole minutes.

use std::{fs::File, path::Path};

use anyhow::{Context, ensure};
use jiff::tz::TimeZone;
use tidegate::{
    engine::{ForecastMode, Policy, Seasons},
    sim::{Autoscaler, Bucket, Scene, Setup, Simulation, Trace, View, WorkerModel},
    units::{Rate, Span},
};

const DAY: usize = 1440;
const WEEK: usize = 7 * DAY;
/// Minutes from the last one known to the one forecast.
const HORIZONS: [(&str, usize); 5] = [("5 min", 5), ("1 h", 60), ("6 h", 360), ("24 h", DAY), ("48 h", 2 * DAY)];
/// Each trace, and its first day counted from 1970. Their times are those of the wall clock already.
const TRACES: [(&str, i64); 2] = [("nasa_july", 9312), ("nyc_taxi", 16_252)];

/// One value for each minute of the trace.
type Forecast = Vec<Option<f64>>;

/// Two weeks, the first day included, with a start-up of 2 minutes that the engine is not told and a promise of 30 s.
fn daily_bursts() {
    println!(
        "| Each day at 10:00 | Late without | Late with | Fewer by | Worker-seconds, with ÷ without |\n|---|--:|--:|--:|--:|"
    );
    for (name, floor, rate, seconds, view, startup) in [
        ("200/s for 5 min, over 2/s", 2.0, 200.0, 300.0, View::Exact, None),
        ("The same, with no counters", 2.0, 200.0, 300.0, View::DepthOnly, None),
        (
            "The same, with no counters and `startup` given",
            2.0,
            200.0,
            300.0,
            View::DepthOnly,
            Some(Span::rounded(120.0)),
        ),
        ("60/s for 30 min, over 20/s", 20.0, 60.0, 1800.0, View::Exact, None),
        ("6,000 at once, else silence", 0.0, 6000.0, 1.0, View::Exact, None),
    ] {
        let bucket = |start: f64, length: f64, rate: f64| Bucket { start, length, count: (rate * length) as u64 };
        let day = |day: u32| {
            let (midnight, after) = (f64::from(day) * 86_400.0, 36_000.0 + seconds);
            [
                bucket(midnight, 36_000.0, floor),
                bucket(midnight + 36_000.0, seconds, rate),
                bucket(midnight + after, 86_400.0 - after, floor),
            ]
        };
        let trace = Trace((0..14).flat_map(day).collect());
        let [without, with] = [None, Some(ForecastMode::Scale)].map(|forecast| {
            let policy = Policy { forecast, startup, throughput: Some(Rate(10.0)), ..Policy::up_to(100) };
            let (autoscaler, workers) = (Autoscaler::Tidegate, WorkerModel::new(10.0, 120.0));
            Simulation::new(&Setup { policy, autoscaler, workers, view, seed: 1, scene: Scene::default() }, &trace)
                .finish()
        });
        let (fewer, cost) = (without.late as f64 / with.late as f64, with.worker_seconds / without.worker_seconds);
        println!("| {name} | {} | {} | {fewer:.1}x | {cost:.2} |", without.late, with.late);
    }
    println!();
}

fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1).filter(|argument| !argument.starts_with("--"));
    daily_bursts();
    let Some(folder) = arguments.next() else { return Ok(()) };
    let mut names: Vec<String> = arguments.collect();
    if names.is_empty() {
        names = TRACES.map(|(name, _)| name.to_owned()).into();
    }
    let horizons = HORIZONS.map(|(title, _)| format!("{title} ahead")).join(" | ");
    println!("MAE / RMSE, in messages a bucket.\n");
    println!("| Trace | Bucket | {horizons} | Yesterday | Yesterday, 48 h ahead | Last week | Stood down |");
    println!("|---|{}", "--:|".repeat(HORIZONS.len() + 5));
    names.iter().try_for_each(|name| measure(Path::new(&folder), name).with_context(|| format!("{name} in {folder}")))
}

fn measure(folder: &Path, name: &str) -> anyhow::Result<()> {
    let trace = Trace::read(File::open(folder.join(format!("{name}.csv")))?)?;
    let width = trace.0.first().map_or(0, |bucket| (bucket.length / 60.0) as usize);
    ensure!(width > 0 && trace.0.len() * width > WEEK + DAY, "needs over 8 days, in buckets of whole minutes");
    let arrivals: Vec<f64> =
        trace.0.iter().flat_map(|bucket| std::iter::repeat_n(bucket.count as f64 / width as f64, width)).collect();
    let first_day = TRACES.iter().find(|(known, _)| *known == name).map_or(0, |&(_, day)| day);

    let (mut forecasts, stood_down) = replay(&arrivals, first_day * DAY as i64, width);
    // Two days ahead, yesterday has not happened yet, and the day before it stands in.
    for lag in [DAY, 2 * DAY, WEEK] {
        forecasts.push((0..arrivals.len()).map(|minute| Some(arrivals[minute.checked_sub(lag)?])).collect());
    }
    for bucket in [width, 60] {
        let errors = errors(&arrivals, &forecasts, bucket).join(" | ");
        println!("| {name} | {bucket} min | {errors} | {:.1}% |", 100.0 * stood_down);
    }
    Ok(())
}

/// The forecast at each horizon, and the share of the time with a forecast in which it stood down.
fn replay(arrivals: &[f64], start: i64, width: usize) -> (Vec<Forecast>, f64) {
    let mut seasons = Seasons::new(TimeZone::UTC);
    let mut forecasts = vec![vec![None; arrivals.len()]; HORIZONS.len()];
    let mut poor = 0;
    for (minute, &count) in arrivals.iter().enumerate() {
        seasons.record(start + minute as i64, count);
        poor += usize::from(seasons.is_poor());
        // Part of a bucket would give away the rest, so forecasts are made only as one ends.
        if (minute + 1) % width != 0 {
            continue;
        }
        for (forecast, (_, ahead)) in forecasts.iter_mut().zip(HORIZONS) {
            let last = minute + ahead.next_multiple_of(width);
            for (target, slot) in forecast.iter_mut().enumerate().skip(last + 1 - width).take(width) {
                *slot = seasons.expected(start + target as i64);
            }
        }
    }
    (forecasts, poor as f64 / (arrivals.len() - DAY) as f64)
}

/// The errors of each forecast, over the buckets that all of them cover.
fn errors(arrivals: &[f64], forecasts: &[Forecast], bucket: usize) -> Vec<String> {
    let misses = |(index, counts): (usize, &[f64])| -> Option<Vec<f64>> {
        let sum = |forecast: &Forecast| forecast[index * bucket..][..bucket].iter().copied().sum::<Option<f64>>();
        forecasts.iter().map(|forecast| Some((sum(forecast)? - counts.iter().sum::<f64>()).abs())).collect()
    };
    let rows: Vec<Vec<f64>> = arrivals.chunks_exact(bucket).enumerate().filter_map(misses).collect();
    let cell = |column: usize| {
        let mean = |power| rows.iter().map(|row| row[column].powi(power)).sum::<f64>() / rows.len() as f64;
        let decimals = usize::from(mean(1) < 100.0);
        format!("{:.decimals$} / {:.decimals$}", mean(1), mean(2).sqrt())
    };
    (0..forecasts.len()).map(cell).collect()
}
