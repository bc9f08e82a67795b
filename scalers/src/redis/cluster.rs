//! Finds the node of a cluster that holds a key.
//!
//! The crate's own cluster client refuses a pipeline that spans slots, and does not turn tracking on for each node.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, Weak},
};

use redis::{Arg, Cmd, Value, cluster_routing::Slot, cmd};

use super::{
    endpoint::Host,
    node::{Node, Nodes, parse},
};
use crate::{lock, probe::Fault};

const MOST_REDIRECTS: usize = 5;

#[derive(Default)]
pub(super) struct Cluster {
    /// Learned from redirections, for the slots in use.
    owners: Mutex<HashMap<Slot, Weak<Node>>>,
    /// Each node, and whether it is a primary.
    members: Mutex<BTreeMap<Host, bool>>,
    met_through: Mutex<Weak<Node>>,
}

impl Cluster {
    pub fn primaries(&self) -> Vec<Host> {
        lock(&self.members).iter().filter(|(_, is_primary)| **is_primary).map(|(host, _)| host.clone()).collect()
    }

    pub fn members(&self) -> Vec<Host> {
        lock(&self.members).keys().cloned().collect()
    }

    /// Learns of the other nodes, to turn to when this one is gone. It does without if the user may not ask.
    pub async fn meet(&self, node: &Arc<Node>) {
        let before = std::mem::replace(&mut *lock(&self.met_through), Arc::downgrade(node));
        if !node.is_cluster() || before.ptr_eq(&Arc::downgrade(node)) {
            return;
        }
        let Ok(ranges) = node.query::<Vec<Value>>(cmd("CLUSTER").arg("SLOTS")).await else { return };
        let host = |member: &Value| {
            let [name, port, ..] = member.as_sequence()? else { return None };
            let name = parse::<Option<String>>(name.clone()).ok()?.unwrap_or_default();
            Some(Host { name, port: parse(port.clone()).ok()? }.named_by(&node.host))
        };
        let mut members = BTreeMap::new();
        for range in ranges.iter().filter_map(Value::as_sequence) {
            // After the first and the last slot come the primary and then its replicas.
            let hosts = range.iter().skip(2).enumerate();
            members.extend(hosts.filter_map(|(place, member)| Some((host(member)?, place == 0))));
        }
        *lock(&self.members) = members;
    }

    /// Sends a command to the node that holds its key, or that holds `home` if it has none.
    pub async fn send(&self, nodes: &Nodes, entry: &Arc<Node>, home: &str, command: &Cmd) -> Result<Value, Fault> {
        let slot = Slot::for_key(key_of(command).unwrap_or(home.as_bytes()));
        let owner = lock(&self.owners).get(&slot).and_then(Weak::upgrade).filter(|node| node.is_open());
        let mut node = owner.unwrap_or_else(|| entry.clone());
        let mut reply = node.send(command).await?;
        for _ in 0..MOST_REDIRECTS {
            let Value::ServerError(error) = &reply else { break };
            let target = error.details().and_then(|details| Host::parse(details.split_once(' ')?.1));
            let (code @ ("MOVED" | "ASK"), Some(target)) = (error.code(), target) else { break };
            let target = target.named_by(&node.host);
            node = nodes.get(&target).await.map_err(|fault| fault.of(format!("its cluster node {target}")))?;
            reply = if code == "MOVED" {
                self.note_owner(slot, &node);
                node.send(command).await?
            } else {
                // The slot is on its way there, so this holds for one command only.
                let replies = node.send_all(redis::pipe().cmd("ASKING").add_command(command.clone())).await?;
                replies.into_iter().next_back().ok_or_else(Fault::closed)?
            };
        }
        Ok(reply)
    }

    fn note_owner(&self, slot: Slot, node: &Arc<Node>) {
        lock(&self.owners).insert(slot, Arc::downgrade(node));
        lock(&self.members).insert(node.host.clone(), true);
    }
}

fn key_of(command: &Cmd) -> Option<&[u8]> {
    let mut words = command.args_iter().map(|word| if let Arg::Simple(word) = word { word } else { &[] });
    match words.next()? {
        b"CLIENT" | b"SCAN" | b"TIME" => None,
        b"XINFO" => words.nth(1),
        _ => words.next(),
    }
}
