//! The secrets and configs that Compose copies into a container. Inspecting it shows no trace of them.

use std::io;

use bollard::{
    Docker,
    query_parameters::{ContainerArchiveInfoOptions, DownloadFromContainerOptions},
};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};

use crate::targets::{
    TargetError,
    containers::{Container, client::if_present},
};

/// The changed paths that are looked at, secrets first and then the shallowest.
const MOST_PATHS: usize = 500;
const LARGEST_FILE: i64 = 16 << 20;
/// The bits of a Go file mode that mark anything but a plain file.
const NOT_PLAIN: u32 = 0x8f28_0000;

/// A tar archive of them, to be unpacked at `/`. Empty if there are none.
///
/// They are told from the worker's own files by their time: an archive gives whole seconds, and a running program
/// all but never does.
pub async fn fetch(docker: &Docker, template: &Container) -> Result<Bytes, TargetError> {
    let changes = docker.container_changes(&template.id).await?.unwrap_or_default();
    let mut paths: Vec<String> = changes.into_iter().map(|change| change.path).collect();
    paths.sort_by_key(|path| (!path.starts_with("/run/secrets/"), path.matches('/').count()));
    paths.truncate(MOST_PATHS);
    let copied: Vec<_> =
        stream::iter(paths).map(|path| download_if_copied(docker, template, path)).buffered(8).try_collect().await?;
    let copied: Vec<_> = copied.into_iter().flatten().collect();
    if copied.is_empty() {
        return Ok(Bytes::new());
    }
    repack(&copied)
        .map(Bytes::from)
        .map_err(|error| TargetError(format!("the engine's archive cannot be read: {error}")))
}

async fn download_if_copied(
    docker: &Docker,
    template: &Container,
    path: String,
) -> Result<Option<(String, Vec<u8>)>, TargetError> {
    let options = ContainerArchiveInfoOptions { path: path.clone() };
    let Some(file) = if_present(docker.get_container_archive_info(&template.id, Some(options)).await)? else {
        return Ok(None);
    };
    let written: Timestamp = file.modification_time.and_then(|time| time.parse().ok()).unwrap_or_default();
    let by_compose = written.subsec_nanosecond() == 0 && written >= template.created - SignedDuration::from_mins(1);
    if !by_compose || file.file_mode & NOT_PLAIN != 0 || file.size > LARGEST_FILE || template.is_mounted(&path) {
        return Ok(None);
    }
    let options = DownloadFromContainerOptions { path: path.clone() };
    let chunks: Vec<Bytes> = docker.download_from_container(&template.id, Some(options)).try_collect().await?;
    Ok(Some((path, chunks.concat())))
}

/// Each download names its file alone. Owner, mode and time are kept.
fn repack(downloads: &[(String, Vec<u8>)]) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, download) in downloads {
        for entry in tar::Archive::new(&download[..]).entries()? {
            let entry = entry?;
            archive.append_data(&mut entry.header().clone(), path.trim_start_matches('/'), entry)?;
        }
    }
    archive.into_inner()
}
