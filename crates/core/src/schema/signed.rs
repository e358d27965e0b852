//! A tool's schema, and the file that holds it with its signature.

use super::numbers::respell;
use super::{Rejection, Version};
use crate::UnixTime;
use crate::agent::{PublicKey, Signer};
use crate::encoding::exact::Json;
use crate::encoding::{Digest, DocumentError};
use crate::keys::SignerError;

/// Any JSON object: a JSON Schema, or an MCP tool.
#[derive(Clone, Debug)]
pub struct Schema(Json);

impl Schema {
    /// The largest file, signed or not.
    pub const MAX_BYTES: usize = 16 << 20;

    /// Reads its file.
    pub fn parse(file: &[u8]) -> Result<Self, DocumentError> {
        Self::of(Json::parse_file(file, Self::MAX_BYTES)?)
    }

    fn of(json: Json) -> Result<Self, DocumentError> {
        match json {
            Json::Object(_) => Ok(Self(json)),
            _ => Err(DocumentError::whole("a schema is a JSON object")),
        }
    }

    /// Whether it has a `type`, a `$schema` or an `inputSchema`, as a schema or a tool would.
    pub fn is_recognised(&self) -> bool {
        ["type", "$schema", "inputSchema"].iter().any(|name| *self.0.get(name) != Json::Null)
    }

    /// Its `name`.
    pub(crate) fn name(&self) -> Option<&str> {
        self.0.get("name").text()
    }

    /// Its canonical JSON, with its numbers as 1.3 spells them, which loses nothing.
    pub fn canonical(&self) -> String {
        self.0.canonical()
    }

    /// The signed file. `metadata` goes beside the schema, and is not signed.
    ///
    /// A schema with a number beyond 2^53, which 1.4 cannot hold, is always signed as in 1.3.
    pub fn sign(
        &self,
        signer: &dyn Signer,
        version: Version,
        metadata: Option<&serde_json::Value>,
        now: UnixTime,
    ) -> Result<String, SignerError> {
        // The file gets the same spelling, so that a verifier of 1.3 reads the `2` that was signed for `2.0`.
        let schema =
            respell(&self.0).filter(|_| version == Version::V1_4).unwrap_or_else(|| self.0.clone());
        let signature = super::sign(hash(&schema).as_bytes(), signer)?;
        let file = Json::object([
            ("schema", schema),
            ("signature", signature.into()),
            ("signed_at", now.to_string().into()),
            ("metadata", metadata.map(|value| Json::parse(&value.to_string())).transpose()?.into()),
        ]);
        // Parse it again, so that a file too large or too deep to read is never written.
        let file = file.indented();
        Ok(SignedSchema::parse(file.as_bytes()).map(|_| file)?)
    }
}

/// A schema and a signature that has not been checked.
#[derive(Clone, Debug)]
pub struct SignedSchema {
    pub(super) schema: Schema,
    signature: String,
}

impl SignedSchema {
    /// Reads a signed file. Its other members are not signed, and are passed over.
    pub fn parse(file: &[u8]) -> Result<Self, DocumentError> {
        let json = Json::parse_file(file, Schema::MAX_BYTES)?;
        let signature = json.get("signature").text();
        let signature = signature
            .ok_or_else(|| DocumentError::whole("missing, or not a string").within("signature"))?;
        let schema =
            Schema::of(json.get("schema").clone()).map_err(|error| error.within("schema"))?;
        Ok(Self::new(schema, signature))
    }

    /// A schema whose signature travels apart from it, in base64.
    pub fn new(schema: Schema, signature: impl Into<String>) -> Self {
        Self { schema, signature: signature.into() }
    }

    pub(super) fn check(&self, key: &PublicKey) -> Result<Digest, Rejection> {
        // The file does not say which version signed it.
        let signed = |json: &Json| {
            Some(hash(json)).filter(|hash| super::is_signed(hash.as_bytes(), &self.signature, key))
        };
        signed(&self.schema.0)
            .or_else(|| signed(&respell(&self.schema.0)?))
            .ok_or(Rejection::Signature(key.fingerprint()))
    }
}

fn hash(schema: &Json) -> Digest {
    Digest::of(schema.canonical().as_bytes())
}
