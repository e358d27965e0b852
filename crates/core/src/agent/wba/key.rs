use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use zeroize::Zeroizing;

use super::rsa;
use crate::encoding::{Digest, DocumentError, pem};
use crate::keys::{self, Signer};

/// A key that signs requests: Ed25519, or RSA of 2,048 to 8,192 bits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey(Kind);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Kind {
    Ed25519(Box<keys::PublicKey>),
    Rsa { n: Vec<u8>, e: Vec<u8> },
}

impl From<keys::PublicKey> for PublicKey {
    fn from(key: keys::PublicKey) -> Self {
        Self(Kind::Ed25519(key.into()))
    }
}

impl PublicKey {
    /// The public half of an Ed25519 or RSA private key in unencrypted PEM.
    pub fn of_private(file: &[u8]) -> Result<Self, DocumentError> {
        let rsa = || {
            let block = pem::block(file, &["PRIVATE KEY", "RSA PRIVATE KEY"]).ok()?;
            let mut body = Zeroizing::new(String::with_capacity(block.len()));
            body.extend(block.lines().filter(|line| !line.starts_with("-----")));
            let der = Zeroizing::new(STANDARD.decode(&*body).ok()?);
            let (n, e) = rsa::public_half(&der)?;
            Self::rsa(&n, &e)
        };
        let ed25519 = keys::PrivateKey::decode(file).ok().map(|key| key.public_key().into());
        let problem = "not an Ed25519 or RSA private key in unencrypted PEM";
        ed25519.or_else(rsa).ok_or_else(|| DocumentError::whole(problem))
    }

    /// With a leading zero, one key would have two thumbprints.
    fn rsa(n: &[u8], e: &[u8]) -> Option<Self> {
        let is_minimal = [n, e].iter().all(|number| number.first().is_some_and(|&byte| byte != 0));
        let is_usable = is_minimal && (256..=1024).contains(&n.len()) && e.len() <= 8;
        is_usable.then(|| Self(Kind::Rsa { n: n.into(), e: e.into() }))
    }

    /// `None` for another kind of key, or a broken one.
    pub(super) fn from_jwk(jwk: &Value) -> Option<Self> {
        let bytes = |name: &str| URL_SAFE_NO_PAD.decode(jwk[name].as_str()?).ok();
        match (jwk["kty"].as_str()?, jwk["crv"].as_str()) {
            ("OKP", Some("Ed25519")) => {
                keys::PublicKey::from_bytes(&bytes("x")?.try_into().ok()?).ok().map(Self::from)
            }
            ("RSA", _) => Self::rsa(&bytes("n")?, &bytes("e")?),
            _ => None,
        }
    }

    /// The members that RFC 7638 hashes, in its order.
    fn members(&self) -> Value {
        match &self.0 {
            Kind::Ed25519(key) => json!({"crv": "Ed25519", "kty": "OKP", "x": key.to_base64url()}),
            Kind::Rsa { n, e } => {
                json!({"e": URL_SAFE_NO_PAD.encode(e), "kty": "RSA", "n": URL_SAFE_NO_PAD.encode(n)})
            }
        }
    }

    pub(super) fn to_jwk(&self) -> Value {
        let mut jwk = self.members();
        jwk["kid"] = self.id().into();
        jwk["use"] = "sig".into();
        jwk
    }

    /// Its thumbprint in base64url: a signature's `keyid`, and a credential's `cnf.jkt`.
    pub fn id(&self) -> String {
        URL_SAFE_NO_PAD.encode(Digest::of(self.members().to_string().as_bytes()).as_bytes())
    }

    pub(super) fn algorithm(&self) -> &'static str {
        match self.0 {
            Kind::Ed25519(_) => "ed25519",
            Kind::Rsa { .. } => "rsa-pss-sha512",
        }
    }

    pub(super) fn accepts(&self, message: &[u8], signature: &[u8]) -> bool {
        match &self.0 {
            Kind::Ed25519(key) => {
                signature.try_into().is_ok_and(|bytes| key.accepts(message, bytes))
            }
            Kind::Rsa { n, e } => rsa::verify(n, e, message, signature),
        }
    }
}
