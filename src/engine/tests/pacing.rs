use super::*;

fn paced(scale_in: Pacing, cooldown: &str) -> Policy {
    Policy { scale_in, cooldown: parsed(cooldown), ..policy(100, "1/s") }
}

#[test]
fn one_limit_rules_from_many_down_to_zero() {
    let policy = paced(Pacing { window: parsed("1s"), limit: parsed("1/5s"), tolerance: None, order: None }, "1s");
    assert_eq!(runs(&Rig::new(policy, 5).counts(30, &queue(0, 0))), [(5, 1), (4, 5), (3, 5), (2, 5), (1, 5), (0, 9)]);
}

#[test]
fn adopted_workers_stay_for_one_window_and_the_last_for_the_cooldown() {
    let policy = paced(Pacing { window: parsed("10s"), ..Pacing::default() }, "25s");
    assert_eq!(runs(&Rig::new(policy, 3).counts(30, &queue(0, 0))), [(3, 10), (1, 15), (0, 5)]);
}

#[test]
fn a_short_cooldown_is_not_held_up_by_the_derived_window() {
    assert_eq!(runs(&Rig::new(paced(Pacing::default(), "3s"), 3).counts(10, &queue(0, 0))).last(), Some(&(0, 7)));
}

#[test]
fn no_scale_in_timer_delays_growth() {
    let mut rig =
        Rig::new(paced(Pacing { window: parsed("5m"), limit: parsed("1/1h"), tolerance: None, order: None }, "1h"), 3);
    rig.counts(5, &queue(0, 0));
    assert_eq!(rig.step(&queue(90_000, 0)).desired, 100);
}

#[test]
fn a_scale_out_limit_doubles_the_fleet_each_period() {
    let policy = Policy { scale_out: Pacing { limit: parsed("100%/3s"), ..Pacing::default() }, ..policy(8, "1/s") };
    assert_eq!(runs(&Rig::new(policy, 0).counts(12, &queue(90_000, 0))), [(1, 3), (2, 3), (4, 3), (8, 3)]);
}

#[test]
fn a_scale_out_window_waits_out_a_spike() {
    let policy = Policy { scale_out: Pacing { window: parsed("4s"), ..Pacing::default() }, ..policy(8, "1/s") };
    assert_eq!(runs(&Rig::new(policy, 0).counts(6, &queue(90_000, 0))), [(0, 4), (8, 2)]);
}

#[test]
fn tolerance_hides_a_small_change_but_not_the_last_step() {
    let tolerant = Pacing { tolerance: parsed("10%"), window: parsed("0s"), limit: None, order: None };
    let policy = Policy { scale_in: tolerant.clone(), scale_out: tolerant, ..policy(100, "1/h") };
    assert_eq!(Rig::new(policy.clone(), 20).counts(3, &queue(0, 18)), [20; 3]);
    assert_eq!(Rig::new(policy.clone(), 20).step(&queue(2, 20)).desired, 20);
    assert_eq!(Rig::new(policy.clone(), 20).step(&queue(3, 20)).desired, 23);
    assert_eq!(Rig::new(policy, 11).step(&Reading { max_consumers: Some(12), ..queue(9000, 11) }).desired, 12);
}

#[test]
fn failing_starts_are_retried_one_at_a_time_and_ever_more_slowly() {
    let mut rig = Rig::new(policy(50, "1/s"), 0);
    let mut starts = Vec::new();
    for _ in 0..300 {
        rig.fleet.failures = rig.decide(Queue::Read(&queue(9000, 0))).desired;
        starts.extend((rig.fleet.failures > 0).then_some(rig.fleet.failures));
    }
    assert_eq!(starts[0], 50);
    assert!(starts.len() < 12 && starts[1..].iter().all(|count| *count == 1), "{starts:?}");
    rig.fleet.failures = 0;
    assert_eq!(rig.counts(80, &queue(9000, 0)).last(), Some(&50));
}
