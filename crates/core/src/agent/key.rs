//! P-256 keys. `p256` holds and encodes them and signs; `ring`, being faster, verifies.

use std::{fmt, str::FromStr};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use p256::SecretKey;
use p256::ecdsa::signature::Signer as _;
use p256::ecdsa::{Signature, SigningKey, VerifyingKey};
use p256::pkcs8::{
    DecodePrivateKey, DecodePublicKey, EncodePrivateKey, EncodePublicKey, LineEnding,
};
use serde_json::{Value, json};
use zeroize::Zeroizing;

use super::ecdsa::{self, Form};
use super::json::{self, DocumentError, Node};
use crate::encoding::{Digest, Printable, pem};
use crate::keys::SignerError;

const MAX_KEY_BYTES: usize = 64 << 10;

/// The DER of a SubjectPublicKeyInfo for P-256, up to its point.
const SPKI_START: &[u8] =
    b"\x30\x59\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\x03\x42\x00";

/// The DER of the object identifiers that name other kinds of key.
const OTHER_KINDS: [(&[u8], &str); 7] = [
    (b"\x06\x05\x2b\x81\x04\x00\x22", "P-384"),
    (b"\x06\x05\x2b\x81\x04\x00\x23", "P-521"),
    (b"\x06\x05\x2b\x81\x04\x00\x21", "P-224"),
    (b"\x06\x05\x2b\x81\x04\x00\x0a", "secp256k1"),
    (b"\x06\x09\x2b\x24\x03\x03\x02\x08\x01\x01", "a Brainpool curve"),
    (b"\x30\x05\x06\x03\x2b\x65\x70", "Ed25519"),
    (b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01", "RSA"),
];

/// Whatever holds a P-256 private key: [`PrivateKey`], or a device or service of your own.
pub trait Signer: Send + Sync {
    /// The key that verifies this signer's signatures.
    fn public_key(&self) -> PublicKey;

    /// The ECDSA signature of the SHA-256 of `message`, as r and s in 32 bytes each.
    fn sign(&self, message: &[u8]) -> Result<[u8; 64], SignerError>;
}

/// Why bytes are not a usable key. No variant holds key material.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum KeyError {
    #[error("there is no PEM block")]
    NotPem,
    #[error("expected a {wanted} block, but the PEM holds {}", Printable::quoted(found))]
    PemLabel { wanted: &'static str, found: String },
    #[error("the key is for {0}, and AgentPin uses P-256")]
    OtherKind(&'static str),
    #[error("the key is damaged, or is not for P-256")]
    Invalid,
    #[error(transparent)]
    Jwk(#[from] DocumentError),
}

/// The RFC 7638 thumbprint of a key, written in hex as pin files have it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Thumbprint([u8; 32]);

impl Thumbprint {
    /// That of an Ed25519 key, as in RFC 8037 §2.
    pub(crate) fn of_vector_key(key: &crate::keys::PublicKey) -> Self {
        let jwk = format!(r#"{{"crv":"Ed25519","kty":"OKP","x":"{}"}}"#, key.to_base64url());
        Self(*Digest::of(jwk.as_bytes()).as_bytes())
    }
}

impl FromStr for Thumbprint {
    type Err = DocumentError;

    fn from_str(text: &str) -> Result<Self, DocumentError> {
        let mut bytes = [0; 32];
        let decoded = hex::decode_to_slice(text, &mut bytes);
        decoded
            .map(|()| Self(bytes))
            .map_err(|_| DocumentError::whole("a thumbprint is 64 hex digits"))
    }
}

impl fmt::Display for Thumbprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for Thumbprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A point on P-256.
#[derive(Clone, PartialEq, Eq)]
pub struct PublicKey {
    /// Uncompressed: the byte 4, then x and y.
    point: [u8; 65],
    thumbprint: Thumbprint,
}

impl PublicKey {
    /// Reads a point as SEC 1 encodes it.
    pub fn from_sec1(bytes: &[u8]) -> Result<Self, KeyError> {
        VerifyingKey::from_sec1_bytes(bytes)
            .map(|key| Self::of(&key))
            .map_err(|_| KeyError::Invalid)
    }

    /// Reads a key file: `PUBLIC KEY` PEM or its DER, or a JWK.
    pub fn decode(file: &[u8]) -> Result<Self, KeyError> {
        match Self::from_pem(file) {
            Err(KeyError::NotPem) if let Some(point) = file.strip_prefix(SPKI_START) => {
                Self::from_sec1(point)
            }
            Err(KeyError::NotPem) if file.contains(&b'{') => {
                Ok(Self::from_jwk(&Node::root(&json::parse_file(file, MAX_KEY_BYTES)?))?)
            }
            outcome => outcome,
        }
    }

    pub(crate) fn from_pem(file: &[u8]) -> Result<Self, KeyError> {
        let key = VerifyingKey::from_public_key_pem(&pem_block(file, &["PUBLIC KEY"])?);
        key.map(|key| Self::of(&key)).map_err(|_| KeyError::Invalid)
    }

    /// What SchemaPin knows the key by: the hash of its SubjectPublicKeyInfo.
    pub fn fingerprint(&self) -> Digest {
        Digest::of(&[SPKI_START, &self.point].concat())
    }

    /// The key as `PUBLIC KEY` PEM.
    pub fn to_pem(&self) -> Result<String, KeyError> {
        let key = VerifyingKey::from_sec1_bytes(&self.point).map_err(|_| KeyError::Invalid)?;
        key.to_public_key_pem(LineEnding::LF).map_err(|_| KeyError::Invalid)
    }

    /// The key as a discovery document lists it.
    pub fn to_jwk(&self, kid: &str) -> Value {
        let [x, y] = coordinates(&self.point);
        json!({"kid": kid, "kty": "EC", "crv": "P-256", "x": x, "y": y, "use": "sig", "key_ops": ["verify"]})
    }

    /// What pins and endorsements know the key by.
    pub fn thumbprint(&self) -> Thumbprint {
        self.thumbprint
    }

    pub(super) fn from_jwk(jwk: &Node<'_>) -> Result<Self, DocumentError> {
        if let Some(secret) = jwk.optional("d")? {
            return Err(secret.error("this is a private key, which must never be published"));
        }
        jwk.get("kty")?.exactly("EC")?;
        jwk.get("crv")?.exactly("P-256")?;
        let mut point = [0; 65];
        point[0] = 4;
        for (name, end) in [("x", 33), ("y", 65)] {
            let member = jwk.get(name)?;
            let bytes = URL_SAFE_NO_PAD.decode(member.text()?.trim_end_matches('=')).ok();
            let bytes = bytes.filter(|bytes| bytes.len() <= 32);
            let bytes = bytes.ok_or_else(|| member.error("not 32 bytes in base64url"))?;
            // Some libraries drop leading zeros. With them back, one key has one thumbprint.
            point[end - bytes.len()..end].copy_from_slice(&bytes);
        }
        Self::from_sec1(&point).map_err(|_| jwk.error("x and y are not a point on P-256"))
    }

    /// Takes r‖s or DER, with a high or a low s.
    pub(super) fn accepts(&self, message: &[u8], signature: &[u8]) -> bool {
        (signature.len() == 64 && ecdsa::verify(&self.point, message, signature, Form::Fixed))
            || self.accepts_der(message, signature)
    }

    pub(crate) fn accepts_der(&self, message: &[u8], signature: &[u8]) -> bool {
        ecdsa::verify(&self.point, message, signature, Form::Der)
    }

    fn of(key: &VerifyingKey) -> Self {
        let mut point = [0; 65];
        point.copy_from_slice(key.to_sec1_point(false).as_bytes());
        let [x, y] = coordinates(&point);
        let members = format!(r#"{{"crv":"P-256","kty":"EC","x":"{x}","y":"{y}"}}"#);
        Self { point, thumbprint: Thumbprint(*Digest::of(members.as_bytes()).as_bytes()) }
    }
}

fn coordinates(point: &[u8; 65]) -> [String; 2] {
    [&point[1..33], &point[33..]].map(|bytes| URL_SAFE_NO_PAD.encode(bytes))
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PublicKey({})", self.thumbprint)
    }
}

/// A P-256 private key in memory. It wipes itself, and prints only its thumbprint.
pub struct PrivateKey(SigningKey);

impl PrivateKey {
    /// The key for 32 bytes from a secure source of randomness. One value in 2³² is no key.
    pub fn from_scalar(bytes: &[u8; 32]) -> Result<Self, KeyError> {
        SigningKey::from_slice(bytes).map(Self).map_err(|_| KeyError::Invalid)
    }

    /// Reads unencrypted PEM, in PKCS#8 or SEC 1, or the DER of PKCS#8.
    pub fn decode(file: &[u8]) -> Result<Self, KeyError> {
        if let Ok(key) = SecretKey::from_pkcs8_der(file) {
            return Ok(Self(key.into()));
        }
        let block = pem_block(file, &["PRIVATE KEY", "EC PRIVATE KEY"])?;
        let key = SecretKey::from_pkcs8_pem(&block)
            .ok()
            .or_else(|| SecretKey::from_sec1_pem(&block).ok());
        key.map(|key| Self(key.into())).ok_or(KeyError::Invalid)
    }

    /// The key as PKCS#8 PEM. Whoever sees it can sign.
    pub fn expose_pem(&self) -> Result<Zeroizing<String>, KeyError> {
        self.0.to_pkcs8_pem(LineEnding::LF).map_err(|_| KeyError::Invalid)
    }
}

impl Signer for PrivateKey {
    fn public_key(&self) -> PublicKey {
        PublicKey::of(self.0.verifying_key())
    }

    /// The nonce comes from RFC 6979, so signing needs no randomness.
    fn sign(&self, message: &[u8]) -> Result<[u8; 64], SignerError> {
        let signature: Signature = self.0.try_sign(message).map_err(|error| error.to_string())?;
        Ok(signature.to_bytes().into())
    }
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PrivateKey({})", self.public_key().thumbprint)
    }
}

pub(crate) fn to_der(signature: &[u8; 64]) -> Result<Vec<u8>, SignerError> {
    let signature =
        Signature::from_slice(signature).map_err(|_| "the signature is out of range")?;
    Ok(signature.to_der().as_bytes().to_vec())
}

fn pem_block(file: &[u8], labels: &[&'static str]) -> Result<Zeroizing<String>, KeyError> {
    let block = pem::block(file, labels).map_err(|found| match found {
        Some(found) => KeyError::PemLabel { wanted: labels[0], found },
        None => KeyError::NotPem,
    })?;
    let mut body = Zeroizing::new(String::with_capacity(block.len()));
    body.extend(block.lines().filter(|line| !line.starts_with("-----")));
    let der = Zeroizing::new(STANDARD.decode(&*body).unwrap_or_default());
    match OTHER_KINDS.iter().find(|(oid, _)| der.windows(oid.len()).any(|window| window == *oid)) {
        Some((_, name)) => Err(KeyError::OtherKind(name)),
        None => Ok(block),
    }
}
