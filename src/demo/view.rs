//! What the demo shows: live charts on a terminal, plain lines elsewhere, and a summary.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
    time::Duration,
};

use clap::builder::styling::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use super::{queue::Counts, script::Script};
use crate::daemon::PoolStatus;

const COLUMNS: u32 = 60;
const ROWS: u64 = 5;
/// A cell filled to each eighth of its height.
const BLOCKS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// With no terminal, the most columns that pass between lines.
const COLUMNS_PER_LINE: usize = 3;

/// Prints a line. Unlike `println!` it survives a closed pipe, so that the cleaning up still happens.
pub fn say(line: impl Display) {
    _ = writeln!(io::stdout(), "{line}");
}

/// One moment of the demo.
pub struct Frame {
    elapsed: Duration,
    pub counts: Counts,
    /// Starting and draining ones included.
    pub workers: Option<u32>,
    pub reason: String,
}

impl Frame {
    pub fn new(elapsed: Duration, counts: Counts, status: &PoolStatus) -> Self {
        let workers = status.workers.zip(status.draining).map(|(workers, draining)| workers + draining);
        Self { elapsed, counts, workers, reason: status.error.clone().unwrap_or_else(|| status.reasons.join("; ")) }
    }
}

pub struct View<'a> {
    script: &'a Script,
    /// Hidden when the output is no terminal.
    screen: ProgressBar,
    /// The highest value during each column's time.
    waiting: Vec<u64>,
    workers: Vec<u64>,
    worker_seconds: f64,
    shown_until: Duration,
    /// The scene, the workers and the column of the last plain line.
    printed: (String, Option<u32>, usize),
}

impl<'a> View<'a> {
    pub fn new(script: &'a Script) -> Self {
        say(format!(
            "The promise: no job waits longer than {:.1?}. A job takes {:.0?}.",
            script.promise(),
            script.job_time()
        ));
        let screen = ProgressBar::with_draw_target(None, ProgressDrawTarget::stdout_with_hz(10))
            .with_style(ProgressStyle::with_template("{msg}").expect("the template is valid"))
            .with_finish(ProgressFinish::AndLeave);
        Self {
            script,
            screen,
            waiting: Vec::new(),
            workers: Vec::new(),
            worker_seconds: 0.0,
            shown_until: Duration::ZERO,
            printed: Default::default(),
        }
    }

    pub fn show(&mut self, frame: &Frame) {
        let column = frame.elapsed.div_duration_f64(self.script.length() / COLUMNS) as usize;
        let workers = frame.workers.unwrap_or(0);
        for (series, value) in [(&mut self.waiting, frame.counts.waiting), (&mut self.workers, workers.into())] {
            series.resize(column + 1, value);
            series[column] = series[column].max(value);
        }
        self.worker_seconds += f64::from(workers) * (frame.elapsed - self.shown_until).as_secs_f64();
        self.shown_until = frame.elapsed;
        if self.screen.is_hidden() { self.print_line(frame, column) } else { self.draw(frame) }
    }

    /// Leaves the last picture on the screen, and sums up.
    pub fn finish(self, last: &Frame, longest_wait: Duration) {
        let Self { script, screen, workers, worker_seconds, .. } = self;
        drop(screen);
        let verdict = if longest_wait <= script.promise() { "kept" } else { "missed" };
        let peak = workers.into_iter().max().unwrap_or(0);
        let fixed = peak as f64 * last.elapsed.as_secs_f64();
        let Counts { completed, arrived, .. } = last.counts;
        say("");
        say(format!("Jobs done       {completed} of {arrived}, in {:.0?}", last.elapsed));
        say(format!("Longest wait    {longest_wait:.1?}, against a promise of {:.1?}: {verdict}", script.promise()));
        say(format!("Workers         0, up to {peak}, and 0 again"));
        say(format!(
            "Worker-seconds  {worker_seconds:.0}, against {fixed:.0} for a fixed fleet of {peak}: {:.0}% less",
            100.0 * (1.0 - worker_seconds / fixed)
        ));
    }

    fn print_line(&mut self, frame: &Frame, column: usize) {
        let scene = self.script.scene(frame.elapsed);
        let (last_scene, last_workers, last_column) = &self.printed;
        if scene != *last_scene {
            say(&scene);
        } else if frame.workers == *last_workers && column < last_column + COLUMNS_PER_LINE {
            return;
        }
        if let Frame { elapsed, counts: Counts { waiting, .. }, workers: Some(workers), reason } = frame {
            say(format!("{:>6.1}s  waiting {waiting:>3}  workers {workers:>2}  {reason}", elapsed.as_secs_f64()));
        }
        self.printed = (scene, frame.workers, column);
    }

    fn draw(&self, frame: &Frame) {
        let Counts { waiting, completed, .. } = frame.counts;
        let workers = frame.workers.map_or("?".to_owned(), |count| count.to_string());
        let scene = paint(Style::new().bold(), format!("{:<42}", self.script.scene(frame.elapsed)));
        self.screen.set_message(format!(
            "\n{:>8}s  {scene}{completed:>13} done\n\n{}\n{}\n{:>9}  {}\n",
            frame.elapsed.as_secs(),
            chart("waiting", &waiting.to_string(), &self.waiting, AnsiColor::Yellow),
            chart("workers", &workers, &self.workers, AnsiColor::Cyan),
            "why",
            wrap(&frame.reason).join(&format!("\n{:11}", "")),
        ));
    }
}

/// The latest columns of a series, scaled to its peak, with its name and its present value beside them.
fn chart(name: &str, present: &str, series: &[u64], colour: AnsiColor) -> String {
    let peak = series.iter().copied().max().unwrap_or(0);
    let visible = &series[series.len().saturating_sub(COLUMNS as usize)..];
    let axis = |text: &str| paint(Style::new().dimmed(), text);
    let mut lines = Vec::new();
    for row in 0..ROWS {
        let below = (ROWS - 1 - row) * 8;
        let block =
            |value: &u64| BLOCKS[(value * ROWS * 8).div_ceil(peak.max(1)).saturating_sub(below).min(8) as usize];
        let bars: String = visible.iter().map(block).collect();
        let (label, scale) = match row {
            0 => (format!("{name:>9}"), format!(" {peak}")),
            1 => (paint(colour.on_default().bold(), format!("{present:>9}")), String::new()),
            _ => (format!("{:9}", ""), String::new()),
        };
        let bars = paint(colour.on_default(), format!("{bars:<0$}", COLUMNS as usize));
        lines.push(format!("{label} {}{bars}{}", axis("│"), axis(&scale)));
    }
    lines.push(format!("{:9} {}", "", axis(&format!("└{}", "─".repeat(COLUMNS as usize)))));
    lines.join("\n")
}

/// Breaks text at spaces into lines as wide as the charts.
fn wrap(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.chars().count() + word.chars().count() < COLUMNS as usize => {
                *line += &format!(" {word}")
            }
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}

fn paint(style: Style, text: impl Display) -> String {
    let coloured = io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    if coloured { format!("{style}{text}{style:#}") } else { text.to_string() }
}
