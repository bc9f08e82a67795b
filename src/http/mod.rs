//! The HTTP API: open for reading, and closed to orders without the token.

pub mod control;
mod dashboard;
mod guard;
mod metrics;

use axum::{
    Json, Router,
    extract::{Path, State},
    http::{StatusCode, header::CONTENT_TYPE},
    middleware::from_fn_with_state,
    response::IntoResponse,
    routing::get,
};
use tidegate_scalers::Secret;
use tokio::net::TcpListener;

use crate::{daemon::Board, lock};

pub async fn serve(listener: TcpListener, board: Board, token: Option<Secret>) {
    let on_loopback = listener.local_addr().is_ok_and(|address| address.ip().is_loopback());
    let routes = Router::new()
        .route("/api/pools", get(async |State(board): State<Board>| Json(board.report())))
        .route("/api/pools/{name}", get(explain))
        .route(
            "/metrics",
            get(async |State(board): State<Board>| ([(CONTENT_TYPE, metrics::CONTENT_TYPE)], metrics::render(&board))),
        )
        .route("/healthz", get(health))
        .merge(dashboard::routes())
        .merge(control::routes().route_layer(from_fn_with_state(token, guard::require_token)))
        .layer(from_fn_with_state(on_loopback, guard::protect_browsers))
        .with_state(board);
    if let Err(error) = axum::serve(listener, routes).await {
        tracing::error!("the status API has stopped: {error}");
    }
}

async fn explain(State(board): State<Board>, Path(name): Path<String>) -> impl IntoResponse {
    board.explain(&name).await.map(Json).map_err(|why| (StatusCode::NOT_FOUND, why))
}

/// A broker that is down is not a reason to restart the daemon. A loop that has stopped turning is.
async fn health(State(board): State<Board>) -> impl IntoResponse {
    match board.slots().iter().find(|(_, slot)| lock(&slot.detail).is_stuck()) {
        Some((name, _)) => (StatusCode::SERVICE_UNAVAILABLE, format!("the loop of the pool `{name}` is stuck\n")),
        None => (StatusCode::OK, "ok\n".to_owned()),
    }
}
