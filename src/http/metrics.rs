//! `/metrics`. What is not known has no sample, and is never 0.

use std::fmt;

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, prometheus_text},
    metrics::MetricType::{self, Counter, Gauge},
    registry::Registry,
};

use crate::{
    daemon::{Board, Condition, PoolStatus, Totals},
    lock,
};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

#[derive(Debug)]
struct Pool {
    status: PoolStatus,
    totals: Totals,
    conditions: Vec<Condition>,
}

type Value = fn(&Pool) -> Option<f64>;

const METRICS: [(&str, MetricType, &str, Value); 17] = [
    ("waiting_messages", Gauge, "Messages that a worker could take now", |pool| Some(pool.status.waiting? as f64)),
    ("in_flight_messages", Gauge, "Messages taken and not yet finished", |pool| Some(pool.status.in_flight? as f64)),
    ("delayed_messages", Gauge, "Messages not yet due", |pool| Some(pool.status.delayed? as f64)),
    ("arrivals_per_second", Gauge, "The lasting arrival rate", |pool| pool.status.arrival_rate),
    ("worker_jobs_per_second", Gauge, "One worker's throughput", |pool| pool.status.throughput),
    ("expected_wait_seconds", Gauge, "The longest wait now, or ahead of a new message", |pool| {
        pool.status.expected_wait
    }),
    ("latency_promise_seconds", Gauge, "The pool's latency", |pool| pool.status.latency),
    ("workers", Gauge, "Workers running or starting", |pool| pool.status.workers.map(f64::from)),
    ("draining_workers", Gauge, "Workers finishing their jobs", |pool| pool.status.draining.map(f64::from)),
    ("desired_workers", Gauge, "The count that was decided", |pool| pool.status.desired.map(f64::from)),
    ("max_workers", Gauge, "The pool's max", |pool| pool.status.max.map(f64::from)),
    ("frozen", Gauge, "1 while the pool is frozen", |pool| Some(pool.status.frozen.into())),
    ("last_decision_timestamp_seconds", Gauge, "When the pool last decided", |pool| {
        Some(pool.status.decided_at?.as_duration().as_secs_f64())
    }),
    ("worker_seconds", Counter, "The summed lives of its workers", |pool| Some(pool.totals.worker_seconds)),
    ("scale_outs", Counter, "Decisions to grow", |pool| Some(pool.totals.scale_outs as f64)),
    ("scale_ins", Counter, "Decisions to shrink", |pool| Some(pool.totals.scale_ins as f64)),
    ("worker_failures", Counter, "Starts that failed and workers that died", |pool| Some(pool.totals.failures as f64)),
];

#[derive(Debug)]
struct Snapshot(Vec<Pool>);

/// A pool's name holds no character that a label would need escaped.
impl Collector for Snapshot {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for (name, kind, help, value) in METRICS {
            let mut family = encoder.encode_descriptor(name, help, None, kind)?;
            for (pool, value) in self.0.iter().filter_map(|pool| Some((pool, value(pool)?))) {
                let labels = [("pool", pool.status.name.as_str())];
                let mut sample = family.encode_family(&labels)?;
                match kind {
                    Counter => {
                        sample.encode_counter::<prometheus_client::encoding::NoLabelSet, _, f64>(&value, None)?
                    }
                    _ => sample.encode_gauge(&value)?,
                }
            }
        }
        let mut family = encoder.encode_descriptor(
            "condition",
            "1 while a pool is in a condition that calls for attention",
            None,
            Gauge,
        )?;
        for (pool, (condition, name, _)) in
            self.0.iter().flat_map(|pool| Condition::ALL.map(|condition| (pool, condition)))
        {
            let labels = [("pool", pool.status.name.as_str()), ("condition", name)];
            family.encode_family(&labels)?.encode_gauge(&i64::from(pool.conditions.contains(&condition)))?;
        }
        Ok(())
    }
}

pub fn render(board: &Board) -> String {
    let slots: Vec<_> = board.slots().values().cloned().collect();
    let pools = slots.iter().map(|slot| {
        let (status, detail) = (board.status_of(slot), lock(&slot.detail));
        Pool { status, totals: detail.totals, conditions: detail.conditions.clone() }
    });
    let mut registry = Registry::with_prefix("tidegate");
    registry.register_collector(Box::new(Snapshot(pools.collect())));
    let mut text = String::new();
    prometheus_text::encode(&mut text, &registry).expect("a string takes any text");
    text
}
