//! `tidegate demo`, played fast.

use std::{fs, path::Path};

use nix::sys::signal::Signal;
use tempfile::TempDir;
use testkit::{
    binary,
    docker::{Containers, docker},
    eventually, output, run,
};
use tokio::process::Command;

use crate::examples::Running;

/// The demo, with its temporary files in a folder of the test's.
fn demo(temporary: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(binary("tidegate"));
    command.arg("demo").args(args).env("TMPDIR", temporary).current_dir(temporary);
    command
}

fn without_an_engine(temporary: &Path, args: &[&str]) -> Command {
    let mut command = demo(temporary, args);
    command.env("DOCKER_HOST", format!("unix://{}/no-engine", temporary.display()));
    command
}

/// A name that would trip careless quoting, or the config's variables.
fn temporary_folder() -> TempDir {
    tempfile::Builder::new().prefix("a $${b} ").tempdir().unwrap()
}

/// Waits for the demo to name its pool, and for that pool to run several containers.
async fn pool_with_several_containers(demo: &Running) -> String {
    let named = async || Some(demo.output().split_once("label=tidegate.pool=")?.1.split_once('`')?.0.to_owned());
    let pool = eventually("the pool's name", named).await;
    eventually("several containers", async || (containers(&pool).running().await.len() > 1).then_some(())).await;
    pool
}

fn containers(pool: &str) -> Containers {
    Containers::labelled(&[format!("tidegate.pool={pool}")])
}

fn assert_every_job_was_done_by_several_workers(output: &str) {
    let line = |start: &str| output.lines().find_map(|line| line.strip_prefix(start)).expect(output).trim();
    assert!(line("Jobs done").starts_with("1150 of 1150"), "{output}");
    let peak: u32 = line("Workers  ").split([' ', ',']).nth(4).unwrap().parse().unwrap();
    assert!((2..=12).contains(&peak), "{output}");
}

async fn assert_nothing_is_left(temporary: &Path, pool: Option<&str>) {
    assert_eq!(fs::read_dir(temporary).unwrap().count(), 0);
    // A worker's command line holds the path of the queue's socket.
    let command_lines =
        fs::read_dir("/proc").unwrap().flatten().flat_map(|entry| fs::read(entry.path().join("cmdline")));
    let workers = command_lines.filter(|line| String::from_utf8_lossy(line).contains(temporary.to_str().unwrap()));
    assert_eq!(workers.count(), 0);
    if let Some(pool) = pool {
        assert_eq!(containers(pool).all().await, [""; 0]);
        assert_eq!(docker(&["images", "--quiet", &format!("tidegate-{pool}")]).await, "");
    }
}

#[tokio::test]
async fn the_demo_does_every_job_in_containers_and_leaves_nothing() {
    let temporary = temporary_folder();
    let mut demo = Running::start(&mut demo(temporary.path(), &["--speed", "3"]));
    let pool = pool_with_several_containers(&demo).await;
    demo.succeeds().await;
    assert_every_job_was_done_by_several_workers(&demo.output());
    assert_nothing_is_left(temporary.path(), Some(&pool)).await;
}

#[tokio::test]
async fn with_no_engine_the_demo_says_so_and_uses_processes() {
    let temporary = temporary_folder();
    let output = run(&mut without_an_engine(temporary.path(), &["--speed", "5"])).await;
    assert!(output.starts_with("Workers are processes, since containers cannot be used"), "{output}");
    assert!(!output.contains('\x1b'), "{output}");
    assert_every_job_was_done_by_several_workers(&output);
    assert_nothing_is_left(temporary.path(), None).await;
}

#[tokio::test]
async fn with_no_engine_a_demo_of_containers_fails_and_names_the_other_way() {
    let temporary = temporary_folder();
    let outcome = output(&mut without_an_engine(temporary.path(), &["--workers", "containers"])).await;
    assert_eq!(outcome.code, Some(1), "{outcome:?}");
    assert!(outcome.stderr.contains("--workers processes"), "{outcome:?}");
    assert_nothing_is_left(temporary.path(), None).await;
}

#[tokio::test]
async fn ctrl_c_in_the_burst_leaves_no_container_and_no_image() {
    let temporary = temporary_folder();
    let mut demo = Running::start(&mut demo(temporary.path(), &["--workers", "containers"]));
    let pool = pool_with_several_containers(&demo).await;
    demo.stop(Signal::SIGINT).await;
    assert!(demo.output().contains("Interrupted"));
    assert_nothing_is_left(temporary.path(), Some(&pool)).await;
}

#[tokio::test]
async fn ctrl_c_in_the_burst_leaves_no_process() {
    let temporary = temporary_folder();
    let mut demo = Running::start(&mut demo(temporary.path(), &["--workers", "processes"]));
    let has_workers =
        |line: &str| line.contains(" workers ") && line.contains(" waiting ") && !line.contains("workers  0");
    eventually("workers", async || demo.output().lines().any(has_workers).then_some(())).await;
    demo.stop(Signal::SIGINT).await;
    assert!(demo.output().contains("Interrupted"));
    assert_nothing_is_left(temporary.path(), None).await;
}
