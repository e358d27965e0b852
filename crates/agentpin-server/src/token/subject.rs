//! A workload's own token, and the keys that check it.

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use pinproof_core::agent::CLOCK_SKEW;
use pinproof_core::encoding::decode_text;
use serde_json::Value;

use super::config::IssuerConfig;
use super::refusal::Refusal;

const MAX_KEYS: usize = 256;
const RSA: &[Algorithm] = &[
    Algorithm::RS256,
    Algorithm::RS384,
    Algorithm::RS512,
    Algorithm::PS256,
    Algorithm::PS384,
    Algorithm::PS512,
];

/// A token that has not been verified. What it says serves only to find its key.
pub struct SubjectToken<'a> {
    text: &'a str,
    pub issuer: String,
    pub kid: Option<String>,
}

impl<'a> SubjectToken<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Refusal> {
        let part = |index: usize| -> Option<Value> {
            let json = URL_SAFE_NO_PAD.decode(text.split('.').nth(index)?).ok()?;
            serde_json::from_slice(&json).ok()
        };
        let malformed = || Refusal::invalid("subject_token is not a JWT with an iss");
        let (header, claims) = part(0).zip(part(1)).ok_or_else(malformed)?;
        if header.get("crit").is_some() {
            return Err(Refusal::invalid("subject_token has a critical header"));
        }
        let issuer = claims["iss"].as_str().ok_or_else(malformed)?.into();
        Ok(Self { text, issuer, kid: header["kid"].as_str().map(String::from) })
    }

    /// Its claims, if one of `keys` signed it for this service and it is in date.
    pub fn verify(&self, keys: &KeySet, issuer: &IssuerConfig) -> Result<Value, Refusal> {
        let key = keys.find(self.kid.as_deref());
        let key = key.ok_or(Refusal::invalid("the issuer has no key with the token's kid"))?;
        let mut validation = Validation::new(Algorithm::RS256);
        validation.algorithms.clone_from(&key.algorithms);
        validation.leeway = CLOCK_SKEW.unsigned_abs();
        validation.validate_nbf = true;
        validation.set_issuer(&[&issuer.url]);
        validation.set_audience(&[&issuer.audience]);
        validation.set_required_spec_claims(&["iss", "sub", "aud", "exp"]);
        let decoded = jsonwebtoken::decode::<Value>(self.text, &key.key, &validation);
        decoded.map(|token| token.claims).map_err(|error| {
            Refusal::invalid(match error.kind() {
                ErrorKind::ExpiredSignature => "subject_token has expired",
                ErrorKind::ImmatureSignature => "subject_token is not yet valid",
                ErrorKind::InvalidAudience => "subject_token is for another audience",
                ErrorKind::MissingRequiredClaim(_) => "subject_token needs sub, aud and exp",
                ErrorKind::InvalidAlgorithm => "the token's algorithm is not its key's",
                _ => "subject_token is malformed, or its signature is wrong",
            })
        })
    }
}

/// The keys of a JWKS that can check signatures.
pub struct KeySet(Vec<Key>);

pub struct Key {
    kid: Option<String>,
    key: DecodingKey,
    /// They follow from the key, and never from a token.
    algorithms: Vec<Algorithm>,
}

impl KeySet {
    pub const MAX_BYTES: usize = 1 << 20;

    /// A key that is not understood is left out, as RFC 7517 §5 asks.
    pub fn parse(file: &[u8]) -> Result<Self> {
        ensure!(file.len() <= Self::MAX_BYTES, "it is over 1 MiB");
        let json: Value = serde_json::from_str(&decode_text(file)?).context("it is not JSON")?;
        let keys = json["keys"].as_array().context("it is not a JWKS")?;
        ensure!(keys.len() <= MAX_KEYS, "it has over {MAX_KEYS} keys");
        Ok(Self(keys.iter().filter_map(Key::read).collect()))
    }

    /// A token may go without a `kid` only where there is one key (OpenID Connect Core §10.1).
    pub fn find(&self, kid: Option<&str>) -> Option<&Key> {
        match kid {
            Some(_) => self.0.iter().find(|key| key.kid.as_deref() == kid),
            None => self.0.first().filter(|_| self.0.len() == 1),
        }
    }
}

impl Key {
    fn read(jwk: &Value) -> Option<Self> {
        let text = |name: &str| jwk[name].as_str();
        let verifies = |operations: &Vec<Value>| operations.contains(&"verify".into());
        if text("use").is_some_and(|purpose| purpose != "sig")
            || !jwk["key_ops"].as_array().is_none_or(verifies)
        {
            return None;
        }
        let point = || DecodingKey::from_ec_components(text("x")?, text("y")?).ok();
        let (key, mut algorithms) = match (text("kty")?, text("crv")) {
            ("RSA", _) => {
                (DecodingKey::from_rsa_components(text("n")?, text("e")?).ok()?, RSA.to_vec())
            }
            ("EC", Some("P-256")) => (point()?, vec![Algorithm::ES256]),
            ("EC", Some("P-384")) => (point()?, vec![Algorithm::ES384]),
            ("OKP", Some("Ed25519")) => {
                (DecodingKey::from_ed_components(text("x")?).ok()?, vec![Algorithm::EdDSA])
            }
            _ => return None,
        };
        if let Some(named) = text("alg") {
            let named: Algorithm = named.parse().ok()?;
            algorithms.retain(|&algorithm| algorithm == named);
        }
        let kid = text("kid").map(String::from);
        (!algorithms.is_empty()).then_some(Self { kid, key, algorithms })
    }
}
