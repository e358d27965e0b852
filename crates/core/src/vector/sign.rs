use std::{fmt, sync::Arc};

use super::pin::Version;
use super::{Dtype, Extra, Pin, PinError, Vector, source, wire};
use crate::UnixTime;
use crate::encoding::{Digest, nfc};
use crate::keys::{PublicKey, Signer, SignerError};

/// Why no pin was made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SignError {
    /// The format cannot hold the input.
    #[error(transparent)]
    Input(#[from] PinError),
    /// The [`Signer`] failed.
    #[error("the signer failed: {0}")]
    Signer(SignerError),
}

/// Makes version 2 pins with one key, for one model.
#[derive(Clone)]
pub struct Pinner {
    signer: Arc<dyn Signer>,
    kid: String,
    model: String,
    model_hash: Option<Digest>,
    narrowest: Dtype,
}

impl Pinner {
    /// `kid` is the id under which verifiers know the key. It and `model` are put in NFC.
    pub fn new(signer: impl Signer + 'static, kid: &str, model: &str) -> Result<Self, PinError> {
        let (kid, model) = (nfc(kid).into_owned(), nfc(model).into_owned());
        Version::V2.check_name("the key id", &kid)?;
        Version::V2.check_name("the model", &model)?;
        Ok(Self { signer: Arc::new(signer), kid, model, model_hash: None, narrowest: Dtype::F32 })
    }

    /// Also signs the hash of the model's weights.
    #[must_use]
    pub fn with_model_hash(self, hash: Digest) -> Self {
        Self { model_hash: Some(hash), ..self }
    }

    /// Hashes every vector as f64. Otherwise f32 is used wherever it loses nothing.
    #[must_use]
    pub fn always_f64(self) -> Self {
        Self { narrowest: Dtype::F64, ..self }
    }

    /// The id of the signing key.
    pub fn kid(&self) -> &str {
        &self.kid
    }

    /// The name of the model.
    pub fn model(&self) -> &str {
        &self.model
    }

    /// The hash of the model's weights, if one is signed.
    pub fn model_hash(&self) -> Option<Digest> {
        self.model_hash
    }

    /// The key that verifies these pins.
    pub fn public_key(&self) -> PublicKey {
        self.signer.public_key()
    }

    /// Signs `vector`, which must be exactly what the store will return, as made from `source`.
    pub fn pin(
        &self,
        source: &str,
        vector: Vector<'_>,
        extra: Extra,
        now: UnixTime,
    ) -> Result<Pin, SignError> {
        vector.validate()?;
        let dtype = vector.first_beyond_f32().map_or(self.narrowest, |_| Dtype::F64);
        let mut pin = Pin {
            version: Version::V2,
            kid: self.kid.as_str().into(),
            model: self.model.as_str().into(),
            model_hash: self.model_hash,
            source_hash: source::digest(source),
            vec_hash: vector.digest(dtype),
            dtype,
            dim: vector.dimensions(),
            ts: now.to_string().into(),
            extra,
            signature: [0; 64],
        };
        pin.validate()?;
        let message = wire::signed_bytes(&pin);
        // The stored form is at most six times as long, which spares ordinary pins this check.
        if message.len() > Pin::MAX_BYTES / 6 && pin.to_json().len() > Pin::MAX_BYTES {
            return Err(PinError::TooLarge(pin.to_json().len()).into());
        }
        pin.signature = self.signer.sign(&message).map_err(SignError::Signer)?;
        Ok(pin)
    }
}

impl fmt::Debug for Pinner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Pinner");
        fields.field("kid", &self.kid).field("model", &self.model).finish_non_exhaustive()
    }
}
