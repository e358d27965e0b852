//! Which servers' certificates are accepted.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use crate::Error;

/// How much of a server's certificate is checked. Only PostgreSQL's `sslmode` asks for less than all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CertificateCheck {
    /// Its issuer and its name.
    Full,
    /// Its issuer.
    IssuerOnly,
    /// Nothing: the connection is encrypted, to whoever answers.
    Unchecked,
}

/// A verifier of servers.
#[derive(Debug)]
pub struct TlsVerifier {
    certificate_check: CertificateCheck,
    trusted: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    provider: Arc<CryptoProvider>,
}

impl TlsVerifier {
    /// Trusts the certificates in the PEM file `authorities`, or else the system's.
    pub fn new(
        authorities: Option<&[u8]>,
        certificate_check: CertificateCheck,
    ) -> Result<Arc<Self>, Error> {
        let trusted = match authorities {
            _ if certificate_check == CertificateCheck::Unchecked => Vec::new(),
            Some(pem) => certificates(pem)?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        let provider = pinproof_io::tls::provider();
        Ok(Arc::new(Self { certificate_check, trusted, roots, provider }))
    }

    /// A client that trusts these servers. `identity` is its own certificates and key, as PEM.
    pub fn client(
        self: Arc<Self>,
        identity: Option<(&[u8], &[u8])>,
    ) -> Result<ClientConfig, Error> {
        let builder = ClientConfig::builder_with_provider(self.provider.clone());
        let builder = builder.with_safe_default_protocol_versions().map_err(Error::store)?;
        let builder = builder.dangerous().with_custom_certificate_verifier(self);
        let Some((chain, key)) = identity else { return Ok(builder.with_no_client_auth()) };
        let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| {
            Error::invalid_setting("the client's key is not an unencrypted PEM key")
        })?;
        builder.with_client_auth_cert(certificates(chain)?, key).map_err(Error::store)
    }

    fn check_issuer(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), rustls::Error> {
        let (parsed, algorithms) = (
            ParsedCertificate::try_from(leaf)?,
            self.provider.signature_verification_algorithms.all,
        );
        match verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &self.roots,
            chain,
            now,
            algorithms,
        ) {
            // `openssl req -x509` marks a server's own certificate as an authority, which webpki
            // refuses after it has checked the dates. One that is itself trusted needs no issuer.
            Err(error)
                if pinproof_io::tls::is_ca_used_as_leaf(&error) && self.trusted.contains(leaf) =>
            {
                Ok(())
            }
            outcome => outcome,
        }
    }
}

fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, Error> {
    pinproof_io::tls::certificates(pem)
        .ok_or_else(|| Error::invalid_setting("the file of certificates holds none in PEM form"))
}

impl ServerCertVerifier for TlsVerifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.certificate_check != CertificateCheck::Unchecked {
            self.check_issuer(leaf, chain, now)?;
        }
        if self.certificate_check == CertificateCheck::Full {
            verify_server_name(&ParsedCertificate::try_from(leaf)?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(
            message,
            leaf,
            signed,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(
            message,
            leaf,
            signed,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
