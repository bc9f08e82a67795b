//! The keys `ca_file`, `cert_file` and `key_file`.

use std::{path::PathBuf, sync::Arc};

use rustls::{
    ClientConfig, RootCertStore,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem, pem::PemObject},
};

use crate::{InvalidSource, probe::Fault};

/// The files are read again for each new client, so renewed ones need no restart.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct TlsFiles {
    pub authority: Option<PathBuf>,
    /// A certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

impl TlsFiles {
    /// `lacks_tls` says what to change when the source's address rules TLS out.
    pub fn new(
        [ca_file, cert_file, key_file]: [&Option<PathBuf>; 3],
        lacks_tls: Option<&str>,
    ) -> Result<Self, InvalidSource> {
        let identity = match (cert_file, key_file) {
            (Some(_), None) => return Err(InvalidSource::new("cert_file", "`cert_file` needs `key_file`")),
            (None, Some(_)) => return Err(InvalidSource::new("key_file", "`key_file` needs `cert_file`")),
            _ => cert_file.clone().zip(key_file.clone()),
        };
        let files = Self { authority: ca_file.clone(), identity };
        if files.are_given() {
            if let Some(remedy) = lacks_tls {
                let key = if ca_file.is_some() { "ca_file" } else { "cert_file" };
                return Err(InvalidSource::new(key, format!("`{key}` has no effect without TLS; {remedy}")));
            }
            files.load(RootCertStore::empty)?;
        }
        Ok(files)
    }

    pub fn are_given(&self) -> bool {
        *self != Self::default()
    }

    /// It trusts `ca_file` alone if there is one, and otherwise the system's authorities.
    pub fn client_config(&self) -> Result<ClientConfig, Fault> {
        let system = || {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            roots
        };
        self.load(system).map_err(|invalid| Fault::new(invalid.problem, "Restore the file"))
    }

    fn load(&self, default_roots: fn() -> RootCertStore) -> Result<ClientConfig, InvalidSource> {
        let mut roots = if self.authority.is_some() { RootCertStore::empty() } else { default_roots() };
        if let Some(path) = &self.authority {
            for certificate in certificates("ca_file", path)? {
                roots
                    .add(certificate)
                    .map_err(|_| InvalidSource::new("ca_file", "`ca_file` has a damaged certificate"))?;
            }
        }
        let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .expect("the default provider supports the default versions")
            .with_root_certificates(roots);
        let Some((cert_file, key_file)) = &self.identity else { return Ok(builder.with_no_client_auth()) };
        let chain = certificates("cert_file", cert_file)?;
        let key = PrivateKeyDer::from_pem_file(key_file)
            .map_err(|error| unusable("key_file", "unencrypted private key", error))?;
        builder.with_client_auth_cert(chain, key).map_err(|error| {
            InvalidSource::new("key_file", format!("`key_file` does not go with `cert_file`: {error}"))
        })
    }
}

fn certificates(key: &'static str, path: &PathBuf) -> Result<Vec<CertificateDer<'static>>, InvalidSource> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .and_then(|all| if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) })
        .map_err(|error| unusable(key, "certificate", error))
}

/// The path is not quoted: it may be a key that was pasted in its place.
fn unusable(key: &'static str, wanted: &str, error: pem::Error) -> InvalidSource {
    match error {
        pem::Error::Io(error) => InvalidSource::new(key, format!("cannot read `{key}`: {error}")),
        _ => InvalidSource::new(key, format!("`{key}` holds no {wanted} in PEM form")),
    }
}
