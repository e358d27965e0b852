//! The values and files that several commands take.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pinproof_cli::files;
use pinproof_core::agent::{
    Capability, CapabilityError, Card, Constraints, Credential, Discovery, DocumentError, Domain,
    Revocations, VectorKeys,
};
use pinproof_core::encoding::decode_text;

/// Room for the longest token in UTF-16, with a line end.
pub const MAX_MESSAGE_BYTES: usize = 4 * Credential::MAX_BYTES;

/// The token itself if `value` is shaped like one, standard input for `-`, and otherwise a file.
pub fn token(value: &str) -> Result<String> {
    let has_parts = value.matches('.').count() >= 2;
    // A name such as `my.agent.jwt` has three parts too, but does not start with `{"` in base64.
    let is_not_a_path =
        || !value.contains(['/', '\\']) && !Path::new(value).exists() && !value.ends_with(".jwt");
    if value.trim_start().starts_with("eyJ") || (has_parts && is_not_a_path()) {
        return Ok(value.trim().into());
    }
    token_file(Path::new(value))
}

pub fn token_file(path: &Path) -> Result<String> {
    let bytes = message(path)?;
    ensure!(
        bytes.len() <= MAX_MESSAGE_BYTES,
        "[MALFORMED_CREDENTIAL] {}: a credential has at most {} bytes",
        path.display(),
        Credential::MAX_BYTES
    );
    let text = decode_text(&bytes)
        .with_context(|| format!("[MALFORMED_CREDENTIAL] {}", path.display()))?;
    Ok(text.trim().into())
}

/// A small file, or standard input for `-`.
pub fn message(path: &Path) -> Result<Vec<u8>> {
    if path != Path::new("-") {
        return files::read(path, MAX_MESSAGE_BYTES);
    }
    Ok(pinproof_io::fs::read_from(io::stdin(), MAX_MESSAGE_BYTES)?)
}

/// Reads the file at `path` as `what`.
pub fn document<T>(
    path: &Path,
    what: &str,
    limit: usize,
    parse: impl FnOnce(&[u8]) -> Result<T, DocumentError>,
) -> Result<T> {
    parse(&files::read(path, limit)?)
        .with_context(|| format!("{} is not a valid {what}", path.display()))
}

pub fn discovery(path: &Path) -> Result<Discovery> {
    document(path, "discovery document", Discovery::MAX_BYTES, Discovery::parse_local)
}

pub fn revocations(path: &Path) -> Result<Revocations> {
    document(path, "revocation list", Revocations::MAX_BYTES, Revocations::parse)
}

pub fn card(path: &Path) -> Result<Card> {
    document(path, "agent card", Card::MAX_BYTES, Card::parse)
}

pub fn vector_keys(path: &Path) -> Result<VectorKeys> {
    document(path, "key ring", VectorKeys::MAX_BYTES, VectorKeys::parse)
}

/// An agent's URN, from that or from its short name.
pub fn agent_id(domain: &Domain, name: &str) -> String {
    if name.starts_with("urn:") { name.into() } else { domain.agent_id(name) }
}

/// Capabilities with commas between them.
#[derive(Clone)]
pub struct Capabilities(pub Vec<Capability>);

impl std::str::FromStr for Capabilities {
    type Err = CapabilityError;

    fn from_str(text: &str) -> Result<Self, CapabilityError> {
        let entries = text.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        entries.map(str::parse).collect::<Result<_, _>>().map(Self)
    }
}

#[derive(clap::Args)]
pub struct ConstraintArgs {
    /// Limits, as a JSON object such as {"rate_limit": "100/hour"}, or a file that holds one
    #[arg(long, value_name = "JSON")]
    constraints: Option<String>,
    /// A file of limits
    #[arg(long, value_name = "FILE", conflicts_with = "constraints")]
    constraints_file: Option<PathBuf>,
}

impl ConstraintArgs {
    pub fn load(&self) -> Result<Constraints> {
        let file =
            |path| document(path, "file of constraints", MAX_MESSAGE_BYTES, Constraints::parse);
        match (self.constraints.as_deref(), &self.constraints_file) {
            (Some(json), _) if json.trim_start().starts_with(['{', '[']) => {
                Constraints::parse(json.as_bytes()).context("--constraints is invalid")
            }
            (Some(path), _) => file(Path::new(path)),
            (None, Some(path)) => file(path),
            (None, None) => Ok(Constraints::default()),
        }
    }
}
