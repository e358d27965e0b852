//! The CMS `SignedData` around a `TSTInfo` (RFC 5652 §5), and the attribute that names its signer (RFC 5035).

use cms::signed_data::{EncapsulatedContentInfo, SignerIdentifier};
use pinproof_io::tls::rustls::pki_types::{CertificateDer, SignatureVerificationAlgorithm};
use ring::digest::{self, Algorithm, digest};
use webpki::EndEntityCert;
use x509_cert::der::asn1::ObjectIdentifier as Oid;
use x509_cert::der::{AnyRef, Decode, Encode, Tag, TagNumber, Tagged};
use x509_cert::ext::pkix::SubjectKeyIdentifier;
use x509_cert::spki::AlgorithmIdentifierRef;
use x509_cert::{Certificate, TbsCertificate};

use crate::Rejection;
use crate::asn1::{context, malformed, members, tagged};
use crate::trust::Signer;

const SIGNED_DATA: Oid = Oid::new_unwrap("1.2.840.113549.1.7.2");
const TST_INFO: Oid = Oid::new_unwrap("1.2.840.113549.1.9.16.1.4");

const CONTENT_TYPE: Oid = Oid::new_unwrap("1.2.840.113549.1.9.3");
const MESSAGE_DIGEST: Oid = Oid::new_unwrap("1.2.840.113549.1.9.4");
const SIGNING_CERTIFICATE: Oid = Oid::new_unwrap("1.2.840.113549.1.9.16.2.12");
const SIGNING_CERTIFICATE_V2: Oid = Oid::new_unwrap("1.2.840.113549.1.9.16.2.47");

pub(crate) const SHA_256: Oid = Oid::new_unwrap("2.16.840.1.101.3.4.2.1");
const SHA_384: Oid = Oid::new_unwrap("2.16.840.1.101.3.4.2.2");
const SHA_512: Oid = Oid::new_unwrap("2.16.840.1.101.3.4.2.3");

const RSA: Oid = Oid::new_unwrap("1.2.840.113549.1.1.1");
const RSA_SHA_256: Oid = Oid::new_unwrap("1.2.840.113549.1.1.11");
const RSA_SHA_384: Oid = Oid::new_unwrap("1.2.840.113549.1.1.12");
const RSA_SHA_512: Oid = Oid::new_unwrap("1.2.840.113549.1.1.13");
const ECDSA_SHA_256: Oid = Oid::new_unwrap("1.2.840.10045.4.3.2");
const ECDSA_SHA_384: Oid = Oid::new_unwrap("1.2.840.10045.4.3.3");

const FIRST_OPTIONAL: Tag = context(TagNumber::N0);

/// The encoded `TSTInfo` of `token`, and the certificate whose key has signed it.
pub(crate) fn open(token: AnyRef<'_>) -> Result<(Vec<u8>, Signer), Rejection> {
    let [kind, wrapped] = members(token, Tag::Sequence)?[..] else {
        return Err(malformed("the token"));
    };
    let signed_data = match members(wrapped, FIRST_OPTIONAL)?[..] {
        [only] if kind.decode_as::<Oid>()? == SIGNED_DATA => members(only, Tag::Sequence)?,
        _ => return Err(malformed("the signed data")),
    };
    let [_version, _hashes, content, optional @ .., signers] = &signed_data[..] else {
        return Err(malformed("the signed data"));
    };
    let EncapsulatedContentInfo { econtent_type, econtent } = content.decode_as()?;
    let content = econtent
        .filter(|content| econtent_type == TST_INFO && content.tag() == Tag::OctetString)
        .ok_or_else(|| malformed("the TSTInfo"))?;
    // RFC 3161 §2.4.2 allows no signature but the authority's.
    let [info] = members(*signers, Tag::Set)?[..] else {
        return Err(malformed("the one signature"));
    };

    let mut certificates = Vec::new();
    let listed =
        members(tagged(optional, FIRST_OPTIONAL).ok_or(Rejection::NoSigner)?, FIRST_OPTIONAL)?;
    for certificate in listed.iter().filter(|choice| choice.tag() == Tag::Sequence) {
        certificates.push(CertificateDer::from(certificate.to_der()?));
    }
    let signer = check_signer_info(info, content.value(), certificates)?;
    Ok((content.value().to_vec(), signer))
}

fn check_signer_info(
    info: AnyRef<'_>,
    content: &[u8],
    certificates: Vec<CertificateDer<'static>>,
) -> Result<Signer, Rejection> {
    let [_version, id, hash, signed, scheme, signature, ..] = members(info, Tag::Sequence)?[..]
    else {
        return Err(malformed("the signature"));
    };
    let (hash, scheme) = (algorithm(hash)?, algorithm(scheme)?);
    let attributes = Attributes::parse(signed)?;
    if attributes.get(CONTENT_TYPE)?.map(AnyRef::decode_as::<Oid>) != Some(Ok(TST_INFO)) {
        return Err(malformed("the signed content type"));
    }
    let signed_hash = attributes.get(MESSAGE_DIGEST)?.ok_or_else(|| malformed("the digest"))?;
    if octets(signed_hash)? != digest(hash_function(hash)?, content).as_ref() {
        return Err(Rejection::ContentChanged);
    }

    let der = attributes.signing_certificate(&certificates)?.clone();
    let certificate = Certificate::from_der(&der)?.tbs_certificate;
    if !identifies(&SignerIdentifier::from_der(&id.to_der()?)?, &certificate)? {
        return Err(malformed("the signer's identifier"));
    }
    // RFC 5652 §5.4: the attributes are signed under the tag of a set.
    let message = AnyRef::new(Tag::Set, signed.value())?.to_der()?;
    check_signature(&der, (scheme, hash), &message, octets(signature)?)?;
    Ok(Signer { der, certificate, chain: certificates })
}

fn identifies(id: &SignerIdentifier, certificate: &TbsCertificate) -> Result<bool, Rejection> {
    Ok(match id {
        SignerIdentifier::IssuerAndSerialNumber(id) => {
            id.issuer == certificate.issuer && id.serial_number == certificate.serial_number
        }
        SignerIdentifier::SubjectKeyIdentifier(id) => {
            certificate.get::<SubjectKeyIdentifier>()?.is_some_and(|(_, found)| found == *id)
        }
    })
}

fn check_signature(
    certificate: &CertificateDer<'_>,
    (scheme, hash): (Oid, Oid),
    message: &[u8],
    signature: &[u8],
) -> Result<(), Rejection> {
    use webpki::ring::{
        ECDSA_P256_SHA256, ECDSA_P256_SHA384, ECDSA_P384_SHA256, ECDSA_P384_SHA384,
        RSA_PKCS1_2048_8192_SHA256, RSA_PKCS1_2048_8192_SHA384, RSA_PKCS1_2048_8192_SHA512,
    };
    let known: [(Oid, Oid, &dyn SignatureVerificationAlgorithm); 10] = [
        (RSA, SHA_256, RSA_PKCS1_2048_8192_SHA256),
        (RSA, SHA_384, RSA_PKCS1_2048_8192_SHA384),
        (RSA, SHA_512, RSA_PKCS1_2048_8192_SHA512),
        (RSA_SHA_256, SHA_256, RSA_PKCS1_2048_8192_SHA256),
        (RSA_SHA_384, SHA_384, RSA_PKCS1_2048_8192_SHA384),
        (RSA_SHA_512, SHA_512, RSA_PKCS1_2048_8192_SHA512),
        (ECDSA_SHA_256, SHA_256, ECDSA_P256_SHA256),
        (ECDSA_SHA_256, SHA_256, ECDSA_P384_SHA256),
        (ECDSA_SHA_384, SHA_384, ECDSA_P256_SHA384),
        (ECDSA_SHA_384, SHA_384, ECDSA_P384_SHA384),
    ];
    let key = EndEntityCert::try_from(certificate)
        .map_err(|error| Rejection::Unsupported(format!("a certificate that gives {error}")))?;
    for (_, _, candidate) in known.into_iter().filter(|row| (row.0, row.1) == (scheme, hash)) {
        match key.verify_signature(candidate, message, signature) {
            Err(webpki::Error::UnsupportedSignatureAlgorithmForPublicKeyContext(_)) => {}
            outcome => return outcome.map_err(|_| Rejection::Signature),
        }
    }
    Err(Rejection::Unsupported(format!(
        "the signature algorithm {scheme} with the hash {hash} and its certificate's kind of key"
    )))
}

/// The signed attributes: each one's type, and its set of values.
struct Attributes<'a>(Vec<(AnyRef<'a>, AnyRef<'a>)>);

impl<'a> Attributes<'a> {
    fn parse(signed: AnyRef<'a>) -> Result<Self, Rejection> {
        let mut attributes = Vec::new();
        for attribute in members(signed, FIRST_OPTIONAL)? {
            let [kind, values] = members(attribute, Tag::Sequence)?[..] else {
                return Err(malformed("a signed attribute"));
            };
            attributes.push((kind, values));
        }
        Ok(Self(attributes))
    }

    /// The value of an attribute that may have only one.
    fn get(&self, wanted: Oid) -> Result<Option<AnyRef<'a>>, Rejection> {
        let mut values = Vec::new();
        for (_, set) in self.0.iter().filter(|(kind, _)| kind.decode_as::<Oid>() == Ok(wanted)) {
            values.extend(members(*set, Tag::Set)?);
        }
        match values.len() {
            0 | 1 => Ok(values.pop()),
            _ => Err(Rejection::Malformed(format!("the attribute {wanted} is repeated"))),
        }
    }

    /// The certificate whose hash is signed, so that no other for the same key can stand in for it.
    fn signing_certificate<'c>(
        &self,
        certificates: &'c [CertificateDer<'static>],
    ) -> Result<&'c CertificateDer<'static>, Rejection> {
        let mut hashes = Vec::new();
        for (kind, default) in [
            (SIGNING_CERTIFICATE, &digest::SHA1_FOR_LEGACY_USE_ONLY),
            (SIGNING_CERTIFICATE_V2, &digest::SHA256),
        ] {
            let Some(attribute) = self.get(kind)? else { continue };
            // The signer's is the first in the list, which is the attribute's first member.
            let id = members(first_member(first_member(attribute)?)?, Tag::Sequence)?;
            hashes.push(match id[..] {
                [hash, ..] if hash.tag() == Tag::OctetString => (default, hash.value()),
                [function, hash, ..] => (hash_function(algorithm(function)?)?, octets(hash)?),
                _ => return Err(malformed("the signing certificate's hash")),
            });
        }
        if hashes.is_empty() {
            return Err(malformed("the signing certificate attribute"));
        }
        let is_named = |certificate: &&CertificateDer<'static>| {
            hashes.iter().all(|&(function, hash)| digest(function, certificate).as_ref() == hash)
        };
        certificates.iter().find(is_named).ok_or(Rejection::NoSigner)
    }
}

fn first_member(sequence: AnyRef<'_>) -> Result<AnyRef<'_>, Rejection> {
    let first = members(sequence, Tag::Sequence)?.first().copied();
    first.ok_or_else(|| malformed("the signing certificate attribute"))
}

fn octets(string: AnyRef<'_>) -> Result<&[u8], Rejection> {
    string.tag().assert_eq(Tag::OctetString)?;
    Ok(string.value())
}

fn algorithm(identifier: AnyRef<'_>) -> Result<Oid, Rejection> {
    Ok(identifier.decode_as::<AlgorithmIdentifierRef<'_>>()?.oid)
}

fn hash_function(oid: Oid) -> Result<&'static Algorithm, Rejection> {
    let known =
        [(SHA_256, &digest::SHA256), (SHA_384, &digest::SHA384), (SHA_512, &digest::SHA512)];
    let function = known.into_iter().find(|(name, _)| *name == oid).map(|(_, function)| function);
    function.ok_or_else(|| Rejection::Unsupported(format!("the hash {oid}")))
}
