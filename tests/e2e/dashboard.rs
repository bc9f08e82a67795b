//! The dashboard, as the binary serves it and Chromium shows it.

mod browser;

use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::{Map, Value, json};
use testkit::{Broker, Queue, RedisServer, Tidegate, eventually, eventually_eq, servers};

use self::browser::Browser;
use crate::support::{Kind, Workers, assert_mentions, pool, with};

const POOL_NAMES: &str = ".pools tbody a";

fn sleepers() -> Value {
    json!({"type": "process", "command": ["sleep", "600"]})
}

async fn assert_fits_a_phone(browser: &mut Browser) {
    let phone = json!({"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": true});
    browser.call("Emulation.setDeviceMetricsOverride", phone).await;
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth").await, 360);
}

#[tokio::test]
async fn it_follows_a_pool_live_explains_its_size_and_says_when_the_daemon_is_gone() {
    let queue = Queue::new(Broker::RedisStream).await;
    let workers = Workers::new(Kind::Process, &queue).await;
    let tidegate = Tidegate::new(workers.pools(json!({"latency": "1h", "throughput": "1/h", "max": 2})));
    let mut daemon = tidegate.start().await;
    let mut browser = Browser::open(&tidegate.url()).await;
    browser.shows(".pools .badge", &["Asleep"]).await;
    assert_fits_a_phone(&mut browser).await;

    queue.publish(12, Duration::from_secs(600)).await;
    browser.shows("[data-label=Workers]", &["2 of 2"]).await;
    assert_mentions(&browser.texts(".pools .badges").await[0], &["At max"]);
    browser.click(POOL_NAMES).await;

    browser.shows(".why h2", &["Why 2 workers"]).await;
    browser.shows(".chart.waiting .figure", &["10"]).await;
    browser.shows(".legend", &["promise 1h", "max 2"]).await;
    assert_mentions(&browser.texts(".reasons").await[0], &["max is 2"]);
    assert_mentions(&browser.texts(".change").await.concat(), &["0 → ", " → 2"]);
    assert_mentions(&browser.texts(".tiles").await[0], &["Worker-hours saved", "less than the peak of 2"]);
    assert_eq!(browser.texts(".workers-record tbody tr").await.len(), 2);
    assert_eq!(browser.texts(".chart.waiting .trace").await.len(), 1);
    assert_fits_a_phone(&mut browser).await;
    browser.click("button[value=history]").await;
    browser.shows("[aria-pressed=true]", &["24 hours"]).await;
    assert_eq!(browser.complaints, [Value::Null; 0]);

    daemon.stop(Signal::SIGKILL).await;
    browser.shows("[role=alert] strong", &["Tidegate does not answer."]).await;
    browser.shows(".stale .why h2", &["Why 2 workers"]).await;
    let _daemon = tidegate.start().await;
    browser.shows("#connection, [role=alert] strong", &["Live"]).await;
}

#[tokio::test]
async fn an_unreadable_queue_comes_first_shows_as_unknown_and_leaves_a_gap() {
    let (queue, mut redis) = (Queue::new(Broker::RedisList).await, RedisServer::new().await);
    let flaky = json!({"type": "redis", "url": redis.url(), "list": "jobs"});
    let tidegate = Tidegate::new(json!({
        "calm": pool(queue.source(), sleepers(), json!({})),
        "flaky": pool(flaky, sleepers(), json!({})),
    }));
    let _daemon = tidegate.start().await;
    let mut browser = Browser::open(&tidegate.url()).await;
    browser.shows("[data-label=Waiting]", &["0", "0"]).await;
    browser.shows(POOL_NAMES, &["calm", "flaky"]).await;

    redis.kill();
    browser.shows("[data-label=Waiting]", &["unknown", "0"]).await;
    browser.click("button[value=attention]").await;
    browser.shows(POOL_NAMES, &["flaky"]).await;
    browser.click(POOL_NAMES).await;
    browser.shows(".chart.waiting .unknown", &["unknown"]).await;
    let (http, detail) = (servers::http_client(), format!("{}/api/pools/flaky", tidegate.url()));
    eventually("the outage to be on record", async || {
        let pool: Value = http.get(&detail).send().await.unwrap().json().await.unwrap();
        pool["recent"].as_array().unwrap().iter().rev().skip(1).find(|sample| sample["waiting"].is_null()).cloned()
    })
    .await;

    redis.start().await;
    eventually_eq("pieces of the line", 2, async || browser.texts(".chart.waiting .trace").await.len()).await;
    assert_eq!(browser.complaints, [Value::Null; 0]);
}

#[tokio::test]
async fn html_in_a_queue_name_or_in_the_address_stays_text() {
    const HTML: &str = "<img src=x class=injected>";
    let queue = Queue::new(Broker::RabbitMq).await;
    let missing = with(queue.source(), json!({"queue": HTML}));
    let tidegate = Tidegate::new(json!({"jobs": pool(missing, sleepers(), json!({}))}));
    let daemon = tidegate.start().await;
    daemon.complaint("jobs", &[HTML]).await;
    let mut browser = Browser::open(&tidegate.url()).await;

    for (address, heading) in [("pools", "Pools"), ("pool=jobs", "jobs"), (&format!("pool={HTML}"), HTML)] {
        browser.call("Page.navigate", json!({"url": format!("{}/#{address}", tidegate.url())})).await;
        browser.shows("h1", &[heading]).await;
        assert_mentions(&browser.texts("main :is(.notice, .pools)").await.concat(), &[HTML]);
        assert_eq!(browser.texts(".injected").await.len(), 0, "at #{address}");
    }
}

/// Two days in which each day rises from 1/s to 9/s and falls again.
fn seed_arrivals(tidegate: &Tidegate, pool: &str) {
    let store = rusqlite::Connection::open(tidegate.state_dir().join("state.db")).unwrap();
    let now = jiff::Timestamp::now().as_second() / 3600;
    store.execute_batch("BEGIN").unwrap();
    for hour in now - 50..now {
        let load = 60.0 * (9 - (hour % 24 - 12).abs().min(8)) as f32;
        let row = (pool, hour * 3_600_000, load.to_le_bytes().repeat(60));
        store.execute("REPLACE INTO arrivals VALUES (?, ?, ?)", row).unwrap();
    }
    store.execute_batch("COMMIT").unwrap();
}

#[tokio::test]
async fn it_draws_a_forecast_and_finds_no_trouble_in_a_pool_with_no_queue_or_one_that_a_schedule_holds() {
    let (queue, held) = (Queue::new(Broker::RedisList).await, Queue::new(Broker::RedisList).await);
    let open = json!({"start": "2020-01-01 00:00", "end": "2999-01-01 00:00"});
    let shut = json!({"start": "2998-01-01 00:00", "end": "2999-01-01 00:00", "min": 2});
    let asleep = json!({"mode": "job", "latency": "100ms", "schedules": with(open.clone(), json!({"max": 0}))});
    let tidegate = Tidegate::new(json!({
        "batch": pool(held.source(), sleepers(), asleep),
        "daily": pool(queue.source(), sleepers(), json!({"forecast": "observe", "throughput": "5/s"})),
        "web": {"target": sleepers(), "max": 3, "schedules": [with(open, json!({"min": 1})), shut]},
    }));
    held.publish(3, Duration::ZERO).await;
    tidegate.start().await.stop(Signal::SIGTERM).await;
    seed_arrivals(&tidegate, "daily");
    let _daemon = tidegate.start().await;
    let mut browser = Browser::open(&tidegate.url()).await;

    browser.shows(".pools .badge", &["Held by schedule", "Steady", "Asleep"]).await;
    browser.shows("[data-label=Waiting]", &["3", "no queue", "0"]).await;
    browser.click("[data-key=web] a").await;
    browser.shows(".chart h3", &["Workers alive"]).await;
    let page = browser.texts("main").await.concat();
    assert_mentions(&page, &["a schedule keeps 1 until", "Asking for none now", "a schedule wants 2 ready"]);
    assert_eq!(browser.texts(".unknown").await, [""; 0]);

    browser.call("Page.navigate", json!({"url": format!("{}/#pool=daily", tidegate.url())})).await;
    browser.shows(".forecast .workers .reading", &["peak ahead 2"]).await;
    assert_eq!(browser.texts(".forecast .ahead .trace").await.len(), 2);
    assert_mentions(&browser.texts(".why").await[0], &["is only observed"]);
    assert_fits_a_phone(&mut browser).await;
    assert_eq!(browser.complaints, [Value::Null; 0]);
}

#[tokio::test]
async fn a_thousand_pools_come_a_page_at_a_time_and_the_filter_finds_any() {
    let queue = Queue::new(Broker::RedisList).await;
    let idle = pool(queue.source(), sleepers(), json!({"poll": "30s"}));
    let pools: Map<_, _> = (0..1000).map(|number| (format!("tenant-{number:03}"), idle.clone())).collect();
    let tidegate = Tidegate::new(pools.into());
    let _daemon = tidegate.start().await;
    let mut browser = Browser::open(&tidegate.url()).await;
    browser.shows("[role=status]", &["Showing 50 of 1,000"]).await;

    browser.click("button[name=rows]").await;
    assert_eq!(browser.texts(POOL_NAMES).await.len(), 100);
    assert_eq!(browser.texts("[role=status]").await, ["Showing 100 of 1,000"]);

    browser.evaluate("document.querySelector('input').focus()").await;
    // The second part arrives only if redrawing has left the focus in place.
    for text in ["Tenant-9", "87"] {
        browser.call("Input.insertText", json!({"text": text})).await;
    }
    browser.shows(POOL_NAMES, &["tenant-987"]).await;
    assert_eq!(browser.complaints, [Value::Null; 0]);
}
