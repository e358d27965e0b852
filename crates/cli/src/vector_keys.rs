//! The public keys that verify pins, as files and in words.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use pinproof_core::keys::{PublicKey, TrustedKey};
use pinproof_io::fs::has_extension;

use crate::files::read_key;

/// A public key's file.
pub fn read_public(path: &Path) -> Result<PublicKey> {
    ensure!(
        !has_extension(path, "priv"),
        "{} is named as a private key; verifying needs the .pub file",
        path.display()
    );
    let bytes = read_key(path)?;
    ensure!(
        bytes.len() == 32 || !bytes.trim_ascii_start().starts_with(b"{\""),
        "{} is JSON; give a key ring with --keyring",
        path.display()
    );
    PublicKey::decode(&bytes)
        .with_context(|| format!("cannot use {} as a public key", path.display()))
}

/// The id that was given, or else the stem of the key's file.
pub fn key_id(given: Option<&str>, path: &Path) -> String {
    given
        .map_or_else(|| path.file_stem().unwrap_or_default().to_string_lossy().into(), String::from)
}

/// When, and for what, a key is valid.
pub fn describe(key: &TrustedKey) -> String {
    let only = |what, names: &Option<Vec<String>>| {
        names.as_ref().map(|names| format!("for the {what} {}", names.join(", ")))
    };
    let parts = [
        Some(key.validity.to_string()),
        only("models", &key.models),
        only("collections", &key.collections),
        (!key.seals).then(|| "not for seals".into()),
        key.revoked.map(|revoked| revoked.to_string()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
}
