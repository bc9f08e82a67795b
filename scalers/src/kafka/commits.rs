//! A group's commits. librdkafka reads them only through a client made for that group, which has its own threads and
//! connections. So on a crowded cluster a group that is not at work gives its client up, and is looked in on seldom.

use std::{
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    client::{Client, Offsets},
    cluster::Cluster,
    lag::PartitionId,
};
use crate::probe::Fault;

/// A group whose commits have moved is at work for this long, even if it shows no members.
const AT_WORK_FOR: Duration = Duration::from_secs(60);
/// Only an operator or expiry changes the commits of an empty group. They are read again after the longer of these.
const RECHECK_AFTER: Duration = Duration::from_secs(30);
const RECHECK_AFTER_PER_POOL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Commits {
    client: Option<Client>,
    last: Option<Known>,
    moved_at: Option<Instant>,
}

struct Known {
    ids: Vec<PartitionId>,
    offsets: Offsets,
    good_until: Instant,
}

impl Commits {
    /// The last answer, if it was about these partitions.
    pub fn last(&self, ids: &[PartitionId]) -> Option<Offsets> {
        self.last.as_ref().filter(|known| known.ids == ids).map(|known| known.offsets.clone())
    }

    pub fn read(
        &mut self,
        cluster: &Arc<Cluster>,
        group: &str,
        ids: &[PartitionId],
        has_members: bool,
        deadline: Instant,
    ) -> Result<Offsets, Fault> {
        let now = Instant::now();
        let is_idle = |moved_at: Option<Instant>| {
            cluster.is_crowded() && !has_members && moved_at.is_none_or(|at| now - at > AT_WORK_FOR)
        };
        // While it has a client, the group was at work at the last reading and may have committed since.
        let is_current = self.client.is_none() && self.last.as_ref().is_some_and(|known| now < known.good_until);
        if is_current
            && group != cluster.group
            && is_idle(self.moved_at)
            && let Some(offsets) = self.last(ids)
        {
            return Ok(offsets);
        }
        let offsets = match &self.client {
            _ if group == cluster.group => cluster.client()?.commits(ids, deadline),
            Some(client) => client.commits(ids, deadline),
            None => self.client.insert(cluster.connector.client(group)?).commits(ids, deadline),
        };
        if offsets.as_ref().is_ok_and(|offsets| self.last.as_ref().is_some_and(|known| known.offsets != *offsets)) {
            self.moved_at = Some(now);
        }
        if let Some(client) = self.client.take_if(|_| is_idle(self.moved_at)) {
            // Within this reading's turn, so that clients are not opened faster than they close.
            client.close();
        }
        let offsets = offsets.inspect_err(|_| self.last = None)?;
        // Pools start together, and must not all come back together.
        let spread = 1.0 + (RandomState::new().hash_one(group) % 1000) as f64 / 1000.0;
        let period = RECHECK_AFTER.max(RECHECK_AFTER_PER_POOL * cluster.pools() as u32).mul_f64(spread);
        self.last = Some(Known { ids: ids.to_vec(), offsets: offsets.clone(), good_until: now + period });
        Ok(offsets)
    }
}
