//! A `TimeStampResp`, and the `TSTInfo` that it signs (RFC 3161 §2.4.2).

use pinproof_core::UnixTime;
use x509_cert::der::asn1::{BitStringRef, GeneralizedTime, Utf8StringRef};
use x509_cert::der::{AnyRef, Decode, Tag, TagNumber, Tagged};
use x509_cert::ext::Extension;
use x509_tsp::{MessageImprint, TspVersion};

use crate::asn1::{context, malformed, members, tagged};
use crate::signature::{self, SHA_256};
use crate::trust::Signer;
use crate::{Authorities, Rejection};

/// The SHA-256 hash of what is timestamped.
pub type Imprint = [u8; 32];

/// The bits of `PKIFailureInfo` that RFC 3161 uses.
const FAILURES: [(usize, &str); 8] = [
    (0, "badAlg"),
    (2, "badRequest"),
    (5, "badDataFormat"),
    (14, "timeNotAvailable"),
    (15, "unacceptedPolicy"),
    (16, "unacceptedExtension"),
    (17, "addInfoNotAvailable"),
    (25, "systemFailure"),
];

/// A granted response that the certificate in it has signed. Whose certificate that is has not been checked.
pub struct Token {
    bytes: Vec<u8>,
    info: Info,
    signer: Signer,
}

/// A trusted authority's word that a hash existed by a time. Only [`Token::verify`] makes one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timestamp {
    imprint: Imprint,
    time: UnixTime,
}

impl Timestamp {
    /// The hash that existed.
    pub fn imprint(&self) -> &Imprint {
        &self.imprint
    }

    /// When it existed, by the authority's clock. A fraction of a second is dropped.
    pub fn time(&self) -> UnixTime {
        self.time
    }
}

impl Token {
    /// The largest response. One with a chain of three certificates has about 6 KiB.
    pub const MAX_BYTES: usize = 64 << 10;

    /// Checks all that can be checked without knowing whom to trust.
    pub fn parse(bytes: Vec<u8>) -> Result<Self, Rejection> {
        if bytes.len() > Self::MAX_BYTES {
            return Err(Rejection::TooLarge);
        }
        let response = members(AnyRef::from_der(&bytes)?, Tag::Sequence)?;
        check_status(*response.first().ok_or_else(|| malformed("the status"))?)?;
        let [_, token] = response[..] else { return Err(malformed("the token")) };
        let (content, signer) = signature::open(token)?;
        let info = Info::parse(&content)?;
        signer.check_usable_at(info.time)?;
        Ok(Self { bytes, info, signer })
    }

    /// Checks that one of `authorities` signed it, or had certified its signer at the token's time.
    pub fn verify(&self, authorities: &Authorities) -> Result<Timestamp, Rejection> {
        authorities.check(&self.signer, self.info.time)?;
        Ok(Timestamp { imprint: self.info.imprint, time: self.info.time })
    }

    /// The whole response, as `openssl ts` reads it.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The hash that it is for.
    pub fn imprint(&self) -> &Imprint {
        &self.info.imprint
    }

    /// The time that it gives, which is anybody's word until the token is verified.
    pub fn claimed_time(&self) -> UnixTime {
        self.info.time
    }

    /// The subject of its certificate, which is likewise anybody's word.
    pub fn claimed_signer(&self) -> String {
        self.signer.name()
    }

    /// The contents of the nonce's DER integer.
    pub(crate) fn nonce(&self) -> Option<&[u8]> {
        self.info.nonce.as_deref()
    }
}

fn check_status(info: AnyRef<'_>) -> Result<(), Rejection> {
    let info = members(info, Tag::Sequence)?;
    let status: u8 = info.first().ok_or_else(|| malformed("the status"))?.decode_as()?;
    // `granted` and `grantedWithMods`.
    if status <= 1 {
        return Ok(());
    }
    let mut reasons = Vec::new();
    if let Some(failures) = tagged(&info, Tag::BitString) {
        let bits = Vec::from_iter(failures.decode_as::<BitStringRef<'_>>()?.bits());
        let named = FAILURES.iter().filter(|(bit, _)| bits.get(*bit) == Some(&true));
        reasons.extend(named.map(|(_, name)| String::from(*name)));
    }
    if let Some(texts) = tagged(&info, Tag::Sequence) {
        for text in members(texts, Tag::Sequence)? {
            reasons.push(text.decode_as::<Utf8StringRef<'_>>()?.as_str().into());
        }
    }
    Err(Rejection::NotGranted { status, reasons })
}

struct Info {
    imprint: Imprint,
    time: UnixTime,
    nonce: Option<Vec<u8>>,
}

impl Info {
    fn parse(content: &[u8]) -> Result<Self, Rejection> {
        let fields = members(AnyRef::from_der(content)?, Tag::Sequence)?;
        let [version, _policy, imprint, _serial, time, optional @ ..] = &fields[..] else {
            return Err(malformed("the TSTInfo"));
        };
        let TspVersion::V1 = version.decode_as::<TspVersion>()?;
        let imprint: MessageImprint = imprint.decode_as()?;
        if imprint.hash_algorithm.oid != SHA_256 {
            let algorithm = imprint.hash_algorithm.oid;
            return Err(Rejection::Unsupported(format!("the hash {algorithm} for its imprint")));
        }
        if let Some(extensions) = tagged(optional, context(TagNumber::N1)) {
            for extension in members(extensions, context(TagNumber::N1))? {
                let Extension { critical, extn_id, .. } = extension.decode_as()?;
                if critical {
                    return Err(Rejection::Unsupported(format!(
                        "the critical extension {extn_id}"
                    )));
                }
            }
        }
        time.tag().assert_eq(Tag::GeneralizedTime)?;
        let hash = imprint.hashed_message.as_bytes();
        Ok(Self {
            imprint: hash.try_into().map_err(|_| malformed("the imprint"))?,
            time: whole_seconds(time.value()).ok_or_else(|| malformed("the time"))?,
            nonce: tagged(optional, Tag::Integer).map(|nonce| nonce.value().to_vec()),
        })
    }
}

/// Reads `YYYYMMDDhhmmss[.s…]Z`. The `der` crate has only the form without a fraction, as in certificates.
fn whole_seconds(text: &[u8]) -> Option<UnixTime> {
    let (whole, fraction) = text.strip_suffix(b"Z")?.split_at_checked(14)?;
    let is_fraction = match fraction {
        [] => true,
        [b'.', digits @ ..] => !digits.is_empty() && digits.iter().all(u8::is_ascii_digit),
        _ => false,
    };
    let plain = [whole, b"Z"].concat();
    let time: GeneralizedTime = AnyRef::new(Tag::GeneralizedTime, &plain).ok()?.decode_as().ok()?;
    let seconds = time.to_unix_duration().as_secs().try_into().ok()?;
    is_fraction.then_some(UnixTime::from_seconds(seconds))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fraction_of_a_second_is_dropped_and_other_forms_are_refused() {
        let noon = "2026-05-05T12:00:00Z".parse::<UnixTime>().unwrap();
        for text in ["20260505120000Z", "20260505120000.9Z", "20260505120000.123450Z"] {
            assert_eq!(whole_seconds(text.as_bytes()), Some(noon), "{text}");
        }
        for text in [
            "",
            "Z",
            "202605051200Z",
            "20260505120000",
            "20260505120000.Z",
            "20260505120000,5Z",
            "20260505120000.5xZ",
            "20260505120000+0100",
            "20261305120000Z",
        ] {
            assert_eq!(whole_seconds(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn a_refusal_gives_the_authoritys_reasons() {
        let response = b"\x30\x11\x30\x0f\x02\x01\x02\x30\x04\x0c\x02no\x03\x04\x07\x00\x00\x80";
        let reasons = vec!["unacceptedExtension".into(), "no".into()];
        let refusal = Token::parse(response.to_vec()).err();
        assert_eq!(refusal, Some(Rejection::NotGranted { status: 2, reasons }));
    }

    #[test]
    fn a_grant_needs_a_token_and_the_size_is_checked_first() {
        let granted = b"\x30\x05\x30\x03\x02\x01\x00";
        assert_eq!(Token::parse(granted.to_vec()).err(), Some(malformed("the token")));
        assert_eq!(Token::parse(vec![0; Token::MAX_BYTES + 1]).err(), Some(Rejection::TooLarge));
    }
}
