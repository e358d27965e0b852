use std::fmt;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{DecodePrivateKey, DecodePublicKey, EncodePrivateKey, KeypairBytes};
use ed25519_dalek::{Signature, Signer as _, SigningKey, VerifyingKey};
use zeroize::Zeroizing;

use crate::encoding::{Digest, Fingerprint, Printable, pem};

/// Whatever holds an Ed25519 private key: [`PrivateKey`], or a device or service of your own.
pub trait Signer: Send + Sync {
    /// The key that verifies this signer's signatures.
    fn public_key(&self) -> PublicKey;

    /// The RFC 8032 signature of `message`.
    fn sign(&self, message: &[u8]) -> Result<[u8; 64], SignerError>;
}

/// Why a [`Signer`] could not sign.
pub type SignerError = Box<dyn std::error::Error + Send + Sync>;

/// Why bytes are not a usable key. No variant holds key material.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    /// Neither 32 bytes nor PEM.
    #[error("a key is 32 raw bytes or PEM, and this is {0} bytes with no PEM block")]
    Format(usize),
    /// PEM, but of another kind of object.
    #[error("expected a {wanted} block, but the PEM holds {}", Printable::quoted(found))]
    PemLabel {
        /// The label that is needed.
        wanted: &'static str,
        /// The first label in the file.
        found: String,
    },
    /// The right kind of PEM block, which is damaged or for another algorithm.
    #[error("the PEM block is damaged or is not an Ed25519 key")]
    NotEd25519,
    /// Not a point on the curve, or one of small order, for which anybody can sign.
    #[error("not a valid Ed25519 public key")]
    InvalidPoint,
}

/// An Ed25519 public key. It is never of small order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct PublicKey(pub(super) VerifyingKey);

impl PublicKey {
    /// Reads the 32 bytes of RFC 8032.
    pub fn from_bytes(bytes: &[u8; 32]) -> Result<Self, KeyError> {
        let key = VerifyingKey::from_bytes(bytes).ok().filter(|key| !key.is_weak());
        key.map(Self).ok_or(KeyError::InvalidPoint)
    }

    /// Reads a key file: 32 raw bytes, or `PUBLIC KEY` PEM.
    pub fn decode(file: &[u8]) -> Result<Self, KeyError> {
        if let Ok(raw) = file.try_into() {
            return Self::from_bytes(raw);
        }
        let key = VerifyingKey::from_public_key_pem(&pem_block(file, "PUBLIC KEY")?);
        Self::from_bytes(key.map_err(|_| KeyError::NotEd25519)?.as_bytes())
    }

    /// The 32 bytes of RFC 8032.
    pub fn as_bytes(&self) -> &[u8; 32] {
        self.0.as_bytes()
    }

    /// The key as a JWK's `x` spells it.
    pub fn to_base64url(&self) -> String {
        URL_SAFE_NO_PAD.encode(self.as_bytes())
    }

    /// The start of the key's SHA-256 hash.
    pub fn fingerprint(&self) -> Fingerprint {
        Digest::of(self.as_bytes()).fingerprint()
    }

    pub(crate) fn accepts(&self, message: &[u8], signature: &[u8; 64]) -> bool {
        self.0.verify_strict(message, &Signature::from_bytes(signature)).is_ok()
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PublicKey({})", self.fingerprint())
    }
}

/// An Ed25519 private key in memory. It wipes itself, and prints only its fingerprint.
pub struct PrivateKey {
    key: SigningKey,
}

impl PrivateKey {
    /// The key for a 32-byte seed, which must come from a secure source of randomness.
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        Self { key: SigningKey::from_bytes(seed) }
    }

    /// Reads a key file: the raw 32-byte seed, or unencrypted PKCS#8 PEM.
    pub fn decode(file: &[u8]) -> Result<Self, KeyError> {
        if let Ok(seed) = file.try_into() {
            return Ok(Self::from_seed(seed));
        }
        let key = SigningKey::from_pkcs8_pem(&pem_block(file, "PRIVATE KEY")?);
        key.map(|key| Self::from_seed(key.as_bytes())).map_err(|_| KeyError::NotEd25519)
    }

    /// The key as PKCS#8 PEM, in the first version, which every library reads. Whoever sees it can sign.
    pub fn expose_pem(&self) -> Result<Zeroizing<String>, KeyError> {
        let key = KeypairBytes { secret_key: *self.expose_seed(), public_key: None };
        key.to_pkcs8_pem(LineEnding::LF).map_err(|_| KeyError::NotEd25519)
    }

    /// The seed. Whoever sees it can sign.
    pub fn expose_seed(&self) -> &[u8; 32] {
        self.key.as_bytes()
    }
}

impl Signer for PrivateKey {
    fn public_key(&self) -> PublicKey {
        PublicKey(self.key.verifying_key())
    }

    fn sign(&self, message: &[u8]) -> Result<[u8; 64], SignerError> {
        Ok(self.key.sign(message).to_bytes())
    }
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PrivateKey({})", self.public_key().fingerprint())
    }
}

fn pem_block(file: &[u8], wanted: &'static str) -> Result<Zeroizing<String>, KeyError> {
    pem::block(file, &[wanted]).map_err(|found| match found {
        Some(found) => KeyError::PemLabel { wanted, found },
        None => KeyError::Format(file.len()),
    })
}

#[cfg(test)]
mod tests {
    use ring::signature::Ed25519KeyPair;

    use super::*;

    #[test]
    fn both_libraries_make_the_same_signatures() {
        for length in 0..300 {
            let seed = *Digest::of(&usize::to_le_bytes(length)).as_bytes();
            let message: Vec<_> = seed.into_iter().cycle().take(length).collect();
            let other = Ed25519KeyPair::from_seed_unchecked(&seed).unwrap().sign(&message);
            assert_eq!(PrivateKey::from_seed(&seed).sign(&message).unwrap(), other.as_ref());
        }
    }
}
