use super::*;

const BERLIN_NIGHTS: &str = "{start: '0 22 * * *', end: '0 6 * * *', timezone: Europe/Berlin";

fn at(time: &str, keys: &str, running: u32) -> Rig {
    let mut rig = Rig::new(written(&format!("max: 10, throughput: 1/s, startup: 20s, {keys}")).unwrap(), running);
    rig.start = time.parse::<Timestamp>().unwrap() - Duration::from_secs(1);
    rig
}

/// The moments, as UTC days and times, at which a window opens and closes in the three days from `from`.
fn edges(from: &str, start: &str, end: &str, zone: &str) -> Vec<String> {
    let keys = format!("schedules: [{{start: '{start}', end: '{end}', timezone: {zone}, max: 0}}], min: 1");
    let (mut rig, mut edges) = (at(from, &keys, 0), Vec::new());
    let mut open = None;
    for _ in 0..3 * 24 * 12 {
        let (clock, mut restarted) = (rig.start + Duration::from_secs(rig.second + 1), at(from, &keys, 0));
        restarted.second = rig.second;
        let now_open = rig.step(&queue(0, 0)).desired == 0;
        assert_eq!(restarted.step(&queue(0, 0)).desired == 0, now_open, "after a restart at {clock}");
        if open.replace(now_open) == Some(!now_open) {
            edges.push(format!("{}{}", if now_open { '+' } else { '-' }, clock.strftime("%d %H:%M")));
        }
        rig.second += 299;
    }
    edges
}

#[test]
fn a_window_across_midnight_keeps_to_the_local_clock_through_both_changes() {
    let nights = |from| edges(from, "0 22 * * *", "0 6 * * *", "Europe/Berlin")[..4].join(" ");
    assert_eq!(nights("2027-03-27T12:00Z"), "+27 21:00 -28 04:00 +28 20:00 -29 04:00");
    assert_eq!(nights("2027-10-30T12:00Z"), "+30 20:00 -31 05:00 +31 21:00 -01 05:00");
}

#[test]
fn a_time_that_is_skipped_counts_at_the_change_and_one_that_is_repeated_counts_once() {
    let spring = |start, end| edges("2027-03-27T12:00Z", start, end, "Europe/Berlin")[..2].join(" ");
    assert_eq!(spring("30 2 * * *", "0 4 * * *"), "+28 01:00 -28 02:00");
    assert_eq!(spring("0 1 * * *", "30 2 * * *"), "+28 00:00 -28 01:00");
    assert_eq!(spring("15 2 * * *", "45 2 * * *"), "+29 00:15 -29 00:45", "the whole window was skipped");
    assert_eq!(spring("30 2 * * *", "0 3 * * *"), "+29 00:30 -29 01:00");
    assert_eq!(spring("0 3 * * *", "30 2 * * *"), "-29 00:30 +29 01:00", "the whole pause was skipped");
    let autumn = edges("2027-10-30T12:00Z", "15 2 * * *", "45 2 * * *", "Europe/Berlin");
    assert_eq!(autumn[..4].join(" "), "+31 00:15 -31 00:45 +01 01:15 -01 01:45");
    assert_eq!(edges("2027-10-30T12:30Z", "0 * * * *", "10 * * * *", "Europe/Berlin").len(), 2 * 72);
}

#[test]
fn a_window_that_opens_on_some_days_is_shut_on_the_others() {
    // The 1st is a Friday.
    assert_eq!(edges("2027-01-01T00:00Z", "0 8 * * mon-fri", "0 18 * * *", "UTC").join(" "), "+01 08:00 -01 18:00");
}

#[test]
fn workers_are_ready_when_a_dated_window_opens_and_leave_when_it_closes() {
    let keys = "timezone: Asia/Kolkata, schedules: [{start: 2027-03-01 10:00, end: '2027-03-01T04:32:00Z', min: 7}]";
    let mut rig = at("2027-03-01T04:29:00Z", keys, 0);
    assert_eq!(rig.step(&queue(0, 0)).wake_in, Some(Duration::from_secs(37)), "a sleeping pool wakes for it");
    assert_eq!(runs(&rig.counts(200, &queue(0, 0))), [(0, 36), (7, 23 + 120), (0, 21)]);
}

#[test]
fn a_floor_adds_to_no_larger_ask_and_passes_the_partitions() {
    let mut rig = at("2027-03-01T23:00:00Z", &format!("schedules: [{BERLIN_NIGHTS}, min: 4}}]"), 0);
    assert_eq!(rig.step(&Reading { max_consumers: Some(2), ..queue(0, 0) }).desired, 4);
    assert_eq!(rig.step(&queue(10_000, 0)).desired, 10);
}

#[test]
fn a_ceiling_wins_over_every_floor_and_signals_a_worker_in_a_long_job() {
    let keys = format!("min: 1, schedules: [{BERLIN_NIGHTS}, max: 0}}, {BERLIN_NIGHTS}, min: 3}}]");
    let mut rig = at("2027-03-01T23:00:00Z", &keys, 1);
    let mut decision = rig.decide(Queue::Read(&queue(500, 1)));
    assert_eq!(decision.reasons.last().unwrap().to_string(), "a schedule allows 0 until Tue Mar 2 06:00 CET");

    let busy = Worker::new("a", "a", WorkerState::Running, Some(Duration::from_secs(60)));
    let hints = HashMap::from([("a".to_owned(), Hint { holding: true, ..Hint::default() })]);
    let plan = rig.engine.plan(&mut decision, &[busy], &hints);
    assert_eq!(plan, Plan { count: 0, stop: vec!["a".into()], kill: Vec::new() });

    rig.engine.pin(Some(2));
    assert_eq!(rig.step(&queue(500, 0)).desired, 2, "the operator has the last word");
}

#[test]
fn a_ceiling_of_zero_keeps_the_one_worker_without_which_messages_would_be_lost() {
    let mut rig = at("2027-03-01T23:00:00Z", &format!("schedules: [{BERLIN_NIGHTS}, max: 0}}]"), 3);
    assert_eq!(rig.step(&Reading { needs_consumer: Some("it would vanish".into()), ..queue(500, 0) }).desired, 1);
    assert_eq!(rig.decide(Queue::Unreadable).desired, 1);
    assert_eq!(rig.step(&queue(500, 0)).desired, 0);
}
