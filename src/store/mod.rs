//! What the daemon remembers, in one SQLite file. Nothing here may delay or stop scaling, and no secret enters it.

mod arrivals;
mod file;
mod schema;

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
    sync::{
        Arc, Mutex,
        mpsc::{self, Receiver, SyncSender},
    },
    thread,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use rusqlite::Connection;
use tokio::sync::oneshot;

pub use self::{
    file::NewerState,
    schema::{Change, Freeze, Memory, Past, Record, Sample},
};
use crate::{engine::Minute, lock};

/// A slower disk is not waited for.
const PATIENCE: Duration = Duration::from_secs(3);
/// Past this many unwritten records, new ones are dropped.
const MOST_PENDING: usize = 20_000;
/// Records that come within this time share one transaction.
const GATHER: Duration = Duration::from_millis(100);
const TRIM_EVERY: Duration = Duration::from_secs(600);

enum Request {
    Write(String, Record),
    /// Answered with whether what came before it is on disk.
    Flush(oneshot::Sender<bool>),
    Read(String, oneshot::Sender<Past>),
    Arrivals(String, oneshot::Sender<Vec<Minute>>),
}

#[derive(Clone)]
pub struct Store {
    /// Boxed, because the channel sets aside all its slots at the start.
    requests: SyncSender<Box<Request>>,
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
        lock(&self.memories).remove(pool).unwrap_or_default()
    }

    pub fn recall_freezes(&self) -> BTreeMap<String, Freeze> {
        lock(&self.memories).iter().filter_map(|(pool, memory)| Some((pool.clone(), memory.freeze?))).collect()
    }

    /// They are queued at once, and so in order. The result is whether they reached the disk.
    pub fn save_freezes(&self, freezes: BTreeMap<String, Freeze>) -> impl Future<Output = bool> + use<> {
        self.write("", Record::Freezes(freezes));
        self.ask(Request::Flush)
    }

    pub async fn past(&self, pool: &str) -> Past {
        self.ask(|answer| Request::Read(pool.to_owned(), answer)).await
    }

    /// A pool's arrivals, oldest first, whenever the disk gets to them.
    pub fn arrivals(&self, pool: &str) -> oneshot::Receiver<Vec<Minute>> {
        let (sender, answer) = oneshot::channel();
        self.send(Request::Arrivals(pool.to_owned(), sender));
        answer
    }

    pub fn write(&self, pool: &str, record: Record) {
        self.send(Request::Write(pool.to_owned(), record));
    }

    /// Waits, for a short time, until what was written is on disk.
    pub async fn flush(&self) {
        self.ask(Request::Flush).await;
    }

    fn ask<T: Default, F: FnOnce(oneshot::Sender<T>) -> Request>(
        &self,
        request: F,
    ) -> impl Future<Output = T> + use<T, F> {
        let (sender, answer) = oneshot::channel();
        self.send(request(sender));
        async { tokio::time::timeout(PATIENCE, answer).await.ok().and_then(Result::ok).unwrap_or_default() }
    }

    fn send(&self, request: Request) {
        // A disk so slow that the queue is full costs history, not scaling.
        let _ = self.requests.try_send(Box::new(request));
    }
}

fn serve(mut connection: Connection, inbox: &Receiver<Box<Request>>) {
    let (mut failing, mut trimmed) = (false, None::<Instant>);
    let on_disk = connection.path().is_some_and(|path| !path.is_empty());
    while let Ok(first) = inbox.recv() {
        let (mut batch, gathered) = (vec![*first], Instant::now() + GATHER);
        while let (Some(Request::Write(..)), Some(left)) =
            (batch.last(), gathered.checked_duration_since(Instant::now()))
        {
            batch.extend(inbox.recv_timeout(left).map(|request| *request));
        }
        let wrote = matches!(batch[0], Request::Write(..));
        if wrote {
            let trim = failing || trimmed.is_none_or(|at| at.elapsed() >= TRIM_EVERY);
            let result = write(&mut connection, &batch, trim);
            trimmed = if trim { Some(Instant::now()) } else { trimmed };
            match (std::mem::replace(&mut failing, result.is_err()), result) {
                (false, Err(error)) => {
                    tracing::warn!("the state cannot be saved ({error}); scaling goes on without that")
                }
                (true, Ok(())) => tracing::info!("the state is being saved again"),
                _ => {}
            }
        }
        match batch.pop() {
            Some(Request::Flush(answer)) => drop(answer.send(on_disk && !failing)),
            Some(Request::Read(pool, answer)) => {
                drop(answer.send(schema::past(&connection, &pool).unwrap_or_default()))
            }
            Some(Request::Arrivals(pool, answer)) => {
                drop(answer.send(arrivals::read(&connection, &pool).unwrap_or_default()))
            }
            _ => {}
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
