//! Tidegate against a model of KEDA: `cargo bench --bench keda -- [FOLDER]`.
//!
//! The folder holds recorded traces and a `workloads.csv` that lists them. Without one, only generated shapes run.

mod tuning;
mod workloads;

use std::{path::PathBuf, thread, time::Instant};

use tidegate::{
    sim::{Outcome, Setup, Simulation, View},
    units::Rate,
};

use self::{tuning::Search, workloads::Workload};

const SEED: u64 = 1;

struct Row {
    name: String,
    tidegate: Outcome,
    /// With no counters, with no `throughput`, and with one three times too high and too low.
    handicapped: [f64; 4],
    /// At its defaults, with the best target, and with the best of everything.
    keda: [Outcome; 3],
}

fn main() -> anyhow::Result<()> {
    let folder = std::env::args().skip(1).find(|argument| !argument.starts_with("--")).map(PathBuf::from);
    let recorded = folder.map(|folder| workloads::recorded(&folder, SEED)).transpose()?.unwrap_or_default();
    let groups = [("Recorded", recorded), ("Generated", workloads::generated(SEED))];

    let days = groups.iter().flat_map(|(_, group)| group).filter(|workload| workload.trace.end() >= 86_400.0);
    let speeds: Vec<String> = days.map(speed).collect();
    println!(
        "| Workload | Late | No counters | No `throughput` | 3x high | 3x low | Waste | KEDA, defaults | KEDA, best target | KEDA, all tuned |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|");
    let mut all = Vec::new();
    for (title, group) in groups.iter().filter(|(_, group)| !group.is_empty()) {
        let rows: Vec<Row> = thread::scope(|scope| {
            let threads: Vec<_> = group.iter().map(|workload| scope.spawn(|| measure(workload))).collect();
            threads.into_iter().map(|thread| thread.join().expect("a simulation does not panic")).collect()
        });
        rows.iter().for_each(print_row);
        print_summary(title, &rows);
        all.extend(rows);
    }
    print_summary("All", &all);
    println!("\n{}", speeds.join("\n"));
    Ok(())
}

fn speed(workload: &Workload) -> String {
    let began = Instant::now();
    let messages = Simulation::new(&workload.setup, &workload.trace).finish().messages;
    let each_day = began.elapsed().as_secs_f64() * 86_400.0 / workload.trace.end();
    format!("A day of {}, {messages} messages, takes {each_day:.2} s.", workload.name)
}

fn measure(workload: &Workload) -> Row {
    let run = |change: &dyn Fn(&mut Setup)| {
        let mut setup = workload.setup.clone();
        change(&mut setup);
        Simulation::new(&setup, &workload.trace).finish()
    };
    let told = |factor: Option<f64>| {
        run(&|setup| setup.policy.throughput = factor.map(|factor| Rate(factor * setup.workers.rate)))
    };
    let handicapped = [run(&|setup| setup.view = View::DepthOnly), told(None), told(Some(3.0)), told(Some(1.0 / 3.0))];
    let mut search = Search::new(workload);
    let defaults = search.best.1;
    search.tune_target();
    let best_target = search.best.1;
    search.tune_all();
    eprintln!("{}: the best is {:?}", workload.name, search.best.0);
    Row {
        name: workload.name.clone(),
        tidegate: told(Some(1.0)),
        handicapped: handicapped.map(|outcome| outcome.late_share),
        keda: [defaults, best_target, search.best.1],
    }
}

fn percent(share: f64) -> String {
    format!("{:.2}%", 100.0 * share)
}

fn print_row(row: &Row) {
    let keda =
        row.keda.map(|keda| format!("{:.2}x, {:.1}% late", keda.waste / row.tidegate.waste, 100.0 * keda.late_share));
    let (late, handicapped) = (percent(row.tidegate.late_share), row.handicapped.map(percent).join(" | "));
    println!("| {} | {late} | {handicapped} | {:.0} | {} |", row.name, row.tidegate.waste, keda.join(" | "));
}

/// The worst of each lateness, and the geometric mean of each ratio.
fn print_summary(title: &str, rows: &[Row]) {
    let worst = |of: &dyn Fn(&Row) -> f64| percent(rows.iter().map(of).fold(0.0, f64::max));
    let ratio = |column: usize| {
        let logs = rows.iter().map(|row| (row.keda[column].waste / row.tidegate.waste).ln());
        format!("**{:.2}x**", (logs.sum::<f64>() / rows.len() as f64).exp())
    };
    let handicapped = [0, 1, 2, 3].map(|column| worst(&|row| row.handicapped[column])).join(" | ");
    println!(
        "| **{title}** | {} | {handicapped} | | {} |",
        worst(&|row| row.tidegate.late_share),
        [0, 1, 2].map(ratio).join(" | ")
    );
}
