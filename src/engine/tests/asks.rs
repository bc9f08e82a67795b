use super::*;

#[test]
fn a_backlog_is_divided_by_latency_and_throughput() {
    let decision = Rig::new(policy(100, "50/s"), 0).step(&queue(36_000, 0));
    assert_eq!((decision.figures.by_backlog, decision.figures.by_arrivals), (Some(24), None));
    assert!((24..=28).contains(&decision.desired), "{decision:?}");
}

fn steady_arrivals(max_consumers: Option<u32>) -> Decision {
    let mut rig = Rig::new(policy(100, "50/s"), 0);
    let reading = |second: u64| Reading { arrived: Some(2000 * second), max_consumers, ..Reading::default() };
    (0..20).map(|second| rig.step(&reading(second))).last().unwrap()
}

#[test]
fn an_arrival_rate_is_divided_by_throughput() {
    let decision = steady_arrivals(None);
    assert_eq!(
        (decision.figures.arrival_rate, decision.figures.by_arrivals, decision.desired),
        (Some(2000.0), Some(40), 40)
    );
}

#[test]
fn partitions_cap_either_ask() {
    let reading = Reading { max_consumers: Some(6), ..queue(36_000, 0) };
    for decision in [Rig::new(policy(100, "50/s"), 0).step(&reading), steady_arrivals(Some(6))] {
        assert_eq!((decision.desired, decision.reasons.last()), (6, Some(&Reason::Partitions { count: 6 })));
    }
    let four_consumers_each = Policy { concurrency: 4, ..policy(100, "50/s") };
    assert_eq!(Rig::new(four_consumers_each, 0).step(&reading).desired, 2);
}

#[test]
fn a_pool_goes_from_zero_to_max_in_one_decision() {
    assert_eq!(Rig::new(policy(20, "1/s"), 0).step(&queue(1000, 0)).desired, 20);
}

#[test]
fn slow_starters_are_not_ordered_twice_for_the_same_messages() {
    for in_flight in [Some(0), None] {
        for (waiting, throughput) in [(3, "1/min"), (300, "1/s")] {
            let mut rig = Rig::new(
                Policy { startup: parsed("30s"), latency: Span(Duration::from_secs(60)), ..policy(50, throughput) },
                0,
            );
            let counts = rig.counts(30, &Reading { waiting, in_flight, ..Reading::default() });
            assert_eq!(runs(&counts).len(), 1, "{waiting} waiting, {in_flight:?} in flight: {counts:?}");
        }
    }
}

#[test]
fn a_backlog_starts_no_more_workers_than_it_has_jobs_for() {
    assert_eq!(Rig::new(policy(50, "1/h"), 0).step(&queue(3, 0)).desired, 3);
    assert_eq!(Rig::new(Policy { concurrency: 5, ..policy(50, "1/h") }, 0).step(&queue(7, 0)).desired, 2);
    assert_eq!(Rig::new(policy(50, "1/h"), 3).step(&queue(1, 3)).desired, 4);
}

#[test]
fn work_in_hand_keeps_its_workers_and_starts_at_most_one() {
    assert_eq!(Rig::new(policy(50, "1/s"), 5).counts(200, &queue(0, 2)).last(), Some(&2));
    assert_eq!(runs(&Rig::new(policy(50, "1/s"), 0).counts(200, &queue(0, 500))), [(1, 200)]);
}

#[test]
fn a_pool_below_activation_sleeps_until_the_oldest_would_be_late() {
    let policy = Policy { activation: 10, ..policy(5, "1/s") };
    let asleep = Rig::new(policy.clone(), 0).counts(30, &queue(10, 0)).iter().filter(|count| **count == 0).count();
    assert!((20..28).contains(&asleep), "{asleep}");
    assert_eq!(Rig::new(policy, 0).step(&queue(11, 0)).desired, 1);
}

#[test]
fn a_queue_that_needs_a_consumer_keeps_one() {
    let reading = Reading { needs_consumer: Some("no commits".into()), ..queue(0, 0) };
    assert_eq!(runs(&Rig::new(policy(5, "1/s"), 0).counts(200, &reading)), [(1, 200)]);
}

#[test]
fn an_unreadable_source_holds_the_count_and_restarts_the_cooldown() {
    let mut rig = Rig::new(policy(10, "1/s"), 4);
    assert!((0..600).all(|_| rig.decide(Queue::Unreadable).desired == 4));
    assert!(rig.counts(50, &queue(0, 0)).iter().all(|count| *count > 0));
}

#[test]
fn a_partly_read_pool_may_grow_but_not_shrink() {
    let mut rig = Rig::new(policy(10, "1/s"), 4);
    assert!((0..200).all(|_| rig.decide(Queue::Partial(&queue(0, 0))).desired == 4));
    assert_eq!(rig.decide(Queue::Partial(&queue(9000, 0))).desired, 10);
}

#[test]
fn draining_workers_count_toward_max() {
    let mut rig = Rig::new(policy(10, "1/s"), 2);
    rig.fleet.draining = 5;
    assert_eq!(rig.step(&queue(9000, 0)).desired, 5);
}

#[test]
fn min_is_kept_with_nothing_to_do() {
    assert_eq!(runs(&Rig::new(Policy { min: 2, ..policy(10, "1/s") }, 0).counts(200, &queue(0, 0))), [(2, 200)]);
}

#[test]
fn a_broker_restart_makes_no_negative_or_huge_rate() {
    let mut rig = Rig::new(policy(50, "1/s"), 5);
    for second in 0..400u64 {
        // 100 messages every 20 s; the counters go missing at 200 s, and then start again from zero.
        let sent = second / 20 * 100;
        let arrived = if second < 200 { Some(1_000_000 + sent) } else { sent.checked_sub(1100) };
        let reading = Reading { waiting: 100 - second % 20 * 5, in_flight: Some(5), arrived, ..Reading::default() };
        let decision = if (200..210).contains(&second) { rig.decide(Queue::Unreadable) } else { rig.step(&reading) };
        assert!(decision.figures.arrival_rate.is_none_or(|rate| (0.0..8.0).contains(&rate)), "{second}: {decision:?}");
        assert!(second < 100 || (4..=8).contains(&decision.desired), "{second}: {decision:?}");
    }
}

#[test]
fn one_burst_is_not_a_rate_however_the_readings_fall() {
    // After a long sleep; and in the first seconds of a daemon, whose promise is long.
    for (latency, before) in [("30s", [1, 31, 61]), ("10m", [1, 2, 3])] {
        let mut rig = Rig::new(Policy { latency: latency.parse().unwrap(), ..policy(100, "1/s") }, 0);
        for second in before {
            rig.second = second;
            rig.step(&queue(0, 0));
        }
        rig.second += before[1] - before[0] - 1;
        let counts = rig.counts(20, &Reading { arrived: Some(500), ..queue(0, 500) });
        assert!(
            counts.iter().all(|count| f64::from(*count) <= (500.0 / rig.engine.policy.latency.seconds()).ceil()),
            "{counts:?}"
        );
    }
}

#[test]
fn workers_that_ran_before_the_daemon_say_nothing_of_how_long_a_start_takes() {
    let mut rig = Rig::new(policy(10, "10/s"), 10);
    for waiting in (1..=100).map(|second| 50 * second).chain((1..50).rev().map(|second| 100 * second)) {
        assert_eq!(rig.step(&Reading { waiting, ..Reading::default() }).figures.startup, 2.0);
    }
}
