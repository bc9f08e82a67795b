//! Whether what follows a commit will ever be delivered. Offsets alone count transaction markers and aborted records
//! too, and a group that has only those left never commits again, so a fetch outside the group looks.

use std::{
    collections::{BTreeMap, HashMap},
    time::{Duration, Instant},
};

use super::{
    lag::{Partition, PartitionId},
    peek::{Found, Peeker},
};

/// A lag this small is looked at as soon as it rests; any other once its commit is overdue.
const SMALL_LAG: u64 = 100;
const RESTED: Duration = Duration::from_secs(1);
const OVERDUE: Duration = Duration::from_secs(10);
/// One reading looks at partitions, smallest lag first, until their lags add up to this. It bounds what is fetched.
const MOST_LAG: u64 = 10_000;
const TIME_LIMIT: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_secs(30);

const DENIED: &str = "Read on the topic is denied, so transaction markers and aborted records count as waiting";

/// What one source has learned by looking.
#[derive(Default)]
pub(super) struct Hollows {
    heads: HashMap<PartitionId, Head>,
    denied: bool,
}

/// What follows a group's place in a partition.
struct Head {
    next: u64,
    end: u64,
    found: Option<Found>,
    /// Since when `next` has stood still with something after it, and since when `end` has too.
    behind_since: Instant,
    rested_since: Instant,
    not_before: Instant,
}

impl Head {
    /// A partition that is new to us is looked at at once: `check` has only one reading.
    fn new(partition: Partition, now: Instant) -> Self {
        let long_ago = now.checked_sub(OVERDUE).unwrap_or(now);
        let (next, end) = (partition.next(), partition.end);
        Self { next, end, found: None, behind_since: long_ago, rested_since: long_ago, not_before: now }
    }

    fn follow(&mut self, partition: Partition, now: Instant) {
        let (next, end) = (partition.next(), partition.end);
        if next != self.next || self.hollow_to() >= self.end {
            self.behind_since = now;
        }
        if (next, end) != (self.next, self.end) {
            self.rested_since = now;
        }
        // The group was rewound, the topic was made anew, or the group has passed what was found.
        if next < self.next || end < self.end || next > self.hollow_to() {
            self.found = None;
        }
        (self.next, self.end) = (next, end);
    }

    fn hollow_to(&self) -> u64 {
        self.found.map_or(self.next, |(Found::Record(offset) | Found::NothingBefore(offset))| offset)
    }

    /// A record that has just come is not looked at, so that nothing delays a wake.
    fn is_due(&self, now: Instant) -> bool {
        let lag = self.end.saturating_sub(self.hollow_to());
        let has_settled = (lag <= SMALL_LAG && now - self.rested_since >= RESTED) || now - self.behind_since >= OVERDUE;
        lag > 0 && has_settled && now >= self.not_before && !matches!(self.found, Some(Found::Record(_)))
    }
}

impl Hollows {
    /// Sets each partition's `hollow_to`. What cannot be looked at goes on counting as waiting.
    pub fn mark(&mut self, partitions: &mut BTreeMap<PartitionId, Partition>, peeker: &Peeker, deadline: Instant) {
        let now = Instant::now();
        self.heads.retain(|id, _| partitions.contains_key(id));
        for (id, &partition) in &*partitions {
            self.heads.entry(id.clone()).or_insert_with(|| Head::new(partition, now)).follow(partition, now);
        }
        let due = self.due(now);
        if due.is_empty() {
            peeker.close_if_idle();
        } else {
            let (found, denied) = peeker.look(&due, deadline.min(now + TIME_LIMIT));
            self.denied = denied;
            for (id, _) in &due {
                let head = self.heads.get_mut(id).expect("a partition that was due");
                head.found = found.get(id).copied().or(head.found);
                head.not_before = now + if found.contains_key(id) { RESTED } else { RETRY_AFTER };
            }
        }
        for (id, partition) in partitions {
            partition.hollow_to = self.heads[id].hollow_to();
        }
    }

    pub fn warning(&self) -> Option<String> {
        self.denied.then(|| DENIED.to_owned())
    }

    /// The partitions to look at, by topic, and from where.
    fn due(&self, now: Instant) -> Vec<(PartitionId, u64)> {
        let mut heads: Vec<_> = self.heads.iter().filter(|(_, head)| head.is_due(now)).collect();
        heads.sort_by_key(|(_, head)| head.end - head.hollow_to());
        let (mut due, mut lag) = (Vec::new(), 0);
        for (id, head) in heads {
            lag += head.end - head.hollow_to();
            if lag > MOST_LAG && !due.is_empty() {
                break;
            }
            due.push((id.clone(), head.hollow_to()));
        }
        due.sort();
        due
    }
}
