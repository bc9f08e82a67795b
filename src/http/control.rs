//! Orders, and the Unix socket on which the daemon's own user may give them without a token.

use std::{
    fs::{self, DirBuilder, Permissions},
    io,
    os::unix::{
        fs::{DirBuilderExt, MetadataExt, PermissionsExt},
        net::UnixStream,
    },
    path::{Path, PathBuf},
};

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    http::StatusCode,
    routing::post,
};
use nix::unistd::geteuid;
use tokio::net::UnixListener;

use crate::daemon::{Board, Order};

const LARGEST_ORDER: usize = 4096;

pub fn routes() -> Router<Board> {
    let route = |freeze: bool| {
        post(move |State(board): State<Board>, Json(order): Json<Order>| async move {
            board.obey(order, freeze).await.map(Json).map_err(|why| (StatusCode::BAD_REQUEST, why))
        })
    };
    Router::new()
        .route("/api/freeze", route(true))
        .route("/api/resume", route(false))
        .layer(DefaultBodyLimit::max(LARGEST_ORDER))
}

/// Where the socket of the daemon on `port` is: with its state, or, if that is read-only or its path too long, elsewhere.
pub fn socket_paths(state_dir: Option<&Path>, port: u16) -> impl Iterator<Item = PathBuf> {
    // Even a read-only container can write to /dev/shm.
    let temporary =
        [std::env::temp_dir(), "/dev/shm".into()].map(|folder| folder.join(format!("tidegate-{}", geteuid())));
    state_dir
        .map(|folder| folder.join("control"))
        .into_iter()
        .chain(temporary)
        .map(move |folder| folder.join(format!("{port}.sock")))
}

pub async fn serve(paths: Vec<PathBuf>, board: Board) {
    match paths.iter().find_map(|path| bind(path).ok()) {
        Some(listener) => drop(axum::serve(listener, routes().with_state(board)).await),
        None => {
            tracing::warn!("no folder takes the control socket, so `freeze` and `resume` need a `token` in the config")
        }
    }
}

/// In a folder that only this user can enter, so that the socket is closed to others from its first moment.
fn bind(path: &Path) -> io::Result<UnixListener> {
    let folder = path.parent().ok_or(io::ErrorKind::NotFound)?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let found = folder.symlink_metadata()?;
    if found.uid() != geteuid().as_raw() || found.mode() & 0o077 != 0 || UnixStream::connect(path).is_ok() {
        return Err(io::ErrorKind::AlreadyExists.into());
    }
    let _ = fs::remove_file(path);
    let listener = UnixListener::bind(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    Ok(listener)
}
