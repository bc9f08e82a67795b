use tidegate_scalers::Partition;

use super::*;

fn topic(lags: &[u64]) -> Reading {
    let partitions = lags.iter().map(|&waiting| Partition { waiting, ..Partition::default() }).collect();
    Reading { waiting: lags.iter().sum(), partitions, max_consumers: Some(lags.len() as u32), ..Reading::default() }
}

fn first(policy: Policy, running: u32, reading: &Reading) -> u32 {
    Rig::new(policy, running).step(reading).desired
}

#[test]
fn a_lag_that_is_all_on_one_partition_gets_one_worker() {
    assert_eq!(first(policy(50, "10/s"), 0, &topic(&[[50_000].as_slice(), &[0; 11]].concat())), 1);
}

#[test]
fn a_stuck_partition_keeps_one_worker() {
    let mut reading = topic(&[10_000, 0, 0, 0, 0, 0]);
    reading.partitions[0].stuck = true;
    let decision = Rig::new(policy(50, "10/s"), 0).step(&reading);
    assert_eq!((decision.desired, decision.reasons), (1, vec![Reason::Stuck]));
    assert_eq!(Rig::new(policy(50, "10/s"), 6).counts(100, &reading).last(), Some(&1));
}

#[test]
fn the_last_partition_gets_its_worker() {
    assert_eq!(first(policy(50, "10/s"), 11, &topic(&[50_000; 12])), 12);
}

#[test]
fn counts_divide_the_partitions_evenly() {
    let demand_for_five = topic(&[100; 12]);
    assert_eq!(first(policy(50, "10/s"), 0, &demand_for_five), 6);
    assert_eq!(first(Policy { concurrency: 4, ..policy(50, "10/s") }, 0, &demand_for_five), 3);
    assert_eq!(first(policy(50, "10/s"), 0, &topic(&[80; 12])), 4);
}

#[test]
fn loaded_partitions_that_share_a_consumer_call_for_more() {
    let mut reading = topic(&[9000, 9000, 0, 0, 0, 0]);
    assert_eq!(first(policy(50, "10/s"), 0, &reading), 2);
    reading
        .partitions
        .iter_mut()
        .zip([0, 0, 0, 1, 1, 1])
        .for_each(|(partition, holder)| partition.holder = Some(holder));
    assert_eq!(first(policy(50, "10/s"), 2, &reading), 4);
}

#[test]
fn a_rebalance_holds_the_count_and_teaches_nothing() {
    let mut rig = Rig::new(policy(50, "10/s"), 4);
    let standing_still = Reading { rebalancing: true, completed: Some(0), ..topic(&[9000; 12]) };
    assert_eq!(runs(&rig.counts(50, &standing_still)), [(4, 50)]);
    assert_eq!(rig.engine.learned().throughput, Some(10.0));
}

#[test]
fn message_groups_bound_the_workers() {
    for (groups, expected) in [(2, 3), (1000, 20)] {
        let mut rig = Rig::new(policy(20, "1/s"), 0);
        let counts: Vec<u32> = (0..40)
            .map(|second| {
                let in_flight = u64::from(rig.fleet.running).min(groups);
                rig.step(&Reading {
                    waiting: 1000 - second,
                    in_flight: Some(in_flight),
                    grouped: true,
                    ..Reading::default()
                })
                .desired
            })
            .collect();
        assert_eq!((counts.iter().max(), counts.last()), (Some(&expected), Some(&expected)), "{counts:?}");
    }
}

#[test]
fn a_worker_is_ready_when_a_delayed_job_is_due() {
    let mut rig = Rig::new(policy(5, "1/s"), 0);
    let due_in = |seconds| Reading { delayed: Some(1), next_due: Some(Duration::from_secs(seconds)), ..queue(0, 0) };
    let decision = rig.step(&due_in(30));
    assert!(
        decision.desired == 0 && decision.wake_in.is_some_and(|wake| (20..=28).contains(&wake.as_secs())),
        "{decision:?}"
    );
    assert_eq!(rig.step(&due_in(3)).desired, 1);
}

#[test]
fn approximate_counts_start_one_worker_once() {
    let mut rig = Rig::new(policy(5, "10/s"), 0);
    let counts = [1, 0, 1, 0, 0, 50, 0, 50]
        .map(|waiting| rig.step(&Reading { waiting, in_flight: Some(0), ..Reading::default() }).desired);
    assert_eq!(counts, [1; 8]);
}
