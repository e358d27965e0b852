//! Whether the certificate that signed a token is an authority's, and one that the verifier trusts.

use std::time::Duration;

use pinproof_core::UnixTime;
use pinproof_io::tls::rustls::pki_types::{self, CertificateDer};
use webpki::{EndEntityCert, KeyUsage};
use x509_cert::der::Decode;
use x509_cert::der::asn1::ObjectIdentifier;
use x509_cert::ext::pkix::{self, ExtendedKeyUsage};
use x509_cert::time::Time;
use x509_cert::{Certificate, TbsCertificate};

use crate::Rejection;

const TIME_STAMPING: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.5.5.7.3.8");
/// The same, as the contents of its DER.
const TIME_STAMPING_DER: &[u8] = &[0x2b, 6, 1, 5, 5, 7, 3, 8];

/// The certificate whose key signed a token.
pub(crate) struct Signer {
    pub der: CertificateDer<'static>,
    pub certificate: TbsCertificate,
    /// Every certificate in the token, in any order.
    pub chain: Vec<CertificateDer<'static>>,
}

impl Signer {
    pub fn name(&self) -> String {
        self.certificate.subject.to_string()
    }

    /// RFC 3161 §2.3 wants a key that is kept for timestamps alone.
    pub fn check_usable_at(&self, time: UnixTime) -> Result<(), Rejection> {
        let purposes = self.certificate.get::<ExtendedKeyUsage>()?;
        let is_dedicated =
            purposes.is_some_and(|(is_critical, all)| is_critical && all.0 == [TIME_STAMPING]);
        let usage = self.certificate.get::<pkix::KeyUsage>()?;
        let may_sign =
            usage.is_none_or(|(_, all)| all.digital_signature() || all.non_repudiation());
        if !(is_dedicated && may_sign) {
            return Err(Rejection::KeyUsage);
        }
        let validity = self.certificate.validity;
        let [from, until] = [validity.not_before, validity.not_after].map(unix_time);
        match (from..=until).contains(&time) {
            true => Ok(()),
            false => Err(Rejection::Validity { time, from, until }),
        }
    }
}

fn unix_time(time: Time) -> UnixTime {
    UnixTime::from_seconds(time.to_unix_duration().as_secs().try_into().unwrap_or(i64::MAX))
}

/// The certificates that a verifier trusts: authorities' own, or those of their issuers.
pub struct Authorities(Vec<CertificateDer<'static>>);

impl Authorities {
    /// Reads PEM certificates, or one in DER. `None` if the file holds none, or is damaged.
    pub fn parse(file: &[u8]) -> Option<Self> {
        let certificates = match Certificate::from_der(file) {
            Ok(_) => vec![CertificateDer::from(file.to_vec())],
            Err(_) => pinproof_io::tls::certificates(file)?,
        };
        let is_sound = |der: &CertificateDer<'_>| webpki::anchor_from_trusted_cert(der).is_ok();
        certificates.iter().all(is_sound).then_some(Self(certificates))
    }

    /// The chain is judged at the token's time, so that a token outlives its certificate.
    pub(crate) fn check(&self, signer: &Signer, time: UnixTime) -> Result<(), Rejection> {
        if self.0.contains(&signer.der) {
            return Ok(());
        }
        self.check_chain(signer, time).map_err(|error| Rejection::Untrusted {
            signer: signer.name(),
            why: describe(&error, time),
        })
    }

    fn check_chain(&self, signer: &Signer, time: UnixTime) -> Result<(), webpki::Error> {
        let anchors = self.0.iter().map(webpki::anchor_from_trusted_cert);
        let anchors = anchors.collect::<Result<Vec<_>, _>>()?;
        let since_epoch = Duration::from_secs(time.seconds().try_into().unwrap_or(0));
        let certificate = EndEntityCert::try_from(&signer.der)?;
        certificate.verify_for_usage(
            webpki::ALL_VERIFICATION_ALGS,
            &anchors,
            &signer.chain,
            pki_types::UnixTime::since_unix_epoch(since_epoch),
            // An issuer need not list purposes. The signer's own list was checked with the token.
            KeyUsage::required_if_present(TIME_STAMPING_DER),
            None,
            None,
        )?;
        Ok(())
    }
}

fn describe(error: &webpki::Error, time: UnixTime) -> String {
    use webpki::Error;
    match error {
        Error::UnknownIssuer | Error::InvalidSignatureForPublicKey | Error::CaUsedAsEndEntity => {
            "its chain leads to none of the given certificates".into()
        }
        Error::CertExpired { .. } | Error::CertNotValidYet { .. } => {
            format!("an issuer's certificate was not valid at {time}")
        }
        Error::RequiredEkuNotFoundContext(_) => "an issuer may not certify timestamping".into(),
        Error::UnsupportedSignatureAlgorithmContext(_)
        | Error::UnsupportedSignatureAlgorithmForPublicKeyContext(_) => {
            "a certificate in its chain is signed with an algorithm that is not supported, or with \
            another key than its issuer's"
                .into()
        }
        other => format!("its chain is refused with {other}"),
    }
}
