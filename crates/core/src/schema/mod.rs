//! SchemaPin 1.4: a domain signs its tools' schemas and its skill folders. See `spec/schemapin.md`.
//!
//! [`verify`] checks a [`Subject`] against what its domain has [`Published`] and the verifier's
//! [`Pins`]. [`Subject::verify`] checks it against one key.

mod bundle;
mod documents;
mod numbers;
mod pins;
mod rejection;
mod signed;
mod signed_skill;
mod skill;
mod verify;

pub use bundle::Bundle;
pub use documents::{Discovery, Location, Published, Revocations};
pub use pins::Pins;
pub use rejection::{Changes, Rejection};
pub use signed::{Schema, SignedSchema};
pub use signed_skill::{SignedSkill, SkillClaims};
pub use skill::Skill;
pub use verify::{Policy, Subject, Tool, Verified, verify};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::agent::{PublicKey, Signer, to_der};
use crate::encoding::DocumentError;
use crate::encoding::exact::Json;
use crate::keys::SignerError;

/// The version of the format that a signature follows. A verifier reads both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Version {
    /// Numbers are spelt as Python does, and a skill's signature covers only its files.
    V1_3,
    /// Numbers are spelt as JavaScript does, and a skill's signature covers its claims too.
    #[default]
    V1_4,
}

impl std::str::FromStr for Version {
    type Err = DocumentError;

    fn from_str(text: &str) -> Result<Self, DocumentError> {
        match text {
            "1.3" => Ok(Self::V1_3),
            "1.4" => Ok(Self::V1_4),
            _ => Err(DocumentError::whole("the version of SchemaPin is 1.3 or 1.4")),
        }
    }
}

/// What is signed of a skill's claims or of a bundle: the document, with an empty `signature`.
fn signing_input(document: &serde_json::Value) -> Result<String, DocumentError> {
    let mut document = document.clone();
    document["signature"] = "".into();
    Ok(Json::parse(&document.to_string())?.canonical())
}

/// For a schema the message is its hash, so the curve signs a hash of a hash.
fn sign(message: &[u8], signer: &dyn Signer) -> Result<String, SignerError> {
    Ok(STANDARD.encode(to_der(&signer.sign(message)?)?))
}

fn is_signed(message: &[u8], signature: &str, key: &PublicKey) -> bool {
    STANDARD.decode(signature).is_ok_and(|der| key.accepts_der(message, &der))
}

/// The members of `object` that have one of `names`, and are not null.
fn select(object: &serde_json::Value, names: &str) -> serde_json::Value {
    let members = names.split(' ').map(|name| (name.to_owned(), object[name].clone()));
    serde_json::Value::Object(members.filter(|(_, value)| !value.is_null()).collect())
}
