//! The kinds of queue that Redis can hold.

use redis::{RedisResult, cmd};

use super::{frameworks, members, session::Session, sorted_set::SortedSet, stream::Group};
use crate::{Consumer, Reading};

pub(super) enum Queue {
    List(String),
    SortedSet(SortedSet),
    Stream(Group),
    Framework { name: String, reader: Box<frameworks::Reader> },
}

impl Queue {
    /// The keys whose change may mean new work. There is at least one, and a reading reads them all.
    pub fn keys(&self) -> Vec<String> {
        match self {
            Self::List(key) | Self::SortedSet(SortedSet { key, .. }) => vec![key.clone()],
            Self::Stream(group) => vec![group.stream.clone()],
            Self::Framework { reader, .. } => reader.keys(),
        }
    }

    pub fn framework_queue(&self) -> Option<&str> {
        if let Self::Framework { name, .. } = self { Some(name) } else { None }
    }

    /// Whether this one of [`Self::keys`] is this queue's alone. A framework's queues share some.
    pub fn owns(&self, key: &str) -> bool {
        self.framework_queue().is_none_or(|name| key.contains(name))
    }

    pub async fn read(&mut self, connection: &mut Session<'_>) -> RedisResult<Reading> {
        // Boxed, so that a list does not pay for the size of the others.
        match self {
            Self::List(key) => {
                Ok(Reading { waiting: cmd("LLEN").arg(&*key).query_async(connection).await?, ..Reading::default() })
            }
            Self::SortedSet(set) => Box::pin(set.read(connection)).await,
            Self::Stream(group) => Box::pin(group.read(connection)).await,
            Self::Framework { reader, .. } => Box::pin(reader.read(connection)).await,
        }
    }

    /// Those that the queue's own keys show.
    pub async fn consumers(&mut self, connection: &mut Session<'_>) -> RedisResult<Vec<Consumer>> {
        match self {
            Self::List(_) | Self::SortedSet(_) => Ok(Vec::new()),
            Self::Stream(group) => members::of(group, connection).await,
            Self::Framework { reader, .. } => reader.consumers(connection).await,
        }
    }

    /// The commands in which a worker waits for a job.
    pub fn waits(&self) -> &'static [&'static str] {
        match self {
            Self::List(_) => &["blpop", "brpop", "blmpop", "blmove", "brpoplpush"],
            Self::SortedSet(_) => &["bzpopmin", "bzmpop"],
            Self::Stream(_) => &["xreadgroup"],
            Self::Framework { .. } => &["blpop", "brpop", "blmpop", "blmove", "brpoplpush", "bzpopmin"],
        }
    }
}
