//! Waking on a record: one client for a cluster keeps a fetch waiting at the end of every sleeping pool's partitions.

mod fetches;
mod polls;

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::{Sender, channel},
    },
};

use tokio::sync::watch;

use super::{client::Connector, lag::PartitionId};

/// The end of each partition.
pub(super) type Ends = BTreeMap<PartitionId, u64>;

/// One sleeping source's watch. It rings once: for a record, or because the watch has failed.
pub(super) struct Bell {
    pub ends: Ends,
    rung: watch::Sender<bool>,
    /// Every partition has answered.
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
        let (connector, group, sender) = (connector.clone(), group.to_owned(), orders.clone());
        _ = std::thread::Builder::new().name("kafka-watch".into()).spawn(move || {
            let bells = fetches::run(&connector, &group, sender, &inbox)?;
            tracing::debug!("a Kafka broker does not let fetches wait, so end offsets are polled instead");
            polls::run(&connector.client(&group).ok()?, bells, &inbox)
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
