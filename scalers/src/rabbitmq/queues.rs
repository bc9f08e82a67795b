//! Joins what AMQP and the management API show into one reading.

use lapin::uri::AMQPUri;
use tokio::time::Instant;

use super::{
    Selection,
    amqp::{Presence, Session},
    details::{Counters, Details},
    management::{Listing, Management, STATISTICS_INTERVAL},
};
use crate::{
    Consumer, READ_TIMEOUT, Reading, async_trait,
    probe::{Fault, Probe},
};

/// Each queue costs a round trip in every reading.
const MOST_QUEUES: usize = 1_000;

pub(super) struct Queues {
    uri: AMQPUri,
    selection: Selection,
    management: Management,
    session: Option<Session>,
    /// The API's last answer. Names and settings stay good while it is away; counts do not.
    known: Option<Listing>,
    existed: bool,
    /// The queue was there and then was not: without the API, the only sign that it is temporary.
    vanished: bool,
}

impl Queues {
    pub fn new(uri: AMQPUri, selection: Selection, management: Management) -> Self {
        Self { uri, selection, management, session: None, known: None, existed: false, vanished: false }
    }

    fn names(&self, listing: &Result<Listing, Fault>) -> Result<Vec<String>, Fault> {
        match (&self.selection, listing.as_ref().or_else(|fault| self.known.as_ref().ok_or(fault))) {
            (Selection::One(name), _) => Ok(vec![name.clone()]),
            (_, Ok(known)) if known.len() <= MOST_QUEUES => Ok(known.keys().cloned().collect()),
            (_, Ok(_)) => Err(Fault::new(format!("`queue_pattern` matches over {MOST_QUEUES} queues"), "Narrow it")),
            (_, Err(fault)) => Err(Fault::new(
                format!("{} failed: {fault}", self.management.place()),
                "`queue_pattern` needs that API, and `queue` does not",
            )),
        }
    }

    /// Why a worker must stay, given the names of the selected queues that exist.
    fn needs_consumer(&mut self, existing: &[String]) -> Option<String> {
        if existing.is_empty() {
            self.vanished |= self.existed;
            return Some(format!("{}, so messages are dropped until a worker declares it", self.absence()));
        }
        self.existed = true;
        existing.iter().find_map(|name| {
            let why = match self.settings(name) {
                Some(details) => details.needs_consumer(),
                None => self.vanished.then_some("has vanished before, so it may not outlive its last consumer"),
            };
            why.map(|why| format!("the queue {name:?} {why}"))
        })
    }

    fn absence(&self) -> String {
        match &self.selection {
            Selection::One(name) => format!("the queue {name:?} does not exist"),
            Selection::Matching(pattern) => format!("no queue matches {:?}", pattern.as_str()),
        }
    }

    fn settings(&self, name: &str) -> Option<&Details> {
        self.known.as_ref()?.get(name)
    }

    /// Fills in what only the API knows, or says why it is missing.
    fn add_statistics(&self, reading: &mut Reading, existing: &[String], listing: &Result<Listing, Fault>) {
        let place = self.management.place();
        let listing = match listing {
            Ok(listing) => listing,
            Err(fault) => {
                let lost = "unacknowledged messages, rates and auto-delete queues cannot be seen";
                return reading.warnings.push(format!("{lost}, because {place} failed: {fault}"));
            }
        };
        reading.in_flight = existing.iter().map(|name| listing.get(name)?.messages_unacknowledged).sum();
        if reading.in_flight.is_none() {
            reading.warnings.push(format!(
                "unacknowledged messages cannot be seen, because {place} gives no counts: the queue is new, or statistics are off"
            ));
        }
        let total = |counter: fn(Counters) -> u64| {
            listing.values().filter_map(|queue| queue.message_stats).map(counter).reduce(u64::saturating_add)
        };
        reading.arrived = total(|counters| counters.publish);
        reading.completed = total(Counters::completed);
    }
}

#[async_trait]
impl Probe for Queues {
    fn place(&self) -> String {
        format!("RabbitMQ at {}:{}", super::host(&self.uri), self.uri.authority.port)
    }

    async fn probe(&mut self, deadline: Instant) -> Result<Reading, Fault> {
        let mut session = match self.session.take() {
            Some(session) => session,
            None => Session::open(self.uri.clone()).await?,
        };
        let lacks_names = matches!(self.selection, Selection::Matching(_)) && self.known.is_none();
        let listing = self.management.listing(lacks_names.then(|| deadline - READ_TIMEOUT / 5)).await;
        if let Ok(listing) = &listing {
            self.known = Some(listing.clone());
        }

        let (mut waiting, mut attached, mut existing) = (0, Some(0), Vec::new());
        for name in self.names(&listing)? {
            if self.settings(&name).is_some_and(Details::is_stream) {
                return Err(Fault::new(
                    format!("{name:?} is a stream queue, whose length does not fall as it is read"),
                    "Scale on a classic or quorum queue",
                ));
            }
            let (ready, consumers) = match session.look_up(&name).await? {
                Presence::Present { ready, consumers } => (ready, Some(consumers)),
                Presence::Exclusive => exclusive_counts(&name, &listing)?,
                Presence::Missing => continue,
            };
            waiting += ready;
            attached = attached.zip(consumers).map(|(sum, more)| sum + more);
            existing.push(name);
        }
        self.session = Some(session);

        let feeds_one = matches!(&existing[..], [name] if self.settings(name).is_some_and(Details::feeds_one_consumer));
        let mut reading = Reading {
            waiting,
            consumers: attached,
            max_consumers: feeds_one.then_some(1),
            needs_consumer: self.needs_consumer(&existing),
            staleness: STATISTICS_INTERVAL,
            ..Reading::default()
        };
        if existing.is_empty() {
            reading.warnings.push(format!(
                "{} in the virtual host {:?}; check the name and `vhost`, unless a worker has yet to declare it",
                self.absence(),
                self.uri.vhost
            ));
        }
        self.add_statistics(&mut reading, &existing, &listing);
        Ok(reading)
    }

    async fn consumers(&mut self) -> Result<Vec<Consumer>, Fault> {
        self.management.consumers().await
    }
}

fn exclusive_counts(name: &str, listing: &Result<Listing, Fault>) -> Result<(u64, Option<u32>), Fault> {
    let details = listing.as_ref().ok().and_then(|listing| listing.get(name));
    details.and_then(|details| Some((details.messages_ready?, details.consumers))).ok_or_else(|| {
        Fault::new(
            format!("the queue {name:?} is exclusive to one worker, and the management API gives no count for it"),
            "If this lasts, check `management_url`, or declare the queue without `exclusive`",
        )
    })
}
