//! Key files.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use pinproof_cli::files::{read, read_key};
use pinproof_core::keys::{KeyRing, PrivateKey, PublicKey};

pub fn read_private(path: &Path) -> Result<PrivateKey> {
    // Any 32 bytes are a valid seed, so only the name can tell that this is the wrong half.
    ensure!(
        !has_ending(path, "pub"),
        "{} is named as a public key; signing needs the .priv file",
        path.display()
    );
    PrivateKey::decode(&read_key(path)?)
        .with_context(|| format!("cannot use {} as a private key", path.display()))
}

pub fn read_public(path: &Path) -> Result<PublicKey> {
    ensure!(
        !has_ending(path, "priv"),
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

/// The id that was given, or else the stem of the key's file.
pub fn key_id(given: Option<&str>, path: &Path) -> String {
    given
        .map_or_else(|| path.file_stem().unwrap_or_default().to_string_lossy().into(), String::from)
}

/// Whether a file exists and may be a key of either half, or a ring.
pub fn looks_like_key(path: &Path) -> bool {
    read_key(path).is_ok_and(|bytes| {
        PrivateKey::decode(&bytes).is_ok()
            || PublicKey::decode(&bytes).is_ok()
            || KeyRing::from_jwks(&bytes).is_ok()
    })
}

pub fn has_ending(path: &Path, ending: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(ending))
}
