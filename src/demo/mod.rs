//! `tidegate demo`: the real scaler, engine and target at work on a queue that lives in this process.

mod containers;
mod queue;
mod script;
mod view;
mod worker;

use std::{
    net::Ipv4Addr,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, bail, ensure};
use serde_json::{Value, json};
use tokio::{
    net::{TcpListener, UnixListener},
    signal::unix::{SignalKind, signal},
    sync::{oneshot, watch},
    task::JoinSet,
};

pub use self::worker::{WorkerOptions, work};
use self::{
    containers::Image,
    queue::Queue,
    script::Script,
    view::{Frame, View, say},
};
use crate::daemon::{Pool, PoolStatus};

const TICK: Duration = Duration::from_millis(50);
/// How long after the last arrival the demo waits for zero before it gives up.
const PATIENCE: Duration = Duration::from_secs(90);

/// The demo's command line.
#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// What the workers run as
    #[arg(long, value_enum, default_value_t = Workers::Auto)]
    workers: Workers,
    /// Play it this many times as fast, from 1 to 5
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=5))]
    speed: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Workers {
    /// Containers where a local Linux engine can run them, and processes otherwise
    Auto,
    /// Containers, or fail
    Containers,
    /// Child processes
    Processes,
}

/// Plays the demo, to its end or to a stop signal, and removes all that it made.
pub async fn run(options: Options) -> anyhow::Result<()> {
    // From here a signal is only noted, so that no step is abandoned with something half made.
    let interrupted = stop_signal()?;
    let folder =
        tempfile::Builder::new().prefix("tidegate-demo-").tempdir().context("cannot make a temporary folder")?;
    let name = format!("demo-{:08x}", rand::random::<u32>());
    let script = Script::at_speed(options.speed);
    let queue = Queue::default();

    let socket = folder.path().join("queue");
    let for_workers = UnixListener::bind(&socket)
        .with_context(|| format!("cannot listen on {}; try a shorter TMPDIR", socket.display()))?;
    let for_scaler = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.context("cannot listen on loopback")?;
    let source = queue::source(for_scaler.local_addr()?);
    let mut servers = JoinSet::new();
    servers.spawn(worker::serve(for_workers, queue.clone(), script.job_time()));
    servers.spawn(queue.clone().publish_counts(for_scaler));

    let image = choose_workers(options.workers, &name, &socket).await?;
    let played = async {
        let target = image.as_ref().map_or_else(|| process_target(&socket), |image| Ok(image.target()))?;
        let pool = Pool::new(&name, &script.pool(source, target)?)?;
        play(pool, &script, &queue, interrupted).await
    };
    let played = played.await;
    if let Some(image) = image {
        image.remove().await.with_context(|| format!("cannot remove the containers and the image of `{name}`"))?;
    }
    played
}

/// Makes the workers' image, unless they are to be processes.
async fn choose_workers(wanted: Workers, pool: &str, socket: &Path) -> anyhow::Result<Option<Image>> {
    let why_not = match wanted {
        Workers::Processes => "as you asked".to_owned(),
        Workers::Auto | Workers::Containers => match Image::make(pool, socket).await {
            Ok(image) => {
                say(format!(
                    "Workers are containers; watch them with `docker ps --filter label=tidegate.pool={pool}`."
                ));
                return Ok(Some(image));
            }
            Err(error) if wanted == Workers::Auto => format!("since containers cannot be used: {error:#}"),
            Err(error) => bail!("containers cannot be used, so try `--workers processes`: {error:#}"),
        },
    };
    say(format!("Workers are processes, {why_not}."));
    Ok(None)
}

fn process_target(socket: &Path) -> anyhow::Result<Value> {
    let program = std::env::current_exe().context("cannot find this program's own file")?;
    Ok(json!({"type": "process", "command": [program.to_string_lossy(), worker::COMMAND, socket.to_string_lossy()]}))
}

/// Runs the pool for as long as the script lasts.
async fn play(pool: Pool, script: &Script, queue: &Queue, interrupted: impl Future<Output = ()>) -> anyhow::Result<()> {
    let status = pool.status();
    let (playing, ended) = oneshot::channel::<()>();
    let show = async {
        let _playing = playing;
        tokio::select! {
            biased;
            () = interrupted => {
                say("Interrupted; cleaning up.");
                Ok(())
            }
            result = follow(script, queue, status) => result,
        }
    };
    tokio::join!(pool.run(async { _ = ended.await }), show).1
}

/// Feeds the queue and shows what the pool does, until every job is done and the last worker has gone.
async fn follow(script: &Script, queue: &Queue, status: watch::Receiver<PoolStatus>) -> anyhow::Result<()> {
    let mut view = View::new(script);
    let mut ticks = tokio::time::interval(TICK);
    let start = Instant::now();
    loop {
        ticks.tick().await;
        let elapsed = start.elapsed();
        queue.fill_to(script.arrived_by(elapsed));
        let frame = Frame::new(elapsed, queue.counts(), &status.borrow());
        view.show(&frame);
        if frame.counts.completed == script.jobs() && frame.workers == Some(0) {
            view.finish(&frame, queue.longest_wait());
            return Ok(());
        }
        ensure!(
            elapsed < script.length() + PATIENCE,
            "the pool did not finish its work and reach zero: {}",
            frame.reason
        );
    }
}

/// Starts listening at once for Ctrl-C, SIGTERM and a closed terminal. The future ends at the first of them.
fn stop_signal() -> anyhow::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    })
}
