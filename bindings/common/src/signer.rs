//! The key that signs pins, wherever it is kept.

use std::sync::Arc;

use pinproof_core::keys::{self, PrivateKey, PublicKey, SignerError};
use pinproof_core::vector::Pinner;
use pinproof_signer::KeySource;
use ring::signature::{ED25519, UnparsedPublicKey};

use crate::{Failure, Outcome, random};

/// A signing key and its id. Clones share the key.
#[derive(Clone)]
pub struct Signer {
    key: Key,
    kid: String,
}

#[derive(Clone)]
enum Key {
    InMemory(Arc<PrivateKey>),
    Elsewhere(Arc<dyn keys::Signer>),
}

impl Signer {
    /// `key` is the contents of a key file. Without one, a new key is made.
    pub fn new(key: Option<&[u8]>, kid: &str) -> Outcome<Self> {
        let key = match key {
            Some(file) => PrivateKey::decode(file).map_err(Failure::argument)?,
            None => PrivateKey::from_seed(&*random()?),
        };
        Self::named(Key::InMemory(key.into()), kid)
    }

    /// `source` is as the program's `--private-key`, and the id by default as it has it.
    pub fn load(source: &str, kid: Option<&str>) -> Outcome<Self> {
        let source = KeySource::new(source);
        let key = match source.path().is_some() || source.variable().is_some() {
            true => source.ed25519_in_memory().map(|key| Key::InMemory(key.into())),
            false => source.ed25519().map(|key| Key::Elsewhere(Arc::new(key))),
        };
        Self::named(
            key.map_err(Failure::argument)?,
            &source.key_id(kid).map_err(Failure::argument)?,
        )
    }

    /// `sign` makes the Ed25519 signature of a message, with the key whose public file is `public_key`.
    pub fn with_callback(
        public_key: &[u8],
        kid: &str,
        sign: impl Fn(&[u8]) -> Result<Vec<u8>, SignerError> + Send + Sync + 'static,
    ) -> Outcome<Self> {
        let public_key = PublicKey::decode(public_key).map_err(Failure::argument)?;
        Self::named(Key::Elsewhere(Arc::new(Callback { public_key, sign })), kid)
    }

    fn named(key: Key, kid: &str) -> Outcome<Self> {
        let signer = Self { key, kid: kid.into() };
        Ok(Self { kid: signer.pinner("model", None)?.kid().into(), ..signer })
    }

    /// The key's id, in NFC.
    pub fn key_id(&self) -> &str {
        &self.kid
    }

    /// The raw public key.
    pub fn public_key_bytes(&self) -> [u8; 32] {
        *keys::Signer::public_key(self).as_bytes()
    }

    /// The seed. Whoever sees it can sign.
    pub fn expose_seed(&self) -> Outcome<&[u8; 32]> {
        match &self.key {
            Key::InMemory(key) => Ok(key.expose_seed()),
            Key::Elsewhere(_) => {
                Err(Failure::argument("the key is held elsewhere, and cannot be read"))
            }
        }
    }

    pub(crate) fn pinner(&self, model: &str, hash: Option<&str>) -> Outcome<Pinner> {
        let hash = hash.map(str::parse).transpose().map_err(Failure::argument)?;
        let pinner = Pinner::new(self.clone(), &self.kid, model).map_err(Failure::argument)?;
        Ok(hash.into_iter().fold(pinner, Pinner::with_model_hash))
    }

    fn key(&self) -> &dyn keys::Signer {
        match &self.key {
            Key::InMemory(key) => &**key,
            Key::Elsewhere(key) => &**key,
        }
    }
}

impl keys::Signer for Signer {
    fn public_key(&self) -> PublicKey {
        self.key().public_key()
    }

    fn sign(&self, message: &[u8]) -> Result<[u8; 64], SignerError> {
        self.key().sign(message)
    }
}

struct Callback<F> {
    public_key: PublicKey,
    sign: F,
}

impl<F: Fn(&[u8]) -> Result<Vec<u8>, SignerError> + Send + Sync> keys::Signer for Callback<F> {
    fn public_key(&self) -> PublicKey {
        self.public_key
    }

    /// A wrong signature would be stored, and its row then dropped by every reader.
    fn sign(&self, message: &[u8]) -> Result<[u8; 64], SignerError> {
        let signature = (self.sign)(message)?;
        let checked = UnparsedPublicKey::new(&ED25519, self.public_key.as_bytes())
            .verify(message, &signature);
        let signature = checked.ok().and_then(|()| signature.try_into().ok());
        Ok(signature
            .ok_or("the callback's signature is not one by the public key that was given")?)
    }
}
