//! A lone Redis, a cluster or a Sentinel's master, shared by every source that reads it.

use std::{
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use futures::{StreamExt, stream::FuturesUnordered};
use redis::cmd;
use tokio::time::sleep;

use super::{
    cluster::Cluster,
    endpoint::{Endpoint, Host, Sentinel},
    node::{Node, Nodes},
    survey::Surveys,
    watch::Watchers,
};
use crate::{commons::Commons, lock, probe::Fault};

/// How long one host has to answer before the next is asked as well.
const HEAD_START: Duration = Duration::from_millis(250);
/// A master that was replaced may go on answering, with a queue that nobody writes to.
const ASK_SENTINEL_EVERY: Duration = Duration::from_secs(1);

static SERVERS: Commons<Endpoint, Server> = Commons::new();

pub(super) struct Server {
    pub endpoint: Endpoint,
    pub watchers: Arc<Watchers>,
    pub nodes: Nodes,
    pub cluster: Cluster,
    pub surveys: Surveys,
    sentinels: Option<Nodes>,
    entry: Mutex<Weak<Node>>,
}

impl Server {
    /// The one for this endpoint. Its connections close when the last source drops it.
    pub fn shared(endpoint: &Endpoint) -> Arc<Self> {
        let mut is_new = false;
        let server = SERVERS.get(endpoint.clone(), |endpoint| {
            is_new = true;
            Self::new(endpoint)
        });
        if is_new && server.sentinels.is_some() {
            tokio::spawn(follow_failovers(Arc::downgrade(&server)));
        }
        server
    }

    fn new(endpoint: &Endpoint) -> Self {
        let watchers = Arc::<Watchers>::default();
        Self {
            endpoint: endpoint.clone(),
            nodes: Nodes::new(endpoint.login.clone(), Some(watchers.clone())),
            watchers,
            cluster: Cluster::default(),
            surveys: Surveys::default(),
            sentinels: endpoint.sentinel.as_ref().map(|sentinel| Nodes::new(sentinel.login.clone(), None)),
            entry: Mutex::default(),
        }
    }

    /// The node to ask first: the only one, the master, or any one of a cluster.
    pub async fn entry(&self) -> Result<Arc<Node>, Fault> {
        if let Some(node) = self.open_entry() {
            return Ok(node);
        }
        // Boxed, or each of a thousand sleeping pools would carry room for it.
        let node = Box::pin(self.find_entry()).await?;
        *lock(&self.entry) = Arc::downgrade(&node);
        Ok(node)
    }

    fn open_entry(&self) -> Option<Arc<Node>> {
        lock(&self.entry).upgrade().filter(|node| node.is_open())
    }

    async fn find_entry(&self) -> Result<Arc<Node>, Fault> {
        let Some(master) = self.master().await? else {
            let hosts = [self.given_hosts(), self.cluster.members()].concat();
            let node = first_to_answer(hosts, |host| self.direct_entry(host)).await?;
            self.cluster.meet(&node).await;
            return Ok(node);
        };
        let node = self.nodes.get(&master).await.map_err(|fault| fault.of(format!("its master {master}")))?;
        if node.says("role", "replica") {
            let fault = Fault::new(format!("its master {master} is a replica"), "Wait for the failover to end");
            node.close(fault.clone());
            return Err(fault);
        }
        Ok(node)
    }

    async fn direct_entry(&self, host: Host) -> Result<Arc<Node>, Fault> {
        let node = self.nodes.get(&host).await?;
        if node.says("mode", "sentinel") {
            return Err(Fault::new("it is a Sentinel", "Give the master's name in `sentinel_master`"));
        }
        // Another lone server would show another queue.
        if host != self.endpoint.host && !node.is_cluster() {
            return Err(Fault::new(format!("{host} is not part of a cluster"), "Remove it from `other_hosts`"));
        }
        Ok(node)
    }

    fn given_hosts(&self) -> Vec<Host> {
        [&self.endpoint.host].into_iter().chain(&self.endpoint.other_hosts).cloned().collect()
    }

    /// Where the Sentinels, if there are any, say that the master is.
    async fn master(&self) -> Result<Option<Host>, Fault> {
        let Some((nodes, sentinel)) = self.sentinels.as_ref().zip(self.endpoint.sentinel.as_ref()) else {
            return Ok(None);
        };
        let master = first_to_answer(self.given_hosts(), |host| ask_sentinel(nodes, sentinel, host)).await;
        master.map(Some).map_err(Fault::at_sentinel)
    }
}

async fn ask_sentinel(nodes: &Nodes, sentinel: &Sentinel, host: Host) -> Result<Host, Fault> {
    let node = nodes.get(&host).await?;
    if node.says("mode", "standalone") || node.is_cluster() {
        return Err(Fault::new("it is not a Sentinel", "Give a Sentinel's address, or remove `sentinel_master`"));
    }
    let master: Option<_> = node.query(cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(&sentinel.master)).await?;
    let unknown = || Fault::new(format!("it knows no master {:?}", sentinel.master), "Check `sentinel_master`");
    master.map(|(name, port)| Host { name, port }).ok_or_else(unknown)
}

async fn follow_failovers(server: Weak<Server>) {
    loop {
        sleep(ASK_SENTINEL_EVERY).await;
        let Some(server) = server.upgrade() else { return };
        // While no Sentinel answers, the last master is the best guess.
        if let Some(entry) = server.open_entry()
            && let Ok(Some(master)) = server.master().await
            && master != entry.host
        {
            entry.close(Fault::closed());
        }
    }
}

/// The first success, or the first host's fault, so that an error's text does not depend on timing.
async fn first_to_answer<T, F>(hosts: Vec<Host>, ask: impl Fn(Host) -> F) -> Result<T, Fault>
where
    F: Future<Output = Result<T, Fault>>,
{
    let mut attempts = FuturesUnordered::new();
    for (place, host) in (0_u32..).zip(hosts) {
        let answer = ask(host);
        attempts.push(async move {
            if place > 0 {
                sleep(HEAD_START * place.min(4)).await;
            }
            (place, answer.await)
        });
    }
    let mut first_fault = Fault::closed();
    while let Some(outcome) = attempts.next().await {
        match outcome {
            (_, Ok(answer)) => return Ok(answer),
            (0, Err(fault)) => first_fault = fault,
            _ => {}
        }
    }
    Err(first_fault)
}
