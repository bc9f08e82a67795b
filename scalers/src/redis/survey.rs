//! A bounded look at which queues a server holds. All its sources share one.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::future::join_all;
use redis::{Value, cmd};
use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};

use super::{
    endpoint::{Host, Login},
    node::{Node, parse},
    similar::Name,
};
use crate::{lock, probe::Fault};

const QUEUE_TYPES: [&str; 3] = ["list", "zset", "stream"];
/// Keys that one SCAN looks at.
const PAGE: usize = 250;
const PAGES_IN_OWN_DATABASE: usize = 200;
const PAGES_IN_OTHERS: usize = 20;
const DATABASES: i64 = 16;
const MOST_KEPT_PER_DATABASE: usize = 2_000;
const LONGEST_KEPT: usize = 200;
/// A source's first reading waits for it.
const TIME_LIMIT: Duration = Duration::from_millis(500);
/// The pause between surveys doubles from the first to the last.
const FIRST_PAUSE: Duration = Duration::from_secs(10);
const LAST_PAUSE: Duration = Duration::from_secs(300);

/// A list, sorted set or stream that exists.
pub(super) struct Found {
    pub database: i64,
    pub name: Name,
}

pub(super) type Survey = Option<Arc<[Found]>>;

#[derive(Default)]
pub(super) struct Surveys {
    latest: watch::Sender<Survey>,
    /// When the last one began, and the pause after it.
    last: Mutex<Option<(Instant, Duration)>>,
}

impl Surveys {
    pub fn subscribe(&self) -> watch::Receiver<Survey> {
        self.latest.subscribe()
    }

    /// Starts one in the background, if it is time.
    pub fn refresh(&self, hosts: impl FnOnce() -> Vec<Host>, login: &Login) {
        let mut last = lock(&self.last);
        let pause = match *last {
            Some((began, pause)) if began.elapsed() < pause => return,
            Some((_, pause)) => LAST_PAUSE.min(pause * 2),
            None => FIRST_PAUSE,
        };
        *last = Some((Instant::now(), pause));
        let (hosts, login, latest) = (hosts(), login.clone(), self.latest.clone());
        tokio::spawn(async move {
            let deadline = Instant::now() + TIME_LIMIT;
            let found = join_all(hosts.into_iter().map(|host| survey(host, &login, deadline))).await;
            latest.send_replace(Some(found.into_iter().flatten().collect()));
        });
    }
}

/// It only feeds a hint, so whatever was found before a failure or the deadline will do.
async fn survey(host: Host, login: &Login, deadline: Instant) -> Vec<Found> {
    let mut found = Vec::new();
    if let Ok(Err(fault)) = timeout_at(deadline, scan_databases(host, login, &mut found)).await {
        tracing::debug!("cannot look for similar keys: {fault}");
    }
    found
}

async fn scan_databases(host: Host, login: &Login, found: &mut Vec<Found>) -> Result<(), Fault> {
    // A connection of its own, since it changes the database.
    let node = Node::open(host, login, None).await?;
    scan(&node, login.database, PAGES_IN_OWN_DATABASE, found).await?;
    if node.is_cluster() {
        return Ok(());
    }
    let others: Vec<_> = (0..DATABASES).filter(|&database| database != login.database).collect();
    let mut sizes = redis::pipe();
    for database in &others {
        sizes.cmd("SELECT").arg(database).cmd("DBSIZE");
    }
    for (database, replies) in others.into_iter().zip(node.send_all(&sizes).await?.chunks(2)) {
        if matches!(replies, [Value::Okay, Value::Int(1..)]) {
            node.query::<()>(cmd("SELECT").arg(database)).await?;
            scan(&node, database, PAGES_IN_OTHERS, found).await?;
        }
    }
    Ok(())
}

async fn scan(node: &Node, database: i64, pages: usize, found: &mut Vec<Found>) -> Result<(), Fault> {
    let (mut cursor, full_at) = (0_u64, found.len() + MOST_KEPT_PER_DATABASE);
    for _ in 0..pages {
        let mut page = redis::pipe();
        for kind in QUEUE_TYPES {
            page.cmd("SCAN").arg(cursor).arg("COUNT").arg(PAGE).arg("TYPE").arg(kind);
        }
        for reply in node.send_all(&page).await? {
            let keys: Vec<Vec<u8>>;
            (cursor, keys) = parse(reply)?;
            let names = keys.into_iter().filter(|key| key.len() <= LONGEST_KEPT).flat_map(String::from_utf8);
            found.extend(names.map(|name| Found { database, name: Name::new(name) }));
        }
        if cursor == 0 || found.len() >= full_at {
            break;
        }
    }
    Ok(())
}
