//! Where the engine is, by the `docker` CLI's rules.

use std::{
    fmt, fs, io,
    path::{Path, PathBuf},
};

use serde_json::Value;
use sha2::{Digest, Sha256};
use url::Url;

use super::tls::Certificates;

const DOCKER_SOCKET: &str = "/var/run/docker.sock";
const PODMAN_SOCKET: &str = "/run/podman/podman.sock";
const SYSTEM_AUTHORITIES: &str = "/etc/ssl/certs/ca-certificates.crt";

/// It holds no password, so it may be shown.
#[derive(Clone, Debug, PartialEq)]
pub enum Endpoint {
    Socket(String),
    Plain(Url),
    Tls(Url, Certificates),
    Ssh(Url),
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Socket(path) => write!(f, "unix://{path}"),
            Self::Plain(url) | Self::Tls(url, _) | Self::Ssh(url) => url.fmt(f),
        }
    }
}

/// An environment variable's value. An empty one counts as unset.
type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

impl Endpoint {
    pub fn find() -> Result<Self, String> {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
        let home = dirs::home_dir().unwrap_or_default();
        let config = variable("DOCKER_CONFIG").map_or(home.join(".docker"), PathBuf::from);
        let context = match (variable("DOCKER_HOST"), variable("DOCKER_CONTEXT")) {
            (Some(_), _) => None,
            (None, Some(name)) => Some(name),
            (None, None) => current_context(&config),
        };
        match context.filter(|name| !["", "default"].contains(&name.as_str())) {
            Some(name) => Self::of_context(&name, &config, &variable),
            None => Self::of_variables(&config, &variable),
        }
    }

    fn of_variables(config: &Path, variable: Variables) -> Result<Self, String> {
        let verify = variable("DOCKER_TLS_VERIFY").is_some();
        let tls = verify || variable("DOCKER_TLS").is_some();
        let Some(host) = variable("DOCKER_HOST").or(tls.then(|| "tcp://localhost:2376".into())) else {
            return Ok(Self::Socket(usual_socket(variable, |path| Path::new(path).exists())));
        };
        match Self::parse(&host).map_err(|problem| format!("DOCKER_HOST {problem}"))? {
            Self::Plain(url) if verify => {
                let folder = variable("DOCKER_CERT_PATH").map_or(config.to_owned(), PathBuf::from);
                Ok(Self::Tls(url, Certificates { authority: folder.join("ca.pem"), folder }))
            }
            Self::Plain(_) if tls => {
                Err("DOCKER_TLS alone would leave the engine's certificate unchecked; set DOCKER_TLS_VERIFY=1".into())
            }
            other => Ok(other),
        }
    }

    fn of_context(name: &str, config: &Path, variable: Variables) -> Result<Self, String> {
        let id: String = Sha256::digest(name).iter().map(|byte| format!("{byte:02x}")).collect();
        let Some(context) = read_json(&config.join(format!("contexts/meta/{id}/meta.json")))? else {
            return Err(format!(
                "there is no Docker context `{name}` in {}; see `docker context ls`",
                config.display()
            ));
        };
        let settings = &context["Endpoints"]["docker"];
        let folder = config.join(format!("contexts/tls/{id}/docker"));
        let host = Self::parse(settings["Host"].as_str().unwrap_or_default());
        match host.map_err(|problem| format!("the host of the Docker context `{name}` {problem}"))? {
            Self::Plain(_) if settings["SkipTLSVerify"] == true => Err(format!(
                "the Docker context `{name}` would leave the engine's certificate unchecked; give it a `ca` in place \
                 of `skip-tls-verify`"
            )),
            // A folder that may not be read is no reason to go without TLS.
            Self::Plain(url) if folder.try_exists().unwrap_or(true) => {
                let system = variable("SSL_CERT_FILE").unwrap_or(SYSTEM_AUTHORITIES.into());
                let own = Some(folder.join("ca.pem")).filter(|file| file.try_exists().unwrap_or(true));
                Ok(Self::Tls(url, Certificates { authority: own.unwrap_or(system.into()), folder }))
            }
            other => Ok(other),
        }
    }

    /// An error never quotes `host`, which may hold a password.
    fn parse(host: &str) -> Result<Self, &'static str> {
        const FORMS: &str =
            "must be unix:///PATH, tcp://HOST:PORT or ssh://USER@HOST:PORT, with nothing after the port";
        let (scheme, rest) = host.trim().split_once("://").unwrap_or(("tcp", host.trim()));
        if scheme == "unix" {
            return Ok(Self::Socket(if rest.is_empty() { DOCKER_SOCKET } else { rest }.to_owned()));
        }
        let implied = if scheme == "tcp" && rest.starts_with(':') { "localhost" } else { "" };
        let mut url = Url::parse(&format!("{scheme}://{implied}{}", rest.trim_end_matches('/'))).map_err(|_| FORMS)?;
        // To `ssh`, a leading dash would make the name an option.
        let named = url.host_str().is_some_and(|name| !name.is_empty() && !name.starts_with('-'));
        match scheme {
            _ if url.password().is_some() => Err("holds a password; use a key for ssh://, or a certificate for tcp://"),
            _ if !named || !url[url::Position::AfterPort..].is_empty() => Err(FORMS),
            "ssh" => Ok(Self::Ssh(url)),
            "tcp" if url.username().is_empty() => {
                url.set_port(url.port().or(Some(2375))).map_err(|()| FORMS)?;
                Ok(Self::Plain(url))
            }
            _ => Err(FORMS),
        }
    }
}

/// Docker's, or where that is missing, Podman's: the user's own before the system's.
fn usual_socket(variable: Variables, exists: impl Fn(&str) -> bool) -> String {
    let rootless = variable("XDG_RUNTIME_DIR").map(|folder| format!("{folder}/podman/podman.sock"));
    let sockets = [Some(DOCKER_SOCKET.to_owned()), rootless, Some(PODMAN_SOCKET.to_owned())];
    sockets.into_iter().flatten().find(|path| exists(path)).unwrap_or(DOCKER_SOCKET.to_owned())
}

/// Like the CLI, it goes on without a config file that cannot be read.
fn current_context(config: &Path) -> Option<String> {
    read_json(&config.join("config.json")).ok()??["currentContext"].as_str().map(str::to_owned)
}

fn read_json(file: &Path) -> Result<Option<Value>, String> {
    match fs::read(file) {
        Ok(text) => serde_json::from_slice(&text).map_err(|_| format!("{} is not JSON", file.display())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(format!("cannot read {} ({})", file.display(), error.kind())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_completed_as_the_cli_does() {
        for (given, meant) in [
            ("tcp://engine", "tcp://engine:2375"),
            ("engine:2376", "tcp://engine:2376"),
            ("tcp://:2376", "tcp://localhost:2376"),
            (" tcp://[::1]:2376/ ", "tcp://[::1]:2376"),
            ("ssh://deploy@engine", "ssh://deploy@engine"),
            ("unix://", "unix:///var/run/docker.sock"),
        ] {
            assert_eq!(Endpoint::parse(given).unwrap().to_string(), meant);
        }
    }

    #[test]
    fn a_host_that_would_be_only_partly_honoured_is_refused() {
        for host in
            ["", "ssh://", "ssh://engine/other.sock", "ssh://-x", "ssh://me:1#2@engine", "tcp://me@engine", "fd://3"]
        {
            assert!(Endpoint::parse(host).is_err(), "{host}");
        }
    }

    #[test]
    fn podmans_socket_is_taken_only_where_dockers_is_missing() {
        const ROOTLESS: &str = "/run/user/7/podman/podman.sock";
        let among = |present: &[&str]| usual_socket(&|_| Some("/run/user/7".into()), |path| present.contains(&path));
        assert_eq!(among(&[PODMAN_SOCKET, ROOTLESS, DOCKER_SOCKET]), DOCKER_SOCKET);
        assert_eq!(among(&[PODMAN_SOCKET, ROOTLESS]), ROOTLESS);
        assert_eq!(among(&[PODMAN_SOCKET]), PODMAN_SOCKET);
        assert_eq!(among(&[]), DOCKER_SOCKET);
    }
}
