//! The repository's own Dockerfile and docker-compose.yml, built and run on the bases that `tests/images` makes.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use testkit::{
    Compose, Project,
    docker::{docker, inspect},
    eventually, eventually_eq, run,
};
use tokio::{process::Command, sync::Mutex};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// What the producer sends.
const BURST: usize = 200;

#[tokio::test]
async fn the_sidecar_takes_its_own_project_from_zero_through_a_burst_and_back() {
    Stack::new(Compose::System).serves_a_burst().await;
}

#[tokio::test]
async fn the_sidecar_does_the_same_under_compose_5() {
    Stack::new(Compose::V5).serves_a_burst().await;
}

struct Stack {
    compose: Compose,
    /// Lends its name and its cleaning up; the Compose file is the repository's.
    project: Project,
}

impl Stack {
    fn new(compose: Compose) -> Self {
        Self { compose, project: Project::new(compose, json!({})) }
    }

    async fn serves_a_burst(&self) {
        self.build().await;
        self.call(&["up", "--detach", "tidegate"]).await;
        let sidecar = self.only_container("tidegate").await;
        eventually_eq("the sidecar's health", "healthy", async || {
            inspect(&sidecar).await["State"]["Health"]["Status"].take()
        })
        .await;
        self.reaches_zero().await;
        let status: Value = docker(&["exec", &sidecar, "tidegate", "status", "--json"]).await.parse().unwrap();
        let pool = &status["pools"][0];
        assert_eq!((&pool["waiting"], &pool["error"]), (&json!(0), &Value::Null), "{pool}");

        self.call(&["up", "--detach", "--no-deps", "producer"]).await;
        let redis = self.only_container("redis").await;
        let mut most_workers = 0;
        let finished = eventually("every job to be finished", async || {
            most_workers = most_workers.max(self.project.running("worker").await);
            let finished = docker(&["exec", &redis, "redis-cli", "lrange", "finished:jobs", "0", "-1"]).await;
            (finished.lines().count() >= BURST).then_some(finished)
        })
        .await;
        assert_eq!(finished.lines().collect::<BTreeSet<_>>().len(), BURST);
        assert!((2..=8).contains(&most_workers), "{most_workers} workers ran at once");
        self.reaches_zero().await;

        // While the pool grows, a sidecar that outlived `down`'s listing would leave workers behind.
        self.call(&["up", "--detach", "--no-deps", "producer"]).await;
        eventually("a worker", async || (self.project.running("worker").await > 0).then_some(())).await;
        self.call(&["down", "--volumes"]).await;
        let ours = format!("--filter=label=com.docker.compose.project={}", self.project.name());
        for [kind, listing] in [["ps", "--all"], ["network", "ls"], ["volume", "ls"]] {
            assert_eq!(docker(&[kind, listing, "--quiet", &ours]).await, "", "`down` left these in `docker {kind}`");
        }
    }

    /// One at a time, so that the second finds the first one's layers, and with no time limit.
    async fn build(&self) {
        static BUILDER: Mutex<()> = Mutex::const_new(());
        let _turn = BUILDER.lock().await;
        let mut bases = Command::new(format!("{ROOT}/tests/images"));
        for step in [bases.args(["rust", "redis", "python"]), &mut self.command(&["build"])] {
            let ended = step.output().await.unwrap();
            assert!(ended.status.success(), "{}", String::from_utf8_lossy(&[ended.stdout, ended.stderr].concat()));
        }
    }

    async fn reaches_zero(&self) {
        eventually_eq("running workers", 0, async || self.project.running("worker").await).await;
    }

    async fn only_container(&self, service: &str) -> String {
        let [id] = self.project.containers(service).all().await.try_into().unwrap();
        id
    }

    async fn call(&self, args: &[&str]) {
        run(&mut self.command(args)).await;
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(self.compose.program());
        command.current_dir(ROOT).args(["--project-name", self.project.name()]).args(args).envs([
            ("RUST_IMAGE", "tidegate-test/rust"),
            ("REDIS_IMAGE", "tidegate-test/redis"),
            ("PYTHON_IMAGE", "tidegate-test/python"),
            ("TIDEGATE_IMAGE", &format!("tidegate-test/sidecar:{:?}", self.compose)),
            ("TIDEGATE_PROFILE", "dev"),
            ("DOCKER_BUILDKIT", "0"),
        ]);
        command
    }
}

impl Drop for Stack {
    /// Takes the project's names off its images, and keeps their layers for the next run. Compose 1 joins with `_`.
    fn drop(&mut self) {
        let names = ["-worker", "-producer", "_worker", "_producer"].map(|end| format!("{}{end}", self.project.name()));
        _ = std::process::Command::new("docker").args(["rmi", "--force", "--no-prune"]).args(names).output();
    }
}
