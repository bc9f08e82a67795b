//! What the workers' ledgers and the daemon's process show afterwards.

use std::collections::BTreeSet;
use std::fs;
use std::time::{Duration, SystemTime};

use testkit::{Entry, Ledger, Step};

/// One run of `compose up`. It may signal each worker once and start one of its own.
pub struct Up {
    pub began: SystemTime,
    pub ended: SystemTime,
    pub failure: Option<String>,
}

impl Up {
    fn may_have_caused(&self, entry: &Entry) -> bool {
        // A worker records its launch a moment after Compose has returned.
        let slack = if entry.step == Step::Launched { Duration::from_secs(2) } else { Duration::ZERO };
        (self.began..self.ended + slack).contains(&entry.at)
    }
}

/// Each promise that a pool's ledger shows to be broken.
pub fn broken_promises(ledger: &Ledger, ups: &[Up], max: usize) -> Vec<String> {
    let when = |entry: &Entry| jiff::Timestamp::try_from(entry.at).unwrap();
    let mut broken: Vec<_> = ledger.unfinished().iter().map(|job| format!("job {job} was cut short")).collect();

    for life in ledger.lives() {
        let (worker, last) = (&life[0].worker, life[life.len() - 1]);
        let signals: Vec<_> = life.iter().filter(|entry| entry.step == Step::Signalled).collect();
        let by_compose = ups.iter().filter(|up| signals.iter().any(|signal| up.may_have_caused(signal))).count();
        if signals.len() > 1 + by_compose {
            let times: Vec<_> = signals.iter().map(|signal| when(signal)).collect();
            broken.push(format!("{worker} was signalled at {times:?}, {by_compose} of them by Compose"));
        }
        if last.step != Step::Exited {
            broken.push(format!("{worker} was killed after {:?} at {}", last.step, when(last)));
        }
    }

    let mut alive = BTreeSet::new();
    for entry in &ledger.entries {
        if entry.step == Step::Exited {
            alive.remove(&entry.worker);
        } else if entry.step == Step::Launched {
            alive.insert(&entry.worker);
            if alive.len() > max + usize::from(ups.iter().any(|up| up.may_have_caused(entry))) {
                broken.push(format!("{alive:?} were all alive at {}", when(entry)));
            }
        }
    }
    broken
}

/// How many workers were signalled with a job in hand.
pub fn drains(ledger: &Ledger) -> usize {
    let mid_job = |pair: &[&Entry]| matches!([pair[0].step, pair[1].step], [Step::Started(_), Step::Signalled]);
    ledger.lives().iter().filter(|life| life.windows(2).any(mid_job)).count()
}

pub fn open_files(pid: u32) -> Vec<String> {
    let links = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten().flat_map(|fd| fs::read_link(fd.path()));
    links.map(|to| to.display().to_string()).collect()
}

/// What a process holds.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    sockets: usize,
    other_files: usize,
    threads: usize,
    /// Resident memory apart from the program's own code, which is paged in as it is first used.
    memory_kib: usize,
}

impl Footprint {
    /// The allocator keeps some of what is freed, and histories fill up to their bounds.
    const MEMORY_SLACK_KIB: usize = 6 * 1024;

    pub fn of(pid: u32) -> Self {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let field = |name: &str| status.split_once(name).unwrap().1.split_whitespace().next().unwrap().parse().unwrap();
        let files = open_files(pid).into_iter();
        let (sockets, others): (Vec<_>, Vec<_>) = files.partition(|to| to.starts_with("socket:"));
        Self {
            sockets: sockets.len(),
            other_files: others.len(),
            threads: field("Threads:"),
            memory_kib: field("RssAnon:"),
        }
    }

    pub fn is_back_at(self, start: Self) -> bool {
        self.sockets <= start.sockets
            && self.other_files <= start.other_files
            && self.threads <= start.threads
            && self.memory_kib <= start.memory_kib + Self::MEMORY_SLACK_KIB
    }
}
