//! Key files.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use pinproof_cli::files::{read, read_key};
pub use pinproof_cli::vector_keys::{key_id, read_public};
use pinproof_core::encoding::pem_block;
use pinproof_core::keys::{KeyRing, PrivateKey, PublicKey, Signer, SignerError};
use pinproof_core::seal::Author;
pub use pinproof_signer::KeySource;

/// One key that signs both rows and seals.
#[derive(Clone)]
pub struct SharedKey(pub Arc<dyn Signer>);

impl Signer for SharedKey {
    fn public_key(&self) -> PublicKey {
        self.0.public_key()
    }

    fn sign(&self, message: &[u8]) -> Result<[u8; 64], SignerError> {
        self.0.sign(message)
    }
}

/// The key that signs seals or reports.
pub fn author(key: &KeySource, kid: Option<&str>) -> Result<Author> {
    let kid = key.key_id(kid)?;
    ensure!(!kid.is_empty(), "the key id is empty");
    Ok(Author::new(key.ed25519()?, &kid))
}

pub fn read_ring(path: &Path) -> Result<KeyRing> {
    let bytes = read(path, KeyRing::MAX_BYTES)?;
    KeyRing::from_jwks(&bytes)
        .with_context(|| format!("cannot use {} as a key ring", path.display()))
}

/// The ring in `keyring`, or else one of the key in `public_key`, if either is given.
pub fn ring(
    keyring: Option<&Path>,
    public_key: Option<&Path>,
    kid: Option<&str>,
) -> Result<Option<KeyRing>> {
    Ok(match (keyring, public_key) {
        (Some(path), _) => Some(read_ring(path)?),
        (None, Some(path)) => Some(KeyRing::of(&key_id(kid, path), read_public(path)?)?),
        (None, None) => None,
    })
}

/// Whether a file exists and may be a key of either half, or a ring.
pub fn looks_like_key(path: &Path) -> bool {
    read_key(path).is_ok_and(|bytes| {
        PrivateKey::decode(&bytes).is_ok()
            || pem_block(&bytes, &["ENCRYPTED PRIVATE KEY"]).is_ok()
            || PublicKey::decode(&bytes).is_ok()
            || KeyRing::from_jwks(&bytes).is_ok()
    })
}
