use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;

/// How a command ended.
#[derive(Debug)]
pub struct Outcome {
    /// `None` when a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Its standard output, as JSON.
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("stdout is not JSON ({error}): {self:#?}"))
    }
}

/// Runs a command to its end, whatever its exit status.
pub async fn output(command: &mut Command) -> Outcome {
    const LIMIT: Duration = Duration::from_secs(180);
    let ended = tokio::time::timeout(LIMIT, command.stdin(Stdio::null()).kill_on_drop(true).output()).await;
    let name = describe(command);
    let ended = ended.unwrap_or_else(|_| panic!("{name} did not end"));
    let ended = ended.unwrap_or_else(|error| panic!("cannot run {name}: {error}"));
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Outcome { code: ended.status.code(), stdout: text(&ended.stdout), stderr: text(&ended.stderr) }
}

/// Runs a command that must succeed, and returns its standard output.
pub async fn run(command: &mut Command) -> String {
    let outcome = output(command).await;
    assert_eq!(outcome.code, Some(0), "{} failed: {}{}", describe(command), outcome.stdout, outcome.stderr);
    outcome.stdout
}

fn describe(command: &Command) -> String {
    format!("{:?} {:?}", command.as_std().get_program(), command.as_std().get_args().collect::<Vec<_>>())
}

/// A program of this workspace, built with the running test.
pub fn binary(name: &str) -> PathBuf {
    let path = profile_dir().join(name);
    assert!(path.exists(), "{} is not built; pass --workspace to `cargo test`", path.display());
    path
}

/// `target/debug`, for a test in `target/debug/deps`.
pub(crate) fn profile_dir() -> PathBuf {
    let test = std::env::current_exe().expect("the test's path");
    test.ancestors().nth(2).expect("a test under the target folder").to_owned()
}

/// Runs an asynchronous clean-up from `Drop`, where the test's own runtime cannot be waited on.
pub(crate) fn clean_up(work: impl Future<Output = ()> + Send) {
    std::thread::scope(|scope| {
        let thread = scope.spawn(|| {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
            runtime.block_on(async { tokio::time::timeout(crate::PATIENCE, work).await })
        });
        // A second panic would abort the whole test binary.
        if !matches!(thread.join(), Ok(Ok(()))) {
            eprintln!("a fixture could not be cleaned up");
        }
    });
}
