//! The watch as it should be: a fetch that the broker holds until a record comes.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc, Weak,
        atomic::Ordering::Relaxed,
        mpsc::{Receiver, Sender},
    },
    time::Duration,
};

use rdkafka::{
    Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer, base_consumer::PartitionQueue},
    error::KafkaError,
};

use super::{Bell, Order};
use crate::kafka::{
    client::{Connector, Context, list, serve_events},
    lag::PartitionId,
};

/// A pool that has just gone to sleep joins the next fetch, so this is also how long it may go unwatched.
const LONG_POLL: Duration = Duration::from_millis(500);
/// A broker that holds fetches gets 4 between two counts, and a few more for each change. Far more is a busy loop.
const COUNT_EVERY_MS: &str = "2000";
const SPARE_FETCHES: u64 = 50;
const FETCHES_PER_ORDER: u64 = 3;

/// Watches until it is told to stop. If a broker answers fetches at once, it gives up and returns its bells.
pub(super) fn run(
    connector: &Connector,
    group: &str,
    orders: Sender<Order>,
    inbox: &Receiver<Order>,
) -> Option<Vec<Weak<Bell>>> {
    let mut connector = connector.fetching(LONG_POLL);
    connector.config.set("statistics.interval.ms", COUNT_EVERY_MS);
    let (mut consumer, events) = (connector.consumer(group).ok()?, orders.clone());
    consumer.set_nonempty_callback(move || _ = events.send(Order::ServeEvents));
    serve_events(&consumer);
    Fetches { posts: HashMap::new(), consumer: Arc::new(consumer), orders }.run(inbox)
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
    fn run(mut self, inbox: &Receiver<Order>) -> Option<Vec<Weak<Bell>>> {
        let (mut fetches_before, mut allowed) = (0, SPARE_FETCHES);
        for order in inbox {
            allowed += FETCHES_PER_ORDER;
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
                Order::Stop => break,
            }
            let fetches = self.consumer.context().most_fetches();
            if fetches > fetches_before + allowed {
                let mut bells: Vec<_> = self.posts.into_values().flat_map(|post| post.bells).collect();
                bells.sort_by_key(Weak::as_ptr);
                bells.dedup_by(|a, b| a.ptr_eq(b));
                return Some(bells);
            }
            if fetches != fetches_before {
                (fetches_before, allowed) = (fetches, SPARE_FETCHES);
            }
        }
        None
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
