//! The command line.

mod client;
mod explain;
mod logging;
mod operate;
mod report;
mod simulate;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Context;
use clap::{Args, CommandFactory, Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};
use tracing::level_filters::LevelFilter;

use self::{client::Daemon, logging::LogFormat};
use crate::{
    adopt::{self, Unusable},
    config::{Config, ConfigError},
    daemon, demo,
};

/// Scales Docker Compose workers with their queue, to and from zero, to keep a latency promise.
#[derive(Parser)]
#[command(
    version,
    after_help = "\
Examples:
  tidegate demo                       see it work, with nothing to set up
  tidegate check                      try the config against the broker and Docker
  tidegate explain emails             why a pool has the size that it has
  tidegate freeze emails --for 1h     hands off for an hour

Exit status: 0 done, 1 something outside failed, 2 the call or the config is wrong."
)]
struct Cli {
    #[command(flatten)]
    config: ConfigPath,
    /// How log lines are written to stderr
    #[arg(long, global = true, env = "TIDEGATE_LOG_FORMAT", default_value = "text", ignore_case = true)]
    log_format: LogFormat,
    /// off, error, warn, info or debug [default: info for `run`, else off]
    #[arg(long, global = true, env = "TIDEGATE_LOG", value_name = "LEVEL")]
    log_level: Option<LevelFilter>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Args)]
struct ConfigPath {
    /// The config file [default: tidegate.yaml]
    #[arg(short = 'c', long = "config", global = true, env = "TIDEGATE_CONFIG", value_name = "FILE")]
    given: Option<PathBuf>,
}

impl ConfigPath {
    fn path(&self) -> PathBuf {
        self.given.clone().unwrap_or_else(|| "tidegate.yaml".into())
    }
}

#[derive(Subcommand)]
enum Command {
    /// Scale the pools until stopped
    Run {
        /// Decide and log, but touch no worker
        #[arg(long)]
        dry_run: bool,
    },
    /// Validate the config, read each source and target once, and say what `run` would do
    Check {
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// Only validate the config
        #[arg(long)]
        offline: bool,
    },
    /// Show the running daemon's pools
    Status(operate::Status),
    /// Say why a pool has the size that it has
    Explain(operate::Explain),
    /// Stop scaling one pool or all, at once and through restarts
    #[command(after_help = "\
Examples:
  tidegate freeze                         start and stop nothing, in any pool
  tidegate freeze emails --at 0 --for 1h  drain one pool, and let it back in an hour")]
    Freeze(operate::Freeze),
    /// Undo a freeze
    Resume(operate::Resume),
    /// Exit with 0 if the running daemon is healthy
    Health(Daemon),
    /// Replay a trace of arrivals through the engine; needs no broker and no Docker
    #[command(after_help = "Example:\n  tidegate simulate --pool emails --trace day.csv --startup 5s --plot day.svg")]
    Simulate(Box<simulate::Options>),
    /// Watch workers follow a queue for a minute; needs no config, broker or registry
    Demo(demo::Options),
    /// Write a first config and the sidecar's lines for a Compose project; overwrites nothing
    #[command(after_help = "Examples:\n  tidegate init\n  tidegate init -f compose.prod.yaml --worker mailer --print")]
    Init(adopt::init::Options),
    /// Turn another autoscaler's settings into a config, on stdout
    #[command(subcommand)]
    Import(Import),
    /// Print the config's JSON Schema, for editors
    Schema {
        /// Print a reference of every key instead
        #[arg(long)]
        markdown: bool,
    },
    /// Print a shell's completions
    #[command(after_help = "Example:\n  tidegate completions bash > /etc/bash_completion.d/tidegate")]
    Completions { shell: clap_complete::Shell },
    #[command(hide = true)]
    DemoWorker(demo::WorkerOptions),
}

#[derive(Subcommand)]
enum Import {
    /// From ScaledObjects, ScaledJobs and their TriggerAuthentications; lists what is not carried over
    #[command(
        after_help = "Example:\n  kubectl get scaledobjects,scaledjobs,triggerauthentications -o yaml | tidegate import keda -"
    )]
    Keda {
        /// YAML or JSON, or - for stdin
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
}

/// The command line asks for something that cannot be done.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct WrongCall(String);

/// Runs the command that the process was given.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    // Only the daemon logs by default, since other commands print their findings as results.
    let usual_level = if matches!(cli.command, Command::Run { .. }) { LevelFilter::INFO } else { LevelFilter::OFF };
    logging::init(cli.log_format, cli.log_level.unwrap_or(usual_level));
    let result = runtime().context("cannot start").and_then(|runtime| {
        let result = runtime.block_on(execute(cli));
        // A broker's client may be stuck in a blocking call that nothing needs any more.
        runtime.shutdown_background();
        result
    });
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        let is_wrong_call = error.is::<ConfigError>() || error.is::<WrongCall>() || error.is::<Unusable>();
        ExitCode::from(if is_wrong_call { 2 } else { 1 })
    })
}

/// The daemon mostly waits, so a large host's cores would only cost it memory.
fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    let threads = std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 4));
    tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()
}

async fn execute(Cli { config, command, .. }: Cli) -> anyhow::Result<ExitCode> {
    match command {
        Command::Run { dry_run } => daemon::run(&config.path(), dry_run, shutdown_signal()?).await?,
        Command::Check { json, offline } => return check(&config, json, offline).await,
        Command::Status(status) => status.run(&config).await?,
        Command::Explain(explain) => explain.run(&config).await?,
        Command::Freeze(freeze) => freeze.run(&config).await?,
        Command::Resume(resume) => resume.run(&config).await?,
        Command::Init(options) => report::emit(adopt::init::run(&options, config.given.as_deref())?)?,
        Command::Import(Import::Keda { files }) => {
            let (config, findings) = adopt::keda::import(&files)?;
            report::emit(config.trim_end())?;
            eprintln!("{findings}");
        }
        Command::Schema { markdown: true } => report::emit(adopt::reference::markdown())?,
        Command::Schema { markdown: false } => report::emit(format!("{:#}", adopt::schema::of_file()))?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "tidegate", &mut script);
            report::emit(String::from_utf8(script)?)?;
        }
        Command::Health(daemon) => drop(daemon.get(&config, &["healthz"]).await?),
        Command::Simulate(options) => simulate::run(&config.path(), &options)?,
        Command::Demo(options) => demo::run(options).await?,
        Command::DemoWorker(options) => demo::work(options).await?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn check(file: &ConfigPath, json: bool, offline: bool) -> anyhow::Result<ExitCode> {
    let config = Config::load(&file.path())?;
    if offline {
        report::print_valid(&file.path(), &config, json)?;
        return Ok(ExitCode::SUCCESS);
    }
    let report = daemon::check(&config).await?;
    report::print(&report, json)?;
    Ok(ExitCode::from(u8::from(report.pools.iter().any(|pool| pool.error.is_some()))))
}

/// Resolves at the first SIGINT or SIGTERM. A second one ends the process without waiting for workers.
fn shutdown_signal() -> anyhow::Result<impl Future<Output = ()> + Send + 'static> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let (first, received) = tokio::sync::oneshot::channel::<()>();
    tokio::spawn(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        drop(first);
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        std::process::exit(1);
    });
    Ok(async { drop(received.await) })
}
