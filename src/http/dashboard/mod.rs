//! The dashboard's files, embedded as they are written.

use axum::{Router, http::header::CONTENT_TYPE, routing::get};

use crate::daemon::Board;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";

macro_rules! asset {
    ($name:literal, $kind:expr) => {
        (concat!("/assets/", $name), $kind, include_str!(concat!("assets/", $name)))
    };
}

const FILES: &[(&str, &str, &str)] = &[
    ("/", "text/html; charset=utf-8", include_str!("index.html")),
    asset!("icon.svg", "image/svg+xml"),
    asset!("base.css", STYLE),
    asset!("overview.css", STYLE),
    asset!("pool.css", STYLE),
    asset!("api.js", SCRIPT),
    asset!("chart.js", SCRIPT),
    asset!("dom.js", SCRIPT),
    asset!("forecast.js", SCRIPT),
    asset!("format.js", SCRIPT),
    asset!("health.js", SCRIPT),
    asset!("main.js", SCRIPT),
    asset!("overview.js", SCRIPT),
    asset!("pool.js", SCRIPT),
    asset!("series.js", SCRIPT),
    asset!("trends.js", SCRIPT),
    asset!("widgets.js", SCRIPT),
];

pub fn routes() -> Router<Board> {
    FILES.iter().fold(Router::new(), |router, &(path, kind, text)| {
        router.route(path, get(async move || ([(CONTENT_TYPE, kind)], text)))
    })
}
