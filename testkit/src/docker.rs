//! The engine as the `docker` command shows it, and the workers' image.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tokio::process::Command;
use tokio::sync::OnceCell;

use crate::shell::clean_up;
use crate::{binary, output, run};

/// The worker's path in [`worker_image`], and that image's default command.
pub const WORKER: &str = "/bin/test-worker";

/// Runs `docker`, which must succeed, and returns what it printed.
pub async fn docker(args: &[&str]) -> String {
    run(Command::new("docker").args(args)).await.trim().to_owned()
}

/// What `docker inspect` says of one object.
pub async fn inspect(id: &str) -> Value {
    serde_json::from_str::<Value>(&docker(&["inspect", id]).await).expect("JSON")[0].take()
}

/// The containers that carry all of some labels.
#[derive(Clone, Debug)]
pub struct Containers {
    filters: Vec<String>,
}

impl Containers {
    /// Each label is `key=value`.
    pub fn labelled(labels: &[String]) -> Self {
        assert!(!labels.is_empty(), "no label would mean every container on the engine");
        Self { filters: labels.iter().map(|label| format!("--filter=label={label}")).collect() }
    }

    /// The short ids of those that run, sorted.
    pub async fn running(&self) -> Vec<String> {
        self.list(&["ps"]).await
    }

    /// The short ids of all, stopped ones too, sorted.
    pub async fn all(&self) -> Vec<String> {
        self.list(&["ps", "--all"]).await
    }

    async fn list(&self, command: &[&str]) -> Vec<String> {
        let listing = run(Command::new("docker").args(command).arg("--quiet").args(&self.filters)).await;
        let mut ids: Vec<_> = listing.lines().map(str::to_owned).collect();
        ids.sort();
        ids
    }

    /// Removes them, and the networks and volumes with the same labels. Meant for `Drop`; when
    /// the test has failed, it first shows the containers' logs.
    pub fn remove(&self) {
        let failed = std::thread::panicking();
        clean_up(async {
            for id in if failed { self.all().await } else { Vec::new() } {
                let logs = output(Command::new("docker").args(["logs", "--timestamps", "--tail=15", &id])).await;
                eprintln!("--- container {id} ---\n{}{}", logs.stdout, logs.stderr);
            }
            let kinds: [(&[&str], &[&str]); 3] = [
                (&["ps", "--all"], &["rm", "--force", "--volumes"]),
                (&["network", "ls"], &["network", "rm"]),
                (&["volume", "ls"], &["volume", "rm"]),
            ];
            for (list, remove) in kinds {
                let ids = self.list(list).await;
                if !ids.is_empty() {
                    output(Command::new("docker").args(remove).args(ids)).await;
                }
            }
        });
    }
}

/// The tag of an image that holds `test-worker` and BusyBox. It is made once for each build of the worker,
/// and replaces the images of earlier builds.
pub async fn worker_image() -> &'static str {
    static TAG: OnceCell<String> = OnceCell::const_new();
    TAG.get_or_init(async || {
        let digest = run(Command::new("sha256sum").arg(binary("test-worker"))).await;
        let tag = format!("tidegate-test-worker:{}", &digest[..16]);
        if docker(&["images", "--quiet", &tag]).await.is_empty() {
            let folder = tempfile::tempdir().expect("a temporary folder");
            let archive = root_filesystem(folder.path(), &[binary("test-worker")]).await;
            let command = format!("--change=CMD [\"{WORKER}\"]");
            run(Command::new("docker").args(["import", &command]).arg(archive).arg(&tag)).await;
            // Not forced, so an image that another run's containers use stays.
            let listing = docker(&["images", "--format={{.Repository}}:{{.Tag}}", "tidegate-test-worker"]).await;
            output(Command::new("docker").arg("rmi").args(listing.lines().filter(|&old| old != tag))).await;
        }
        tag
    })
    .await
}

/// Writes a tar file in `folder`, of BusyBox and `programs` in `/bin` and the libraries that they load.
pub async fn root_filesystem(folder: &Path, programs: &[PathBuf]) -> PathBuf {
    let (root, archive) = (folder.join("root"), folder.join("root.tar"));
    let install = |from: &Path, to: &Path| {
        let to = root.join(to.strip_prefix("/").expect("an absolute path"));
        fs::create_dir_all(to.parent().expect("a folder")).expect("a writable folder");
        fs::copy(from, to).unwrap_or_else(|error| panic!("cannot copy {}: {error}", from.display()));
    };
    let busybox = Path::new("/bin/busybox");
    install(busybox, busybox);
    for applet in run(Command::new(busybox).arg("--list")).await.lines().filter(|&applet| applet != "busybox") {
        std::os::unix::fs::symlink("busybox", root.join("bin").join(applet)).expect("a link");
    }
    for program in programs {
        install(program, &Path::new("/bin").join(program.file_name().expect("a file")));
        for library in
            run(Command::new("ldd").arg(program)).await.split_whitespace().filter(|word| word.starts_with('/'))
        {
            install(Path::new(library), Path::new(library));
        }
    }
    run(Command::new("tar").arg("-cf").arg(&archive).arg("-C").arg(&root).arg(".")).await;
    archive
}
