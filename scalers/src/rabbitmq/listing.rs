//! One request for all the wanted queues of a virtual host.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::Deserialize;

use super::details::{COLUMNS, Details};
use crate::{json_api::JsonApi, probe::Fault};

/// Encoded, a filter this long still fits the 8,000 bytes that the broker allows a request line.
const LONGEST_FILTER: usize = 2_000;

/// Queues that exist, by name.
pub(super) type Listing = BTreeMap<String, Arc<Details>>;

#[derive(Deserialize)]
struct Page {
    items: Vec<Details>,
    page_count: u32,
}

/// At least the queues with these names, or every queue.
pub(super) async fn fetch(api: &JsonApi, vhost: &str, names: Option<&BTreeSet<String>>) -> Result<Listing, Fault> {
    let missing = || Fault::new("it does not know the virtual host", "Check `vhost` and `management_url`");
    // The totals are what a broker with its statistics off can still give.
    let (path, query) = (["queues", vhost], [("columns", COLUMNS), ("enable_queue_totals", "true")]);
    let mut page = None;
    // A filter spares the broker gathering the statistics of queues that nobody reads. It applies only to pages.
    if let Some(filter) = names.map(filter).filter(|filter| filter.len() <= LONGEST_FILTER) {
        let paging = [("page", "1"), ("page_size", "500"), ("use_regex", "true"), ("name", &filter)];
        page = Some(api.get_under::<Page>(&path, &[&query[..], &paging].concat()).await?.ok_or_else(missing)?);
    }
    let queues: Vec<Details> = match page {
        Some(page) if page.page_count <= 1 => page.items,
        _ => api.get_under(&path, &query).await?.ok_or_else(missing)?,
    };
    // A URL cannot name the virtual hosts "." and "..", so for those the list is the whole broker's.
    let queues = queues.into_iter().filter(|queue| queue.vhost == vhost);
    Ok(queues.map(|queue| (queue.name.clone(), Arc::new(queue))).collect())
}

/// Matches these names and perhaps a few more, whether the broker's expressions work on bytes or on characters.
fn filter(names: &BTreeSet<String>) -> String {
    let literal = |name: &String| {
        let start = name.chars().take_while(char::is_ascii);
        let start: String = start.map(|char| if char.is_ascii_alphanumeric() { char } else { '.' }).collect();
        if name.is_ascii() { start + "$" } else { start }
    };
    format!("^({})", names.iter().map(literal).collect::<Vec<_>>().join("|"))
}
