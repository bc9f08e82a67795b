//! Matching a broker's consumers to workers.

use std::{
    collections::{HashMap, HashSet},
    fs,
    net::IpAddr,
};

use tidegate_scalers::{Activity, Consumer};

use super::host;
use crate::engine::Hint;

/// How a worker may show at the broker.
pub struct Identity {
    pub id: String,
    /// Addresses that it alone has.
    pub addresses: Vec<IpAddr>,
    /// What it alone would put in a consumer's name, such as its host name.
    pub word: String,
    /// Its first process, where this one can see it. A worker on the host's network differs only by its ports.
    pub pid: Option<u32>,
}

type Hints = HashMap<String, Hint>;

/// A host name has at most 63 characters, and hardly more parts than this.
const MOST_PARTS: usize = 12;

/// What the consumers show of each worker, by its id; and of each consumer that is no known worker's.
pub async fn attribute(workers: Vec<Identity>, consumers: Vec<Consumer>) -> (Hints, Hints) {
    // It reads `/proc`.
    tokio::task::spawn_blocking(move || match_up(&workers, &consumers)).await.unwrap_or_default()
}

/// Every run of whole words in `name`.
fn phrases(name: &str) -> impl Iterator<Item = &str> {
    let is_break = |c: char| !c.is_ascii_alphanumeric();
    let starts = std::iter::once(0).chain(name.match_indices(is_break).map(|(at, mark)| at + mark.len()));
    starts.map(|start| &name[start..]).flat_map(move |rest| {
        rest.match_indices(is_break)
            .map(|(end, _)| &rest[..end])
            .chain([rest])
            .take(MOST_PARTS)
            .filter(|it| !it.is_empty())
    })
}

fn match_up(workers: &[Identity], consumers: &[Consumer]) -> (Hints, Hints) {
    let by_address: HashMap<IpAddr, &Identity> =
        workers.iter().flat_map(|worker| worker.addresses.iter().map(move |address| (*address, worker))).collect();
    let by_word: HashMap<&str, &Identity> = workers.iter().map(|worker| (worker.word.as_str(), worker)).collect();
    let by_port = std::cell::LazyCell::new(|| {
        let ports = |worker| local_ports(worker).into_iter().map(move |port| (port, worker));
        workers.iter().flat_map(ports).collect::<HashMap<u16, &Identity>>()
    });
    let (mut hints, mut strangers) = (Hints::new(), Hints::new());
    for consumer in consumers {
        let mut words = consumer.name.iter().flat_map(|name| phrases(name));
        let owner = (consumer.address.and_then(|address| by_address.get(&address.ip().to_canonical())))
            .or_else(|| words.find_map(|word| by_word.get(word)))
            .or_else(|| by_port.get(&consumer.address?.port()));
        let hint = match owner {
            Some(owner) => hints.entry(owner.id.clone()).or_default(),
            None => strangers.entry(format!("{:?} {:?}", consumer.address, consumer.name)).or_default(),
        };
        hint.holding |= consumer.activity == Activity::Holding;
        hint.empty |= consumer.activity == Activity::Empty;
        hint.waiting += u32::from(consumer.activity == Activity::Waiting);
        hint.takes = hint.takes.into_iter().chain(consumer.takes).reduce(u64::wrapping_add);
    }
    (hints, strangers)
}

/// The local ports of the TCP connections of a process and its descendants. Empty where `/proc` does not show them.
fn local_ports(worker: &Identity) -> Vec<u16> {
    let Some(first) = worker.pid else { return Vec::new() };
    let files = host::family(first).into_iter().flat_map(|pid| host::entries(format!("/proc/{pid}/fd")));
    let sockets: HashSet<String> =
        files.filter_map(|fd| fs::read_link(fd).ok()?.into_os_string().into_string().ok()).collect();
    let tables =
        ["tcp", "tcp6"].map(|table| fs::read_to_string(format!("/proc/{first}/net/{table}")).unwrap_or_default());
    let port = |row: &str| {
        let fields: Vec<&str> = row.split_whitespace().collect();
        let owned = sockets.contains(&format!("socket:[{}]", fields.get(9)?));
        u16::from_str_radix(fields[1].rsplit(':').next()?, 16).ok().filter(|_| owned)
    };
    tables.iter().flat_map(|table| table.lines()).filter_map(port).collect()
}
