//! The consumers of a stream's group, and which of them hold entries.

use redis::{
    RedisResult, cmd,
    streams::{StreamInfoConsumer, StreamInfoConsumersReply, StreamPendingCountReply},
};

use super::{entries::EntryId, session::Session, stream::Group};
use crate::{Activity, Consumer};

/// Redis keeps a dead consumer for ever and cannot page them, so a larger group would hold it up for too long.
const MOST_LISTED: usize = 4_000;
/// Of those with entries, and again of those without. The ones seen last are kept.
const MOST_REPORTED: usize = 1_000;
/// XPENDING lists from the oldest, so finding a consumer's newest entry means reading them all.
const MOST_PENDING_READ: usize = 4_000;

pub(super) async fn of(group: &Group, connection: &mut Session<'_>) -> RedisResult<Vec<Consumer>> {
    if group.info(connection).await?.is_none_or(|info| info.consumers > MOST_LISTED) {
        return Ok(Vec::new());
    }
    let StreamInfoConsumersReply { mut consumers } =
        cmd("XINFO").arg("CONSUMERS").arg(&group.stream).arg(&group.name).query_async(connection).await?;
    consumers.sort_by_key(|consumer| consumer.idle);
    let (mut holding, mut empty): (Vec<_>, Vec<_>) = consumers.into_iter().partition(|consumer| consumer.pending > 0);
    holding.truncate(MOST_REPORTED);
    empty.truncate(MOST_REPORTED);

    // Smallest first, so that one hoarder does not use up the reading for all.
    holding.sort_by_key(|consumer| consumer.pending);
    let mut newest = newest_entries(group, &holding, connection).await?.into_iter();
    let reported = holding.into_iter().chain(empty).map(|consumer| Consumer {
        address: None,
        activity: if consumer.pending > 0 { Activity::Holding } else { Activity::Empty },
        name: Some(consumer.name),
        takes: newest.next().flatten().map(EntryId::fingerprint),
    });
    Ok(reported.collect())
}

/// The newest pending entry of each of the first `holders`, as far as the limit reaches.
async fn newest_entries(
    group: &Group,
    holders: &[StreamInfoConsumer],
    connection: &mut Session<'_>,
) -> RedisResult<Vec<Option<EntryId>>> {
    let (mut batch, mut entries) = (redis::pipe(), 0);
    for holder in holders {
        entries += holder.pending;
        if entries > MOST_PENDING_READ {
            break;
        }
        batch.xpending_consumer_count(&group.stream, &group.name, "-", "+", holder.pending, &holder.name);
    }
    if batch.is_empty() {
        return Ok(Vec::new());
    }
    let replies: Vec<StreamPendingCountReply> = batch.query_async(connection).await?;
    Ok(replies.iter().map(|reply| EntryId::parse(&reply.ids.last()?.id).ok()).collect())
}
