//! Which servers' certificates are accepted.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};

use super::legacy::Legacy;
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
    is_like_libpq: bool,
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
        Self::of(authorities, certificate_check).map(Arc::new)
    }

    /// As [`Self::new`], and it also takes a certificate of version 1, or one that is named only in its subject.
    pub fn like_libpq(
        authorities: Option<&[u8]>,
        certificate_check: CertificateCheck,
    ) -> Result<Arc<Self>, Error> {
        Ok(Arc::new(Self { is_like_libpq: true, ..Self::of(authorities, certificate_check)? }))
    }

    fn of(authorities: Option<&[u8]>, certificate_check: CertificateCheck) -> Result<Self, Error> {
        let trusted = match authorities {
            _ if certificate_check == CertificateCheck::Unchecked => Vec::new(),
            Some(pem) => certificates(pem)?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        let provider = pinproof_io::tls::provider();
        Ok(Self { certificate_check, is_like_libpq: false, trusted, roots, provider })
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

    fn version_1(&self, leaf: &CertificateDer<'_>) -> Option<Legacy> {
        self.is_like_libpq.then(|| Legacy::parse(leaf))?.filter(Legacy::is_version_1)
    }

    /// The outcome for a handshake that was signed under a certificate of version 1, if it was.
    fn check_version_1_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Option<Result<HandshakeSignatureValid, rustls::Error>> {
        let (leaf, mut schemes) =
            (self.version_1(leaf)?, self.provider.signature_verification_algorithms.mapping.iter());
        let is_valid = schemes.any(|(scheme, algorithms)| {
            *scheme == signed.scheme && leaf.signed(message, signed.signature(), algorithms)
        });
        Some(
            is_valid
                .then(HandshakeSignatureValid::assertion)
                .ok_or(CertificateError::BadSignature.into()),
        )
    }

    fn check_name(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
    ) -> Result<(), rustls::Error> {
        let mut issuers = chain.iter().chain(&self.trusted).filter_map(Legacy::parse);
        if self.is_like_libpq
            && Legacy::parse(leaf).is_some_and(|leaf| leaf.has_only_common_name(name))
            && !issuers.any(|issuer| issuer.limits_names())
        {
            return Ok(());
        }
        match self.version_1(leaf) {
            Some(_) => Err(CertificateError::NotValidForName.into()),
            None => verify_server_name(&ParsedCertificate::try_from(leaf)?, name),
        }
    }

    fn check_issuer(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), rustls::Error> {
        let algorithms = self.provider.signature_verification_algorithms.all;
        if let Some(leaf) = self.version_1(leaf) {
            return Ok(leaf.check_issuer(&self.trusted, algorithms, now)?);
        }
        let parsed = ParsedCertificate::try_from(leaf)?;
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
            self.check_name(leaf, chain, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.check_version_1_signature(message, leaf, signed).unwrap_or_else(|| {
            verify_tls12_signature(
                message,
                leaf,
                signed,
                &self.provider.signature_verification_algorithms,
            )
        })
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.check_version_1_signature(message, leaf, signed).unwrap_or_else(|| {
            verify_tls13_signature(
                message,
                leaf,
                signed,
                &self.provider.signature_verification_algorithms,
            )
        })
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
