//! The demo's worker, and the queue's side of their talk over a Unix socket, which needs no network.
//!
//! The worker sends a byte to ask for a job. The answer is the job's length in milliseconds, or 0 for
//! "none now". After a job the worker sends another byte to say that it is done.

use std::{io, path::PathBuf, pin::pin, time::Duration};

use anyhow::Context;
use futures::FutureExt;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream},
    task::JoinSet,
    time::sleep,
};

use super::{queue::Queue, stop_signal};

/// The subcommand that runs [`work`].
pub const COMMAND: &str = "demo-worker";
const ASK: u8 = b'?';
const DONE: u8 = b'!';
const NO_JOB: u64 = 0;
const IDLE_PAUSE: Duration = Duration::from_millis(20);

/// The command line of a demo's worker.
#[derive(Clone, Debug, clap::Args)]
pub struct WorkerOptions {
    /// The socket of the demo's queue
    socket: PathBuf,
    /// Only check that the queue can be reached
    #[arg(long)]
    probe: bool,
}

/// Does jobs until a stop signal, and finishes the one in hand. It also ends when the demo has gone.
pub async fn work(options: WorkerOptions) -> anyhow::Result<()> {
    let mut stop = pin!(stop_signal()?);
    let mut queue = UnixStream::connect(&options.socket).await.context("cannot reach the demo's queue")?;
    while !options.probe && stop.as_mut().now_or_never().is_none() {
        do_next_job(&mut queue).await.context("the demo's queue has gone")?;
    }
    Ok(())
}

async fn do_next_job(queue: &mut UnixStream) -> io::Result<()> {
    queue.write_u8(ASK).await?;
    match queue.read_u64().await? {
        NO_JOB => sleep(IDLE_PAUSE).await,
        milliseconds => {
            sleep(Duration::from_millis(milliseconds)).await;
            queue.write_u8(DONE).await?;
        }
    }
    Ok(())
}

/// Hands out jobs of this length to the workers that connect.
pub async fn serve(listener: UnixListener, queue: Queue, job_time: Duration) -> io::Result<()> {
    let mut workers = JoinSet::new();
    loop {
        workers.spawn(serve_one(listener.accept().await?.0, queue.clone(), job_time));
    }
}

async fn serve_one(mut worker: UnixStream, queue: Queue, job_time: Duration) -> io::Result<()> {
    while worker.read_u8().await? == ASK {
        let Some(job) = queue.take() else {
            worker.write_u64(NO_JOB).await?;
            continue;
        };
        worker.write_u64(job_time.as_millis() as u64).await?;
        if worker.read_u8().await? == DONE {
            job.finish();
        }
    }
    Ok(())
}
