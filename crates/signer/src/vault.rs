//! Keys in the transit engine of HashiCorp Vault.

mod client;

use std::fmt;
use std::num::NonZeroU32;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pinproof_core::encoding::{Digest, Printable};
use serde_json::json;

use self::client::Vault;
pub use self::client::{TOKEN_FILE_VARIABLE, TOKEN_VARIABLE, token_file};
use crate::Problem;
use crate::external::{Backend, Curve, Opened};

/// One version of a transit key. "The latest" cannot be named: a rotation in Vault would then put
/// another key under an id that verifiers know.
#[derive(Clone)]
pub struct KeyVersion {
    mount: String,
    name: String,
    version: NonZeroU32,
}

impl KeyVersion {
    /// Reads what follows `vault:`. No error quotes it, since it may be a token.
    pub fn parse(text: &str) -> Result<Self, Problem> {
        // Each becomes a segment of a URL's path.
        let is_segment = |segment: &str| {
            let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
            segment.bytes().all(is_allowed) && !matches!(segment, "" | "." | "..")
        };
        let parsed = text.split_once('@').and_then(|(path, version)| {
            let (mount, name) = path.rsplit_once('/')?;
            let key =
                Self { mount: mount.into(), name: name.into(), version: version.parse().ok()? };
            path.split('/').all(is_segment).then_some(key)
        });
        parsed.ok_or_else(|| {
            Problem::setting("vault: takes MOUNT/KEY@VERSION, such as vault:transit/issuer@1")
        })
    }

    /// Each version is another key, so it has another id.
    pub fn key_id(&self) -> String {
        format!("{}-v{}", self.name, self.version)
    }

    pub fn open(&self, curve: Curve) -> Result<Opened, Problem> {
        let Self { mount, name, version } = self;
        let vault = Vault::from_environment()?;
        let data = vault.call(&format!("{mount}/keys/{name}"), None)?;
        let wanted = match curve {
            Curve::Ed25519 => "ed25519",
            Curve::P256 => "ecdsa-p256",
        };
        let Some(kind) = data["type"].as_str() else {
            return Err(Problem::vault(format!("{mount} is not a transit engine")));
        };
        if kind != wanted {
            let (kind, curve) = (Printable::quoted(kind), curve.name());
            return Err(Problem::invalid_key(format!(
                "its type is {kind}, and this needs {curve}, which is type={wanted}"
            )));
        }
        if data["derived"].as_bool() == Some(true) {
            return Err(Problem::invalid_key("it is a derived key, which has no one public half"));
        }
        let Some(text) = data["keys"][version.to_string()]["public_key"].as_str() else {
            let latest = data["latest_version"].as_u64().unwrap_or_default();
            return Err(Problem::vault(format!(
                "Vault has no version {version} of the key; the latest is {latest}"
            )));
        };
        // It is PEM for P-256, and base64 for Ed25519.
        let public_key = STANDARD.decode(text).unwrap_or_else(|_| text.as_bytes().to_vec());
        let path = format!("{mount}/sign/{name}");
        let backend = Box::new(TransitKey { vault, path, version: *version, curve });
        Ok(Opened { backend, public_key })
    }
}

impl fmt::Display for KeyVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "vault:{}/{}@{}", self.mount, self.name, self.version)
    }
}

struct TransitKey {
    vault: Vault,
    path: String,
    version: NonZeroU32,
    curve: Curve,
}

impl Backend for TransitKey {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Problem> {
        let version = self.version.get();
        let request = match self.curve {
            Curve::Ed25519 => json!({"key_version": version, "input": STANDARD.encode(message)}),
            // A revocation list can be larger than Vault lets a request be.
            Curve::P256 => json!({
                "key_version": version,
                "input": STANDARD.encode(Digest::of(message).as_bytes()),
                "prehashed": true,
                "hash_algorithm": "sha2-256",
            }),
        };
        let data = self.vault.call(&self.path, Some(&request))?;
        // It reads `vault:vVERSION:BASE64`.
        let encoded = data["signature"].as_str().and_then(|text| text.rsplit(':').next());
        encoded
            .and_then(|text| STANDARD.decode(text).ok())
            .ok_or_else(|| Problem::vault("Vault's answer holds no signature"))
    }
}
