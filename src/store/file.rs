//! Opening the state file, whatever has become of it.

use std::{
    collections::HashMap,
    fs::{self, DirBuilder},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use rusqlite::{Connection, ErrorCode};

use super::schema::{self, MIGRATIONS, Memory};

const FILE_NAME: &str = "state.db";
/// 256 MiB. The limits on rows keep the file well below it.
const MOST_PAGES: u32 = 65_536;

/// The state file is of a format that this release does not know.
#[derive(Debug, thiserror::Error)]
#[error(
    "{} was written by a newer Tidegate (format {found}; this one knows {}) and is left untouched; upgrade, or set another `state_dir`",
    path.display(), MIGRATIONS.len()
)]
pub struct NewerState {
    path: PathBuf,
    found: u32,
}

type Opened = (Connection, HashMap<String, Memory>);

enum Fault {
    Newer(u32),
    Damaged(String),
    Unusable(String),
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            // No code, or the generic one: the tables are not what this version's are.
            None | Some(ErrorCode::Unknown | ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
                Self::Damaged(error.to_string())
            }
            _ => Self::Unusable(error.to_string()),
        }
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::Unusable(error.to_string())
    }
}

pub fn open(folder: Option<&Path>) -> Result<Opened, NewerState> {
    if let Some(folder) = folder {
        match open_in(folder) {
            Ok(opened) => return Ok(opened),
            Err(Fault::Newer(found)) => return Err(NewerState { path: folder.join(FILE_NAME), found }),
            Err(Fault::Damaged(cause) | Fault::Unusable(cause)) => tracing::warn!(
                "the state cannot be kept in {} ({cause}); scaling goes on, but what is learned is lost at a restart",
                folder.display()
            ),
        }
    }
    let in_memory = Connection::open_in_memory().map_err(Fault::from).and_then(prepare);
    Ok(in_memory.unwrap_or_else(|_| panic!("an empty database in memory takes the schema")))
}

fn open_in(folder: &Path) -> Result<Opened, Fault> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let path = folder.join(FILE_NAME);
    match prepare(Connection::open(&path)?) {
        Err(Fault::Damaged(cause)) => {
            // Only the latest is kept, so that a failing disk cannot fill itself.
            let prefix = format!("{FILE_NAME}.damaged-");
            for old in
                fs::read_dir(folder)?.flatten().filter(|entry| entry.file_name().to_string_lossy().starts_with(&prefix))
            {
                fs::remove_file(old.path())?;
            }
            let aside = folder.join(format!("{prefix}{}", Timestamp::now().as_second()));
            fs::rename(&path, &aside)?;
            tracing::warn!(
                "the state file is damaged ({cause}); it was set aside as {}, and a new one begun",
                aside.display()
            );
            prepare(Connection::open(&path)?)
        }
        other => other,
    }
}

fn prepare(mut connection: Connection) -> Result<Opened, Fault> {
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let pending = MIGRATIONS.get(version as usize..).ok_or(Fault::Newer(version))?;
    let health: String = connection.pragma_query_value(None, "quick_check", |row| row.get(0))?;
    if health != "ok" {
        return Err(Fault::Damaged(health.replace('\n', " ")));
    }
    connection.pragma_update(None, "max_page_count", MOST_PAGES)?;
    if !pending.is_empty() {
        let transaction = connection.transaction()?;
        pending.iter().try_for_each(|migration| transaction.execute_batch(migration))?;
        transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
        transaction.commit()?;
    }
    let memories = schema::load(&connection)?;
    Ok((connection, memories))
}
