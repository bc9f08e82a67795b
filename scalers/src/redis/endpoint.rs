//! Where a server is, and how to log in to it.

use std::{fmt, fs, path::PathBuf};

use redis::{
    Client, ClientTlsConfig, ConnectionAddr, IntoConnectionInfo, ProtocolVersion, RedisConnectionInfo, TlsCertificates,
    io::tcp::TcpSettings,
};

use crate::{Secret, probe::Fault, tls_files::TlsFiles};

/// Sources whose endpoints are equal share their connections.
#[derive(Clone, PartialEq)]
pub(super) struct Endpoint {
    pub host: Host,
    /// More nodes of a cluster, or more Sentinels.
    pub other_hosts: Vec<Host>,
    pub login: Login,
    pub sentinel: Option<Sentinel>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Sentinel {
    pub master: String,
    pub login: Login,
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Host {
    pub name: String,
    pub port: u16,
}

impl Host {
    /// Reads `name:port`, with or without brackets around an IPv6 address. The name may be empty.
    pub fn parse(text: &str) -> Option<Self> {
        let (name, port) = text.trim().rsplit_once(':')?;
        let is_plain = !name.contains(['@', '/', ' ', ',']);
        is_plain.then_some(Self { name: name.trim_matches(['[', ']']).to_owned(), port: port.parse().ok()? })
    }

    /// A cluster leaves a node's name out when it is that of the node that was asked.
    pub fn named_by(self, asked: &Self) -> Self {
        if self.name.is_empty() { Self { name: asked.name.clone(), ..self } } else { self }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, port } = self;
        if name.contains(':') { write!(f, "[{name}]:{port}") } else { write!(f, "{name}:{port}") }
    }
}

#[derive(Clone, PartialEq)]
pub(super) struct Login {
    pub username: Option<String>,
    pub password: Option<Secret>,
    pub database: i64,
    pub tls: Option<TlsFiles>,
}

impl Login {
    /// Certificates are read anew for each client, so renewed ones need no restart.
    pub fn client(&self, host: &Host, protocol: ProtocolVersion) -> Result<Client, Fault> {
        let mut settings = RedisConnectionInfo::default().set_db(self.database).set_protocol(protocol);
        if let Some(username) = &self.username {
            settings = settings.set_username(username);
        }
        if let Some(password) = &self.password {
            settings = settings.set_password(password.expose());
        }
        let Host { name, port } = host.clone();
        let address = match self.tls {
            Some(_) => ConnectionAddr::TcpTls { host: name, port, insecure: false, tls_params: None },
            None => ConnectionAddr::Tcp(name, port),
        };
        let info = address.into_connection_info()?;
        let info = info.set_redis_settings(settings).set_tcp_settings(TcpSettings::default().set_nodelay(true));
        Ok(match &self.tls {
            Some(tls) => Client::build_with_tls(info, certificates(tls)?)?,
            None => Client::open(info)?,
        })
    }
}

/// The client takes no ready-made TLS config.
fn certificates(files: &TlsFiles) -> Result<TlsCertificates, Fault> {
    let read = |key: &str, path: &PathBuf| {
        fs::read(path).map_err(|error| Fault::new(format!("cannot read `{key}`: {error}"), "Restore the file"))
    };
    let root_cert = files.authority.as_ref().map(|path| read("ca_file", path)).transpose()?;
    let client_tls = match &files.identity {
        Some((certificate, key)) => {
            Some(ClientTlsConfig { client_cert: read("cert_file", certificate)?, client_key: read("key_file", key)? })
        }
        None => None,
    };
    Ok(TlsCertificates { client_tls, root_cert })
}
