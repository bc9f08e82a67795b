//! Where log lines go, and in what form.

use std::io::{self, IsTerminal};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// The libraries' own logs stay off: they can hold URLs with passwords, and their errors reach ours anyway.
pub fn init(format: LogFormat, level: LevelFilter) {
    let logger = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(format!("off,tidegate={level}")))
        .with_writer(io::stderr)
        .with_target(false);
    match format {
        LogFormat::Text => {
            logger.with_ansi(io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none()).init()
        }
        LogFormat::Json => logger.json().flatten_event(true).init(),
    }
}
