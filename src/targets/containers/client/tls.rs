//! The files that TLS needs, and what a failed handshake says of them.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use bollard::{API_DEFAULT_VERSION, BollardRequest, Docker, errors::Error};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use rustls::{
    AlertDescription as Alert, CertificateError, ClientConfig, Error as TlsError, InconsistentKeys, RootCertStore,
    crypto::aws_lc_rs::{default_provider, sign::any_supported_type},
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};
use url::Url;

use super::{CALL_TIMEOUT, fault::Lack};

#[derive(Clone, Debug, PartialEq)]
pub struct Certificates {
    pub authority: PathBuf,
    /// Holds `cert.pem` and `key.pem`, unless the engine asks for no certificate.
    pub folder: PathBuf,
}

impl Certificates {
    fn certificate(&self) -> PathBuf {
        self.folder.join("cert.pem")
    }

    fn key(&self) -> PathBuf {
        self.folder.join("key.pem")
    }

    /// Each call reads the files anew, so renewed ones need no restart. bollard's own TLS reads the CA once, goes
    /// silently without a key that it cannot use, and resumes sessions, which fronts such as `socat` refuse.
    pub fn client(&self, url: &Url) -> Result<Docker, Error> {
        let certificates = self.clone();
        let send = move |request: BollardRequest| {
            let config = certificates.config();
            async move {
                let config = config.map_err(Lack)?;
                let connector =
                    HttpsConnectorBuilder::new().with_tls_config(config).https_only().enable_http1().build();
                Ok(Client::builder(TokioExecutor::new()).build(connector).request(request).await?)
            }
        };
        let address = format!("https://{}", url.authority());
        Docker::connect_with_custom_transport(send, Some(address), CALL_TIMEOUT, API_DEFAULT_VERSION)
    }

    fn config(&self) -> Result<ClientConfig, String> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(chain(&self.authority)?);
        let config = ClientConfig::builder_with_provider(Arc::new(default_provider()))
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .with_root_certificates(roots);
        if !self.certificate().exists() && !self.key().exists() {
            return Ok(config.with_no_client_auth());
        }
        Ok(config.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(self.identity()?))))
    }

    fn identity(&self) -> Result<CertifiedKey, String> {
        let (certificate, key) = (self.certificate(), self.key());
        let chain = chain(&certificate)?;
        // The parser's own message can quote the key.
        let signer = PrivateKeyDer::from_pem_slice(&read(&key)?).ok().and_then(|key| any_supported_type(&key).ok());
        let signer = signer
            .ok_or_else(|| format!("{} holds no RSA, EC or Ed25519 key in PEM without a passphrase", key.display()))?;
        let identity = CertifiedKey::new(chain, signer);
        match identity.keys_match() {
            Err(TlsError::InconsistentKeys(InconsistentKeys::KeyMismatch)) => {
                Err(format!("{} is not the key of {}", key.display(), certificate.display()))
            }
            // A version 1 certificate cannot be compared, and the engine takes it.
            _ => Ok(identity),
        }
    }

    pub fn explain(&self, error: &TlsError) -> String {
        let (authority, ours) = (self.authority.display(), self.certificate());
        match error {
            TlsError::InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::BadSignature) => {
                format!("its certificate is not signed by the CA in {authority}")
            }
            TlsError::InvalidCertificate(CertificateError::Expired | CertificateError::ExpiredContext { .. }) => {
                "its certificate has expired".into()
            }
            TlsError::InvalidCertificate(
                CertificateError::NotValidYet | CertificateError::NotValidYetContext { .. },
            ) => "its certificate is not valid yet; check both clocks".into(),
            TlsError::InvalidMessage(_) => "it does not speak TLS on that port".into(),
            TlsError::AlertReceived(alert) => match self.identity() {
                Err(problem) => format!("it wants a client certificate: {problem}"),
                Ok(_) if *alert == Alert::CertificateExpired => format!("{} has expired", ours.display()),
                // Docker gives one alert for every cause.
                Ok(_) => format!(
                    "it refused {} ({alert:?}); check that the engine's CA signed it and that it has not expired",
                    ours.display()
                ),
            },
            other => other.to_string(),
        }
    }
}

fn read(file: &Path) -> Result<Vec<u8>, String> {
    fs::read(file).map_err(|error| format!("cannot read {} ({})", file.display(), error.kind()))
}

fn chain(file: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let chain: Option<Vec<_>> = CertificateDer::pem_slice_iter(&read(file)?).map(Result::ok).collect();
    chain.filter(|chain| !chain.is_empty()).ok_or_else(|| format!("{} holds no certificate in PEM", file.display()))
}
