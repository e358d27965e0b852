//! Where a private key is.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fmt};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use pinproof_core::{agent, keys};
use pinproof_io::fs;
use zeroize::Zeroizing;

use crate::command::CommandLine;
use crate::external::{Curve, ExternalKey, Opened};
use crate::uri::Uri;
use crate::vault::{self, KeyVersion};
use crate::{Ed25519, Error, P256, Problem, encrypted, passphrase, token};

/// Where a private key is. It prints no secret.
///
/// Any value makes one, and a fault shows when it is used: clap would quote a value that it refused.
#[derive(Clone)]
pub struct KeySource(Source);

#[derive(Clone)]
enum Source {
    File(PathBuf),
    Variable(String),
    Token(Box<Uri>),
    Vault(Box<KeyVersion>),
    Command(Box<CommandLine>),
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
        let external = after("pkcs11")
            .map(|rest| Uri::parse(rest).map(Box::new).map(Source::Token))
            .or_else(|| Some(KeyVersion::parse(after("vault")?).map(Box::new).map(Source::Vault)))
            .or_else(|| {
                Some(CommandLine::parse(after("command")?).map(Box::new).map(Source::Command))
            });
        Self(match (external, after("env")) {
            (Some(parsed), _) => parsed.unwrap_or_else(|why| Source::Invalid(why.to_string())),
            (_, Some(name)) if is_name(name) => Source::Variable(name.into()),
            (_, Some(_)) => Source::Invalid("env: takes the name of a variable, with no $".into()),
            _ if is_key(&text) && !Path::new(&value).exists() => {
                Source::Invalid(Self::KEY_IN_ARGUMENT.into())
            }
            _ if may_be_secret(&text) && !Path::new(&value).exists() => Source::Invalid(
                "there is no such file, and its name is not shown, since it may be a key".into(),
            ),
            _ => Source::File(value.into()),
        })
    }
}

impl KeySource {
    /// The largest key file.
    pub const MAX_BYTES: usize = 64 << 10;

    /// What a program says of an argument that holds a key.
    #[doc(hidden)]
    pub const KEY_IN_ARGUMENT: &str = "an argument is a key itself, which other users can see; \
        put it in a variable, and give env:NAME";

    /// A path, `env:NAME`, a `pkcs11:` URI, `vault:MOUNT/KEY@VERSION` or `command:PROGRAM ARGUMENT…`.
    ///
    /// Opening such a key can run a program, so `name` must not come from anyone you do not trust.
    pub fn new(name: impl Into<OsString>) -> Self {
        name.into().into()
    }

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

    /// The files that give the use of the key to whoever can read or change them, as far as is known.
    pub fn sensitive_files(&self) -> Vec<PathBuf> {
        match &self.0 {
            Source::File(path) => vec![path.clone()],
            Source::Vault(_) => Vec::from_iter(vault::token_file()),
            Source::Command(command) => command.files(),
            _ => Vec::new(),
        }
    }

    /// The variables that give the use of the key, apart from those that start with `PINPROOF_`.
    pub fn sensitive_variables(&self) -> Vec<&str> {
        match &self.0 {
            Source::Variable(name) => vec![name.as_str()],
            Source::Vault(_) => vec![vault::TOKEN_VARIABLE, vault::TOKEN_FILE_VARIABLE],
            _ => Vec::new(),
        }
    }

    /// The id that was `given`, or else the file's stem, the label in the token, or Vault's `KEY-vVERSION`.
    pub fn key_id(&self, given: Option<&str>) -> Result<String, Error> {
        self.named(|| match (given, &self.0) {
            (_, Source::Invalid(reason)) => Err(Problem::setting(reason)),
            (Some(given), _) => Ok(given.into()),
            (None, Source::File(path)) => {
                Ok(path.file_stem().unwrap_or_default().to_string_lossy().into())
            }
            (None, Source::Token(uri)) if let Some(label) = uri.label() => Ok(label),
            (None, Source::Vault(key)) => Ok(key.key_id()),
            _ => Err(Problem::setting(
                "it has no name to take the key's id from; give the id as well",
            )),
        })
    }

    /// The key for pins, seals, reports, trails and requests.
    pub fn ed25519(&self) -> Result<Ed25519, Error> {
        match self.open_external(Curve::Ed25519) {
            Some(opened) => self.named(|| Ok(Ed25519(Arc::new(ExternalKey::ed25519(opened?)?)))),
            None => Ok(Ed25519(Arc::new(self.ed25519_in_memory()?))),
        }
    }

    /// As [`Self::ed25519`], but the key itself, which only a file or a variable gives.
    pub fn ed25519_in_memory(&self) -> Result<keys::PrivateKey, Error> {
        self.named(|| match &self.0 {
            // Any 32 bytes are a valid seed, so only the name can tell that this is the wrong half.
            Source::File(path) if fs::has_extension(path, "pub") => Err(Problem::invalid_key(
                "it is named as a public key; signing needs the .priv file",
            )),
            _ => Ok(keys::PrivateKey::decode(&self.read()?)?),
        })
    }

    /// The key for credentials and a domain's documents.
    pub fn p256(&self) -> Result<P256, Error> {
        self.named(|| {
            Ok(P256(match self.open_external(Curve::P256) {
                Some(opened) => Arc::new(ExternalKey::p256(opened?)?),
                None => Arc::new(agent::PrivateKey::decode(&self.read()?)?),
            }))
        })
    }

    /// The public half of a key that signs requests: Ed25519, or RSA if it is in a file or a variable.
    pub fn request_key(&self) -> Result<agent::wba::PublicKey, Error> {
        match &self.0 {
            Source::Token(_) | Source::Vault(_) | Source::Command(_) => {
                Ok(keys::Signer::public_key(&self.ed25519()?).into())
            }
            _ => self.named(|| {
                agent::wba::PublicKey::of_private(&self.read()?).map_err(Problem::invalid_key)
            }),
        }
    }

    /// `None` for a key that is read into memory.
    fn open_external(&self, curve: Curve) -> Option<Result<Opened, Problem>> {
        match &self.0 {
            Source::Token(uri) => Some(token::open(uri, curve)),
            Source::Vault(key) => Some(key.open(curve)),
            Source::Command(command) => Some(command.open(curve)),
            Source::File(_) | Source::Variable(_) | Source::Invalid(_) => None,
        }
    }

    fn named<T>(&self, work: impl FnOnce() -> Result<T, Problem>) -> Result<T, Error> {
        work().map_err(|problem| Error { name: self.to_string(), problem })
    }

    /// The key as an unencrypted file would hold it.
    fn read(&self) -> Result<Zeroizing<Vec<u8>>, Problem> {
        let bytes = match &self.0 {
            Source::File(path) => from_file(path)?,
            Source::Variable(name) => from_variable(name)?,
            Source::Token(_) => return Err(Problem::token("a key never leaves its token")),
            Source::Vault(_) => return Err(Problem::vault("a key never leaves Vault")),
            Source::Command(_) => return Err(Problem::command("a command never gives its key")),
            Source::Invalid(reason) => return Err(Problem::setting(reason)),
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
            Source::Vault(key) => key.fmt(f),
            Source::Command(command) => command.fmt(f),
            Source::Invalid(_) => f.write_str("the value"),
        }
    }
}

impl fmt::Debug for KeySource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "KeySource({self})")
    }
}

fn from_file(path: &Path) -> Result<Zeroizing<Vec<u8>>, Problem> {
    let bytes = fs::read_secret(path, KeySource::MAX_BYTES);
    let bytes = bytes.map_err(|error| Problem::Read(path.display().to_string(), error))?;
    match bytes.len() <= KeySource::MAX_BYTES {
        true => Ok(bytes),
        false => Err(Problem::invalid_key("it is over 64 KiB, too large to be a key")),
    }
}

fn from_variable(name: &str) -> Result<Zeroizing<Vec<u8>>, Problem> {
    // The standard error for a value that is not text would quote it.
    let text = Zeroizing::new(env::var(name).map_err(|error| {
        Problem::setting(match error {
            env::VarError::NotPresent => "the variable is not set",
            env::VarError::NotUnicode(_) => "the variable is not text; give PEM, hex or base64",
        })
    })?);
    if text.contains("-----BEGIN") {
        // Many secret stores hold one line, with its line ends escaped.
        return Ok(Zeroizing::new(text.replace("\\r", "\r").replace("\\n", "\n").into_bytes()));
    }
    if text.trim().is_empty() {
        return Err(Problem::setting("the variable is empty"));
    }
    seed(&text).ok_or_else(|| {
        Problem::invalid_key("the variable holds neither PEM, nor 32 bytes in hex or base64")
    })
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
            "vault:hvs.5eCrEt".into(),
            "vault:transit/k@1?token=5eCrEt".into(),
            "command:/absent --token 5eCrEt".into(),
            "command:TOKEN=5eCrEt /absent".into(),
            "command:/absent '5eCrEt".into(),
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
