//! The certificates that libpq accepts and webpki does not: those of version 1, and those that have their name
//! only in the subject. PostgreSQL's own manual shows how to make both.

use rustls::CertificateError;
use rustls::pki_types::{CertificateDer, ServerName, SignatureVerificationAlgorithm, UnixTime};
use x509_cert::der::asn1::AnyRef;
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::{BasicConstraints, NameConstraints, SubjectAltName};
use x509_cert::spki::AlgorithmIdentifierOwned;
use x509_cert::{Certificate, Version};

type Algorithms<'a> = &'a [&'static dyn SignatureVerificationAlgorithm];

pub(super) struct Legacy(Certificate);

impl Legacy {
    pub fn parse(der: &CertificateDer<'_>) -> Option<Self> {
        Certificate::from_der(der).ok().map(Self)
    }

    pub fn is_version_1(&self) -> bool {
        self.0.tbs_certificate.version == Version::V1
    }

    /// Whether it has no alternative names, and its subject's common name is `host`.
    pub fn has_only_common_name(&self, host: &ServerName<'_>) -> bool {
        let mut attributes = self.0.tbs_certificate.subject.0.iter().flat_map(|part| part.0.iter());
        let name = attributes.find(|attribute| attribute.oid == COMMON_NAME);
        let Some(name) = name.and_then(|name| str::from_utf8(name.value.value()).ok()) else {
            return false;
        };
        let host = host.to_str();
        let (name, host) = match (name.strip_prefix("*."), host.split_once('.')) {
            (Some(domain), Some((_, rest))) => (domain, rest),
            _ => (name, &*host),
        };
        !self.has::<SubjectAltName>() && name.eq_ignore_ascii_case(host)
    }

    /// Whether it limits the names that it may vouch for. Nothing here applies such limits.
    pub fn limits_names(&self) -> bool {
        self.has::<NameConstraints>()
    }

    /// Checks that it is in date, and is one of `trusted` or was issued straight by one of them.
    pub fn check_issuer(
        &self,
        trusted: &[CertificateDer<'_>],
        algorithms: Algorithms<'_>,
        now: UnixTime,
    ) -> Result<(), CertificateError> {
        self.check_dates(now)?;
        let signed = self.0.tbs_certificate.to_der().map_err(|_| CertificateError::BadEncoding)?;
        let used = contents(&self.0.signature_algorithm);
        let fitting =
            algorithms.iter().filter(|one| Some(&*one.signature_alg_id()) == used.as_deref());
        let fitting = Vec::from_iter(fitting.copied());
        let vouches = |other: Self| {
            other.0 == self.0
                || (other.0.tbs_certificate.subject == self.0.tbs_certificate.issuer
                    && other.may_issue()
                    && other.check_dates(now).is_ok()
                    && other.signed(&signed, self.0.signature.raw_bytes(), &fitting))
        };
        trusted
            .iter()
            .filter_map(Self::parse)
            .any(vouches)
            .then_some(())
            .ok_or(CertificateError::UnknownIssuer)
    }

    /// Whether its key made `signature`, by one of `algorithms`.
    pub fn signed(&self, message: &[u8], signature: &[u8], algorithms: Algorithms<'_>) -> bool {
        let key = &self.0.tbs_certificate.subject_public_key_info;
        let kind = contents(&key.algorithm);
        algorithms.iter().any(|algorithm| {
            Some(&*algorithm.public_key_alg_id()) == kind.as_deref()
                && algorithm
                    .verify_signature(key.subject_public_key.raw_bytes(), message, signature)
                    .is_ok()
        })
    }

    fn may_issue(&self) -> bool {
        let own = &self.0.tbs_certificate;
        let is_authority = matches!(own.get(), Ok(Some((_, BasicConstraints { ca: true, .. }))));
        !self.limits_names() && (is_authority || (self.is_version_1() && own.subject == own.issuer))
    }

    fn check_dates(&self, now: UnixTime) -> Result<(), CertificateError> {
        let validity = self.0.tbs_certificate.validity;
        let [from, until] =
            [validity.not_before, validity.not_after].map(|time| time.to_unix_duration().as_secs());
        match now.as_secs() {
            now if now < from => Err(CertificateError::NotValidYet),
            now if now > until => Err(CertificateError::Expired),
            _ => Ok(()),
        }
    }

    fn has<T: AssociatedOid>(&self) -> bool {
        self.0
            .tbs_certificate
            .extensions
            .iter()
            .flatten()
            .any(|extension| extension.extn_id == T::OID)
    }
}

/// An algorithm as rustls names it: the contents of its sequence.
fn contents(algorithm: &AlgorithmIdentifierOwned) -> Option<Vec<u8>> {
    Some(AnyRef::from_der(&algorithm.to_der().ok()?).ok()?.value().into())
}
