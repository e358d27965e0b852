//! Keys that something else holds: a token, Vault or a command.

use std::env;
use std::time::Duration;

use p256::ecdsa::{Signature, VerifyingKey};
use p256::pkcs8::DecodePublicKey;
use pinproof_core::keys::SignerError;
use pinproof_core::{agent, keys};
use ring::signature::{ECDSA_P256_SHA256_FIXED, ED25519, UnparsedPublicKey};

use crate::Problem;

/// Signed when a key is opened, since its public half may be published before it signs anything else.
const PROBE: &[u8] = b"pinproof-key-check-v1";

/// The DER of a SubjectPublicKeyInfo for Ed25519, up to its point.
const ED25519_SPKI_START: &[u8] = b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00";

pub const TIMEOUT_VARIABLE: &str = "PINPROOF_SIGNER_TIMEOUT";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Curve {
    Ed25519,
    P256,
}

impl Curve {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ed25519 => "Ed25519",
            Self::P256 => "P-256",
        }
    }
}

/// What holds a private key. Nothing that it returns is taken on trust.
pub trait Backend: Send + Sync {
    /// The signature of `message`. For P-256 it is DER, or r and s.
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Problem>;

    /// Forgets its session after a failure. Returns whether a new session could do better.
    fn reset(&self) -> bool {
        false
    }
}

/// A backend, and the public key that it gave: PEM, DER or a bare point.
pub struct Opened {
    pub backend: Box<dyn Backend>,
    pub public_key: Vec<u8>,
}

/// A private key in a backend, whose public half is a `P`.
pub struct ExternalKey<P> {
    backend: Box<dyn Backend>,
    public: P,
    verifier: UnparsedPublicKey<Vec<u8>>,
}

impl ExternalKey<keys::PublicKey> {
    pub fn ed25519(Opened { backend, public_key }: Opened) -> Result<Self, Problem> {
        let bare = public_key.strip_prefix(ED25519_SPKI_START).unwrap_or(&public_key);
        let public = keys::PublicKey::decode(bare).map_err(|_| wrong_curve(Curve::Ed25519))?;
        let verifier = UnparsedPublicKey::new(&ED25519, public.as_bytes().to_vec());
        Self { backend, public, verifier }.probed()
    }
}

impl keys::Signer for ExternalKey<keys::PublicKey> {
    fn public_key(&self) -> keys::PublicKey {
        self.public
    }

    fn sign(&self, message: &[u8]) -> Result<[u8; 64], SignerError> {
        Ok(self.sign_checked(message)?)
    }
}

impl ExternalKey<agent::PublicKey> {
    pub fn p256(Opened { backend, public_key }: Opened) -> Result<Self, Problem> {
        let public = agent::PublicKey::from_sec1(&public_key)
            .or_else(|_| agent::PublicKey::decode(&public_key))
            .map_err(|_| wrong_curve(Curve::P256))?;
        let key = VerifyingKey::from_public_key_pem(&public.to_pem()?)
            .map_err(|_| wrong_curve(Curve::P256))?;
        let point = key.to_sec1_point(false).as_bytes().to_vec();
        let verifier = UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, point);
        Self { backend, public, verifier }.probed()
    }
}

impl agent::Signer for ExternalKey<agent::PublicKey> {
    fn public_key(&self) -> agent::PublicKey {
        self.public.clone()
    }

    fn sign(&self, message: &[u8]) -> Result<[u8; 64], SignerError> {
        Ok(self.sign_checked(message)?)
    }
}

impl<P> ExternalKey<P> {
    fn probed(self) -> Result<Self, Problem> {
        self.sign_checked(PROBE)?;
        Ok(self)
    }

    fn sign_checked(&self, message: &[u8]) -> Result<[u8; 64], Problem> {
        let attempt = || self.verified(message, &self.backend.sign(message)?);
        attempt().or_else(|problem| if self.backend.reset() { attempt() } else { Err(problem) })
    }

    /// Only a name ties the two halves together, so no signature leaves here unverified.
    fn verified(&self, message: &[u8], signature: &[u8]) -> Result<[u8; 64], Problem> {
        // DER can be 64 bytes long too, so the length does not tell the form.
        let converted = Signature::from_der(signature).map(|parsed| parsed.to_bytes().to_vec());
        [signature, converted.as_deref().unwrap_or_default()]
            .into_iter()
            .filter_map(|form| <[u8; 64]>::try_from(form).ok())
            .find(|raw| self.verifier.verify(message, raw).is_ok())
            .ok_or(Problem::WrongSignature)
    }
}

fn wrong_curve(curve: Curve) -> Problem {
    Problem::invalid_key(format!("its public key is damaged, or is not for {}", curve.name()))
}

/// The longest wait for one answer.
pub fn timeout(default_seconds: u64) -> Result<Duration, Problem> {
    let Some(given) = env::var_os(TIMEOUT_VARIABLE).filter(|value| !value.is_empty()) else {
        return Ok(Duration::from_secs(default_seconds));
    };
    let seconds = given.to_str().and_then(|text| text.trim().parse::<u64>().ok());
    seconds.filter(|seconds| (1..=3600).contains(seconds)).map(Duration::from_secs).ok_or_else(
        || Problem::setting(format!("{TIMEOUT_VARIABLE} must be whole seconds, from 1 to 3600")),
    )
}
