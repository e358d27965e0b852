//! Ed25519 keys, and the rings of keys that a verifier trusts.

mod batch;
mod ed25519;
mod jwks;
mod ring;

pub(crate) use batch::{BatchVerifier, Signed};
pub use ed25519::{KeyError, PrivateKey, PublicKey, Signer, SignerError};
pub use ring::{KeyRing, KeyRingError, TrustedKey, Validity};
