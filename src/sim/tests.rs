use super::*;
use crate::{
    engine::ForecastMode,
    units::{Rate, Span},
};

fn setup(rate: f64, latency: f64, max: u32, view: View) -> Setup {
    let policy = Policy { latency: Span::rounded(latency), throughput: Some(Rate(rate)), ..Policy::up_to(max) };
    Setup {
        policy,
        autoscaler: Autoscaler::Tidegate,
        workers: WorkerModel::new(rate, 2.0),
        view,
        seed: 7,
        scene: Scene::default(),
    }
}

fn steady(rate: u64, seconds: u64) -> Trace {
    Trace::from_counts(seconds as f64, [rate * seconds])
}

fn dump(count: u64) -> Trace {
    Trace(vec![Bucket { start: 0.5, length: 0.0, count }])
}

fn workers(simulation: &mut Simulation<'_>, seconds: usize) -> Vec<u32> {
    simulation.take(seconds).map(|second| second.workers).collect()
}

#[track_caller]
fn assert_within(counts: &[u32], bounds: std::ops::RangeInclusive<u32>, context: impl std::fmt::Debug) {
    assert!(
        counts.iter().all(|count| bounds.contains(count)),
        "{context:?}: {:?}",
        counts.chunk_by(|a, b| a == b).map(|run| (run[0], run.len())).collect::<Vec<_>>()
    );
}

const VIEWS: [View; 4] = [View::Exact, View::DepthOnly, View::ReportedEvery(5.0), View::CommittedEvery(5.0)];

#[test]
fn one_worker_with_even_jobs_gives_the_waits_that_arithmetic_does() {
    let mut setup = setup(2.0, 30.0, 1, View::Exact);
    setup.workers.spread = 0.0;
    let outcome = Simulation::new(&setup, &dump(100)).finish();
    // Seen at 1 s and ready at 3 s, the worker takes message n after 2.5 + n ÷ 2 seconds.
    assert_eq!((outcome.messages, outcome.late, outcome.starts, outcome.wait_max), (100, 44, 1, 52.0));
    assert!((outcome.wait_p50 / 27.5 - 1.0).abs() < 0.01, "{outcome:?}");
    assert_eq!(outcome.worker_seconds - outcome.idle_worker_seconds, 50.0);
    assert_eq!(outcome.waste, outcome.idle_worker_seconds + 30.0);
}

#[test]
fn a_steady_load_settles_just_above_what_it_needs() {
    for view in VIEWS {
        let (setup, trace) = (setup(20.0, 30.0, 50, view), steady(100, 900));
        let mut simulation = Simulation::new(&setup, &trace);
        assert_within(&workers(&mut simulation, 900)[150..], 5..=7, view);
        assert_eq!(simulation.finish().late, 0, "{view:?}");
    }
}

#[test]
fn regular_batches_count_as_their_average() {
    let trace =
        Trace((0..30).map(|batch| Bucket { start: f64::from(batch) * 20.0 + 0.5, length: 0.0, count: 100 }).collect());
    for view in [View::Exact, View::ReportedEvery(5.0)] {
        let mut simulation = Simulation::new(&setup(1.0, 30.0, 50, view), &trace);
        workers(&mut simulation, 120);
        let starts = simulation.outcome().starts;
        for _ in 120..590 {
            assert_within(&workers(&mut simulation, 1), 5..=7, view);
            let rate = simulation.decision().figures.arrival_rate.unwrap();
            assert!((4.5..=5.5).contains(&rate), "{view:?}: {rate}");
        }
        assert!(simulation.outcome().starts <= starts + 2, "{view:?}");
    }
}

#[test]
fn the_promise_decides_how_many_workers_a_dump_gets() {
    for (latency, bounds) in [(60.0, 10..=12), (600.0, 1..=2)] {
        for view in VIEWS {
            let outcome = Simulation::new(&setup(1.0, latency, 100, view), &dump(600)).finish();
            assert!(bounds.contains(&outcome.peak_workers) && outcome.late == 0, "{view:?}: {outcome:?}");
        }
    }
}

#[test]
fn a_flow_that_never_shows_as_a_backlog_keeps_its_worker() {
    for view in VIEWS {
        let trace = steady(2, 1200);
        assert_within(&workers(&mut Simulation::new(&setup(200.0, 30.0, 10, view), &trace), 1200)[5..], 1..=1, view);
    }
}

#[test]
fn growth_stops_at_a_shared_limit_and_resumes_when_it_lifts() {
    for (view, told) in [(View::Exact, true), (View::Exact, false), (View::ReportedEvery(5.0), true)] {
        let (mut setup, trace) = (setup(10.0, 30.0, 50, view), steady(100, 2000));
        setup.workers.bottleneck = Some(50.0);
        setup.policy.throughput.take_if(|_| !told);
        let mut simulation = Simulation::new(&setup, &trace);
        let counts = workers(&mut simulation, 600);
        assert_within(&counts[..90], 0..=20, view);
        assert_within(&counts[90..], 5..=9, view);
        assert!(matches!(
            simulation.decision().reasons.last(),
            Some(crate::engine::Reason::Plateau { proven: true, .. })
        ));
        simulation.workers_mut().bottleneck = None;
        assert!(workers(&mut simulation, 90).iter().any(|count| *count > 20), "{view:?}");
    }
}

#[test]
fn a_shared_limit_is_found_from_the_depth_alone() {
    let (mut setup, trace) = (setup(10.0, 30.0, 50, View::DepthOnly), steady(100, 2000));
    setup.workers.bottleneck = Some(50.0);
    let mut counts = workers(&mut Simulation::new(&setup, &trace), 900).split_off(150);
    counts.sort_unstable();
    assert!((5..=8).contains(&counts[counts.len() / 2]), "{counts:?}");
}

#[test]
fn with_no_throughput_one_worker_is_measured_and_growth_is_bounded() {
    for view in VIEWS {
        let (mut setup, trace) = (setup(50.0, 60.0, 500, view), dump(72_000));
        setup.policy.throughput = None;
        let mut simulation = Simulation::new(&setup, &trace);
        let mut steps = workers(&mut simulation, 50);
        steps.dedup();
        assert!(
            steps[..2] == [0, 1] && steps[1..].windows(2).all(|pair| pair[1] <= 12 * pair[0]),
            "{view:?}: {steps:?}"
        );
        let throughput = simulation.decision().figures.throughput.unwrap();
        let outcome = simulation.finish();
        assert!(
            (44.0..=55.0).contains(&throughput) && outcome.late == 0 && outcome.peak_workers < 60,
            "{view:?}: {throughput} {outcome:?}"
        );
    }
}

#[test]
fn a_worker_speed_that_drifts_is_followed() {
    let trace = steady(200, 1800);
    let mut simulation = Simulation::new(&setup(20.0, 30.0, 100, View::Exact), &trace);
    for (rate, bounds) in [(20.0, 10..=12), (8.0, 24..=29), (40.0, 5..=7)] {
        simulation.workers_mut().rate = rate;
        assert_within(&workers(&mut simulation, 600)[400..], bounds, rate);
    }
    assert!(simulation.finish().late_share < 0.01);
}

#[test]
fn workers_that_are_warming_up_do_not_spoil_what_warm_ones_showed() {
    let (mut setup, trace) = (setup(10.0, 60.0, 100, View::Exact), Trace::from_counts(300.0, [30_000, 0, 60_000]));
    setup.workers.warm_up = 8.0;
    let mut simulation = Simulation::new(&setup, &trace);
    workers(&mut simulation, 600);
    while simulation.next().is_some() {
        assert!(simulation.decision().figures.throughput > Some(8.5), "{:?}", simulation.decision());
    }
}

#[test]
fn long_jobs_and_concurrency_keep_the_promise() {
    for concurrency in [1, 5] {
        let mut setup = setup(f64::from(concurrency) / 300.0, 30.0, 100, View::Exact);
        setup.policy.concurrency = concurrency;
        let outcome = Simulation::new(&setup, &Trace::from_counts(3600.0, [360])).finish();
        assert!(outcome.late <= 1 && outcome.peak_workers <= 50 / concurrency, "{outcome:?}");
    }
}

#[test]
fn a_slow_start_gets_headroom_on_a_ramp() {
    let mut setup = setup(10.0, 15.0, 200, View::Exact);
    (setup.workers.startup, setup.policy.startup, setup.policy.min) = (40.0, Some(Span::rounded(40.0)), 3);
    let outcome =
        Simulation::new(&setup, &Trace::from_counts(1.0, (0..1200u64).map(|second| second.saturating_sub(60))))
            .finish();
    assert!(outcome.late_share < 0.001 && outcome.peak_workers < 140, "{outcome:?}");
}

#[test]
fn a_slow_start_that_arrivals_hide_is_timed_from_the_depth_and_not_taken_for_a_shared_limit() {
    for (quiet, startup) in [(0, 60.0), (0, 90.0), (1200, 60.0), (1200, 120.0)] {
        let (mut setup, trace) = (setup(10.0, 30.0, 100, View::DepthOnly), Trace::from_counts(600.0, [quiet, 90_000]));
        setup.workers.startup = startup;
        let mut simulation = Simulation::new(&setup, &trace);
        let counts = workers(&mut simulation, 600 + startup as usize);
        assert!(counts[600..].iter().max() <= Some(&(counts[counts.len() - 1] + 5)), "{:?}", &counts[600..]);
        workers(&mut simulation, 60);
        let learned = simulation.decision().figures.startup;
        assert!((0.8..1.2).contains(&(learned / startup)), "{learned} for {startup}");
    }
}

#[test]
fn the_end_of_a_burst_is_not_taken_for_a_slow_start() {
    // The workers come at once and cannot keep up, so the backlog turns only when the arrivals end.
    for (told, bottleneck) in [(10.0, None), (30.0, None), (10.0, Some(100.0))] {
        let (mut setup, trace) = (setup(10.0, 30.0, 20, View::DepthOnly), Trace::from_counts(200.0, [400, 60_000, 0]));
        (setup.policy.throughput, setup.workers.bottleneck) = (Some(Rate(told)), bottleneck);
        let mut simulation = Simulation::new(&setup, &trace);
        while simulation.next().is_some() {
            assert!(simulation.decision().figures.startup < 6.0, "{told}: {:?}", simulation.decision());
        }
    }
}

#[test]
fn partitions_bound_the_workers() {
    let mut setup = setup(50.0, 30.0, 100, View::CommittedEvery(5.0));
    setup.workers.partitions = Some(6);
    assert_eq!(Simulation::new(&setup, &dump(36_000)).finish().starts, 6);
}

/// KEDA 2.20.2 and the Kubernetes 1.34 HPA were recorded on this load three times, each with its polls in another phase.
#[test]
fn the_keda_model_reproduces_recorded_runs() {
    let trace = Trace::from_counts(30.0, [vec![0], vec![60_000; 10], vec![6000; 12]].concat());
    for (phase, peak, worker_seconds) in [(20.9, 99, 34_568.0), (13.2, 89, 31_524.0), (1.7, 73, 26_655.0)] {
        let keda = Keda { phase: Some(phase), ..Keda::with_target(1500.0) };
        let setup = Setup {
            autoscaler: Autoscaler::Keda(keda),
            workers: WorkerModel::new(50.0, 1.0),
            ..setup(50.0, 30.0, 100, View::Exact)
        };
        let outcome = Simulation::new(&setup, &trace).finish();
        assert!(
            (outcome.worker_seconds / worker_seconds - 1.0).abs() < 0.05 && outcome.peak_workers.abs_diff(peak) <= 2,
            "{outcome:?}"
        );
        eprintln!("{outcome:?}");
    }
}

/// Six days, with `lump` messages spread over `length` seconds at 02:00 on each.
fn every_night(lump: u64, length: f64) -> Trace {
    Trace((0..6).map(|day| Bucket { start: f64::from(day) * 86_400.0 + 7200.0, length, count: lump }).collect())
}

#[test]
fn a_forecast_has_workers_ready_for_a_nightly_burst_or_dump_at_no_greater_cost() {
    for trace in [every_night(9000, 180.0), every_night(3000, 0.0)] {
        let [without, observed, with] =
            [None, Some(ForecastMode::Observe), Some(ForecastMode::Scale)].map(|forecast| {
                let mut setup = setup(5.0, 30.0, 40, View::Exact);
                (setup.workers.startup, setup.policy.forecast) = (120.0, forecast);
                setup.policy.poll = Some(Span::rounded(5.0));
                Simulation::new(&setup, &trace).finish()
            });
        assert_eq!(observed, without);
        assert!(
            5 * with.late <= without.late && with.worker_seconds <= 1.1 * without.worker_seconds,
            "{with:?} {without:?}"
        );
    }
}
