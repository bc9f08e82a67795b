//! One source's reading, step by step. Every librdkafka query blocks, so this runs on a thread for that.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use rdkafka::{Offset, error::RDKafkaErrorCode as Code};
use regex::Regex;

use super::{
    client::Offsets,
    cluster::Cluster,
    commits::Commits,
    fault::CHECK_HEALTH,
    group::Members,
    hollows::Hollows,
    lag::{Lag, Partition, PartitionId},
    watch::Ends,
};
use crate::{Reading, probe::Fault};

/// How late a new partition, a new topic or a moved log start may be noticed.
const LAYOUT_LASTS: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) enum Selection {
    Names(BTreeSet<String>),
    Pattern(Regex),
}

/// What changes seldom.
struct Layout {
    ids: Vec<PartitionId>,
    missing_topics: Vec<String>,
    /// Only of partitions that the group is behind on: for the others it makes no difference.
    starts: Offsets,
    read_at: Instant,
}

pub(super) struct Reader {
    cluster: Arc<Cluster>,
    group: String,
    selection: Selection,
    lag: Lag,
    layout: Option<Layout>,
    members: Option<Members>,
    commits: Commits,
    ends: Ends,
    hollows: Hollows,
    was_behind: bool,
}

impl Reader {
    pub fn new(cluster: Arc<Cluster>, group: String, selection: Selection, lag: Lag) -> Self {
        Self {
            cluster,
            group,
            selection,
            lag,
            layout: None,
            members: None,
            commits: Commits::default(),
            ends: Ends::new(),
            hollows: Hollows::default(),
            was_behind: false,
        }
    }

    /// `woken` says that a record has come to a sleeping pool.
    pub fn read(&mut self, woken: bool, deadline: Instant) -> Result<(Reading, Ends), Fault> {
        // An empty group commits nothing, so a wake takes one request: for the ends.
        let hurried = woken && self.members.as_ref().is_some_and(|members| members.count == 0);
        // It is put back only on success, so any failure has it read again.
        let mut layout = match self.layout.take().filter(|layout| hurried || layout.read_at.elapsed() < LAYOUT_LASTS) {
            Some(layout) => layout,
            None => self.layout(deadline)?,
        };
        let mut partitions = self.partitions(&mut layout, hurried, deadline)?;
        self.hollows.mark(&mut partitions, &self.cluster.peeker, deadline);
        let mut reading = self.lag.reading(&partitions, self.members.as_ref(), Instant::now());
        reading.warnings.extend(layout.missing_topics.iter().map(|topic| does_not_exist(topic)));
        reading.warnings.extend(self.hollows.warning());
        self.was_behind = reading.waiting > 0;
        self.layout = Some(layout);
        Ok((reading, self.ends.clone()))
    }

    fn partitions(
        &mut self,
        layout: &mut Layout,
        hurried: bool,
        deadline: Instant,
    ) -> Result<BTreeMap<PartitionId, Partition>, Fault> {
        let (client, ids) = (self.cluster.client()?, &layout.ids);
        // Commits are read first and ends last, so a busy group never appears to be ahead of its log.
        let commits = match self.commits.last(ids).filter(|_| hurried) {
            Some(commits) => commits,
            None => {
                self.members = self.cluster.members(&self.group, deadline);
                // Where the cluster will not say, a group with nothing to do is taken to be empty.
                let has_members = self.members.as_ref().map_or(self.was_behind, |members| members.count > 0);
                self.commits.read(&self.cluster, &self.group, ids, has_members, deadline)?
            }
        };
        let ends = client.edges(ids, Offset::End, deadline)?;
        for (id, &before) in &self.ends {
            match ends.get(id) {
                // The topic was made anew.
                Some(&end) if end < before => _ = layout.starts.remove(id),
                // What has only just come cannot have been deleted yet.
                Some(_) if hurried && commits.get(id) == Some(&before) => _ = layout.starts.insert(id.clone(), before),
                _ => {}
            }
        }
        let needs_start = |id: &&PartitionId| commits.get(id).unwrap_or(&0) != &ends[*id];
        let unknown: Vec<_> =
            ids.iter().filter(needs_start).filter(|id| !layout.starts.contains_key(id)).cloned().collect();
        layout.starts.extend(client.edges(&unknown, Offset::Beginning, deadline)?);
        self.ends = ids.iter().map(|id| (id.clone(), ends[id])).collect();
        let partitions = self.ends.iter().map(|(id, &end)| {
            let start = layout.starts.get(id).map_or(end, |&start| start.min(end));
            (id.clone(), Partition { start, end, commit: commits.get(id).copied(), hollow_to: 0 })
        });
        let partitions = partitions.collect();
        if hurried {
            // Those starts were only good enough for this reading.
            layout.starts.clear();
        }
        Ok(partitions)
    }

    fn layout(&self, deadline: Instant) -> Result<Layout, Fault> {
        let topics = match &self.selection {
            Selection::Names(names) => self.cluster.named_topics(names, deadline)?,
            Selection::Pattern(pattern) => {
                let all = self.cluster.all_topics(deadline)?;
                let matching = all.iter().filter(|(name, _)| pattern.is_match(name) && !name.starts_with("__"));
                matching.map(|(name, numbers)| (name.clone(), numbers.clone())).collect()
            }
        };
        let (mut ids, mut missing_topics) = (Vec::new(), Vec::new());
        for (name, numbers) in topics {
            match numbers {
                Ok(numbers) => ids.extend(numbers.into_iter().map(|number| (name.clone(), number))),
                Err(Code::UnknownTopicOrPartition | Code::UnknownTopic) => missing_topics.push(name),
                Err(Code::TopicAuthorizationFailed) => {
                    return Err(Fault::new(format!("access to a topic was denied: {name:?}"), "Allow Describe on it"));
                }
                Err(code) => {
                    return Err(Fault::new(format!("the topic {name:?} is not available: {code}"), CHECK_HEALTH));
                }
            }
        }
        if ids.is_empty() {
            return Err(match (&self.selection, missing_topics.first()) {
                (Selection::Pattern(_), _) => Fault::new(
                    "no topic matches `topic_pattern`",
                    "It must match a whole name, of a topic on which Describe is allowed",
                ),
                (_, Some(topic)) => Fault::new(does_not_exist(topic), "Create it, or correct `topic`"),
                (_, None) => Fault::new("the topic has no partitions yet", CHECK_HEALTH),
            });
        }
        ids.sort();
        Ok(Layout { ids, missing_topics, starts: Offsets::new(), read_at: Instant::now() })
    }
}

fn does_not_exist(topic: &str) -> String {
    format!("the topic {topic:?} does not exist")
}
