//! A fetch outside the group, for the first record that a worker would be given.

use std::{
    collections::HashMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use rdkafka::{
    Message, Offset,
    consumer::Consumer,
    error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code},
};

use super::{
    client::{Client, Connector, Offsets, left, list},
    lag::PartitionId,
};
use crate::lock;

const CLOSE_AFTER: Duration = Duration::from_secs(30);

/// What a fetch from some offset came to.
#[derive(Clone, Copy)]
pub(super) enum Found {
    /// The first record that a worker would be given.
    Record(u64),
    NothingBefore(u64),
}

/// A cluster's client for looking. It is open only while it is in use.
pub(super) struct Peeker {
    connector: Connector,
    group: String,
    client: Mutex<Option<(Client, Instant)>>,
}

impl Peeker {
    pub fn new(connector: &Connector, group: &str, reads_aborted: bool) -> Self {
        // The end of a partition shows only in a fetch that comes back empty, so that must not take long.
        let mut connector = connector.fetching(Duration::from_millis(10));
        if !reads_aborted {
            connector.config.set("isolation.level", "read_committed");
        }
        Self { connector, group: group.to_owned(), client: Mutex::default() }
    }

    /// What was found by the deadline, and whether a topic could not be read for lack of rights.
    pub fn look(&self, from: &[(PartitionId, u64)], deadline: Instant) -> (HashMap<PartitionId, Found>, bool) {
        let (mut found, mut denied) = (HashMap::new(), false);
        let mut slot = lock(&self.client);
        if Instant::now() >= deadline {
            return (found, denied);
        }
        let Some(client) = slot.take().map(|(client, _)| client).or_else(|| self.connector.client(&self.group).ok())
        else {
            return (found, denied);
        };
        // Read first, so that the fetch is known to have passed them. An open transaction holds them back.
        let ids: Vec<_> = from.iter().map(|(id, _)| id.clone()).collect();
        if let Ok(ends) = client.edges(&ids, Offset::End, deadline) {
            // One topic at a time, since the end of a partition is reported without its topic.
            for topic in from.chunk_by(|(a, _), (b, _)| a.0 == b.0) {
                let outcome = fetch(&client, topic, &ends, &mut found, deadline).and(client.unassign());
                denied |=
                    outcome.is_err_and(|error| error.rdkafka_error_code() == Some(Code::TopicAuthorizationFailed));
            }
        }
        *slot = Some((client, Instant::now()));
        (found, denied)
    }

    pub fn close_if_idle(&self) {
        if let Ok(mut slot) = self.client.try_lock() {
            slot.take_if(|(_, used_at)| used_at.elapsed() > CLOSE_AFTER);
        }
    }
}

fn fetch(
    client: &Client,
    from: &[(PartitionId, u64)],
    ends: &Offsets,
    found: &mut HashMap<PartitionId, Found>,
    deadline: Instant,
) -> KafkaResult<()> {
    let mut open = HashMap::new();
    for (id, offset) in from {
        if *offset < ends[id] {
            open.insert(id.1, (id, Offset::Offset(offset.cast_signed())));
        } else {
            found.insert(id.clone(), Found::NothingBefore(*offset));
        }
    }
    client.incremental_assign(&list(open.values().copied())?)?;
    while !open.is_empty() && Instant::now() < deadline {
        let (number, record) = match client.poll(left(deadline)) {
            Some(Ok(record)) => (record.partition(), Some(record.offset().cast_unsigned())),
            Some(Err(KafkaError::PartitionEOF(number))) => (number, None),
            Some(Err(error)) => return Err(error),
            None => continue,
        };
        if let Some((id, offset)) = open.remove(&number) {
            found.insert(id.clone(), record.map_or(Found::NothingBefore(ends[id]), Found::Record));
            client.incremental_unassign(&list([(id, offset)].into_iter())?)?;
        }
    }
    Ok(())
}
