//! A server's TLS certificate, which is read again when its files change.

use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock, Weak};
use std::time::Duration;

use anyhow::{Context, Result};
use pinproof_core::encoding::Printable;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::{ClientHello, ResolvesServerCert};
use tokio_rustls::rustls::sign::CertifiedKey;
use zeroize::Zeroizing;

use crate::files;

/// Polling the contents sees every kind of change: an edit, a rename, a link that is switched.
const POLL: Duration = Duration::from_millis(500);

/// The chain's file and the key's.
type Contents = [Zeroizing<Vec<u8>>; 2];

#[derive(Debug)]
pub(crate) struct Certificate {
    chain: PathBuf,
    key: PathBuf,
    current: RwLock<Arc<CertifiedKey>>,
}

impl Certificate {
    /// Starts a thread that reloads for as long as the result is in use.
    pub(crate) fn watched(chain: &Path, key: &Path) -> Result<Arc<Self>> {
        let contents = read(chain, key)?;
        let current = RwLock::new(parse(&contents, chain, key)?);
        let certificate = Arc::new(Self { chain: chain.into(), key: key.into(), current });
        // A pipe can be read only once.
        if chain.is_file() && key.is_file() {
            let watched = Arc::downgrade(&certificate);
            std::thread::Builder::new().spawn(move || watch(&watched, contents))?;
        }
        Ok(certificate)
    }

    fn reload(&self, loaded: &mut Contents) -> Result<()> {
        let contents = read(&self.chain, &self.key)?;
        if contents != *loaded {
            let renewed = parse(&contents, &self.chain, &self.key)?;
            *self.current.write().unwrap_or_else(PoisonError::into_inner) = renewed;
            *loaded = contents;
            tracing::info!("renewed the TLS certificate");
        }
        Ok(())
    }
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current.read().unwrap_or_else(PoisonError::into_inner).clone())
    }
}

fn watch(certificate: &Weak<Certificate>, mut loaded: Contents) {
    let mut last_error = None;
    loop {
        std::thread::sleep(POLL);
        let Some(certificate) = certificate.upgrade() else { return };
        let error = certificate.reload(&mut loaded).err().map(|error| format!("{error:#}"));
        if let Some(error) = error.as_ref().filter(|_| error != last_error) {
            tracing::error!(error = %Printable::new(error), "cannot renew the TLS certificate; using the last good one");
        }
        last_error = error;
    }
}

fn read(chain: &Path, key: &Path) -> Result<Contents> {
    Ok([files::read_pem(chain)?, files::read_pem(key)?])
}

/// Fails if the key is not the certificate's, as when only one of the files has been renewed so far.
fn parse([chain_pem, key_pem]: &Contents, chain: &Path, key: &Path) -> Result<Arc<CertifiedKey>> {
    let certificates: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(chain_pem).collect();
    let certificates = certificates.ok().filter(|found| !found.is_empty());
    let certificates =
        certificates.with_context(|| format!("{} holds no PEM certificate", chain.display()))?;
    let secret = PrivateKeyDer::from_pem_slice(key_pem).ok();
    let secret = secret.with_context(|| format!("{} holds no PEM private key", key.display()))?;
    let certified = CertifiedKey::from_der(certificates, secret, &pinproof_io::tls::provider());
    Ok(Arc::new(certified.context("cannot use the certificate with the key")?))
}
