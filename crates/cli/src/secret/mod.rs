//! Private keys, from a file, an environment variable or a PKCS#11 token.

mod encrypted;
mod passphrase;
mod token;
mod uri;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fmt};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use pinproof_core::keys::SignerError;
use pinproof_core::{agent, keys};
use zeroize::Zeroizing;

use self::token::TokenKey;
use self::uri::Uri;
use crate::files;

pub(crate) const KEY_IN_ARGUMENT: &str = "an argument is a key itself, which other users can see; \
    put it in a variable, and give env:NAME";

/// A new P-256 key.
pub fn generate_p256() -> Result<agent::PrivateKey> {
    loop {
        if let Ok(key) = agent::PrivateKey::from_scalar(&*crate::random()?) {
            return Ok(key);
        }
    }
}

/// Where a private key is, as a flag names it. It prints no secret.
///
/// Any value makes one, and a fault shows when it is used: clap would quote a value that it refused.
#[derive(Clone)]
pub struct KeySource(Source);

#[derive(Clone)]
enum Source {
    File(PathBuf),
    Variable(String),
    Token(Box<Uri>),
    Invalid(String),
}

impl From<OsString> for KeySource {
    fn from(value: OsString) -> Self {
        let text = Zeroizing::new(value.to_string_lossy().into_owned());
        let after = |scheme: &str| {
            text.split_once(':')
                .filter(|(prefix, _)| prefix.eq_ignore_ascii_case(scheme))
                .map(|(_, rest)| rest)
        };
        let is_name = |name: &str| {
            let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            is_word && !name.is_empty() && !is_key(name)
        };
        Self(match (after("pkcs11"), after("env")) {
            (Some(uri), _) => Uri::parse(uri).map_or_else(
                |reason| Source::Invalid(reason.to_string()),
                |uri| Source::Token(uri.into()),
            ),
            (_, Some(name)) if is_name(name) => Source::Variable(name.into()),
            (_, Some(_)) => Source::Invalid("env: takes the name of a variable, with no $".into()),
            _ if is_key(&text) && !Path::new(&value).exists() => {
                Source::Invalid(KEY_IN_ARGUMENT.into())
            }
            _ if may_be_secret(&text) && !Path::new(&value).exists() => Source::Invalid(
                "there is no such file, and its name is not shown, since it may be a key".into(),
            ),
            _ => Source::File(value.into()),
        })
    }
}

impl KeySource {
    /// A file, whatever its name looks like.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self(Source::File(path.into()))
    }

    /// Its file, if it is one.
    pub fn path(&self) -> Option<&Path> {
        if let Source::File(path) = &self.0 { Some(path) } else { None }
    }

    /// Its variable, if it is in one.
    pub fn variable(&self) -> Option<&str> {
        if let Source::Variable(name) = &self.0 { Some(name) } else { None }
    }

    /// The id that was `given`, or else the stem of the file or the label of the token's key.
    pub fn key_id(&self, given: Option<&str>) -> Result<String> {
        match (given, &self.0) {
            (_, Source::Invalid(reason)) => bail!("cannot use {self}: {reason}"),
            (Some(given), _) => Ok(given.into()),
            (None, Source::File(path)) => Ok(crate::vector_keys::key_id(None, path)),
            (None, Source::Token(uri)) if let Some(label) = uri.label() => Ok(label),
            _ => bail!("{self} has no name to take the key's id from; give the id as well"),
        }
    }

    /// The key for pins, seals, reports and requests.
    pub fn ed25519(&self) -> Result<Ed25519> {
        let open = || -> Result<Arc<dyn keys::Signer>> {
            Ok(match &self.0 {
                Source::Token(uri) => Arc::new(TokenKey::ed25519(uri)?),
                // Any 32 bytes are a valid seed, so only the name can tell that this is the wrong half.
                Source::File(path) if files::has_extension(path, "pub") => {
                    bail!("it is named as a public key; signing needs the .priv file")
                }
                _ => Arc::new(keys::PrivateKey::decode(&self.read()?)?),
            })
        };
        open().map(Ed25519).with_context(|| format!("cannot use {self} as a private key"))
    }

    /// The key for credentials and a domain's documents.
    pub fn p256(&self) -> Result<P256> {
        let open = || -> Result<Arc<dyn agent::Signer>> {
            Ok(match &self.0 {
                Source::Token(uri) => Arc::new(TokenKey::p256(uri)?),
                _ => Arc::new(agent::PrivateKey::decode(&self.read()?)?),
            })
        };
        open().map(P256).with_context(|| format!("cannot use {self} as a private key"))
    }

    /// The public half of a key that signs requests: Ed25519, or RSA if it is not in a token.
    pub fn request_key(&self) -> Result<agent::wba::PublicKey> {
        match &self.0 {
            Source::Token(_) => Ok(keys::Signer::public_key(&self.ed25519()?).into()),
            _ => (self.read().and_then(|file| Ok(agent::wba::PublicKey::of_private(&file)?)))
                .with_context(|| format!("cannot use {self}")),
        }
    }

    /// The key as an unencrypted file would hold it.
    fn read(&self) -> Result<Zeroizing<Vec<u8>>> {
        let bytes = match &self.0 {
            Source::File(path) => files::read_key(path)?,
            Source::Variable(name) => from_variable(name)?,
            Source::Token(_) => bail!("a key never leaves its token"),
            Source::Invalid(reason) => bail!("{reason}"),
        };
        encrypted::decrypt_if_needed(bytes, || passphrase::PASSPHRASE.obtain(self))
    }
}

impl fmt::Display for KeySource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Source::File(path) => path.display().fmt(f),
            Source::Variable(name) => write!(f, "env:{name}"),
            Source::Token(uri) => uri.fmt(f),
            Source::Invalid(_) => f.write_str("the value"),
        }
    }
}

impl fmt::Debug for KeySource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "KeySource({self})")
    }
}

fn from_variable(name: &str) -> Result<Zeroizing<Vec<u8>>> {
    // The standard error for a value that is not text would quote it.
    let text = Zeroizing::new(env::var(name).map_err(|error| match error {
        env::VarError::NotPresent => anyhow!("the variable is not set"),
        env::VarError::NotUnicode(_) => {
            anyhow!("the variable is not text; give PEM, hex or base64")
        }
    })?);
    if text.contains("-----BEGIN") {
        // Many secret stores hold one line, with its line ends escaped.
        return Ok(Zeroizing::new(text.replace("\\r", "\r").replace("\\n", "\n").into_bytes()));
    }
    ensure!(!text.trim().is_empty(), "the variable is empty");
    seed(&text).context("the variable holds neither PEM, nor 32 bytes in hex or base64")
}

/// 32 bytes in hex, or in either alphabet of base64.
fn seed(text: &str) -> Option<Zeroizing<Vec<u8>>> {
    let (text, mut seed) = (text.trim(), Zeroizing::new(vec![0; 32]));
    let standard = Zeroizing::new(text.trim_end_matches('=').replace('-', "+").replace('_', "/"));
    let is_read = hex::decode_to_slice(text, &mut seed).is_ok()
        || STANDARD_NO_PAD.decode_slice(&*standard, &mut seed) == Ok(32);
    is_read.then_some(seed)
}

/// Whether `text` may be a secret. A name in one letter case is taken for a name, unless it is hex.
fn is_key(text: &str) -> bool {
    let is_mixed = text.contains(char::is_uppercase) && text.contains(char::is_lowercase);
    text.contains("-----BEGIN") || (seed(text).is_some() && (is_mixed || text.len() == 64))
}

/// Whether `text` is more like a key in some other spelling than like a path.
fn may_be_secret(text: &str) -> bool {
    let is_random = |run: &str| {
        let has = |class: fn(&u8) -> bool| run.as_bytes().iter().any(class);
        let is_base64 =
            has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase) && has(u8::is_ascii_digit);
        run.len() >= 43 && (is_base64 || !run.contains(['/', '-', '_']))
    };
    let is_folder =
        Path::new(text).parent().is_some_and(|folder| folder.parent().is_some() && folder.is_dir());
    !is_folder
        && text.split(|c: char| !c.is_ascii_alphanumeric() && !"+/-_".contains(c)).any(is_random)
}

/// An Ed25519 key, wherever it is.
#[derive(Clone)]
pub struct Ed25519(Arc<dyn keys::Signer>);

impl keys::Signer for Ed25519 {
    fn public_key(&self) -> keys::PublicKey {
        self.0.public_key()
    }

    fn sign(&self, message: &[u8]) -> Result<[u8; 64], SignerError> {
        self.0.sign(message)
    }
}

/// A P-256 key, wherever it is.
#[derive(Clone)]
pub struct P256(Arc<dyn agent::Signer>);

impl From<Arc<agent::PrivateKey>> for P256 {
    fn from(key: Arc<agent::PrivateKey>) -> Self {
        Self(key)
    }
}

impl agent::Signer for P256 {
    fn public_key(&self) -> agent::PublicKey {
        self.0.public_key()
    }

    fn sign(&self, message: &[u8]) -> Result<[u8; 64], SignerError> {
        self.0.sign(message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_way_of_misplacing_a_secret_prints_it() {
        let (hex, base64) = ("5e".repeat(32), "5eCrEt5eCrEt5eCrEt5eCrEt5eCrEt5eCrEt5eCrEt0");
        let values = [
            "pkcs11:token=t;object=k?module-path=/absent.so&pin-value=5eCrEt".into(),
            "PKCS11:token=t;pin-value=5eCrEt".into(),
            "pkcs11:token=t?pin=5eCrEt".into(),
            "pkcs11:token=t?pin-value=a&5eCrEt".into(),
            "pkcs11:token=t?pin-value=a&5eCrEt=b".into(),
            "pkcs11:token=t?pin-source=5eCrEt".into(),
            "-----BEGIN PRIVATE KEY-----\n5eCrEt".into(),
            "env:-----BEGIN PRIVATE KEY-----\n5eCrEt".into(),
            format!("env:{hex}"),
            format!("env:{base64}"),
            format!("{base64}="),
            format!("MC4CAQAwBQYDK2VwBCIEI/{base64}"),
            format!(r#"{{"kty":"OKP","d":"{base64}"}}"#),
            format!("0x{hex}"),
            hex.repeat(2),
            hex,
        ];
        for value in values {
            let source = KeySource::from(OsString::from(&value));
            let errors = [source.ed25519().err(), source.p256().err()].map(Option::unwrap);
            let shown = format!("{source} {source:?} {errors:?} {:?}", source.key_id(None));
            assert!(!shown.contains("5eCrEt") && !shown.contains("5e5e"), "{shown}");
        }
    }
}
