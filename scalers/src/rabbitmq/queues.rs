//! Joins what AMQP and the management API show into one reading.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::Instant;

use super::{
    Selection,
    amqp::{Broker, MOST_CHANNELS, Presence, Session},
    details::{Counters, Details},
    listing::Listing,
    management::{Management, STATISTICS_INTERVAL, Wait},
    symptoms::{Hoarding, Returns},
    watch,
};
use crate::{
    Consumer, READ_TIMEOUT, Reading, async_trait,
    probe::{Fault, Probe},
};

/// A declare costs a round trip for each queue. Of more queues than this, the API's counts are taken.
const MOST_DECLARED: usize = 100;

pub(super) struct Queues {
    broker: Arc<Broker>,
    selection: Selection,
    management: Management,
    /// The API's last answer. Names and settings stay good while it is away; counts do not.
    known: Option<Listing>,
    existed: bool,
    /// The queue was there and then was not: without the API, the only sign that it is temporary.
    vanished: bool,
    returns: Returns,
    hoarding: Hoarding,
    /// The queues of the last reading with their ready counts, if they can all be watched for arrivals.
    watched: Vec<(String, u64)>,
    /// A message has just come, and the next reading starts a worker.
    woken: bool,
}

/// One queue that exists.
struct Count {
    name: String,
    ready: u64,
    consumers: Option<u32>,
    was_declared: bool,
}

impl Queues {
    pub fn new(broker: Arc<Broker>, selection: Selection, management: Management) -> Self {
        Self {
            broker,
            selection,
            management,
            known: None,
            existed: false,
            vanished: false,
            returns: Returns::default(),
            hoarding: Hoarding::default(),
            watched: Vec::new(),
            woken: false,
        }
    }

    fn names(&self, listing: &Result<Listing, Fault>) -> Result<Vec<String>, Fault> {
        match (&self.selection, listing.as_ref().or_else(|fault| self.known.as_ref().ok_or(fault))) {
            (Selection::One(name), _) => Ok(vec![name.clone()]),
            (_, Ok(known)) => Ok(known.keys().cloned().collect()),
            (_, Err(fault)) => Err(Fault::new(
                format!("{} failed: {fault}", self.management.place()),
                "`queue_pattern` needs that API, and `queue` does not",
            )),
        }
    }

    async fn counts(
        &self,
        session: &Session,
        listing: &Result<Listing, Fault>,
        deadline: Instant,
    ) -> Result<Vec<Count>, Fault> {
        let names = self.names(listing)?;
        if let Some(name) = names.iter().find(|name| self.settings(name).is_some_and(Details::is_stream)) {
            return Err(Fault::new(
                format!("{name:?} is a stream queue, whose length does not fall as it is read"),
                "Scale on a classic or quorum queue",
            ));
        }
        let are_many = names.len() > MOST_DECLARED;
        let counts = names.into_iter().map(|name| async move {
            let listed = listed_count(&name, listing);
            // The broker logs an error for each declare of an exclusive queue.
            if listed.is_some() && (are_many || self.settings(&name).is_some_and(|queue| queue.exclusive)) {
                return Ok(listed);
            }
            match session.look_up(&name, deadline).await? {
                Presence::Present { ready, consumers } => {
                    Ok(Some(Count { name, ready, consumers: Some(consumers), was_declared: true }))
                }
                Presence::Exclusive => listed.map(Some).ok_or_else(|| uncounted(&name)),
                Presence::Missing => Ok(None),
            }
        });
        let counts: Vec<_> = stream::iter(counts).buffered(MOST_CHANNELS).try_collect().await?;
        Ok(counts.into_iter().flatten().collect())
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
        self.known.as_ref()?.get(name).map(Arc::as_ref)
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
        let counted: Vec<_> = existing.iter().filter_map(|name| listing.get(name)?.messages_unacknowledged).collect();
        let known = counted.iter().copied().fold(0, u64::saturating_add);
        // Jobs that are known of must not vanish because a new queue has no counts yet.
        reading.in_flight = (known > 0 || counted.len() == existing.len()).then_some(known);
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
        format!("RabbitMQ at {}:{}", super::host(&self.broker.uri), self.broker.uri.authority.port)
    }

    async fn probe(&mut self, deadline: Instant) -> Result<Reading, Fault> {
        self.watched.clear();
        let session = self.broker.session().await?;
        let lacks_names = self.selection.name().is_none() && self.known.is_none();
        let wait = if std::mem::take(&mut self.woken) {
            Wait::Never
        } else if lacks_names {
            Wait::Until(deadline - READ_TIMEOUT / 5)
        } else {
            Wait::Briefly
        };
        let listing = self.management.listing(wait).await;
        if let Ok(listing) = &listing {
            self.known = Some(listing.clone());
        }

        let counts = self.counts(&session, &listing, deadline).await?;
        let existing: Vec<_> = counts.iter().map(|count| count.name.clone()).collect();
        if counts.len() <= MOST_DECLARED && counts.iter().all(|count| count.was_declared) {
            self.watched = counts.iter().map(|count| (count.name.clone(), count.ready)).collect();
        }

        let feeds_one = matches!(&existing[..], [name] if self.settings(name).is_some_and(Details::feeds_one_consumer));
        let mut reading = Reading {
            waiting: counts.iter().map(|count| count.ready).fold(0, u64::saturating_add),
            consumers: counts.iter().try_fold(0, |sum: u32, count| Some(sum.saturating_add(count.consumers?))),
            max_consumers: feeds_one.then_some(1),
            needs_consumer: self.needs_consumer(&existing),
            staleness: STATISTICS_INTERVAL,
            ..Reading::default()
        };
        if existing.is_empty() {
            reading.warnings.push(format!(
                "{} in the virtual host {:?}; check the name and `vhost`, unless a worker has yet to declare it",
                self.absence(),
                self.broker.uri.vhost
            ));
        }
        self.add_statistics(&mut reading, &existing, &listing);
        reading.warnings.extend(self.hoarding.warning(&reading));
        let returning = self.returns.needs_consumer(&reading, Instant::now());
        reading.needs_consumer = reading.needs_consumer.or(returning);
        // Only after `returns` has seen the 0: what needs no acknowledgement never comes back.
        if existing.iter().any(|name| self.settings(name).is_some_and(Details::hides_jobs)) {
            reading.in_flight.take_if(|jobs| *jobs == 0);
        }
        Ok(reading)
    }

    async fn consumers(&mut self) -> Result<Vec<Consumer>, Fault> {
        self.management.consumers().await
    }

    async fn arrival(&mut self) {
        watch::growth(&self.broker, &self.watched).await;
        self.woken = true;
    }

    fn sleeping_poll(&self) -> Duration {
        if self.watched.is_empty() { self.default_poll() } else { STATISTICS_INTERVAL }
    }
}

fn listed_count(name: &str, listing: &Result<Listing, Fault>) -> Option<Count> {
    let queue = listing.as_ref().ok()?.get(name)?;
    Some(Count { name: name.to_owned(), ready: queue.messages_ready?, consumers: queue.consumers, was_declared: false })
}

fn uncounted(name: &str) -> Fault {
    Fault::new(
        format!("the queue {name:?} is exclusive to one worker, and the management API gives no count for it"),
        "If this lasts, check `management_url`, or declare the queue without `exclusive`",
    )
}
