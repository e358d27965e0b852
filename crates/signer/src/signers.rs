//! Signers that hide where their key is.

use std::io;
use std::sync::Arc;

use pinproof_core::keys::SignerError;
use pinproof_core::{agent, keys};

/// A new P-256 key, from the system's randomness.
pub fn generate_p256() -> io::Result<agent::PrivateKey> {
    loop {
        if let Ok(key) = agent::PrivateKey::from_scalar(&*pinproof_io::random()?) {
            return Ok(key);
        }
    }
}

/// An Ed25519 key, wherever it is.
#[derive(Clone)]
pub struct Ed25519(pub(crate) Arc<dyn keys::Signer>);

impl keys::Signer for Ed25519 {
    fn public_key(&self) -> keys::PublicKey {
        self.0.public_key()
    }

    fn sign(&self, message: &[u8]) -> Result<[u8; 64], SignerError> {
        self.0.sign(message)
    }
}

/// A P-256 key, wherever it is.
#[derive(Clone)]
pub struct P256(pub(crate) Arc<dyn agent::Signer>);

impl From<Arc<agent::PrivateKey>> for P256 {
    fn from(key: Arc<agent::PrivateKey>) -> Self {
        Self(key)
    }
}

impl agent::Signer for P256 {
    fn public_key(&self) -> agent::PublicKey {
        self.0.public_key()
    }

    fn sign(&self, message: &[u8]) -> Result<[u8; 64], SignerError> {
        self.0.sign(message)
    }
}
