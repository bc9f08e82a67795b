use super::*;

fn worker(id: &str, age: u64) -> Worker {
    Worker::new(id, id, WorkerState::Running, Some(Duration::from_secs(age)))
}

fn signalled(id: &str, seconds: u64) -> Worker {
    Worker { state: WorkerState::Draining, signalled: Some(Duration::from_secs(seconds)), ..worker(id, 900) }
}

const IDLE: Hint = Hint { holding: false, empty: true, waiting: 0, takes: None };

fn holding(job: u64) -> Hint {
    Hint { holding: true, takes: Some(job), ..Hint::default() }
}

/// A pool that wants `min` workers as soon as it has been looked at.
fn wanting(min: u32, max: u32) -> Policy {
    let scale_in = Pacing { window: parsed("0s"), ..Pacing::default() };
    Policy { min, scale_in, cooldown: parsed("0s"), ..policy(max, "1/s") }
}

impl Rig {
    fn plan(&mut self, reading: &Reading, workers: &[Worker], hints: &[(&str, Hint)]) -> (Plan, Decision) {
        self.fleet = Fleet::of(workers);
        let mut decision = self.decide(Queue::Read(reading));
        let hints = hints.iter().map(|(id, hint)| (id.to_string(), *hint)).collect();
        (self.engine.plan(&mut decision, workers, &hints), decision)
    }

    fn stops(&mut self, workers: &[Worker], hints: &[(&str, Hint)]) -> Vec<String> {
        self.plan(&queue(0, 0), workers, hints).0.stop
    }
}

#[test]
fn idle_workers_go_first_then_the_outdated_then_the_newest() {
    let workers =
        [worker("old", 90), worker("new", 10), Worker { outdated: true, ..worker("stale", 50) }, worker("idle", 70)];
    assert_eq!(Rig::new(wanting(1, 9), 0).stops(&workers, &[("idle", IDLE)]), ["idle", "stale", "new"]);
    let mut oldest_first = wanting(1, 9);
    oldest_first.scale_in.order = Some(StopOrder::Oldest);
    assert_eq!(Rig::new(oldest_first, 0).stops(&workers, &[("idle", IDLE)]), ["idle", "stale", "old"]);
}

#[test]
fn a_worker_in_one_long_job_is_left_and_one_that_is_always_fed_is_signalled() {
    let (mut rig, workers) = (Rig::new(wanting(0, 9), 0), [worker("long", 60), worker("fed", 60)]);
    assert!(rig.stops(&workers, &[("long", holding(1)), ("fed", holding(1))]).is_empty());
    assert_eq!(rig.stops(&workers, &[("long", holding(1)), ("fed", holding(2))]), ["fed"]);
    assert!(rig.stops(&workers[..1], &[("long", holding(1))]).is_empty());
    rig.second += 4000;
    assert_eq!(rig.stops(&workers[..1], &[("long", holding(1))]), ["long"], "a hint never vetoes a stop");
}

#[test]
fn a_ceiling_does_not_wait_for_a_long_job() {
    let (workers, hints) = ([worker("a", 60), worker("b", 50)], [("a", holding(1)), ("b", holding(1))]);
    assert_eq!(Rig::new(wanting(0, 1), 0).stops(&workers, &hints), ["b"]);
}

#[test]
fn a_worker_too_young_to_have_a_signal_handler_is_not_signalled() {
    assert!(Rig::new(wanting(0, 9), 0).stops(&[worker("a", 0)], &[]).is_empty());
}

#[test]
fn a_successor_waits_for_room_under_max() {
    let unhealthy = Worker { state: WorkerState::Unhealthy, ..worker("sick", 60) };
    let mut rig = Rig::new(wanting(2, 2), 0);
    let (plan, _) = rig.plan(&queue(0, 0), &[worker("a", 60), unhealthy], &[]);
    assert_eq!((plan.count, plan.stop), (1, vec!["sick".into()]));
    assert_eq!(rig.plan(&queue(0, 0), &[worker("a", 60), signalled("sick", 1)], &[]).0.count, 1);
    assert_eq!(rig.plan(&queue(0, 0), &[worker("a", 60)], &[]).0.count, 2);
}

#[test]
fn only_a_drain_timeout_kills() {
    let workers = [signalled("slow", 100_000), signalled("recent", 5)];
    assert!(Rig::new(wanting(0, 9), 0).plan(&queue(0, 0), &workers, &[]).0.kill.is_empty());
    let policy = Policy { drain_timeout: parsed("1m"), ..wanting(0, 9) };
    assert_eq!(Rig::new(policy, 0).plan(&queue(0, 0), &workers, &[]).0.kill, ["slow"]);
}

#[test]
fn a_worker_that_ignores_its_signal_is_named_and_is_still_capacity() {
    let (mut rig, workers) = (Rig::new(wanting(1, 9), 0), [signalled("deaf", 20)]);
    rig.plan(&queue(0, 0), &workers, &[("deaf", holding(1))]);
    let (_, decision) = rig.plan(&queue(0, 0), &workers, &[("deaf", holding(2))]);
    assert_eq!(decision.warnings, [Warning::IgnoresSignal { name: "deaf".into(), trap: None }]);
    let (plan, decision) = rig.plan(&queue(0, 0), &workers, &[]);
    assert_eq!((decision.desired, plan.count), (1, 0));
}

#[test]
fn a_pool_blocked_by_workers_that_will_not_stop_says_so() {
    let (_, decision) = Rig::new(wanting(0, 1), 0).plan(&queue(50, 0), &[signalled("hung", 60)], &[]);
    assert_eq!((decision.desired, decision.warnings.last()), (0, Some(&Warning::Blocked { count: 1 })));
}

#[test]
fn jobs_that_one_worker_has_prefetched_keep_only_that_worker() {
    let (mut rig, workers) = (Rig::new(wanting(0, 9), 0), [worker("a", 60), worker("b", 60), worker("c", 60)]);
    let hints = [("a", IDLE), ("b", holding(1)), ("c", IDLE)];
    let (_, decision) = rig.plan(&queue(0, 500), &workers, &hints);
    assert!(rig.engine.wants_hints(&decision, &workers));
    assert_eq!(rig.plan(&queue(0, 500), &workers, &hints).0.stop, ["a", "c"]);
}
