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
    /// Arrivals each second by the broker's own statistics, which may be minutes old.
    pub reported_rate: Option<f64>,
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
    /// Each partition, where the queue has them. Their `waiting` adds up to the whole.
    pub partitions: Vec<Partition>,
    /// Partitions are being handed out anew, so consumers may stand still for now.
    pub rebalancing: bool,
    /// Messages are in groups that each go to one consumer at a time, and the number of groups cannot be seen.
    pub grouped: bool,
    /// Consumers attached to the queue.
    pub consumers: Option<u32>,
    /// Why messages would be lost or skipped if no worker ran, when that is so.
    pub needs_consumer: Option<String>,
    /// Things that the operator should know. Each is one stable sentence, free of secrets.
    pub warnings: Vec<String>,
}

/// A part of a queue that one consumer reads at a time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Partition {
    /// Its share of [`Reading::waiting`].
    pub waiting: u64,
    /// Messages came to it within about the last minute.
    pub receiving: bool,
    /// A consumer has held it, with messages waiting, for far longer than its commits take, and made no progress.
    pub stuck: bool,
    /// Which consumer holds it: any number that differs between consumers.
    pub holder: Option<u32>,
}
