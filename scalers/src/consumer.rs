use std::net::SocketAddr;

/// One of the broker's clients that works on the queue. A worker may be several.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Consumer {
    /// Where it connects from, as the broker sees it.
    pub address: Option<SocketAddr>,
    /// What it calls itself, which often holds its host name.
    pub name: Option<String>,
    /// What the broker can tell of its work.
    pub activity: Activity,
    /// Any value that changes when it takes a job, and not when it finishes one.
    pub takes: Option<u64>,
}

/// What a consumer is doing. One of which nothing is known is not reported at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// It is blocked, waiting for one job.
    Waiting,
    /// It holds no job that the broker knows of.
    Empty,
    /// It holds a job.
    Holding,
}
