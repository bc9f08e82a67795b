//! A stream and its entries, as Redis describes them.

use std::{
    collections::HashMap,
    fmt,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use redis::{FromRedisValue, ParsingError, Value};

/// The reply to XINFO STREAM.
pub(super) struct StreamInfo {
    pub length: u64,
    pub first: Option<EntryId>,
    pub last: EntryId,
    /// Since Redis 7.
    pub added: Option<u64>,
    pub last_deleted: EntryId,
}

impl FromRedisValue for StreamInfo {
    fn from_redis_value(value: Value) -> Result<Self, ParsingError> {
        fn field<T: FromRedisValue>(fields: &mut HashMap<String, Value>, name: &str) -> Result<T, ParsingError> {
            T::from_redis_value(fields.remove(name).unwrap_or(Value::Nil))
        }
        let fields = &mut HashMap::from_redis_value(value)?;
        Ok(Self {
            length: field(fields, "length")?,
            first: field::<Option<Entry>>(fields, "first-entry")?.map(|entry| entry.id),
            last: field(fields, "last-generated-id")?,
            added: field(fields, "entries-added")?,
            last_deleted: field::<Option<_>>(fields, "max-deleted-entry-id")?.unwrap_or_default(),
        })
    }
}

/// An entry, and the size of its body.
pub(super) struct Entry {
    pub id: EntryId,
    pub bytes: usize,
}

impl FromRedisValue for Entry {
    fn from_redis_value(value: Value) -> Result<Self, ParsingError> {
        let (id, body) = <(EntryId, Value)>::from_redis_value(value)?;
        let size = |part: &Value| if let Value::BulkString(bytes) = part { bytes.len() } else { 0 };
        Ok(Self { id, bytes: body.as_sequence().unwrap_or_default().iter().map(size).sum() })
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct EntryId {
    millis: u64,
    sequence: u64,
}

impl EntryId {
    pub fn parse(text: &str) -> Result<Self, ParsingError> {
        let parts = text.split_once('-');
        let id = parts.and_then(|(millis, sequence)| Some((millis.parse().ok()?, sequence.parse().ok()?)));
        id.map(|(millis, sequence)| Self { millis, sequence }).ok_or_else(|| "not a stream entry id".into())
    }

    /// A number that differs between ids, short of a million entries in one millisecond.
    pub fn fingerprint(self) -> u64 {
        self.millis.rotate_left(20) ^ self.sequence
    }

    pub fn next(self) -> Self {
        match self.sequence.checked_add(1) {
            Some(sequence) => Self { sequence, ..self },
            None => Self { millis: self.millis.saturating_add(1), sequence: 0 },
        }
    }

    /// `None` where the producer chose ids that are not times.
    pub fn age(self) -> Option<Duration> {
        const BEFORE_STREAMS_EXISTED: Duration = Duration::from_secs(1_500_000_000);
        const CLOCK_SKEW: Duration = Duration::from_secs(60);
        let now = SystemTime::now().duration_since(UNIX_EPOCH).ok()?;
        let added = Duration::from_millis(self.millis);
        (BEFORE_STREAMS_EXISTED..now + CLOCK_SKEW).contains(&added).then(|| now.saturating_sub(added))
    }
}

impl fmt::Display for EntryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.millis, self.sequence)
    }
}

impl FromRedisValue for EntryId {
    fn from_redis_value(value: Value) -> Result<Self, ParsingError> {
        Self::parse(&String::from_redis_value(value)?)
    }
}
