//! The read-only HTTP API.

use axum::{Json, Router, extract::State, routing::get};
use tokio::net::TcpListener;

use crate::daemon::Board;

pub async fn serve(listener: TcpListener, board: Board) {
    let routes = Router::new()
        .route("/api/pools", get(async |State(board): State<Board>| Json(board.report())))
        .route("/healthz", get("ok\n"))
        .with_state(board);
    if let Err(error) = axum::serve(listener, routes).await {
        tracing::error!("the status API has stopped: {error}");
    }
}
