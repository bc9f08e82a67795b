//! The management API, asked in the background so that it never holds up the AMQP count.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use lapin::uri::AMQPUri;
use tokio::{
    task::JoinHandle,
    time::{Instant, timeout_at},
};
use url::Url;

use super::{
    Selection, channels,
    details::{COLUMNS, Details},
};
use crate::{Consumer, READ_TIMEOUT, json_api::JsonApi, probe::Fault};

/// RabbitMQ's default `collect_statistics_interval`.
pub(super) const STATISTICS_INTERVAL: Duration = Duration::from_secs(5);
/// The API is asked no more often than this, however short the poll.
const REFRESH: Duration = Duration::from_millis(900);
/// An answer older than this is worth a short wait for a new one.
const AGING: Duration = Duration::from_secs(3);
/// That wait. An API that once took longer is not waited for until it is prompt again.
const PATIENCE: Duration = Duration::from_secs(1);
const REPLY_LIMIT_MIB: usize = 32;

/// The selected queues that exist, by name.
pub(super) type Listing = Arc<BTreeMap<String, Details>>;

struct Answer {
    listing: Result<Listing, Fault>,
    received: Instant,
    was_prompt: bool,
}

pub(super) struct Management {
    api: Arc<JsonApi>,
    vhost: String,
    selection: Selection,
    /// The request under way, and when it began. It ends by itself within [`READ_TIMEOUT`].
    request: Option<(JoinHandle<Answer>, Instant)>,
    answer: Option<Answer>,
}

impl Management {
    pub fn new(mut url: Url, broker: &AMQPUri, selection: Selection) -> Self {
        let names_api = url.path().trim_end_matches('/').ends_with("/api");
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend((!names_api).then_some("api"));
        }
        let login = &broker.authority.userinfo;
        let api = JsonApi::new(url, REPLY_LIMIT_MIB).or_login(&login.username, &login.password);
        Self { api: Arc::new(api), vhost: broker.vhost.clone(), selection, request: None, answer: None }
    }

    pub fn place(&self) -> String {
        format!("the management API at {}", self.api.host_and_port())
    }

    pub async fn consumers(&self) -> Result<Vec<Consumer>, Fault> {
        channels::consumers(&self.api, &self.vhost, &self.selection).await
    }

    /// The latest answer. It waits only when it has none that is recent, as on the first reading:
    /// briefly, or until `needed_by` when there is no reading without it.
    pub async fn listing(&mut self, needed_by: Option<Instant>) -> Result<Listing, Fault> {
        self.collect(None).await;
        if self.request.is_none() && self.answer.as_ref().is_none_or(|answer| answer.received.elapsed() >= REFRESH) {
            let request = tokio::spawn(ask(self.api.clone(), self.vhost.clone(), self.selection.clone()));
            self.request = Some((request, Instant::now()));
        }
        let worth_waiting =
            self.answer.as_ref().is_none_or(|answer| answer.was_prompt && answer.received.elapsed() > AGING);
        let brief = self.request.as_ref().filter(|_| worth_waiting).map(|(_, began)| *began + PATIENCE);
        self.collect(needed_by.or(brief)).await;

        match &self.answer {
            Some(answer) if answer.listing.is_err() || answer.received.elapsed() < 2 * READ_TIMEOUT => {
                answer.listing.clone()
            }
            _ => Err(Fault::unreachable("it is slow to answer")),
        }
    }

    /// Takes the answer to the request under way, if it has come or comes by `until`.
    async fn collect(&mut self, until: Option<Instant>) {
        let Some((request, _)) = &mut self.request else { return };
        let Some(until) = until.or_else(|| request.is_finished().then(|| Instant::now() + PATIENCE)) else { return };
        if let Ok(answer) = timeout_at(until, request).await {
            (self.request, self.answer) = (None, answer.ok());
        }
    }
}

async fn ask(api: Arc<JsonApi>, vhost: String, selection: Selection) -> Answer {
    let began = Instant::now();
    let listing = fetch(&api, &vhost, &selection).await;
    let listing = listing.map(|queues| Arc::new(queues.into_iter().map(|queue| (queue.name.clone(), queue)).collect()));
    Answer { listing, received: Instant::now(), was_prompt: began.elapsed() < PATIENCE }
}

async fn fetch(api: &JsonApi, vhost: &str, selection: &Selection) -> Result<Vec<Details>, Fault> {
    let query = [("columns", COLUMNS)];
    if let Selection::One(queue) = selection {
        return Ok(Vec::from_iter(api.get_under(&["queues", vhost, queue], &query).await?));
    }
    let missing = || Fault::new("it does not know the virtual host", "Check `vhost` and `management_url`");
    let mut queues: Vec<Details> = api.get_under(&["queues", vhost], &query).await?.ok_or_else(missing)?;
    queues.retain(|queue| selection.includes(&queue.name));
    Ok(queues)
}
