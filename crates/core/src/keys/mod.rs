//! Ed25519 keys, and the rings of keys that a verifier trusts.

mod batch;
mod ed25519;
pub(crate) mod jwks;
mod multiples;
mod point;
mod ring;
mod trusted;

pub(crate) use batch::{BatchVerifier, Signed};
pub use ed25519::{KeyError, PrivateKey, PublicKey, Signer, SignerError};
pub use ring::{KeyRing, KeyRingError};
pub use trusted::{Revoked, TrustedKey, Validity};
