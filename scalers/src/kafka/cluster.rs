//! What the pools that reach one cluster with the same settings share: its clients, and answers that serve them all.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, Mutex, OnceLock},
    time::{Duration, Instant},
};

use rdkafka::{
    ClientConfig,
    consumer::Consumer,
    error::{KafkaError, RDKafkaErrorCode as Code},
};
use tokio::sync::Semaphore;

use super::{
    client::{Client, Connector, left},
    group::Members,
    login::{Login, Tokens},
    peek::Peeker,
    watch::Watcher,
};
use crate::{Secret, commons::Commons, lock, probe::Fault};

/// With more pools than this, groups are described all at once, and idle ones give up their client.
const CROWD: usize = 32;
/// How long an answer about all topics or all groups serves.
const SHARED_FOR: Duration = Duration::from_secs(1);
/// Describing a group asks every broker, so one that is down makes it wait. The lag does without it.
const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(1);
const DESCRIBE_PAUSE: Duration = Duration::from_secs(15);

/// The partition numbers of each topic, or why they are not given.
pub(super) type Topics = BTreeMap<String, Result<Vec<i32>, Code>>;

type Groups = HashMap<String, Option<Members>>;

/// The brokers, the user's properties and the source of tokens. Not librdkafka's config, which hides passwords.
pub(super) type Settings = (String, BTreeMap<String, Secret>, Option<Login>);

static CLUSTERS: Commons<Settings, Cluster> = Commons::new();

pub(super) struct Cluster {
    pub connector: Connector,
    /// The group of the shared clients. librdkafka ties a client to one, and the first pool's is one that we may see.
    pub group: String,
    /// Each reading blocks a thread, so only so many run at once.
    pub turns: Arc<Semaphore>,
    pub peeker: Peeker,
    /// Kept through failures, since librdkafka reconnects by itself.
    client: Mutex<Option<Arc<Client>>>,
    watcher: OnceLock<Watcher>,
    all_topics: Mutex<Option<(Instant, Arc<Topics>)>>,
    all_groups: Mutex<Option<(Instant, Groups)>>,
    describe_after: Mutex<Instant>,
}

impl Cluster {
    /// The cluster that other pools with these settings have, or a new one. Nothing is contacted.
    pub fn shared(settings: Settings, config: ClientConfig, group: &str, reads_aborted: bool) -> Arc<Self> {
        CLUSTERS.get(settings, |(_, _, login)| {
            let connector = Connector { config, tokens: login.clone().map(Tokens::new).map(Arc::new) };
            Self {
                peeker: Peeker::new(&connector, group, reads_aborted),
                connector,
                group: group.to_owned(),
                turns: Arc::new(Semaphore::new(CROWD)),
                client: Mutex::default(),
                watcher: OnceLock::new(),
                all_topics: Mutex::default(),
                all_groups: Mutex::default(),
                describe_after: Mutex::new(Instant::now()),
            }
        })
    }

    /// Each source holds its cluster twice: once on either side of its blocking thread.
    pub fn pools(self: &Arc<Self>) -> usize {
        Arc::strong_count(self) / 2
    }

    pub fn is_crowded(self: &Arc<Self>) -> bool {
        self.pools() > CROWD
    }

    pub fn client(&self) -> Result<Arc<Client>, Fault> {
        let mut slot = lock(&self.client);
        match &*slot {
            Some(client) => Ok(client.clone()),
            None => Ok(slot.insert(Arc::new(self.connector.client(&self.group)?)).clone()),
        }
    }

    pub fn watcher(&self) -> &Watcher {
        self.watcher.get_or_init(|| Watcher::start(&self.connector, &self.group))
    }

    pub fn named_topics(&self, names: &BTreeSet<String>, deadline: Instant) -> Result<Topics, Fault> {
        let mut topics = Topics::new();
        for name in names {
            topics.extend(self.metadata(Some(name), deadline)?);
        }
        Ok(topics)
    }

    pub fn all_topics(&self, deadline: Instant) -> Result<Arc<Topics>, Fault> {
        if let Some((_, topics)) = lock(&self.all_topics).as_ref().filter(|(at, _)| at.elapsed() < SHARED_FOR) {
            return Ok(topics.clone());
        }
        let topics = Arc::new(self.metadata(None, deadline)?);
        *lock(&self.all_topics) = Some((Instant::now(), topics.clone()));
        Ok(topics)
    }

    fn metadata(&self, topic: Option<&str>, deadline: Instant) -> Result<Topics, Fault> {
        let metadata = self.client()?.ask(|consumer| consumer.fetch_metadata(topic, left(deadline)))?;
        let topics = metadata.topics().iter().map(|topic| {
            let numbers = topic.partitions().iter().map(|partition| partition.id()).collect();
            (topic.name().to_owned(), topic.error().map_or(Ok(numbers), |error| Err(error.into())))
        });
        Ok(topics.collect())
    }

    /// `None` where the cluster will not say.
    pub fn members(self: &Arc<Self>, group: &str, deadline: Instant) -> Option<Members> {
        let find = |groups: &Groups| groups.get(group).cloned().unwrap_or(Some(Members::default()));
        if !self.is_crowded() {
            return find(&self.describe(Some(group), deadline)?);
        }
        // librdkafka lists every group to describe one, so asking for each would cost their number squared.
        let mut all = lock(&self.all_groups);
        if all.as_ref().is_none_or(|(at, _)| at.elapsed() >= SHARED_FOR) {
            *all = self.describe(None, deadline).map(|groups| (Instant::now(), groups));
        }
        find(&all.as_ref()?.1)
    }

    fn describe(&self, group: Option<&str>, deadline: Instant) -> Option<Groups> {
        if Instant::now() < *lock(&self.describe_after) {
            return None;
        }
        let list = self.client().ok()?.fetch_group_list(group, left(deadline).min(DESCRIBE_TIMEOUT));
        let pause = |_: &KafkaError| *lock(&self.describe_after) = Instant::now() + DESCRIBE_PAUSE;
        let list = list.inspect_err(pause).ok()?;
        Some(list.groups().iter().map(|info| (info.name().to_owned(), Members::of(info))).collect())
    }
}
