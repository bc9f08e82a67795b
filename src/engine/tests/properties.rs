use proptest::{
    option,
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::*;

fn count() -> impl Strategy<Value = u64> {
    prop_oneof![3 => Just(0), 5 => 0..20u64, 5 => 0..100_000u64, 1 => any::<u64>(), 1 => Just(u64::MAX)]
}

fn span() -> impl Strategy<Value = Duration> {
    prop_oneof![Just(0), 0..50u64, Just(1000), 0..60_000u64, 0..30_000_000_000u64].prop_map(Duration::from_millis)
}

prop_compose! {
    fn any_policy()(
        max in 0..200u32, min in 0..200u32, concurrency in 1..20u32, activation in prop_oneof![Just(0), count()],
        latency in span(), throughput in option::of(-9.0..12.0f64), spans in prop::array::uniform4(option::of(span())),
        limit in option::of(prop_oneof![Just("1/5s"), Just("50%/1m")]), fallback in option::of(any::<u32>()),
    ) -> Policy {
        let [startup, cooldown, window, out_window] = spans.map(|span| span.map(Span));
        let (min, limit) = (if min > max { 0 } else { min }, limit.and_then(parsed));
        Policy {
            min, concurrency, activation, startup, cooldown,
            latency: Span(latency + Duration::from_millis(1)),
            throughput: throughput.map(|power| crate::units::Rate(10f64.powf(power))),
            scale_in: Pacing { window, limit, tolerance: parsed("10%"), order: None },
            scale_out: Pacing { window: out_window, limit, tolerance: None, order: None },
            fallback: fallback.map_or(Fallback::Hold, |count| Fallback::Workers(count.clamp(min, max))),
            forecast: (concurrency % 2 == 0).then_some(ForecastMode::Scale),
            ..Policy::up_to(max)
        }
    }
}

prop_compose! {
    fn any_reading()(
        waiting in count(), counters in prop::array::uniform3(option::weighted(0.7, count())), written in any::<Option<bool>>(),
        spans in prop::array::uniform3(option::weighted(0.2, span())), consumers in prop::array::uniform2(option::weighted(0.2, 0..300u32)),
    ) -> Reading {
        let ([in_flight, arrived, completed], [staleness, uncommitted_for, oldest_age]) = (counters, spans);
        let [consumers, max_consumers] = consumers;
        let staleness = staleness.unwrap_or_default();
        Reading { waiting, in_flight, arrived, completed, written, staleness, uncommitted_for, oldest_age, consumers, max_consumers, ..Reading::default() }
    }
}

proptest! {
    #![proptest_config(Config { cases: 150, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    /// Counters reset and leap, readings go missing, workers die, and the clock stands, leaps or runs backwards.
    #[test]
    fn the_count_stays_within_its_bounds_under_any_readings(
        policy in any_policy(),
        steps in prop::collection::vec((option::weighted(0.9, any_reading()), span(), 0..20u32), 1..80),
    ) {
        let (mut engine, mut fleet, mut now) = (Engine::new(policy.clone()), Fleet::default(), Duration::ZERO);
        for (reading, gap, mishap) in steps {
            now = if mishap == 0 { now.saturating_sub(gap) } else { now + gap };
            let queue = reading.as_ref().map_or(Queue::Unreadable, if mishap == 1 { Queue::Partial } else { Queue::Read });
            let Decision { desired, figures, reasons, .. } = engine.step(&Sight { now, clock: Timestamp::UNIX_EPOCH + now, queue, fleet, ..Sight::default() }, &mut Commons::default());

            prop_assert!(desired <= policy.max && !reasons.is_empty());
            prop_assert!(desired <= fleet.active() || desired + fleet.draining <= policy.max);
            let blocked = reasons.iter().any(|reason| matches!(reason, Reason::Draining { .. } | Reason::BackingOff { .. }));
            prop_assert!(desired >= policy.min || blocked, "{reasons:?}");
            if reading.is_none() && policy.fallback == Fallback::Hold {
                prop_assert!(desired >= fleet.active(), "{reasons:?}");
            }
            for rate in [figures.arrival_rate, figures.throughput].into_iter().flatten() {
                prop_assert!(rate.is_finite() && rate >= 0.0, "{figures:?}");
            }
            prop_assert!(reasons.iter().all(|reason| !reason.to_string().contains("NaN")));

            let failures = if mishap == 2 { desired / 2 } else { 0 };
            let starting = if mishap == 3 { desired / 2 } else { 0 };
            let draining = fleet.active().saturating_sub(desired);
            fleet = Fleet { running: desired - failures - starting, starting, draining, failures, ..Fleet::default() };
        }
    }
}
