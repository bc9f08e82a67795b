//! Webhooks: one message when a condition has lasted, and one when it is over.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::{Board, PoolStatus, detail::Condition};
use crate::{
    config::{Alert, AlertFormat},
    lock,
};

const LOOK_EVERY: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_PAUSES: [u64; 6] = [1, 5, 15, 60, 120, 300];
const MOST_UNSENT: usize = 1000;

struct Watch {
    announced: bool,
    /// Since when the truth has differed from what was announced.
    differs_since: Option<Instant>,
}

pub async fn run(alert: Alert, board: Board) {
    let (outbox, unsent) = mpsc::channel(MOST_UNSENT);
    tokio::join!(watch(&alert, &board, outbox), deliver(&alert, unsent));
}

async fn watch(alert: &Alert, board: &Board, outbox: mpsc::Sender<Value>) {
    let mut watches: BTreeMap<(String, Condition), Watch> = BTreeMap::new();
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        let slots = board.slots();
        for (name, slot) in slots.iter() {
            for &condition in &lock(&slot.detail).conditions {
                watches.entry((name.clone(), condition)).or_insert(Watch { announced: false, differs_since: None });
            }
        }
        watches.retain(|(name, condition), watch| {
            let slot = slots.get(name);
            let holds = slot.is_some_and(|slot| lock(&slot.detail).conditions.contains(condition));
            watch.differs_since = (holds != watch.announced).then(|| watch.differs_since.unwrap_or_else(Instant::now));
            if watch.differs_since.is_some_and(|since| since.elapsed() >= alert.after.0) {
                let status = slot.map(|slot| board.status_of(slot));
                // While the outbox is full it stays unannounced, and is tried again.
                if outbox.try_send(message(alert.format, name, *condition, holds, status)).is_ok() {
                    *watch = Watch { announced: holds, differs_since: None };
                }
            }
            holds || watch.announced
        });
    }
}

fn message(format: AlertFormat, pool: &str, condition: Condition, firing: bool, status: Option<PoolStatus>) -> Value {
    let what = Condition::ALL.iter().find(|known| known.0 == condition).map_or("", |known| known.2);
    let summary = if firing { format!("{pool} {what}") } else { format!("Resolved: {pool} {what}") };
    match format {
        AlertFormat::Json => {
            let state = if firing { "firing" } else { "resolved" };
            json!({"pool": pool, "condition": condition, "state": state, "summary": summary, "at": Timestamp::now(), "status": status})
        }
        AlertFormat::Slack => {
            let details = status
                .filter(|_| firing)
                .into_iter()
                .flat_map(|status| status.error.into_iter().chain(status.warnings).chain(status.reasons));
            let text = Vec::from_iter([format!("Tidegate: {summary}")].into_iter().chain(details)).join("\n");
            json!({"text": text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"), "mrkdwn": false})
        }
    }
}

async fn deliver(alert: &Alert, mut unsent: mpsc::Receiver<Value>) {
    let client = match reqwest::Client::builder().timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none()).build() {
        Ok(client) => client,
        Err(error) => return tracing::error!("alerts cannot be sent: {error}"),
    };
    while let Some(message) = unsent.recv().await {
        let mut pauses = RETRY_PAUSES.into_iter();
        while let Err(error) =
            client.post(alert.url.expose()).json(&message).send().await.and_then(reqwest::Response::error_for_status)
        {
            let Some(pause) = pauses.next() else {
                // A webhook's path is its secret.
                tracing::warn!("an alert could not be delivered: {}", error.without_url());
                break;
            };
            tokio::time::sleep(Duration::from_secs(pause)).await;
        }
    }
}
