use std::{f64::consts::TAU, ops::Range};

use jiff::{civil::date, tz::TimeZone};
use rand::{Rng, SeedableRng, rngs::SmallRng};

use super::{DAY, Seasons};

/// The first minute of Monday, 4 January 2027.
const MONDAY: i64 = 20_822 * DAY;
const TEN: i64 = 600;

/// A model and its traffic. Minutes count from `MONDAY`.
struct Run {
    seasons: Seasons,
    random: SmallRng,
}

impl Run {
    fn new() -> Self {
        Self { seasons: Seasons::new(TimeZone::UTC), random: SmallRng::seed_from_u64(1) }
    }

    /// Records independent arrivals at `rate`, and gives the share of the time that the forecast stood down.
    fn feed(&mut self, minutes: Range<i64>, rate: impl Fn(i64) -> f64) -> f64 {
        let mut poor = 0.0;
        for minute in minutes.clone() {
            let (rate, draw) = (rate(minute), self.random.random::<f64>());
            let count = if rate < 1.0 { f64::from(draw < rate) } else { rate + (draw - 0.5) * (12.0 * rate).sqrt() };
            self.seasons.record(MONDAY + minute, count.max(0.0).round());
            poor += f64::from(self.seasons.is_poor());
        }
        poor / (minutes.end - minutes.start) as f64
    }

    #[track_caller]
    fn expects(&self, minute: i64, rate: f64, within: f64) {
        let expected = self.seasons.expected(MONDAY + minute).unwrap();
        assert!(
            (expected - rate).abs() <= within,
            "{expected} for {rate} on day {}, at {}",
            minute / DAY,
            minute % DAY
        );
    }

    /// The minutes around ten o'clock have the shape of `rate`.
    #[track_caller]
    fn expects_at_ten(&self, day: i64, rate: impl Fn(i64) -> f64) {
        for minute in day * DAY + TEN - 3..day * DAY + TEN + 6 {
            self.expects(minute, rate(minute), 10.0 + 0.12 * rate(minute));
        }
    }
}

fn wave(minute: i64) -> f64 {
    100.0 - 60.0 * (TAU * minute as f64 / DAY as f64).cos()
}

fn burst(minute: i64) -> f64 {
    if (TEN..TEN + 3).contains(&minute.rem_euclid(DAY)) { 1000.0 } else { 0.0 }
}

#[test]
fn nothing_is_expected_until_a_day_is_known() {
    let mut run = Run::new();
    run.feed(17..DAY + 16, wave);
    assert_eq!((run.seasons.expected(MONDAY + DAY + 20), run.seasons.error()), (None, None));
    run.feed(DAY + 16..DAY + 17, wave);
    (DAY + 17..3 * DAY + 17).for_each(|minute| run.expects(minute, wave(minute), 25.0));
}

#[test]
fn an_outage_is_unknown_and_not_zero() {
    let mut run = Run::new();
    run.feed(0..1000, wave);
    run.feed(DAY..DAY + TEN, wave);
    run.expects(2 * DAY + 800, wave(800), 10.0);
    assert_eq!(run.seasons.expected(MONDAY + 2 * DAY + 1200), None);
    assert_eq!(run.seasons.known_minutes(), 1600);
}

#[test]
fn noise_is_smoothed_and_a_cycle_is_kept() {
    let mut run = Run::new();
    run.feed(0..3 * DAY, wave);
    (3 * DAY..5 * DAY).for_each(|minute| run.expects(minute, wave(minute), 7.0));
    assert!(run.seasons.error().unwrap() < 0.06);
}

#[test]
fn a_daily_burst_keeps_its_height_and_its_minutes_from_the_second_day() {
    for base in [0.0, 20.0] {
        let (mut run, rate) = (Run::new(), |minute| base + burst(minute));
        for day in 1..5 {
            assert_eq!(run.feed((day - 1) * DAY..day * DAY, rate), 0.0);
            run.expects_at_ten(day, rate);
        }
    }
}

#[test]
fn a_weekday_burst_is_not_expected_at_the_second_weekend() {
    let rate = |minute| 20.0 + if minute / DAY % 7 < 5 { burst(minute) } else { 0.0 };
    for first in [0, 3, 5] {
        let mut run = Run::new();
        run.feed(first * DAY..(first + 6) * DAY, rate);
        for day in first + 7..first + 17 {
            run.feed((day - 1) * DAY..day * DAY, rate);
            run.expects_at_ten(day, rate);
            run.expects_at_ten(day + 1, rate);
        }
    }
}

#[test]
fn a_weekly_burst_is_expected_once_it_has_come_twice() {
    let (mut run, rate) = (Run::new(), |minute| 20.0 + if minute / DAY % 7 == 0 { burst(minute) } else { 0.0 });
    run.feed(0..14 * DAY + TEN - 5, rate);
    run.expects_at_ten(14, rate);
    run.expects_at_ten(15, rate);
    assert_eq!(run.seasons.known_minutes(), 14 * 1440);
}

#[test]
fn a_spike_that_came_once_is_never_repeated() {
    let (mut run, rate) = (Run::new(), |minute| 20.0 + if minute / DAY == 2 { 50.0 * burst(minute) } else { 0.0 });
    run.feed(0..2 * DAY, rate);
    for day in 3..17 {
        assert_eq!(run.feed((day - 1) * DAY..day * DAY, rate), 0.0);
        run.expects_at_ten(day, rate);
    }
}

#[test]
fn a_burst_that_moves_is_followed_within_four_days() {
    let (mut run, rate) = (Run::new(), |minute| 20.0 + burst(if minute < 14 * DAY { minute + 3 } else { minute }));
    run.feed(0..18 * DAY, rate);
    run.expects_at_ten(18, rate);
}

#[test]
fn a_busy_hour_raises_the_next_minutes_more_than_tomorrow() {
    let mut run = Run::new();
    run.feed(0..3 * DAY, |minute| if minute < 3 * DAY - 60 { 100.0 } else { 130.0 });
    run.expects(3 * DAY + 5, 130.0, 7.0);
    run.expects(4 * DAY - 200, 100.0, 7.0);
}

#[test]
fn steady_growth_is_kept_up_with() {
    let (mut run, rate) = (Run::new(), |minute| wave(minute) * 1.03f64.powf(minute as f64 / DAY as f64));
    assert_eq!(run.feed(0..16 * DAY, rate), 0.0);
    run.expects(16 * DAY + TEN, rate(16 * DAY + TEN), 0.1 * rate(16 * DAY + TEN));
}

#[test]
fn it_stands_down_when_the_pattern_goes_and_comes_back_with_it() {
    for factor in [0.0, 0.4, 2.5, 20.0] {
        let (mut run, start) = (Run::new(), 3 * DAY + TEN);
        assert_eq!(run.feed(0..start, wave), 0.0);
        run.feed(start..start + 90, |minute| factor * wave(minute));
        assert_eq!(run.feed(start + 90..start + 360, |minute| factor * wave(minute)), 1.0, "{factor}");
        assert!(run.seasons.error().unwrap() > 0.3);
        run.feed(start + 360..start + 510, wave);
        assert_eq!(run.feed(start + 510..start + 2 * DAY, wave), 0.0, "{factor}");
    }
}

#[test]
fn it_stands_down_for_traffic_that_never_had_a_pattern() {
    let mut random = SmallRng::seed_from_u64(2);
    let draws: Vec<f64> = (0..5 * DAY).map(|_| random.random()).collect();
    let levels = |minute: i64| 500.0 * draws[minute as usize / 45].powi(2);
    let dumps = |minute: i64| if draws[minute as usize] < 0.01 { 1000.0 } else { 0.0 };
    for (name, rate) in [("levels", &levels as &dyn Fn(i64) -> f64), ("dumps", &dumps)] {
        let mut run = Run::new();
        run.feed(0..DAY + 120, rate);
        let poor = run.feed(DAY + 120..5 * DAY, rate);
        assert!(poor > 0.85, "{name}: {poor}");
    }
}

#[test]
fn it_stays_up_for_a_sparse_or_noisy_load_that_is_regular() {
    let mut random = SmallRng::seed_from_u64(3);
    let draws: Vec<f64> = (0..5 * DAY).map(|_| random.random()).collect();
    let sparse = |minute| wave(minute) / 500.0;
    let noisy = |minute: i64| wave(minute) * -draws[minute as usize].ln();
    let unpunctual = |minute: i64| burst(minute + minute / DAY % 3);
    for rate in [&sparse as &dyn Fn(i64) -> f64, &noisy, &unpunctual] {
        assert_eq!(Run::new().feed(0..5 * DAY, rate), 0.0);
    }
}

#[test]
fn a_burst_follows_the_wall_clock_across_daylight_saving() {
    for rule in ["CET-1CEST,M3.5.0,M10.5.0/3", "ACST-9:30ACDT,M10.5.0,M3.5.0/3"] {
        let zone = TimeZone::posix(rule).unwrap();
        for sunday in [date(2027, 3, 28), date(2027, 10, 31)] {
            let ten = |day: jiff::civil::Date| zone.to_timestamp(day.at(10, 0, 0, 0)).unwrap().as_second() / 60;
            let (saturday, mut seasons) = (ten(sunday.yesterday().unwrap()), Seasons::new(zone.clone()));
            (-2 * DAY..60).for_each(|minute| seasons.record(saturday + minute, burst(minute + TEN)));
            let around =
                |seasons: &Seasons, day| [-1, 0, 2, 3].map(|at| seasons.expected(ten(day) + at).unwrap().round());
            assert_eq!(around(&seasons, sunday), [0.0, 1000.0, 1000.0, 0.0]);
            (saturday + 60..ten(sunday)).for_each(|minute| seasons.record(minute, 0.0));
            (0..60).for_each(|minute| seasons.record(ten(sunday) + minute, burst(minute + TEN)));
            assert_eq!(around(&seasons, sunday.tomorrow().unwrap()), [0.0, 1000.0, 1000.0, 0.0]);
            assert_eq!(i64::from(seasons.known_minutes()), ten(sunday) + 60 - saturday + 2 * DAY);
        }
    }
}

#[test]
fn bad_counts_and_a_wild_clock_leave_the_history_intact() {
    let mut run = Run::new();
    run.feed(0..2 * DAY, wave);
    for count in [f64::NAN, -1.0, f64::INFINITY, f64::MAX] {
        run.seasons.record(MONDAY + 2 * DAY, count);
    }
    assert_eq!(run.seasons.known_minutes(), 2880);
    for minute in [i64::MIN, i64::MAX, -1, 0, MONDAY + 3650 * DAY] {
        run.seasons.record(minute, 1e15);
        assert_eq!(run.seasons.expected(minute), None);
    }
    assert_eq!(run.seasons.known_minutes(), 1);
    assert_eq!(run.feed(2 * DAY - 90..2 * DAY + 60, wave), 0.0);
    run.expects(2 * DAY + TEN, wave(TEN), 10.0);
}

#[test]
fn asking_does_not_change_the_answers() {
    let (mut asked, mut rebuilt, end) = (Run::new(), Run::new(), 2 * DAY + 50);
    for minute in 0..end {
        asked.feed(minute..minute + 1, wave);
        if minute > 2 * DAY && minute % 10 == 0 {
            (1..2 * DAY).step_by(60).for_each(|ahead| _ = asked.seasons.expected(MONDAY + minute + ahead));
        }
    }
    rebuilt.feed(0..end, wave);
    assert_eq!(asked.seasons.error(), rebuilt.seasons.error());
    assert!(
        (MONDAY + end..MONDAY + end + 2 * DAY).all(|at| asked.seasons.expected(at) == rebuilt.seasons.expected(at))
    );
}
