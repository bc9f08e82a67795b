use std::time::Duration;

/// What a broker shows about one queue at one moment. `None` means "cannot be known", never zero.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    /// Messages that a worker could take now.
    pub waiting: u64,
    /// Messages that a worker has taken and not yet finished.
    pub in_flight: Option<u64>,
    /// Messages that are not due yet.
    pub delayed: Option<u64>,
    /// Time until the earliest delayed message is due.
    pub next_due: Option<Duration>,
    /// Messages that ever arrived. Only differences count, and a fall is a reset.
    pub arrived: Option<u64>,
    /// Messages that were ever finished. Only differences count, and a fall is a reset.
    pub completed: Option<u64>,
    /// How far `in_flight`, `arrived` and `completed` may trail the truth. They move in steps this long.
    pub staleness: Duration,
    /// Where a message counts as waiting until a commit: for how long, on average, work has gone uncommitted.
    pub uncommitted_for: Option<Duration>,
    /// Whether the queue was written to since the last reading. It matters where there are no counters.
    pub written: Option<bool>,
    /// How long the oldest waiting message has waited.
    pub oldest_age: Option<Duration>,
    /// The most consumers that can be given work at once, such as a topic's partitions.
    pub max_consumers: Option<u32>,
    /// Consumers attached to the queue.
    pub consumers: Option<u32>,
    /// Why messages would be lost or skipped if no worker ran, when that is so.
    pub needs_consumer: Option<String>,
    /// Things that the operator should know. Each is one stable sentence, free of secrets.
    pub warnings: Vec<String>,
}
