//! What the daemon remembers, in one SQLite file. Nothing here may delay or stop scaling, and no secret enters it.

mod file;
mod schema;

use std::{
    collections::HashMap,
    path::Path,
    sync::{
        Arc, Mutex, PoisonError,
        mpsc::{self, Receiver, SyncSender},
    },
    thread,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use rusqlite::Connection;

pub use self::{
    file::NewerState,
    schema::{Change, Memory, Record, Sample},
};

/// Past this many unwritten records, new ones are dropped.
const MOST_PENDING: usize = 20_000;
/// Records that come within this time share one transaction.
const GATHER: Duration = Duration::from_millis(100);
const TRIM_EVERY: Duration = Duration::from_secs(600);

enum Request {
    Write(String, Record),
    Flush(tokio::sync::oneshot::Sender<()>),
}

#[derive(Clone)]
pub struct Store {
    requests: SyncSender<Request>,
    /// What the file held at the start, until each pool has taken its share.
    memories: Arc<Mutex<HashMap<String, Memory>>>,
}

impl Store {
    /// With no folder, or one that cannot be used, nothing outlives the process.
    pub fn open(folder: Option<&Path>) -> Result<Self, NewerState> {
        let (connection, memories) = file::open(folder)?;
        let (requests, inbox) = mpsc::sync_channel(MOST_PENDING);
        thread::spawn(move || serve(connection, &inbox));
        Ok(Self { requests, memories: Arc::new(Mutex::new(memories)) })
    }

    pub fn recall(&self, pool: &str) -> Memory {
        self.memories.lock().unwrap_or_else(PoisonError::into_inner).remove(pool).unwrap_or_default()
    }

    pub fn write(&self, pool: &str, record: Record) {
        // A disk so slow that the queue is full costs history, not scaling.
        let _ = self.requests.try_send(Request::Write(pool.to_owned(), record));
    }

    /// Waits, for a short time, until what was written is on disk.
    pub async fn flush(&self) {
        let (done, flushed) = tokio::sync::oneshot::channel();
        let _ = self.requests.try_send(Request::Flush(done));
        let _ = tokio::time::timeout(Duration::from_secs(3), flushed).await;
    }
}

fn serve(mut connection: Connection, inbox: &Receiver<Request>) {
    let (mut failing, mut trimmed) = (false, None::<Instant>);
    while let Ok(first) = inbox.recv() {
        if matches!(first, Request::Write(..)) {
            thread::sleep(GATHER);
        }
        let batch: Vec<Request> = [first].into_iter().chain(inbox.try_iter().take(MOST_PENDING)).collect();
        let trim = failing || trimmed.is_none_or(|at| at.elapsed() >= TRIM_EVERY);
        let result = write(&mut connection, &batch, trim);
        trimmed = if trim { Some(Instant::now()) } else { trimmed };
        match (std::mem::replace(&mut failing, result.is_err()), result) {
            (false, Err(error)) => tracing::warn!("the state cannot be saved ({error}); scaling goes on without that"),
            (true, Ok(())) => tracing::info!("the state is being saved again"),
            _ => {}
        }
        for request in batch {
            if let Request::Flush(done) = request {
                let _ = done.send(());
            }
        }
    }
}

fn write(connection: &mut Connection, batch: &[Request], trim: bool) -> rusqlite::Result<()> {
    let transaction = connection.transaction()?;
    if trim {
        schema::trim(&transaction, Timestamp::now())?;
    }
    for request in batch {
        if let Request::Write(pool, record) = request {
            schema::write(&transaction, pool, record)?;
        }
    }
    transaction.commit()
}
