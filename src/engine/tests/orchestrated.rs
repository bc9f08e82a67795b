use super::*;

/// Workers `a`, `b` and `c` under an orchestrator with a grace of 30 s, in a pool that wants none.
struct Cluster {
    rig: Rig,
    terms: Terms,
    arrived: u64,
}

fn holding(job: u64) -> Hint {
    Hint { holding: true, takes: Some(job), ..Hint::default() }
}

const IDLE: Hint = Hint { holding: false, empty: true, waiting: 0, takes: None };

impl Cluster {
    fn new(keys: &str, first: &[&str], then: Pick) -> Self {
        let rig = Rig::new(written(&format!("max: 3, throughput: 1/s, {keys}")).unwrap(), 3);
        let terms =
            Terms { grace: Duration::from_secs(30), first: first.iter().map(ToString::to_string).collect(), then };
        let mut cluster = Self { rig, terms, arrived: 0 };
        cluster.rig.engine.pin(Some(0));
        cluster
    }

    /// The workers that are given up, when `taken` jobs have begun since the last look.
    fn stops(&mut self, in_flight: Option<u64>, taken: u64, hints: &[(&str, Hint)]) -> String {
        self.arrived += taken;
        let completed = in_flight.map(|held| 100 + self.arrived - held);
        let reading = Reading { in_flight, arrived: Some(100 + self.arrived), completed, ..Reading::default() };
        let workers =
            ["a", "b", "c"].map(|id| Worker::new(id, id, WorkerState::Running, Some(Duration::from_secs(600))));
        let sight = Sight { queue: Queue::Read(&reading), terms: Some(&self.terms), ..Sight::default() };
        let mut decision = self.rig.see(sight, &mut Commons::default());
        let hints = hints.iter().map(|(id, hint)| (id.to_string(), *hint)).collect();
        let plan = self.rig.engine.plan(&mut decision, &workers, &hints);
        assert_eq!(plan.kill, [""; 0]);
        plan.stop.concat()
    }
}

#[test]
fn one_job_of_unknown_age_keeps_whoever_the_orchestrator_might_take_with_it() {
    let hints = [("a", IDLE), ("b", holding(1)), ("c", IDLE)];
    let stops = |first, then| Cluster::new("drain_timeout: 30s", first, then).stops(Some(1), 0, &hints);
    assert_eq!(stops(&[], Pick::Theirs), "");
    assert_eq!(stops(&[], Pick::Ours), "ac");
    assert_eq!(stops(&["c", "b", "a"], Pick::Ours), "c");
    assert_eq!(stops(&["c"], Pick::Theirs), "c");
    assert_eq!([stops(&["c"], Pick::Nobody), stops(&[], Pick::Nobody)], ["c", ""]);
}

#[test]
fn workers_that_are_seen_to_go_from_one_short_job_to_the_next_may_be_taken_on_the_users_word() {
    let mut cluster = Cluster::new("drain_timeout: 30s", &[], Pick::Theirs);
    assert_eq!(cluster.stops(Some(2), 2, &[("a", holding(1)), ("stranger", holding(2))]), "");
    assert_eq!(cluster.stops(Some(2), 1, &[("a", holding(3)), ("stranger", holding(2))]), "");
    assert_eq!(cluster.stops(Some(2), 1, &[("a", holding(3)), ("stranger", holding(4))]).len(), 3);
}

#[test]
fn a_job_that_outlasts_the_grace_is_never_given_up_and_without_the_users_word_no_job_is() {
    let mut cluster = Cluster::new("drain_timeout: 30s", &[], Pick::Theirs);
    assert!((0..4000).all(|job| cluster.stops(Some(2), 1, &[("a", holding(0)), ("b", holding(job))]).is_empty()));
    let mut cluster = Cluster::new("min: 0", &[], Pick::Theirs);
    assert_eq!(cluster.stops(Some(1), 1, &[("a", IDLE), ("b", holding(8))]), "");
    assert_eq!(cluster.stops(Some(1), 1, &[("a", IDLE), ("b", holding(9))]), "");
    assert_eq!(
        [0, 0].map(|_| cluster.stops(Some(0), 0, &[("a", IDLE), ("b", IDLE)]).len()),
        [0, 3],
        "once could be chance"
    );
}

#[test]
fn where_no_holder_is_shown_only_an_empty_hand_or_the_users_word_will_do() {
    let stops = |keys: &str, in_flight, taken| {
        let mut cluster = Cluster::new(keys, &[], Pick::Ours);
        cluster.stops(in_flight, taken, &[]);
        cluster.stops(in_flight, taken, &[]).len()
    };
    assert_eq!([stops("min: 0", Some(0), 0), stops("min: 0", Some(2), 5), stops("min: 0", None, 0)], [3, 0, 0]);
    let word = "drain_timeout: 30s";
    assert_eq!([stops(word, Some(2), 5), stops(word, Some(2), 0), stops(word, None, 0)], [3, 0, 3]);
    assert_eq!(stops("drain_timeout: 31s", None, 0), 0);
}
