//! What this machine's kernel tells of itself and its processes. Inside a container its memory is still the host's.

use std::{fs, path::PathBuf};

/// In bytes.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    pub total: f64,
    pub available: f64,
}

/// `None` on a system with no `/proc`.
pub fn memory() -> Option<Memory> {
    let table = fs::read_to_string("/proc/meminfo").ok()?;
    Some(Memory { total: kilobytes(&table, "MemTotal:")?, available: kilobytes(&table, "MemAvailable:")? })
}

fn kilobytes(table: &str, row: &str) -> Option<f64> {
    let number = table.lines().find_map(|line| line.strip_prefix(row))?.split_whitespace().next()?;
    Some(1024.0 * number.parse::<f64>().ok()?)
}

pub fn entries(folder: String) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// A process and its descendants.
pub fn family(first: u32) -> Vec<u32> {
    let (mut pids, mut next) = (vec![first], 0);
    while let Some(pid) = pids.get(next) {
        let lists =
            entries(format!("/proc/{pid}/task")).filter_map(|task| fs::read_to_string(task.join("children")).ok());
        lists.for_each(|list| pids.extend(list.split_whitespace().filter_map(|pid| pid.parse::<u32>().ok())));
        next += 1;
    }
    pids
}

/// The CPU seconds that a process and the children it has collected have used, and the bytes that are its own.
pub fn consumption(pid: u32) -> Option<(f64, f64)> {
    // Linux reports these in hundredths of a second, whatever its own tick.
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let times = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(4).filter_map(|ticks| ticks.parse::<f64>().ok());
    let shares = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?;
    Some((times.sum::<f64>() / 100.0, kilobytes(&shares, "Pss:")?))
}
