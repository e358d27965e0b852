//! The one cryptography provider for TLS, and TLS errors by their type.

use std::error::Error;
use std::io;
use std::iter::successors;
use std::sync::Arc;

pub use rustls;
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{CertificateError, ClientConfig, OtherError};
use rustls_platform_verifier::Verifier;

/// The provider that the application installed, or else `ring`.
///
/// LanceDB and Qdrant's client link `ring` whatever we choose, so any other would be a second one.
#[allow(
    deprecated,
    reason = "it lacks post-quantum key exchange, which an application can install"
)]
pub fn provider() -> Arc<CryptoProvider> {
    CryptoProvider::get_default().cloned().unwrap_or_else(|| ring::default_provider().into())
}

/// A client that trusts the system's authorities, and `others` too.
pub fn client(others: Vec<CertificateDer<'static>>) -> Result<ClientConfig, rustls::Error> {
    let verifier = Arc::new(Verifier::new_with_extra_roots(others, provider())?);
    let builder =
        ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    Ok(builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth())
}

/// The certificates of a PEM file as any editor saves it. `None` if it holds none, or is damaged.
pub fn certificates(pem: &[u8]) -> Option<Vec<CertificateDer<'static>>> {
    let text = pinproof_core::encoding::decode_text(pem).ok()?;
    let found: Vec<_> =
        CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<_, _>>().ok()?;
    Some(found).filter(|found| !found.is_empty())
}

/// The TLS error behind `error`, if there is one.
pub fn cause<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a rustls::Error> {
    // The `source` of an `io::Error` skips the error that it wraps.
    let inner = |&error: &&'a (dyn Error + 'static)| match error.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|wrapped| wrapped as &(dyn Error + 'static)),
        None => error.source(),
    };
    successors(Some(error), inner).find_map(|error| error.downcast_ref())
}

/// Whether a server's own certificate was refused for being marked as an authority's, which is how
/// `openssl req -x509` makes one.
pub fn is_ca_used_as_leaf(error: &rustls::Error) -> bool {
    let rustls::Error::InvalidCertificate(CertificateError::Other(OtherError(cause))) = error
    else {
        return false;
    };
    matches!(cause.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_known_by_its_type_and_not_by_its_words() {
        let refused = rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer);
        let wrapped = io::Error::other(io::Error::new(io::ErrorKind::InvalidData, refused.clone()));
        assert_eq!(cause(&wrapped), Some(&refused));
        assert_eq!(cause(&io::Error::other("cannot reach certificates.example over TLS")), None);
    }
}
