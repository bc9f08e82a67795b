//! The commands that talk to a running daemon.

use std::{
    io::{self, IsTerminal, Write},
    time::Duration,
};

use clap::Args;

use super::{ConfigPath, client::Daemon, explain, report};
use crate::{
    daemon::{Explanation, Order, Report},
    units::Span,
};

const WATCH_EVERY: Duration = Duration::from_secs(1);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(Args)]
pub struct Status {
    /// Print JSON; with --watch, one line each time
    #[arg(long)]
    json: bool,
    /// Show it again every second, until Ctrl-C
    #[arg(long)]
    watch: bool,
    #[command(flatten)]
    daemon: Daemon,
}

#[derive(Args)]
pub struct Explain {
    /// The pool's name
    pool: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    daemon: Daemon,
}

#[derive(Args)]
pub struct Resume {
    /// The pool's name [default: every pool]
    pool: Option<String>,
    #[command(flatten)]
    daemon: Daemon,
}

#[derive(Args)]
pub struct Freeze {
    #[command(flatten)]
    scope: Resume,
    /// Go to this many workers and keep them [default: start and stop nothing]
    #[arg(long, value_name = "N")]
    at: Option<u32>,
    /// Resume by itself after this time
    #[arg(long = "for", value_name = "TIME")]
    length: Option<Span>,
}

impl Status {
    pub(super) async fn run(self, config: &ConfigPath) -> anyhow::Result<()> {
        let fetch = async || self.daemon.json::<Report>(config, &["api", "pools"]).await;
        if !self.watch {
            return Ok(report::print(&fetch().await?, self.json)?);
        }
        let clear = if io::stdout().is_terminal() && !self.json { CLEAR_SCREEN } else { "" };
        loop {
            // The daemon may only be restarting.
            let text = match fetch().await {
                Ok(report) if self.json => serde_json::to_string(&report)?,
                Ok(report) => report::render(&report),
                Err(error) if self.json => serde_json::json!({"error": error.to_string()}).to_string(),
                Err(error) => format!("error: {error}"),
            };
            if writeln!(io::stdout(), "{clear}{text}").is_err() {
                return Ok(());
            }
            tokio::time::sleep(WATCH_EVERY).await;
        }
    }
}

impl Explain {
    pub(super) async fn run(self, config: &ConfigPath) -> anyhow::Result<()> {
        let pool: Explanation = self.daemon.json(config, &["api", "pools", &self.pool]).await?;
        Ok(report::emit(if self.json { serde_json::to_string_pretty(&pool)? } else { explain::render(&pool) })?)
    }
}

impl Freeze {
    pub(super) async fn run(self, config: &ConfigPath) -> anyhow::Result<()> {
        let at = self.at.map_or("as it stands".into(), |count| format!("at {count}"));
        let length = self.length.map(|length| length.to_string());
        let done = format!(
            "is frozen {at}, {}",
            length.as_ref().map_or("until `tidegate resume`".into(), |length| format!("for {length}"))
        );
        self.scope.send(config, "freeze", Order { pool: None, at: self.at, length }, &done).await
    }
}

impl Resume {
    pub(super) async fn run(self, config: &ConfigPath) -> anyhow::Result<()> {
        self.send(config, "resume", Order::default(), "follows its queue").await
    }

    async fn send(self, config: &ConfigPath, verb: &str, order: Order, done: &str) -> anyhow::Result<()> {
        let receipt = self.daemon.order(config, verb, &Order { pool: self.pool.clone(), ..order }).await?;
        if !receipt.saved {
            eprintln!("warning: the daemon cannot save its state, so this will not outlast a restart");
        }
        Ok(report::emit(format!("{} {done}", self.pool.unwrap_or_else(|| format!("every pool ({})", receipt.pools))))?)
    }
}
