//! SchemaPin 1.3: a domain signs its tools' schemas and its skill folders. See `spec/schemapin.md`.
//!
//! [`verify`] checks a [`Subject`] against what its domain has [`Published`] and the verifier's
//! [`Pins`]. [`Subject::verify`] checks it against one key.

mod documents;
mod pins;
mod rejection;
mod signed;
mod skill;
mod verify;

pub use documents::{Bundle, Discovery, Location, Published, Revocations};
pub use pins::Pins;
pub use rejection::{Changes, Rejection};
pub use signed::{Schema, SignedSchema};
pub use skill::{SignedSkill, Skill};
pub use verify::{Subject, Tool, Verified, verify};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::agent::{PublicKey, Signer, to_der};
use crate::encoding::Digest;
use crate::keys::SignerError;

/// The hash is the message, so the curve signs a hash of a hash.
fn sign(hash: Digest, signer: &dyn Signer) -> Result<String, SignerError> {
    Ok(STANDARD.encode(to_der(&signer.sign(hash.as_bytes())?)?))
}

fn is_signed(hash: Digest, signature: &str, key: &PublicKey) -> bool {
    STANDARD.decode(signature).is_ok_and(|der| key.accepts_der(hash.as_bytes(), &der))
}
