//! `ssh://`, with an sshd of the test's own in front of the machine's engine.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Duration;

use tempfile::TempDir;
use testkit::{Broker, Proxy, Queue, Step, Tidegate, Worker, eventually, run, servers};
use tokio::process::Command;

use super::{Checker, Server, Way, assert_orderly, eager, start, usual_host};
use crate::support::{Kind, Workers, assert_mentions};

struct Sshd {
    server: Option<Server>,
    /// Sessions outlive their sshd, so they pass through something that can end them.
    door: Proxy,
    port: u16,
    folder: TempDir,
}

impl Sshd {
    async fn new() -> Self {
        let (folder, port) = (tempfile::tempdir().unwrap(), servers::free_port());
        let mut sshd = Self { server: None, door: Proxy::new(&format!("127.0.0.1:{port}")).await, port, folder };
        for key in ["host", "user", "stranger"] {
            run(Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(sshd.path(key))).await;
        }
        let (home, engine) = (sshd.folder.path().display(), usual_host().await);
        let server = format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {home}/host\nAuthorizedKeysFile {home}/user.pub\nPidFile none\n\
             StrictModes no\nPasswordAuthentication no\nPermitUserRC no\nSetEnv HOME={home} DOCKER_HOST={engine}\n"
        );
        let client = format!(
            "IdentityFile {home}/user\nIdentitiesOnly yes\nIdentityAgent none\nUserKnownHostsFile {home}/known\n\
             GlobalKnownHostsFile none\n"
        );
        // ssh finds its config by the user's entry in passwd, and by no variable.
        let wrapper = format!("#!/bin/sh\nexec /usr/bin/ssh -F {home}/ssh_config \"$@\"\n");
        for (name, text) in [("sshd_config", server), ("ssh_config", client), ("ssh", wrapper)] {
            fs::write(sshd.path(name), text).unwrap();
        }
        fs::set_permissions(sshd.path("ssh"), PermissionsExt::from_mode(0o755)).unwrap();
        sshd.trust("host");
        sshd.start().await;
        sshd
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn trust(&self, key: &str) {
        let key = fs::read_to_string(self.path(key).with_extension("pub")).unwrap();
        fs::write(self.path("known"), format!("[127.0.0.1]:{} {key}", self.door.port())).unwrap();
    }

    async fn start(&mut self) {
        let mut sshd = std::process::Command::new("/usr/sbin/sshd");
        self.server =
            Some(Server::on_port(sshd.args(["-D", "-e", "-f"]).arg(self.path("sshd_config")), self.port).await);
        self.door.restore();
    }

    fn stop(&mut self) {
        self.server = None;
        self.door.cut();
    }

    fn way(&self) -> Way {
        let user = nix::unistd::User::from_uid(nix::unistd::getuid()).unwrap().unwrap().name;
        let home = self.folder.path().display().to_string();
        let host = format!("ssh://{user}@{}", self.door.address());
        vec![("DOCKER_HOST", host), ("PATH", home.clone()), ("XDG_STATE_HOME", home)]
    }
}

/// Twelve drains are more calls than sshd allows on one connection.
#[tokio::test]
async fn twelve_workers_start_and_drain_on_one_signal_each_though_sshd_restarts() {
    let (mut sshd, queue) = (Sshd::new().await, Queue::new(Broker::RedisList).await);
    let workers = Workers::behaving(Kind::Compose, &queue, &Worker { ack_first: true, ..Worker::default() }).await;
    let daemon = start(&Tidegate::new(workers.pools(eager(12))), &sshd.way()).await;

    queue.publish(12, Duration::from_secs(20)).await;
    eventually("twelve drains", async || (queue.ledger().await.count(Step::Signalled) >= 12).then_some(())).await;
    sshd.stop();
    assert_mentions(&daemon.error(queue.name()).await, &["Docker engine", "ssh://"]);
    sshd.start().await;
    queue.all_handled().await;
    workers.reach(0).await;

    queue.publish(1, Duration::ZERO).await;
    queue.all_handled().await;
    workers.reach(0).await;
    assert_orderly(&queue).await;
}

#[tokio::test]
async fn what_keeps_ssh_out_is_named() {
    let (mut sshd, check) = (Sshd::new().await, Checker::new().await);
    let way = sshd.way();
    let but = |name, value: String| [way.clone(), vec![(name, value)]].concat();
    check.passes(&way).await;

    let with_password = but("DOCKER_HOST", format!("ssh://me:hunter2@{}", sshd.door.address()));
    assert!(!check.fails(&with_password, &["DOCKER_HOST holds a password"]).await.contains("hunter2"));
    check.fails(&but("PATH", sshd.path("absent").display().to_string()), &["no `ssh` program"]).await;

    fs::write(sshd.path("known"), "").unwrap();
    check.fails(&way, &["host key is unknown"]).await;
    assert_eq!(fs::read_to_string(sshd.path("known")).unwrap(), "");
    sshd.trust("stranger");
    check.fails(&way, &["host key is not the one"]).await;

    sshd.trust("host");
    fs::write(sshd.path("user.pub"), "").unwrap();
    check.fails(&way, &["ssh key was refused"]).await;
    sshd.stop();
    check.fails(&way, &["can run `docker version`"]).await;
}
