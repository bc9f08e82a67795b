//! Servers that a test starts for itself, and certificates for them.

use std::{
    fs::File,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use serde_json::{Value, json};
use testkit::{eventually, run};
use tokio::net::TcpStream;

/// A process and its children, ended on drop.
pub struct Server {
    child: Child,
    stop: Signal,
}

impl Server {
    /// Starts it in `folder`, and waits until it listens on `port`.
    pub async fn start(command: &mut Command, folder: &Path, port: u16, stop: Signal) -> Self {
        let path = folder.join(format!("{port}.log"));
        let log = File::create(&path).unwrap();
        command.current_dir(folder).process_group(0).stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        let child =
            command.spawn().unwrap_or_else(|error| panic!("has `tests/servers start` run? {command:?}: {error}"));
        let mut server = Self { child, stop };
        eventually("the server to listen", async || {
            assert_eq!(server.child.try_wait().unwrap(), None, "{}", std::fs::read_to_string(&path).unwrap());
            TcpStream::connect(("127.0.0.1", port)).await.ok()
        })
        .await;
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            killpg(Pid::from_raw(self.child.id().cast_signed()), self.stop).ok();
            self.child.wait().ok();
        }
    }
}

/// What a script in `tests/extras` has installed.
pub fn installed(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("servers").join(name)
}

/// Writes `ca.pem`, and `cert.pem` with `cert.key` for 127.0.0.1, good for a server and a client.
/// Returns the keys of a source that uses them.
pub async fn certificates(folder: &Path) -> Value {
    const NEW: &str = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    const LEAF: &str = "-subj /CN=reader -keyout cert.key -out cert.pem -CA ca.pem -CAkey ca.key \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    for arguments in ["-subj /CN=authority -keyout ca.key -out ca.pem", LEAF] {
        let arguments = NEW.split(' ').chain(arguments.split(' '));
        run(tokio::process::Command::new("openssl").args(arguments).current_dir(folder)).await;
    }
    json!({"ca_file": folder.join("ca.pem"), "cert_file": folder.join("cert.pem"), "key_file": folder.join("cert.key")})
}
