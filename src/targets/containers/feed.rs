//! The engine's events, followed once for all pools.
//!
//! They say when a listing is out of date, what others do to a pool's containers, and which containers have had
//! their stop signal. The engine replays its latest events, so that last fact outlives a restart or a cut connection.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, LazyLock, Mutex, Weak},
    time::{Duration, Instant},
};

use bollard::{
    Docker,
    errors::Error,
    models::{EventMessage, EventMessageTypeEnum},
    query_parameters::EventsOptions,
};
use futures::{Stream, StreamExt, TryStreamExt};
use jiff::Timestamp;
use tokio::sync::Notify;

use super::{clock, removals::Removals};
use crate::{lock, targets::TargetError};

/// The last two are what Podman's filter calls `die` and `destroy`.
const ACTIONS: [&str; 12] = [
    "create",
    "start",
    "kill",
    "die",
    "destroy",
    "rename",
    "pause",
    "unpause",
    "health_status",
    "prune",
    "died",
    "remove",
];
/// More than this many unread, and a pool is told only that it missed some.
const MOST_UNREAD: usize = 10_000;
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(300);

/// A label's name and value.
pub type Label = (&'static str, String);

pub struct Event {
    pub action: String,
    pub id: String,
    pub name: String,
    pub seen: Instant,
}

/// One pool's share of the events.
pub struct Mailbox {
    unread: Mutex<Option<Vec<Event>>>,
    wake: Arc<Notify>,
}

impl Mailbox {
    /// `None` if some were missed.
    pub fn take(&self) -> Option<Vec<Event>> {
        lock(&self.unread).replace(Vec::new())
    }

    fn deliver(&self, event: Option<Event>) {
        let mut unread = lock(&self.unread);
        match (unread.as_mut(), event) {
            (Some(unread), Some(event)) if unread.len() < MOST_UNREAD => unread.push(event),
            _ => *unread = None,
        }
        self.wake.notify_one();
    }
}

#[derive(Default)]
struct State {
    live: bool,
    /// A proxy in front of the engine does not allow events.
    refused_at: Option<Instant>,
    latest: i64,
    /// The signals that each running container has been sent.
    signals: HashMap<String, Vec<(i32, Timestamp)>>,
    /// A listing may hold one of these for a moment longer, so their signals are kept.
    removals: Removals,
    selectors: BTreeSet<Vec<&'static str>>,
    mailboxes: HashMap<Vec<Label>, Vec<Weak<Mailbox>>>,
}

static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);

pub fn subscribe(labels: Vec<Label>, wake: Arc<Notify>) -> Arc<Mailbox> {
    let mailbox = Arc::new(Mailbox { unread: Mutex::new(None), wake });
    let mut state = lock(&STATE);
    state.selectors.insert(labels.iter().map(|(name, _)| *name).collect());
    let others = state.mailboxes.entry(labels).or_default();
    others.retain(|other| other.strong_count() > 0);
    others.push(Arc::downgrade(&mailbox));
    mailbox
}

/// When a container was first sent `signal` since `started`.
pub fn signalled_at(id: &str, signal: i32, started: Timestamp) -> Option<Timestamp> {
    lock(&STATE).signals.get(id)?.iter().find(|&&(sent, at)| sent == signal && at >= started).map(|&(_, at)| at)
}

pub fn was_pruned(id: &str) -> bool {
    lock(&STATE).removals.was_pruned(id)
}

/// Catches up and follows the events, unless that is being done. `false` if the engine will not give them.
pub async fn follow(docker: &Docker) -> Result<bool, TargetError> {
    static CONNECTING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let _turn = CONNECTING.lock().await;
    let since = {
        let state = lock(&STATE);
        if state.live || state.refused_at.is_some_and(|at| at.elapsed() < ASK_AGAIN_AFTER) {
            return Ok(state.live);
        }
        state.latest
    };
    // By the engine's clock, or it would wait for a moment that is still ahead of it.
    let now = clock::read(docker).await.as_nanosecond() as i64;
    match events(docker, since.min(now), Some(now)).try_collect::<Vec<_>>().await {
        Ok(missed) => missed.into_iter().for_each(|event| lock(&STATE).record(event, since > 0)),
        Err(Error::DockerResponseServerError { status_code: 400..500, .. }) => {
            lock(&STATE).refused_at = Some(Instant::now());
            return Ok(false);
        }
        Err(error) => return Err(error.into()),
    }
    let mut state = lock(&STATE);
    (state.live, state.latest) = (true, now);
    let mut stream = Box::pin(events(docker, now, None));
    // On drop, since the task also ends when its runtime does.
    let ending = Ending;
    tokio::spawn(async move {
        let _ending = ending;
        while let Some(Ok(event)) = stream.next().await {
            lock(&STATE).record(event, true);
        }
    });
    Ok(true)
}

struct Ending;

impl Drop for Ending {
    fn drop(&mut self) {
        let mut state = lock(&STATE);
        state.live = false;
        state.mailboxes.values().flatten().filter_map(Weak::upgrade).for_each(|mailbox| mailbox.deliver(None));
    }
}

fn events(docker: &Docker, after: i64, until: Option<i64>) -> impl Stream<Item = Result<EventMessage, Error>> + use<> {
    let moment = |nanoseconds: i64| format!("{}.{:09}", nanoseconds / 1_000_000_000, nanoseconds % 1_000_000_000);
    let filters = [("type", &["container", "network"][..]), ("event", &ACTIONS)];
    let filters = filters.map(|(name, values)| (name.to_owned(), values.iter().map(ToString::to_string).collect()));
    // The engine reads a time in 1970's first second as none, and then replays nothing.
    let since = Some(moment((after + 1).max(1_000_000_000).min(until.unwrap_or(i64::MAX))));
    docker.events(Some(EventsOptions { since, until: until.map(moment), filters: Some(filters.into()) }))
}

impl State {
    fn record(&mut self, message: EventMessage, is_news: bool) {
        let (action, actor) = (message.action.unwrap_or_default(), message.actor.unwrap_or_default());
        let (id, attributes) = (actor.id.unwrap_or_default(), actor.attributes.unwrap_or_default());
        let time = message.time_nano.unwrap_or_default();
        self.latest = self.latest.max(time);
        if message.typ == Some(EventMessageTypeEnum::NETWORK) {
            // `down` removes its networks after its containers; a prune would have announced itself first.
            if action == "destroy" {
                self.removals.rule_out_prune();
            }
            return;
        }
        let action = if action == "remove" { "destroy".to_owned() } else { action };
        match action.as_str() {
            "kill" => {
                let signal = attributes.get("signal").and_then(|number| number.parse().ok());
                let signals = self.signals.entry(id.clone()).or_default();
                if let Some(signal) = signal.filter(|signal| signals.iter().all(|(sent, _)| sent != signal)) {
                    signals.push((signal, Timestamp::from_nanosecond(time.into()).unwrap_or_default()));
                }
            }
            "start" => drop(self.signals.remove(&id)),
            "destroy" => {
                if let Some(forgotten) = self.removals.add(id.clone(), time) {
                    self.signals.remove(&forgotten);
                }
            }
            "prune" => {
                self.removals.attribute_to_prune(time, attributes.get("reclaimed").is_some_and(|bytes| bytes != "0"))
            }
            _ => {}
        }
        for names in self.selectors.iter().filter(|_| is_news) {
            let labels: Option<Vec<Label>> =
                names.iter().map(|&name| Some((name, attributes.get(name)?.clone()))).collect();
            for mailbox in
                labels.and_then(|labels| self.mailboxes.get(&labels)).into_iter().flatten().filter_map(Weak::upgrade)
            {
                let name = attributes.get("name").cloned().unwrap_or_default();
                mailbox.deliver(Some(Event { action: action.clone(), id: id.clone(), name, seen: Instant::now() }));
            }
        }
    }
}
