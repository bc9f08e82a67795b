//! Why a pool has the size that it has, for a person.

use std::fmt::Write;

use jiff::tz::TimeZone;

use super::report::known;
use crate::{
    daemon::{Explanation, PoolStatus, Term},
    units::{Rate, Span},
};

const MOST_DECISIONS: usize = 10;

pub fn render(pool: &Explanation) -> String {
    let status @ PoolStatus { name, waiting, throughput, arrival_rate, .. } = &pool.status;
    let mut text = format!("{name}: {} workers, {} wanted", known(status.workers), known(status.desired));
    if let Some(draining @ 1..) = status.draining {
        let _ = write!(text, ", {draining} draining");
    }
    text.push_str(if status.frozen { ", FROZEN\n" } else { "\n" });
    let mut section = |title: &str, lines: Vec<String>| {
        for (index, line) in lines.iter().enumerate() {
            let _ = write!(text, "\n{:11}{line}", if index == 0 { title } else { "" });
        }
    };
    let (latency, throughput) = (known(status.latency.map(Span::rounded)), known(throughput.map(Rate)));
    let terms = |terms: &[Term]| terms.iter().map(|term| format!("{:<5}{}", term.count, term.reason)).collect();

    section("Error", status.error.iter().cloned().collect());
    section("Warning", status.warnings.clone());
    section(
        "Why",
        status
            .reasons
            .iter()
            .enumerate()
            .map(|(index, reason)| format!("{}{reason}", if index > 0 { "then " } else { "" }))
            .collect(),
    );
    section(
        "Next",
        vec![match pool.next_change {
            Some(seconds) => {
                format!("a timer ends in {}; more work can change the count sooner", Span::rounded(seconds))
            }
            None if status.frozen => format!("no change until `tidegate resume {name}`"),
            None => "no timer is running; the count changes when an ask or a ceiling does".into(),
        }],
    );
    section(
        "Queue",
        vec![
            format!(
                "{} waiting, {} in flight, {} delayed",
                known(*waiting),
                known(status.in_flight),
                known(status.delayed)
            ),
            format!("expected wait {}, against a promise of {latency}", known(status.expected_wait.map(Span::rounded))),
        ],
    );
    section("Worker", vec![format!("does {throughput}, and takes {} to start", Span::rounded(pool.startup))]);
    section("Advice", pool.advice.iter().cloned().collect());
    section(
        "Sum",
        vec![
            format!("{:<5}by backlog:  {} ÷ {latency} ÷ {throughput}", known(status.by_backlog), known(*waiting)),
            format!("{:<5}by arrivals: {} ÷ {throughput}", known(status.by_arrivals), known(arrival_rate.map(Rate))),
        ],
    );
    section("Asks", terms(&pool.asks));
    section("Ceilings", terms(&pool.ceilings));
    let decisions = pool.decisions.iter().take(MOST_DECISIONS).map(|change| {
        let at = change.at.to_zoned_datetime(TimeZone::system());
        format!("{}  {} → {}: {}", at.strftime("%b %d %H:%M:%S %Z"), change.from, change.to, change.reasons)
    });
    section("Decisions", decisions.collect());
    text
}
