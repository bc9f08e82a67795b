use super::*;

/// A pool of jobs, each named by its number.
struct Jobs {
    rig: Rig,
    /// The second at which each began.
    running: Vec<(u32, u64)>,
    started: u32,
    ended: Fleet,
}

impl Jobs {
    fn new(keys: &str) -> Self {
        let rig = Rig::new(written(&format!("mode: job, startup: 2s, {keys}")).unwrap(), 0);
        Self { rig, running: Vec::new(), started: 0, ended: Fleet::default() }
    }

    /// Gives how many jobs the reading starts.
    fn step(&mut self, reading: &Reading) -> u32 {
        let worker = |&(number, at): &(u32, u64)| {
            let age = Duration::from_secs(self.rig.second + 1 - at);
            Worker::new(number.to_string(), number.to_string(), WorkerState::Running, Some(age))
        };
        let workers = Vec::from_iter(self.running.iter().map(worker));
        self.rig.fleet = Fleet { running: workers.len() as u32, ..std::mem::take(&mut self.ended) };
        let sight = Sight { queue: Queue::Read(reading), workers: &workers, ..Sight::default() };
        let mut decision = self.rig.see(sight, &mut Commons::default());
        let plan = self.rig.engine.plan(&mut decision, &workers, &HashMap::new());
        assert_eq!((plan.stop.len(), plan.kill.len()), (0, 0), "a job is never stopped");
        let new = plan.count - workers.len() as u32;
        self.running.extend((self.started..self.started + new).map(|number| (number, self.rig.second)));
        self.started += new;
        new
    }

    fn end_all(&mut self, well: bool) {
        *if well { &mut self.ended.successes } else { &mut self.ended.failures } = self.running.drain(..).len() as u32;
    }
}

fn counted(waiting: u64, arrived: u64) -> Reading {
    Reading { waiting, arrived: Some(arrived), ..Reading::default() }
}

#[test]
fn jobs_that_are_starting_count_and_those_that_have_their_message_do_not() {
    let mut jobs = Jobs::new("max: 20");
    assert_eq!(jobs.step(&counted(5, 5)), 5);
    assert_eq!((0..60).map(|_| jobs.step(&counted(5, 5))).sum::<u32>(), 0, "however slowly they start");
    assert_eq!(jobs.step(&counted(2, 5)), 0);
    assert_eq!(jobs.step(&counted(2, 7)), 2, "two were taken and two arrived");
    assert_eq!(jobs.step(&counted(100, 105)), 13, "up to max");
}

#[test]
fn without_counters_a_take_that_an_arrival_hid_delays_a_message_only_briefly() {
    let (mut jobs, one) = (Jobs::new("max: 20"), Reading { waiting: 1, ..Reading::default() });
    assert_eq!(runs(&Vec::from_iter((0..11).map(|_| jobs.step(&one)))), [(1, 1), (0, 4), (1, 1), (0, 4), (1, 1)]);
}

#[test]
fn a_job_takes_as_many_messages_as_its_concurrency() {
    let mut jobs = Jobs::new("max: 20, concurrency: 10");
    assert_eq!([jobs.step(&counted(25, 25)), jobs.step(&counted(30, 30)), jobs.step(&counted(31, 31))], [3, 0, 1]);
}

#[test]
fn a_job_that_began_with_half_a_batch_is_not_counted_on_for_the_rest() {
    let mut jobs = Jobs::new("max: 20, concurrency: 5");
    assert_eq!([1, 0, 0, 0, 0].map(|waiting| jobs.step(&counted(waiting, 1))), [1, 0, 0, 0, 0]);
    assert_eq!(jobs.step(&counted(2, 3)), 1);
}

#[test]
fn no_ceiling_or_freeze_stops_a_job() {
    let mut jobs = Jobs::new("max: 20, schedules: [{start: '1970-01-01 00:00:03', end: 1971-01-01, max: 0}]");
    assert_eq!([jobs.step(&counted(3, 3)), jobs.step(&counted(0, 3)), jobs.step(&counted(9, 12))], [3, 0, 0]);
    jobs.rig.engine.pin(Some(0));
    assert_eq!(jobs.step(&counted(9, 12)), 0);
}

#[test]
fn failures_back_off_until_a_job_ends_well() {
    let (mut jobs, mut starts) = (Jobs::new("max: 5"), Vec::new());
    for second in 0..40 {
        starts.extend(std::iter::repeat_n(second, jobs.step(&counted(50, 50)) as usize));
        jobs.end_all(false);
    }
    assert_eq!(starts, [0, 0, 0, 0, 0, 2, 5, 10, 19, 36]);
    while jobs.step(&counted(50, 50)) == 0 {}
    jobs.step(&counted(49, 50));
    jobs.end_all(true);
    assert_eq!(jobs.step(&counted(49, 50)), 5);
}

#[test]
fn jobs_that_end_well_and_take_nothing_are_not_started_without_end() {
    for (keys, reading) in [("max: 5", counted(50, 50)), ("max: 5, min: 1", counted(0, 0))] {
        let mut jobs = Jobs::new(keys);
        for _ in 0..300 {
            jobs.step(&reading);
            jobs.end_all(true);
        }
        assert!((5..=30).contains(&jobs.started), "{keys}: {}", jobs.started);
    }
}
