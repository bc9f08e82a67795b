//! The watch for servers that speak Kafka's protocol but answer an empty fetch at once: one query for all the ends.

use std::{
    collections::BTreeSet,
    sync::{
        Weak,
        atomic::Ordering::Relaxed,
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::{Duration, Instant},
};

use rdkafka::Offset;

use super::{Bell, Order};
use crate::{READ_TIMEOUT, kafka::client::Client};

/// The rest after a query is this many times what it took, within limits.
const REST_FACTOR: u32 = 20;
const SHORTEST_REST: Duration = Duration::from_millis(10);
const LONGEST_REST: Duration = Duration::from_secs(1);

/// Watches until it is told to stop.
pub(super) fn run(client: &Client, mut bells: Vec<Weak<Bell>>, inbox: &Receiver<Order>) -> Option<()> {
    let mut due = Instant::now();
    loop {
        let rest = if bells.is_empty() { Duration::MAX } else { due.saturating_duration_since(Instant::now()) };
        match inbox.recv_timeout(rest) {
            Ok(Order::Watch(bell)) => bells.push(bell),
            Ok(Order::Stop) | Err(RecvTimeoutError::Disconnected) => return None,
            Ok(_) => {}
            Err(RecvTimeoutError::Timeout) => {
                let began = Instant::now();
                bells.retain(|bell| bell.upgrade().is_some_and(|bell| !bell.has_rung()));
                compare_ends(client, &bells, began + READ_TIMEOUT);
                due = Instant::now() + (began.elapsed() * REST_FACTOR).clamp(SHORTEST_REST, LONGEST_REST);
            }
        }
    }
}

fn compare_ends(client: &Client, bells: &[Weak<Bell>], deadline: Instant) {
    let bells: Vec<_> = bells.iter().filter_map(Weak::upgrade).collect();
    let ids: BTreeSet<_> = bells.iter().flat_map(|bell| bell.ends.keys().cloned()).collect();
    let ends = client.edges(&Vec::from_iter(ids), Offset::End, deadline).unwrap_or_default();
    for bell in bells {
        if bell.ends.iter().all(|(id, end)| ends.get(id) == Some(end)) {
            bell.confirmed.store(true, Relaxed);
        } else {
            bell.ring();
        }
    }
}
