use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::*;

/// Pools on a `db` of 100 and a `gpu` of 1, whose workers take `DRAIN` steps to stop.
struct Street {
    commons: Commons,
    rigs: Vec<(Rig, Vec<u32>)>,
}

const DRAIN: usize = 3;

impl Street {
    fn new(pools: &[&str]) -> Self {
        let mut commons = Commons::default();
        commons.set_budgets(
            &[("db", "100"), ("gpu", "1")].map(|(name, total)| (name.into(), total.parse().unwrap())).into(),
        );
        let policies =
            pools.iter().map(|keys| written(&format!("throughput: 1/s, startup: 1s, cooldown: 1s, {keys}")).unwrap());
        let join = |(index, policy): (usize, Policy)| {
            commons.join(&index.to_string(), &policy);
            (Rig::new(policy, 0), vec![0; DRAIN])
        };
        let rigs = policies.enumerate().map(join).collect();
        Self { commons, rigs }
    }

    fn step(&mut self, waiting: &[u64]) -> Vec<u32> {
        for (index, waiting) in waiting.iter().enumerate() {
            let ((rig, leaving), reading) =
                (&mut self.rigs[index], Reading { waiting: *waiting, ..Reading::default() });
            // The backlog is always fresh, as if it were being worked off.
            rig.engine.model.throughput.set(1.0);
            let sight = Sight { pool: &index.to_string(), queue: Queue::Read(&reading), ..Sight::default() };
            let desired = rig.see(sight, &mut self.commons).desired;
            leaving.rotate_left(1);
            leaving[DRAIN - 1] = rig.fleet.running.saturating_sub(desired);
            (rig.fleet.running, rig.fleet.draining) = (desired, leaving.iter().sum());
            for (name, total) in [("db", 100.0), ("gpu", 1.0)] {
                let used = |(rig, _): &(Rig, _)| {
                    rig.engine
                        .policy
                        .uses
                        .get(name)
                        .map_or(0.0, |each| each.0 * f64::from(rig.fleet.running + rig.fleet.draining))
                };
                assert!(self.rigs.iter().map(used).sum::<f64>() <= total, "{name} is exceeded");
            }
        }
        self.rigs.iter().map(|(rig, _)| rig.fleet.running).collect()
    }

    fn settle(&mut self, waiting: &[u64]) -> Vec<u32> {
        (0..15).map(|_| self.step(waiting)).last().unwrap()
    }
}

#[test]
fn a_higher_priority_takes_workers_from_a_lower_but_leaves_it_one() {
    let mut street = Street::new(&["max: 50, uses: {db: 10}", "max: 50, uses: {db: 10}, priority: 1"]);
    assert_eq!(street.settle(&[9000, 0]), [10, 0]);
    assert_eq!(street.settle(&[9000, 9000]), [1, 9]);
    assert_eq!(street.settle(&[9000, 0]), [10, 0]);
}

#[test]
fn equals_share_so_that_neither_is_much_later_and_a_small_change_moves_no_worker() {
    let mut street = Street::new(&["max: 50, uses: {db: 5}", "max: 50, uses: {db: 5}"]);
    let shares = street.settle(&[30_000, 10_000]);
    assert!(shares == [15, 5] || shares == [16, 4], "{shares:?}");
    assert_eq!(street.settle(&[29_000, 10_300]), shares);

    let mut street = Street::new(&["max: 50, uses: {db: 5}, latency: 10m", "max: 50, uses: {db: 5}, latency: 30s"]);
    assert!(street.settle(&[60_000, 60_000])[1] >= 18, "the same backlog is later against a shorter promise");
}

#[test]
fn pools_take_turns_where_there_is_not_one_worker_each() {
    let mut street = Street::new(&[
        "max: 2, uses: {gpu: 1}, priority: 9",
        "max: 2, uses: {gpu: 1}, priority: 9",
        "max: 2, uses: {gpu: 1}",
    ]);
    let counts = Vec::from_iter((0..600).map(|_| street.step(&[500; 3])));
    for pool in 0..3 {
        let runs = runs(&Vec::from_iter(counts.iter().map(|counts| counts[pool])));
        assert!(runs.iter().all(|(count, seconds)| *count == 1 || *seconds < 150), "pool {pool} starves: {runs:?}");
        assert!(runs[..runs.len() - 1].iter().all(|(count, seconds)| *count == 0 || *seconds >= 29), "{runs:?}");
    }
}

#[test]
fn a_pool_whose_workers_were_never_counted_is_taken_to_hold_its_max() {
    let mut street = Street::new(&["max: 50, uses: {db: 10}", "max: 7, uses: {db: 10}"]);
    assert_eq!(street.settle(&[9000]), [3, 0]);
    assert_eq!(street.settle(&[9000, 0]), [10, 0]);
}

#[test]
fn a_pool_that_cannot_start_workers_takes_no_share_and_one_that_is_removed_keeps_its_own_until_it_has_left() {
    let mut street = Street::new(&["max: 50, uses: {db: 10}", "max: 50, uses: {db: 10}, priority: 1"]);
    let backlog = queue(9000, 0);
    let lost = Sight { pool: "1", queue: Queue::Read(&backlog), reach: Reach::Lost, ..Sight::default() };
    street.rigs[1].0.see(lost, &mut street.commons);
    assert_eq!(street.settle(&[9000]), [10, 0]);

    let leaving = street.commons.retire("0");
    let mut allowed =
        |commons: &mut Commons| street.rigs[1].0.see(Sight { reach: Reach::Full, ..lost }, commons).desired;
    assert_eq!(allowed(&mut street.commons), 0);
    street.commons.leave(&leaving);
    assert_eq!(allowed(&mut street.commons), 10);
}

#[test]
fn no_worker_beyond_the_first_is_started_that_the_host_has_no_memory_for() {
    let (mut commons, backlog) = (Commons::default(), queue(9000, 0));
    let mut start = |pool: &str, free: f64| {
        let mut rig = Rig::new(policy(50, "1/s"), 0);
        rig.engine.recall(Learned {
            footprint: Some(Footprint { memory: 1e9, ..Footprint::default() }),
            ..Learned::default()
        });
        rig.see(Sight { pool, queue: Queue::Read(&backlog), free_memory: Some(free), ..Sight::default() }, &mut commons)
    };
    let first = start("a", 4.5e9);
    assert_eq!((first.desired, first.warnings.len()), (4, 1));
    assert_eq!(start("b", 6.5e9).desired, 2, "what the first pool ordered is not in use yet");
    assert_eq!(start("c", 0.0).desired, 1);
}

#[test]
fn young_workers_count_for_what_they_will_grow_to_and_limits_are_advised() {
    let (mut rig, backlog) = (Rig::new(policy(50, "1/s"), 1), queue(9000, 0));
    let worker = |age: u64, megabytes: f64| Worker {
        usage: Some(Usage { cpu: Some(0.7), memory: megabytes * 1_048_576.0, ..Usage::default() }),
        ..Worker::new("w", "w", WorkerState::Running, Some(Duration::from_secs(age)))
    };
    let mut step = |workers: &[Worker], free: f64| {
        rig.fleet.running = workers.len() as u32;
        let sight =
            Sight { queue: Queue::Read(&backlog), workers, free_memory: Some(free * 1_048_576.0), ..Sight::default() };
        (0..12).map(|_| rig.see(sight, &mut Commons::default()).desired).max().unwrap()
    };
    assert_eq!(step(&[worker(99, 1000.0)], 2500.0), 3);
    assert_eq!(step(&[worker(99, 1000.0), worker(1, 100.0), worker(1, 100.0)], 2300.0), 3);
    let advice = rig.engine.learned().footprint.unwrap().advice().unwrap();
    assert!(advice.starts_with("mem_limit: 1504m, cpus: 0.9 ("), "{advice}");
}

proptest! {
    #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    /// `Street::step` holds the budgets after each pool's decision.
    #[test]
    fn budgets_hold_and_every_pool_with_work_gets_a_worker(
        pools in prop::collection::vec((1..20u32, 1..30u32, -1..2i32), 2..6),
        loads in prop::collection::vec(prop::array::uniform5(prop_oneof![Just(0), 1..5000u64]), 1..30),
    ) {
        let keys = Vec::from_iter(pools.iter().map(|(each, max, priority)| format!("max: {max}, uses: {{db: {each}}}, priority: {priority}")));
        let mut street = Street::new(&Vec::from_iter(keys.iter().map(String::as_str)));
        loads.iter().for_each(|load| drop(street.step(&load[..pools.len()])));
        let last = &loads[loads.len() - 1][..pools.len()];
        let counts = street.settle(last);
        prop_assert!(last.iter().zip(&counts).all(|(waiting, count)| *waiting == 0 || *count > 0), "{counts:?}");
    }
}
