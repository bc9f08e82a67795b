//! What a consumer group has yet to read, and what it has read but not acknowledged.

use std::time::{Duration, Instant};

use redis::{
    RedisResult, cmd,
    streams::{StreamInfoGroup, StreamInfoGroupsReply, StreamPendingCountReply},
};

use super::{
    entries::{Entry, EntryId, StreamInfo},
    session::Session,
};
use crate::Reading;

/// The most entries in one XRANGE. Their bodies come along, so a page of large ones has fewer.
const PAGE: usize = 200;
const PAGE_BYTES: usize = 256 * 1024;
/// How many entries are counted to check a `lag` that looks right, and to replace one that does not.
const CHECK_LIMIT: u64 = 1_000;
const COUNT_LIMIT: u64 = 20_000;
const COUNT_TIME: Duration = Duration::from_secs(2);
/// An entry that is pending for this long is worth a warning.
const LONG_PENDING: Duration = Duration::from_secs(60);

/// A consumer group on a stream.
pub(super) struct Group {
    pub stream: String,
    pub name: String,
}

/// The entries that a group has not been given yet.
#[derive(Default)]
struct Backlog {
    count: u64,
    oldest: Option<EntryId>,
    is_guess: bool,
}

impl Group {
    pub async fn read(&self, connection: &mut Session<'_>) -> RedisResult<Reading> {
        let Some(group) = self.info(connection).await? else {
            // Whether the entries already there will be read is up to the worker that creates the group.
            let why = format!(
                "the group {:?} does not exist on the stream {:?} yet, and may skip what is added before a worker creates it",
                self.name, self.stream
            );
            let warning = format!(
                "there is no stream {:?} with a group {:?}; check `stream`, `group` and the database number, unless a worker has yet to create it",
                self.stream, self.name
            );
            return Ok(Reading { needs_consumer: Some(why), warnings: vec![warning], ..Reading::default() });
        };
        let stream: StreamInfo = cmd("XINFO").arg("STREAM").arg(&self.stream).query_async(connection).await?;
        let backlog = self.backlog(connection, &stream, &group).await?;
        let pending = group.pending as u64;

        let mut warnings = Vec::new();
        if backlog.is_guess {
            warnings.push(format!(
                "Redis gives no usable lag for the stream {:?} and its backlog is too long to count, so `waiting` may be too high",
                self.stream
            ));
        }
        if pending > 0 {
            warnings.extend(self.long_pending(connection).await?);
        }
        // `entries-read` is nil until the group first reads.
        let derived = stream.added.filter(|_| !backlog.is_guess).map(|added| added.saturating_sub(backlog.count));
        let delivered = group.entries_read.map(|read| read as u64).or(derived);
        Ok(Reading {
            waiting: backlog.count,
            in_flight: Some(pending),
            arrived: stream.added,
            completed: delivered.map(|delivered| delivered.saturating_sub(pending)),
            oldest_age: backlog.oldest.and_then(EntryId::age),
            warnings,
            ..Reading::default()
        })
    }

    pub async fn info(&self, connection: &mut Session<'_>) -> RedisResult<Option<StreamInfoGroup>> {
        match cmd("XINFO").arg("GROUPS").arg(&self.stream).query_async(connection).await {
            Ok(StreamInfoGroupsReply { groups }) => Ok(groups.into_iter().find(|group| group.name == self.name)),
            Err(error) if error.detail() == Some("no such key") => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Redis's own `lag` is nil or too high once entries were deleted or trimmed, so then they are counted.
    async fn backlog(
        &self,
        connection: &mut Session<'_>,
        stream: &StreamInfo,
        group: &StreamInfoGroup,
    ) -> RedisResult<Backlog> {
        let delivered = EntryId::parse(&group.last_delivered_id)?;
        if delivered >= stream.last {
            return Ok(Backlog::default());
        }
        let first = self.entries(connection, delivered, stream.last, 1).await?.pop();
        let oldest = first.as_ref().map(|entry| entry.id);
        let exactly = |count| Ok(Backlog { count, oldest, is_guess: false });
        if oldest.is_none() {
            return exactly(0);
        }
        if stream.first.is_some_and(|first| delivered < first) {
            return exactly(stream.length);
        }
        let lag =
            group.lag.map(|lag| lag as u64).filter(|&lag| lag <= stream.length && stream.last_deleted <= delivered);
        if let Some(lag) = lag.filter(|_| stream.added == Some(stream.length)) {
            return exactly(lag);
        }

        let limit = if lag.is_some() { CHECK_LIMIT } else { COUNT_LIMIT };
        let (started, mut counted, mut after) = (Instant::now(), 0, delivered);
        let mut largest = first.map_or(0, |entry| entry.bytes);
        while counted < limit && started.elapsed() < COUNT_TIME {
            let count = (PAGE_BYTES / largest.max(1)).clamp(1, PAGE);
            let page = self.entries(connection, after, stream.last, count).await?;
            largest = page.iter().map(|entry| entry.bytes).max().unwrap_or(largest);
            counted += page.len() as u64;
            match page.last() {
                Some(last) if last.id < stream.last => after = last.id,
                _ => return exactly(counted),
            }
        }
        let at_most = group.lag.map_or(stream.length, |lag| stream.length.min(lag as u64));
        Ok(Backlog { count: at_most.max(counted), oldest, is_guess: lag.is_none() })
    }

    /// Up to `count` entries after `after`, up to and including `last`.
    async fn entries(
        &self,
        connection: &mut Session<'_>,
        after: EntryId,
        last: EntryId,
        count: usize,
    ) -> RedisResult<Vec<Entry>> {
        let mut range = cmd("XRANGE");
        range.arg(&self.stream).arg(after.next().to_string()).arg(last.to_string()).arg("COUNT").arg(count);
        range.query_async(connection).await
    }

    /// Redis cannot tell a long job from a dead consumer, so this only warns.
    async fn long_pending(&self, connection: &mut Session<'_>) -> RedisResult<Option<String>> {
        let oldest: StreamPendingCountReply =
            cmd("XPENDING").arg(&self.stream).arg(&self.name).arg("-").arg("+").arg(1).query_async(connection).await?;
        let held = oldest.ids.first().filter(|entry| entry.last_delivered_ms as u128 > LONG_PENDING.as_millis());
        Ok(held.map(|entry| {
            format!(
                "the consumer {:?} has held an entry of {:?} for over {} s; if it is gone, another must claim its entries (XAUTOCLAIM)",
                entry.consumer,
                self.stream,
                LONG_PENDING.as_secs()
            )
        }))
    }
}
