//! Waves of jobs on three pools while everything around the daemon fails. See `docs/reliability.md`.

mod audit;
mod script;
mod stage;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rand::prelude::*;
use testkit::{PATIENCE, Step};
use tokio::time::sleep;

use audit::Footprint;
use script::Act;
use stage::{MAX, Stage};

fn setting(variable: &str, default: usize) -> usize {
    std::env::var(variable).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{variable} is no number")))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn no_job_is_lost_whatever_fails() {
    let (seed, jobs, faults) = (setting("CHAOS_SEED", 1), setting("CHAOS_JOBS", 1_200), setting("CHAOS_FAULTS", 22));
    println!("seed {seed}, {jobs} jobs, {faults} faults");
    let mut random = StdRng::seed_from_u64(seed as u64);
    // One daemon lives through all of the second act, so that a leak has time to show.
    let with_kills = Act::draw(&mut random, jobs / 2, faults / 2, 4);
    let without_kills = Act::draw(&mut random, jobs.div_ceil(2), faults.div_ceil(2), 0);
    let stage = Stage::new().await;

    stage.play(&with_kills).await;
    stage.renew_daemon().await;
    let pid = stage.daemon.lock().await.pid();
    let before = Footprint::of(pid);
    stage.play(&without_kills).await;

    let mut broken = Vec::new();
    let (rested, mut after) = (Instant::now(), Footprint::of(pid));
    while !after.is_back_at(before) && rested.elapsed() < PATIENCE {
        sleep(Duration::from_millis(250)).await;
        after = Footprint::of(pid);
    }
    if !after.is_back_at(before) {
        broken.push(format!("the daemon grew from {before:?} to {after:?}, and holds {:?}", audit::open_files(pid)));
    }

    let mut kinds = BTreeMap::new();
    for blow in with_kills.blows.iter().chain(&without_kills.blows) {
        *kinds.entry(blow.fault).or_insert(0) += 1;
    }
    println!("faults: {kinds:?}\nthe last daemon at its start: {before:?}\nand at the end: {after:?}");
    let mut finished = 0;
    for pool in &stage.pools {
        let (name, ledger, ups) = (pool.name, pool.queue.ledger().await, pool.ups.lock().await);
        let (done, launches) = (ledger.finished().len(), ledger.count(Step::Launched));
        let (repeats, drains, peak) = (ledger.starts().len() - done, audit::drains(&ledger), ledger.peak());
        println!(
            "{name}: {done} jobs, {repeats} repeated, {launches} launches, {drains} signalled in a job, {peak} at once"
        );
        for failure in ups.iter().filter_map(|up| up.failure.as_ref()) {
            println!("{name}: `compose up` failed: {failure}");
        }
        broken.extend(audit::broken_promises(&ledger, &ups, MAX).iter().map(|promise| format!("{name}: {promise}")));
        finished += done;
    }
    assert_eq!(broken, [""; 0]);
    assert_eq!(finished, jobs);
    assert!(!stage.daemon.lock().await.log().contains("panicked"));
}
