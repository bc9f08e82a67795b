//! Pools' status, for a person or as JSON.

use std::{
    fmt::Display,
    io::{self, Write},
    path::Path,
};

use comfy_table::{CellAlignment, Table, presets};

use crate::{
    config::Config,
    daemon::{PoolStatus, Report},
    units::Rate,
};

pub fn print(report: &Report, json: bool) -> io::Result<()> {
    emit(if json { serde_json::to_string_pretty(report)? } else { render(report) })
}

pub fn print_valid(path: &Path, config: &Config, json: bool) -> io::Result<()> {
    if json {
        let unread = |name: &String| PoolStatus { name: name.clone(), ..PoolStatus::default() };
        return print(&Report { pools: config.pools.keys().map(unread).collect() }, true);
    }
    let count = config.pools.len();
    emit(format!("{} is valid: {count} pool{}", path.display(), if count == 1 { "" } else { "s" }))
}

/// A reader that has seen enough, such as `head`, is no error.
pub fn emit(text: impl Display) -> io::Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

pub fn render(report: &Report) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING);
    table.set_header(["POOL", "WAITING", "IN FLIGHT", "ARRIVING", "WORKERS", "DRAINING", "DESIRED", "WHY"]);
    for pool in &report.pools {
        table.add_row([
            pool.name.clone(),
            known(pool.waiting),
            known(pool.in_flight),
            known(pool.arrival_rate.map(Rate)),
            known(pool.workers),
            known(pool.draining),
            known(pool.desired),
            pool.reasons.join("; "),
        ]);
    }
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if (1..=6).contains(&index) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    let mut text = table.trim_fmt();
    for pool in &report.pools {
        text.extend(pool.error.iter().map(|error| format!("\nerror: {}: {error}", pool.name)));
        text.extend(pool.warnings.iter().map(|warning| format!("\nwarning: {}: {warning}", pool.name)));
    }
    text
}

pub fn known(value: Option<impl Display>) -> String {
    value.map_or_else(|| "?".to_owned(), |value| value.to_string())
}
