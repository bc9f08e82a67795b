//! The repository's own Dockerfile and docker-compose.yml, built and run on the bases that `tests/images` makes.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use testkit::{
    Compose, Project,
    docker::{Containers, docker, inspect},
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

#[tokio::test]
async fn the_shipped_stack_file_does_the_same_on_a_swarm() {
    let stack = Stack::new(Compose::System);
    stack.build().await;
    let name = stack.project.name();
    let app = docker(&["images", "--format={{.Repository}}", &format!("{name}?worker")]).await;
    let mut deploy = Command::new("docker");
    deploy.args([
        "stack",
        "deploy",
        "--resolve-image=never",
        "-c",
        "stack.yml",
        "-c",
        "../../contrib/swarm/stack.yml",
        name,
    ]);
    deploy.current_dir(format!("{ROOT}/examples/swarm")).envs(stack.images()).env("APP_IMAGE", app);
    let _deployed = Deployed(name);
    run(deploy.env("TIDEGATE_CONFIG_NAME", name)).await;
    let tasks = async |service: &str| {
        Containers::labelled(&[format!("com.docker.swarm.service.name={name}_{service}")]).running().await
    };

    let redis = eventually("Redis", async || tasks("redis").await.pop()).await;
    eventually("several workers", async || (tasks("worker").await.len() > 1).then_some(())).await;
    let finished = async || {
        BTreeSet::from_iter(docker(&["exec", &redis, "redis-cli", "lrange", "finished:jobs", "0", "-1"]).await.lines())
            .len()
    };
    eventually_eq("jobs finished", BURST, finished).await;
    eventually_eq("workers", 0, async || tasks("worker").await.len()).await;
}

/// A Swarm stack, removed on drop.
struct Deployed<'a>(&'a str);

impl Drop for Deployed<'_> {
    fn drop(&mut self) {
        let services = ["tidegate", "producer", "worker", "redis"].map(|service| format!("{}_{service}", self.0));
        testkit::swarm::remove(&services.each_ref().map(String::as_str));
        _ = std::process::Command::new("docker").args(["stack", "rm", self.0]).output();
        Containers::labelled(&[format!("com.docker.stack.namespace={}", self.0)]).remove();
    }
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
        command.current_dir(ROOT).args(["--project-name", self.project.name()]).args(args).envs(self.images());
        command.envs([("TIDEGATE_PROFILE", "dev"), ("DOCKER_BUILDKIT", "0")]);
        command
    }

    fn images(&self) -> [(&str, String); 4] {
        let sidecar = format!("sidecar:{:?}", self.compose);
        [("RUST_IMAGE", "rust"), ("REDIS_IMAGE", "redis"), ("PYTHON_IMAGE", "python"), ("TIDEGATE_IMAGE", &sidecar)]
            .map(|(variable, image)| (variable, format!("tidegate-test/{image}")))
    }
}

impl Drop for Stack {
    /// Takes the project's names off its images, and keeps their layers for the next run. Compose 1 joins with `_`.
    fn drop(&mut self) {
        let names = ["-worker", "-producer", "_worker", "_producer"].map(|end| format!("{}{end}", self.project.name()));
        _ = std::process::Command::new("docker").args(["rmi", "--force", "--no-prune"]).args(names).output();
    }
}
