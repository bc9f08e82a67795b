//! Which channels consume from the selected queues, and which of them hold messages.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, SocketAddr},
};

use serde::Deserialize;
use serde_json::Value;

use super::Selection;
use crate::{Activity, Consumer, json_api::JsonApi, probe::Fault};

/// The largest page that the API allows.
const PAGE_SIZE: &str = "500";
const MOST_PAGES: u32 = 20;

const SUBSCRIPTION_COLUMNS: &str = "queue.name,queue.vhost,consumer_tag,channel_details.name";
const CHANNEL_COLUMNS: &str = "name,consumer_count,messages_unacknowledged,connection_details,\
    message_stats.deliver_get";
const CONNECTION_COLUMNS: &str = "name,user_provided_name";

// Rows stay untyped: the API writes what it does not know yet as `[]`, `{}` or "unknown", and one such row must not hide the rest.
#[derive(Deserialize)]
struct Page {
    items: Vec<Value>,
    page_count: u32,
}

/// One entry for each consuming channel. It takes three requests on a broker with up to 500 channels.
pub(super) async fn consumers(api: &JsonApi, vhost: &str, selection: &Selection) -> Result<Vec<Consumer>, Fault> {
    // 3.10 does not page this list, so only the limit on a reply bounds it.
    let subscriptions: Option<Vec<Value>> =
        api.get_under(&["consumers", vhost], &[("columns", SUBSCRIPTION_COLUMNS)]).await?;
    let mut tags = BTreeMap::<&str, Vec<&str>>::new();
    for row in subscriptions.iter().flatten() {
        if let (Some(queue), Some(channel)) = (row["queue"]["name"].as_str(), row["channel_details"]["name"].as_str())
            && row["queue"]["vhost"] == vhost
            && selection.includes(queue)
        {
            tags.entry(channel).or_default().extend(row["consumer_tag"].as_str());
        }
    }
    let channels = find(api, "channels", CHANNEL_COLUMNS, tags.keys().copied().collect()).await?;
    let wanted = channels.values().filter_map(connection_of).collect();
    let connections = find(api, "connections", CONNECTION_COLUMNS, wanted).await?;

    let described = tags.iter().filter_map(|(name, tags)| {
        let channel = channels.get(name)?;
        let connection = connection_of(channel).and_then(|name| connections.get(name));
        describe(channel, connection.and_then(|row| row["user_provided_name"].as_str()), tags)
    });
    Ok(described.collect())
}

fn connection_of(channel: &Value) -> Option<&str> {
    channel["connection_details"]["name"].as_str()
}

/// The rows with these names. It reads the whole broker's list, since 3.10 does not page that of one virtual host.
async fn find<'a>(
    api: &JsonApi,
    list: &str,
    columns: &str,
    mut wanted: BTreeSet<&'a str>,
) -> Result<BTreeMap<&'a str, Value>, Fault> {
    let (mut found, mut number, mut last) = (BTreeMap::new(), 1, 1);
    while number <= last && !wanted.is_empty() {
        let query = [("page", &*number.to_string()), ("page_size", PAGE_SIZE), ("columns", columns)];
        let Some(page) = api.get_under::<Page>(&[list], &query).await? else { break };
        found.extend(page.items.into_iter().filter_map(|row| Some((wanted.take(row["name"].as_str()?)?, row))));
        (number, last) = (number + 1, page.page_count.min(MOST_PAGES));
    }
    Ok(found)
}

fn describe(channel: &Value, client_name: Option<&str>, tags: &[&str]) -> Option<Consumer> {
    // A channel first reports when it opens. Those zeros are from before it consumed.
    channel["consumer_count"].as_u64().filter(|&count| count > 0)?;
    let unacknowledged = channel["messages_unacknowledged"].as_u64()?;

    let peer = &channel["connection_details"];
    let host = peer["peer_host"].as_str();
    let ip = host.and_then(|host| host.parse::<IpAddr>().ok());
    let port = peer["peer_port"].as_u64().and_then(|port| u16::try_from(port).ok());
    // With `reverse_dns_lookups`, the broker gives a name in place of the address.
    let host_name = host.filter(|&host| ip.is_none() && host != "unknown");
    let names: Vec<&str> = host_name.into_iter().chain(client_name).chain(tags.iter().copied()).collect();
    Some(Consumer {
        address: ip.zip(port).map(|(ip, port)| SocketAddr::new(ip.to_canonical(), port)),
        name: (!names.is_empty()).then(|| names.join(" ")),
        activity: if unacknowledged > 0 { Activity::Holding } else { Activity::Empty },
        takes: channel["message_stats"]["deliver_get"].as_u64(),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_channel_without_statistics_from_since_it_consumed_is_unknown() {
        for channel in [json!({}), json!({"consumer_count": 0, "messages_unacknowledged": 0})] {
            assert_eq!(describe(&channel, None, &["tag"]), None);
        }
    }

    #[test]
    fn a_peer_is_an_address_or_else_part_of_the_name() {
        for (host, address, name) in
            [("::ffff:10.0.0.7", "10.0.0.7:4000".parse().ok(), "tag"), ("worker-1.net", None, "worker-1.net tag")]
        {
            let peer = json!({"peer_host": host, "peer_port": 4000});
            let channel = json!({"consumer_count": 1, "messages_unacknowledged": 0, "connection_details": peer});
            let consumer = describe(&channel, None, &["tag"]).unwrap();
            assert_eq!((consumer.address, consumer.name.as_deref()), (address, Some(name)));
        }
    }
}
