//! Waking on a record: one client for a cluster keeps a fetch waiting at the end of every sleeping pool's partitions.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::{Receiver, Sender, channel},
    },
    time::Duration,
};

use rdkafka::{
    Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer, base_consumer::PartitionQueue},
    error::KafkaError,
};
use tokio::sync::watch;

use super::{
    client::{Connector, Context, list, serve_events},
    lag::PartitionId,
};

/// A pool that has just gone to sleep joins the next fetch, so this is also how long it may go unwatched.
const LONG_POLL: Duration = Duration::from_millis(500);

/// The end of each partition.
pub(super) type Ends = BTreeMap<PartitionId, u64>;

/// One sleeping source's watch. It rings once: for a record, or because the watch has failed.
pub(super) struct Bell {
    pub ends: Ends,
    rung: watch::Sender<bool>,
    /// Every partition has answered a fetch.
    confirmed: AtomicBool,
    orders: Sender<Order>,
}

impl Bell {
    pub async fn rings(&self) {
        _ = self.rung.subscribe().wait_for(|rung| *rung).await;
    }

    pub fn has_rung(&self) -> bool {
        *self.rung.borrow()
    }

    pub fn is_reliable(&self) -> bool {
        self.confirmed.load(Relaxed) && !self.has_rung()
    }

    fn ring(&self) {
        self.rung.send_replace(true);
    }
}

impl Drop for Bell {
    fn drop(&mut self) {
        _ = self.orders.send(Order::Release(self.ends.keys().cloned().collect()));
    }
}

enum Order {
    Watch(Weak<Bell>),
    Release(Vec<PartitionId>),
    /// A partition's queue has something in it.
    Inspect(PartitionId),
    ServeEvents,
    Stop,
}

pub(super) struct Watcher(Sender<Order>);

impl Watcher {
    /// If the thread or its client cannot start, no bell rings or is reliable, and pools are polled as usual.
    pub fn start(connector: &Connector, group: &str) -> Self {
        let (orders, inbox) = channel();
        let (connector, group, sender) = (connector.fetching(LONG_POLL), group.to_owned(), orders.clone());
        _ = std::thread::Builder::new().name("kafka-watch".into()).spawn(move || {
            let Ok(mut consumer) = connector.consumer(&group) else { return };
            let events = sender.clone();
            consumer.set_nonempty_callback(move || _ = events.send(Order::ServeEvents));
            serve_events(&consumer);
            Fetches { posts: HashMap::new(), consumer: Arc::new(consumer), orders: sender }.run(&inbox);
        });
        Self(orders)
    }

    pub fn bell(&self, ends: Ends) -> Arc<Bell> {
        let (rung, confirmed) = (watch::Sender::new(false), AtomicBool::new(false));
        let bell = Arc::new(Bell { ends, rung, confirmed, orders: self.0.clone() });
        _ = self.0.send(Order::Watch(Arc::downgrade(&bell)));
        bell
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        _ = self.0.send(Order::Stop);
    }
}

/// A partition being fetched. Its queue is its own, so fetching pauses at the first batch, and errors have a name.
struct Post {
    queue: PartitionQueue<Context>,
    end: u64,
    has_answered: bool,
    /// Several groups may sleep on one topic.
    bells: Vec<Weak<Bell>>,
}

struct Fetches {
    posts: HashMap<PartitionId, Post>,
    consumer: Arc<BaseConsumer<Context>>,
    orders: Sender<Order>,
}

impl Fetches {
    fn run(mut self, inbox: &Receiver<Order>) {
        for order in inbox {
            match order {
                Order::Watch(bell) => bell.upgrade().iter().for_each(|bell| self.watch(bell)),
                Order::Release(mut ids) => {
                    ids.retain(|id| self.posts.get_mut(id).is_some_and(Post::is_deserted));
                    self.end(&ids);
                }
                Order::Inspect(id) => self.inspect(&id),
                Order::ServeEvents if serve_events(&self.consumer) => {
                    self.end(&Vec::from_iter(self.posts.keys().cloned()));
                }
                Order::ServeEvents => {}
                Order::Stop => return,
            }
        }
    }

    fn watch(&mut self, bell: &Arc<Bell>) {
        let differs = |(id, end): &(&PartitionId, &u64)| self.posts.get(id).is_some_and(|post| post.end != **end);
        let outdated: Vec<_> = bell.ends.iter().filter(differs).map(|(id, _)| id.clone()).collect();
        self.end(&outdated);
        let mut added = HashSet::new();
        for (id, &end) in &bell.ends {
            if !self.posts.contains_key(id) {
                let Some(mut queue) = self.consumer.split_partition_queue(&id.0, id.1) else { continue };
                let (orders, stirred) = (self.orders.clone(), id.clone());
                queue.set_nonempty_callback(move || _ = orders.send(Order::Inspect(stirred.clone())));
                // The callback comes only when the queue was empty, and an earlier fetch may have left something.
                while queue.poll(Duration::ZERO).is_some() {}
                self.posts.insert(id.clone(), Post { queue, end, has_answered: false, bells: Vec::new() });
                added.insert(id);
            }
            self.posts.get_mut(id).expect("just added").bells.push(Arc::downgrade(bell));
        }
        let from = list(added.iter().map(|&id| (id, Offset::Offset(bell.ends[id].cast_signed()))));
        if from.and_then(|from| self.consumer.incremental_assign(&from)).is_err() {
            self.posts.retain(|id, _| !added.contains(id));
            bell.ring();
        }
        self.confirm(bell);
    }

    fn inspect(&mut self, id: &PartitionId) {
        let Some(post) = self.posts.get_mut(id) else { return };
        let mut has_news = false;
        while let Some(event) = post.queue.poll(Duration::ZERO).map(|event| event.map(drop)) {
            // A second end means that a marker has come. An error may be a batch that cannot be unpacked.
            has_news = post.has_answered || !matches!(event, Err(KafkaError::PartitionEOF(_)));
            if has_news {
                break;
            }
            post.has_answered = true;
        }
        if has_news {
            return self.end(std::slice::from_ref(id));
        }
        self.posts[id].bells.iter().filter_map(Weak::upgrade).for_each(|bell| self.confirm(&bell));
    }

    fn confirm(&self, bell: &Bell) {
        // Answers come in order, so looking from the far end finds a missing one soonest.
        let all_answered = bell.ends.keys().rev().all(|id| self.posts.get(id).is_some_and(|post| post.has_answered));
        bell.confirmed.store(all_answered, Relaxed);
    }

    /// Stops fetching these partitions, and rings for whoever relied on them.
    fn end(&mut self, ids: &[PartitionId]) {
        let mut stopped = TopicPartitionList::new();
        for (id, post) in ids.iter().filter_map(|id| self.posts.remove_entry(id)) {
            post.bells.iter().filter_map(Weak::upgrade).for_each(|bell| bell.ring());
            stopped.add_partition(&id.0, id.1);
        }
        if stopped.count() > 0 {
            _ = self.consumer.incremental_unassign(&stopped);
        }
    }
}

impl Post {
    fn is_deserted(&mut self) -> bool {
        self.bells.retain(|bell| bell.strong_count() > 0);
        self.bells.is_empty()
    }
}
