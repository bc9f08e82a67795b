use super::*;

const AT_60: &str = "{type: cpu, target: 60%}";
const BANDS: &str = "{type: cpu, warm_up: 0s, cooldown_out: 10s, cooldown_in: 60s, \
                     steps: [{above: 70%, add: 1}, {above: 90%, add: 50%}, {below: 20%, remove: 1}]}";
const QUERY: &str = "type: prometheus, url: 'http://prometheus', query: load";

fn rig(metrics: &str, running: u32) -> Rig {
    Rig::new(written(&format!("max: 50, scale_in: {{window: 30s}}, metrics: [{metrics}]")).unwrap(), running)
}

impl Rig {
    /// A step of a pool with no queue. `cpu` gives each worker's use by its place, the oldest first.
    fn measure(&mut self, cpu: impl Fn(u32) -> f64, queries: &[Option<f64>]) -> Decision {
        let worker = |place: u32| Worker {
            usage: Some(Usage { cpu: Some(2.0 * cpu(place)), cpu_limit: Some(2.0), memory: 3e8, memory_limit: None }),
            ..Worker::new("w", "w", WorkerState::Running, Some(Duration::from_secs((1000 - place).into())))
        };
        let workers = Vec::from_iter((0..self.fleet.running).map(worker));
        let sight = Sight { queue: Queue::Absent, workers: &workers, queries, ..Sight::default() };
        let decision = self.see(sight, &mut Commons::default());
        self.fleet.running = decision.desired;
        decision
    }

    fn at_cpu(&mut self, seconds: usize, cpu: f64) -> Vec<(u32, usize)> {
        runs(&Vec::from_iter((0..seconds).map(|_| self.measure(|_| cpu, &[]).desired)))
    }
}

#[test]
fn the_count_is_workers_times_value_over_target() {
    assert_eq!(rig(AT_60, 6).measure(|_| 0.9, &[]).reasons[0].to_string(), "cpu: 6 × 90% ÷ 60% calls for 9");
    assert_eq!(rig(AT_60, 2).at_cpu(1, 0.96), [(4, 1)]);
    assert_eq!(rig(AT_60, 4).at_cpu(31, 0.36), [(4, 30), (3, 1)]);
    assert_eq!(rig(AT_60, 20).at_cpu(100, 0.64), [(20, 100)]);
    assert_eq!(rig(AT_60, 20).at_cpu(100, 0.55), [(20, 100)]);
    assert_eq!(rig("{type: memory, target: 100m}", 2).at_cpu(1, 0.0), [(6, 1)]);
}

#[test]
fn workers_that_are_warming_up_are_left_out_and_no_second_batch_is_started() {
    let mut rig = rig(AT_60, 6);
    let counts = Vec::from_iter((0..30).map(|_| rig.measure(|place| if place < 6 { 0.9 } else { 1.0 }, &[]).desired));
    assert_eq!(runs(&counts), [(9, 30)]);
    assert_eq!(rig.at_cpu(60, 0.6), [(9, 60)]);
}

#[test]
fn a_pool_may_grow_but_not_shrink_while_one_metric_cannot_be_read() {
    let mut rig = rig(&format!("{AT_60}, {{{QUERY}, target: 5}}"), 6);
    assert_eq!(rig.at_cpu(100, 0.1), [(6, 100)]);
    assert_eq!(rig.at_cpu(1, 0.9), [(9, 1)]);
    let counts = Vec::from_iter((0..200).map(|_| rig.measure(|_| 0.1, &[None, Some(0.0)]).desired));
    assert_eq!((counts[28], counts[199]), (9, 0));
}

#[test]
fn a_query_wakes_a_pool_and_a_total_is_divided_among_the_workers() {
    let mut total = rig(&format!("{{{QUERY}, target: 100, total: true}}"), 0);
    assert_eq!(
        [0.0, 750.0, 750.0, 850.0, 900.0].map(|value| total.measure(|_| 0.0, &[Some(value)]).desired),
        [0, 8, 8, 8, 9]
    );
    let mut each = rig(&format!("{{{QUERY}, target: 100}}"), 0);
    assert_eq!([250.0, 250.0, 250.0].map(|value| each.measure(|_| 0.0, &[Some(value)]).desired), [3, 3, 3]);
}

#[test]
fn cpu_keeps_one_worker_only_where_nothing_else_could_wake_the_pool() {
    assert_eq!(rig(AT_60, 0).at_cpu(200, 0.0), [(1, 200)]);

    let mut rig = Rig::new(written(&format!("max: 5, cooldown: 5s, metrics: [{AT_60}]")).unwrap(), 1);
    let usage = Some(Usage { cpu: Some(0.01), ..Usage::default() });
    let workers = [Worker { usage, ..Worker::new("w", "w", WorkerState::Running, Some(Duration::from_secs(99))) }];
    let idle = queue(0, 0);
    let mut step =
        || rig.see(Sight { queue: Queue::Read(&idle), workers: &workers, ..Sight::default() }, &mut Commons::default());
    assert_eq!(runs(&Vec::from_iter((0..10).map(|_| step().desired))), [(1, 5), (0, 5)]);
}

#[test]
fn a_share_of_a_memory_limit_that_is_not_set_is_an_error_and_the_pool_holds() {
    let decision = rig("{type: memory, target: 50%}", 3).measure(|_| 0.0, &[]);
    assert_eq!((decision.desired, decision.warnings), (3, vec![Warning::NoMemoryLimit]));
}

#[test]
fn bands_step_out_and_in_on_their_own_cooldowns() {
    let mut rig = rig(BANDS, 8);
    assert_eq!(rig.at_cpu(15, 0.8), [(9, 10), (10, 5)]);
    assert_eq!(rig.at_cpu(3, 0.95), [(13, 3)], "half of 9, of which one was added already");
    assert_eq!(rig.at_cpu(100, 0.5), [(13, 100)]);
    assert_eq!(rig.at_cpu(70, 0.1), [(12, 61), (11, 9)]);
}

#[test]
fn a_scale_in_cooldown_never_blocks_a_scale_out_and_a_scale_out_starts_it_again() {
    let mut rig = rig(BANDS, 8);
    assert_eq!(rig.at_cpu(61, 0.1), [(8, 60), (7, 1)], "a daemon that has just started waits");
    assert_eq!(rig.at_cpu(1, 0.8), [(8, 1)]);
    assert_eq!(rig.at_cpu(62, 0.1), [(8, 60), (7, 2)]);
}

#[test]
fn bands_keep_a_worker_for_as_long_as_there_is_any_load() {
    let bands = "steps: [{above: 100, add: 1}, {below: 40, remove: 1}], total: true, cooldown_in: 1s";
    let mut rig = rig(&format!("{{{QUERY}, {bands}}}"), 2);
    let mut settle = |value: f64| (0..40).map(|_| rig.measure(|_| 0.0, &[Some(value)]).desired).last().unwrap();
    assert_eq!([settle(20.0), settle(0.0), settle(5.0)], [1, 0, 1]);
}

#[test]
fn bands_that_must_flap_are_refused() {
    let bands = |min: u32, below: &str, remove: &str| {
        let steps = format!("[{{above: 80%, add: 1}}, {{below: {below}, remove: {remove}}}]");
        written(&format!("min: {min}, max: 20, metrics: [{{type: cpu, steps: {steps}}}]")).map(drop)
    };
    let error = bands(0, "40%", "1").unwrap_err();
    assert!(error.contains("must flap: 2 workers at 40% become 1 at 80%") && error.contains("under 40%"), "{error}");
    assert_eq!([bands(0, "39%", "1"), bands(3, "59%", "1"), bands(1, "26%", "2")], [Ok(()), Ok(()), Ok(())]);
    for refused in [bands(3, "60%", "1"), bands(1, "27%", "2"), bands(10, "40%", "50%"), bands(19, "80%", "1")] {
        assert!(refused.is_err());
    }
}
