use compact_str::CompactString;

use super::{Dtype, Extra, Rejection, wire};
use crate::UnixTime;
use crate::encoding::{Digest, Fingerprint, Printable, all_bytes, nfc};

/// A well-formed pin. It is only a claim until a [`Verifier`](super::Verifier) accepts it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pin {
    pub(super) version: Version,
    /// Short strings lie within the pin, so that reading one costs a single allocation.
    pub(super) kid: CompactString,
    pub(super) model: CompactString,
    pub(super) model_hash: Option<Digest>,
    pub(super) source_hash: Digest,
    pub(super) vec_hash: Digest,
    pub(super) dtype: Dtype,
    pub(super) dim: usize,
    pub(super) ts: CompactString,
    pub(super) extra: Extra,
    pub(super) signature: [u8; 64],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Version {
    V1 = 1,
    V2 = 2,
}

/// A rule of the format that a pin, or what is to go into one, breaks.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum PinError {
    #[error("the pin is {0} bytes, and the limit is {max}", max = Pin::MAX_BYTES)]
    TooLarge(usize),
    #[error("the pin is malformed: {}", Printable::new(.0).cut(200))]
    Json(String),
    #[error("{0} is empty")]
    Empty(&'static str),
    #[error("{0} holds the control or text-direction character U+{code:04X}", code = u32::from(*.1))]
    ForbiddenCharacter(&'static str, char),
    #[error("{0} is not in Unicode normal form C")]
    NotNfc(&'static str),
    #[error("{0} is not \"sha256:\" and 64 lower-case hex digits")]
    Hash(&'static str),
    #[error("vec_dtype is {}, not f32 or f64", Printable::quoted(.0))]
    Dtype(String),
    #[error("the vector has {0} elements, and a pin takes 1 to {max}", max = Pin::MAX_DIM)]
    Dimensions(u64),
    #[error("element {0} of the vector is NaN or infinite")]
    NotFinite(usize),
    #[error("ts is {}, not a real date as YYYY-MM-DDTHH:MM:SSZ", Printable::quoted(.0))]
    Timestamp(String),
    #[error("extra has {0} entries, and the limit is {max}", max = Extra::MAX_ENTRIES)]
    TooManyEntries(usize),
    #[error("the extra key {} is repeated", Printable::quoted(.0))]
    RepeatedKey(String),
    #[error("the extra key {} is over {} bytes", Printable::quoted(.0), Extra::MAX_KEY_BYTES)]
    KeyTooLong(String),
    #[error("the value of {} is over {} bytes", Printable::quoted(.0), Extra::MAX_VALUE_BYTES)]
    ValueTooLong(String),
    #[error("sig is not 64 bytes in base64url without padding")]
    Signature,
}

impl Pin {
    /// The longest stored form.
    pub const MAX_BYTES: usize = 64 << 10;
    /// The most elements in a pinned vector.
    pub const MAX_DIM: usize = 1 << 20;

    /// Reads the stored form of a version 1 or 2 pin, in any member order and spacing.
    pub fn parse(json: impl AsRef<[u8]>) -> Result<Self, Rejection> {
        wire::parse(json.as_ref())
    }

    /// The stored form: sorted, compact and ASCII.
    pub fn to_json(&self) -> String {
        wire::stored_form(self)
    }

    /// The start of the stored form's hash.
    pub fn fingerprint(&self) -> Fingerprint {
        Digest::of(self.to_json().as_bytes()).fingerprint()
    }

    /// The format version, 1 or 2.
    pub fn version(&self) -> u8 {
        self.version as u8
    }

    /// The id of the signing key.
    pub fn kid(&self) -> &str {
        &self.kid
    }

    /// The name of the embedding model.
    pub fn model(&self) -> &str {
        &self.model
    }

    /// The hash of the model's weights, if the signer gave one.
    pub fn model_hash(&self) -> Option<Digest> {
        self.model_hash
    }

    /// The hash of the source text.
    pub fn source_hash(&self) -> Digest {
        self.source_hash
    }

    /// The hash of the vector.
    pub fn vector_hash(&self) -> Digest {
        self.vec_hash
    }

    /// The type in which the vector was hashed.
    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    /// The number of elements in the vector.
    pub fn dimensions(&self) -> usize {
        self.dim
    }

    /// When the signer says that it signed, as written.
    pub fn timestamp(&self) -> &str {
        &self.ts
    }

    /// The bytes that the signature is over.
    pub fn signed_bytes(&self) -> Vec<u8> {
        wire::signed_bytes(self)
    }

    /// The bindings and other signed entries.
    pub fn extra(&self) -> &Extra {
        &self.extra
    }

    /// A version 1 pin may hold any text in place of a time.
    pub(crate) fn signed_at(&self) -> Option<UnixTime> {
        UnixTime::parse_exact(&self.ts).or_else(|| self.ts.parse().ok())
    }

    /// The rules that signer and verifier share.
    pub(super) fn validate(&self) -> Result<(), PinError> {
        self.version.check_name("kid", &self.kid)?;
        self.version.check_name("model", &self.model)?;
        check_dimensions(self.dim as u64)?;
        if self.version == Version::V2 && UnixTime::parse_exact(&self.ts).is_none() {
            return Err(PinError::Timestamp(self.ts.to_string()));
        }
        self.extra.validate(self.version)
    }
}

impl Version {
    pub(super) fn check_name(self, field: &'static str, text: &str) -> Result<(), PinError> {
        if text.is_empty() {
            return Err(PinError::Empty(field));
        }
        self.check_text(field, text)
    }

    pub(super) fn check_text(self, field: &'static str, text: &str) -> Result<(), PinError> {
        if self == Self::V1 || all_bytes(text, |byte| matches!(byte, 0x20..=0x7f)) {
            return Ok(());
        }
        let forbidden = |c: &char| matches!(c, '\0'..='\u{1f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        match text.chars().find(forbidden) {
            Some(c) => Err(PinError::ForbiddenCharacter(field, c)),
            None if nfc(text) != text => Err(PinError::NotNfc(field)),
            None => Ok(()),
        }
    }
}

pub(super) fn check_dimensions(dim: u64) -> Result<usize, PinError> {
    let fits = usize::try_from(dim).ok().filter(|dim| (1..=Pin::MAX_DIM).contains(dim));
    fits.ok_or(PinError::Dimensions(dim))
}
