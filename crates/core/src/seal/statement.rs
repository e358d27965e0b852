//! What seals and reports share: a JSON object about one collection, signed by a key of a ring.

use std::{fmt, sync::Arc};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde_json::Value;

use super::Rejection;
use crate::UnixTime;
use crate::encoding::canonical::{self, frame};
use crate::encoding::document::{self, Node};
use crate::encoding::{DocumentError, nfc};
use crate::keys::{KeyRing, PublicKey, Signer, SignerError, TrustedKey};
use crate::vector;

/// The key that signs seals or reports, with the id by which verifiers know it.
#[derive(Clone)]
pub struct Author {
    signer: Arc<dyn Signer>,
    kid: String,
}

impl Author {
    /// `kid` is put in NFC.
    pub fn new(signer: impl Signer + 'static, kid: &str) -> Self {
        Self { signer: Arc::new(signer), kid: nfc(kid).into() }
    }

    /// The key's id.
    pub fn kid(&self) -> &str {
        &self.kid
    }

    /// The key that verifies what this one signs.
    pub fn public_key(&self) -> PublicKey {
        self.signer.public_key()
    }
}

impl fmt::Debug for Author {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Author").field("kid", &self.kid).finish_non_exhaustive()
    }
}

/// Why no seal or report was made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SignError {
    /// The format cannot hold the input.
    #[error(transparent)]
    Input(#[from] DocumentError),
    /// The [`Signer`] failed.
    #[error("the signer failed: {0}")]
    Signer(SignerError),
}

/// One kind of statement.
pub(super) struct Kind {
    pub(crate) name: &'static str,
    /// The context of each version, from 1. New statements have the last.
    pub(crate) contexts: &'static [&'static str],
    pub(crate) version: &'static str,
    pub(crate) max_bytes: usize,
}

impl Kind {
    fn latest(&self) -> u8 {
        self.contexts.len() as u8
    }

    fn message(&self, json: &Value, version: u8) -> Result<Vec<u8>, DocumentError> {
        Ok(frame(self.contexts[usize::from(version) - 1], &[canonical::exact(json)?]))
    }
}

/// A well-formed statement. It is only a claim until it is verified.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Statement {
    pub(crate) json: Value,
    pub(crate) version: u8,
    pub(crate) collection: String,
    pub(crate) signed_at: UnixTime,
    pub(crate) kid: String,
    pub(crate) message: Vec<u8>,
    signature: [u8; 64],
}

impl Statement {
    pub(crate) fn parse(kind: &Kind, file: &[u8]) -> Result<Self, DocumentError> {
        let json = document::parse_file(file, kind.max_bytes)?;
        let root = Node::root(&json);
        let version = root.version(kind.version, kind.latest())?;
        let (time, signature) = (root.get("signed_at")?, root.get("signature")?);
        let decoded = URL_SAFE_NO_PAD.decode(signature.text()?).unwrap_or_default();
        Ok(Self {
            collection: root.get("collection")?.name()?,
            signed_at: UnixTime::parse_exact(time.text()?)
                .ok_or_else(|| time.error("not a real date as YYYY-MM-DDTHH:MM:SSZ"))?,
            kid: root.get("kid")?.name()?,
            signature: (decoded.try_into())
                .map_err(|_| signature.error("not 64 bytes in base64url without padding"))?,
            message: kind.message(&json, version)?,
            version,
            json,
        })
    }

    /// Signs the object `json`, once the common members are added to it.
    pub(crate) fn sign(
        kind: &Kind,
        mut json: Value,
        collection: &str,
        author: &Author,
        now: UnixTime,
    ) -> Result<Self, SignError> {
        json[kind.version] = kind.latest().into();
        json["collection"] = collection.into();
        json["signed_at"] = now.to_string().into();
        json["kid"] = author.kid().into();
        let signature =
            author.signer.sign(&kind.message(&json, kind.latest())?).map_err(SignError::Signer)?;
        json["signature"] = URL_SAFE_NO_PAD.encode(signature).into();
        // Nothing is handed out that a verifier would not read.
        Ok(Self::parse(kind, format!("{json:#}\n").as_bytes())?)
    }

    /// The key of `ring` that signed it, and was entitled to.
    pub(crate) fn verify<'a>(
        &self,
        kind: &Kind,
        ring: &'a KeyRing,
    ) -> Result<&'a TrustedKey, Rejection> {
        let kid = || self.kid.clone();
        let key = match ring.get(&self.kid) {
            None => Err(vector::Rejection::UnknownKey { kid: kid() }),
            Some(key) if !key.key.accepts(&self.message, &self.signature) => {
                Err(vector::Rejection::SignatureInvalid { kid: kid() })
            }
            Some(key) => key.may_sign(self.signed_at, &self.collection, None).map(|()| key),
        };
        key.map_err(|cause| Rejection::Untrusted { what: kind.name, cause })
    }
}
