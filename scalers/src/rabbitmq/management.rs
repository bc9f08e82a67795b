//! The management API, asked in the background so that it never holds up the AMQP count, and once for all the
//! sources on a virtual host.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use lapin::uri::AMQPUri;
use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};
use url::Url;

use super::{
    Selection, channels,
    listing::{self, Listing},
};
use crate::{Consumer, commons::Commons, json_api::JsonApi, probe::Fault, tls_files::TlsFiles};

/// RabbitMQ's default `collect_statistics_interval`.
pub(super) const STATISTICS_INTERVAL: Duration = Duration::from_secs(5);
/// The API is asked no more often than this, however short the poll.
const REFRESH: Duration = Duration::from_millis(900);
/// An answer older than this is worth a short wait for a new one.
const AGING: Duration = Duration::from_secs(3);
/// That wait. An API that once took longer is not waited for until it is prompt again.
const PATIENCE: Duration = Duration::from_secs(1);
/// Counts are unknown once a new answer is this overdue.
const EXPIRY: Duration = Duration::from_secs(10);
/// A list of many thousands of queues takes longer than a reading may.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
const REPLY_LIMIT_MIB: usize = 64;

static DESKS: Commons<(Url, AMQPUri, TlsFiles), Desk> = Commons::new();

/// How long a reading waits for an answer.
#[derive(Clone, Copy)]
pub(super) enum Wait {
    Never,
    /// Only when there is none that is recent, as on the first reading.
    Briefly,
    /// There is no reading without it.
    Until(Instant),
}

/// What the sources on one virtual host share.
struct Desk {
    api: JsonApi,
    vhost: String,
    state: watch::Sender<State>,
}

#[derive(Default)]
struct State {
    /// How many sources want each queue. Those with a pattern want `None`, which is all.
    wanted: BTreeMap<Option<String>, usize>,
    /// When the request under way began.
    asking: Option<Instant>,
    answer: Option<Arc<Answer>>,
}

struct Answer {
    /// The queues that were asked for; `None` is all.
    names: Option<BTreeSet<String>>,
    listing: Result<Listing, Fault>,
    received: Instant,
    took: Duration,
}

/// One source's use of the API.
pub(super) struct Management {
    desk: Arc<Desk>,
    selection: Selection,
}

impl Management {
    pub fn new(mut url: Url, broker: &AMQPUri, tls: TlsFiles, selection: Selection) -> Self {
        let names_api = url.path().trim_end_matches('/').ends_with("/api");
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend((!names_api).then_some("api"));
        }
        let desk = DESKS.get((url, broker.clone(), tls), |(url, broker, tls)| {
            let login = &broker.authority.userinfo;
            let mut api = JsonApi::new(url.clone(), tls.clone(), REPLY_LIMIT_MIB);
            api.timeout = REQUEST_TIMEOUT;
            let api = api.or_login(&login.username, &login.password);
            Desk { api, vhost: broker.vhost.clone(), state: watch::Sender::default() }
        });
        desk.state.send_modify(|state| *state.wanted.entry(selection.name().cloned()).or_default() += 1);
        Self { desk, selection }
    }

    pub fn place(&self) -> String {
        format!("the management API at {}", self.desk.api.host_and_port())
    }

    pub async fn consumers(&self) -> Result<Vec<Consumer>, Fault> {
        channels::consumers(&self.desk.api, &self.desk.vhost, &self.selection).await
    }

    /// The selected queues, by the latest answer.
    pub async fn listing(&self, wait: Wait) -> Result<Listing, Fault> {
        let answer = loop {
            let (answer, asking) = self.refresh();
            let Some(began) = asking else { break answer };
            let is_worth_it = |answer: &Arc<Answer>| answer.took < PATIENCE && answer.received.elapsed() > AGING;
            let until = match wait {
                Wait::Until(until) => until,
                Wait::Briefly if answer.as_ref().is_none_or(is_worth_it) => began + PATIENCE,
                _ => break answer,
            };
            let mut state = self.desk.state.subscribe();
            if timeout_at(until, state.wait_for(|state| state.asking != asking)).await.is_err() {
                break answer;
            }
        };
        let is_current = |answer: &Arc<Answer>| answer.received.elapsed() < EXPIRY + 2 * answer.took;
        let answer = answer.filter(|answer| answer.listing.is_err() || is_current(answer));
        let answer = answer.ok_or_else(|| Fault::unreachable("it is slow to answer"))?;
        let all = answer.listing.as_ref().map_err(Fault::clone)?;
        let selected: Vec<_> = match self.selection.name() {
            Some(name) => all.get_key_value(name).into_iter().collect(),
            None => all.iter().filter(|(name, _)| self.selection.includes(name)).collect(),
        };
        Ok(selected.into_iter().map(|(name, queue)| (name.clone(), queue.clone())).collect())
    }

    /// Starts a request if one is due. Gives the last answer if it covers this source, and the request under way.
    fn refresh(&self) -> (Option<Arc<Answer>>, Option<Instant>) {
        let covers = |answer: &Arc<Answer>| {
            answer.names.as_ref().is_none_or(|names| self.selection.name().is_some_and(|name| names.contains(name)))
        };
        // A broker that needs long for its list gets a longer rest.
        let is_due =
            |answer: &Arc<Answer>| answer.received.elapsed() >= (4 * answer.took).clamp(REFRESH, STATISTICS_INTERVAL);
        let mut found = (None, None);
        self.desk.state.send_if_modified(|state| {
            let answer = state.answer.clone().filter(covers);
            if state.asking.is_none() && answer.as_ref().is_none_or(is_due) {
                state.asking = Some(Instant::now());
                tokio::spawn(ask(self.desk.clone(), state.wanted.keys().cloned().collect()));
            }
            found = (answer, state.asking);
            false
        });
        found
    }
}

impl Drop for Management {
    fn drop(&mut self) {
        let name = self.selection.name().cloned();
        self.desk.state.send_modify(|state| match state.wanted.get_mut(&name) {
            Some(sources) if *sources > 1 => *sources -= 1,
            _ => drop(state.wanted.remove(&name)),
        });
    }
}

async fn ask(desk: Arc<Desk>, names: Option<BTreeSet<String>>) {
    let began = Instant::now();
    let listing = listing::fetch(&desk.api, &desk.vhost, names.as_ref()).await;
    let answer = Answer { names, listing, received: Instant::now(), took: began.elapsed() };
    desk.state.send_modify(|state| (state.asking, state.answer) = (None, Some(Arc::new(answer))));
}
