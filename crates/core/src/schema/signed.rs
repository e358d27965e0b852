//! A tool's schema, and the file that holds it with its signature.

use super::Rejection;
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

    /// The text that is hashed.
    pub fn canonical(&self) -> String {
        self.0.canonical()
    }

    /// What is signed.
    pub fn hash(&self) -> Digest {
        Digest::of(self.canonical().as_bytes())
    }

    /// The signed file. `metadata` goes beside the schema, and is not signed.
    pub fn sign(
        &self,
        signer: &dyn Signer,
        metadata: Option<&serde_json::Value>,
        now: UnixTime,
    ) -> Result<String, SignerError> {
        let file = Json::object([
            ("schema", self.0.clone()),
            ("signature", super::sign(self.hash(), signer)?.into()),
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
        let hash = self.schema.hash();
        super::is_signed(hash, &self.signature, key)
            .then_some(hash)
            .ok_or(Rejection::Signature(key.fingerprint()))
    }
}
