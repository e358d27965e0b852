//! A key ring as a JWK Set (RFC 7517) of OKP keys (RFC 8037).

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::{KeyError, KeyRing, KeyRingError, PublicKey, TrustedKey, Validity};
use crate::UnixTime;
use crate::encoding::{decode_text, json::parse_object};

#[derive(Deserialize)]
struct Set {
    keys: Vec<Jwk>,
}

#[derive(Deserialize)]
struct Jwk {
    kid: String,
    kty: String,
    crv: Option<String>,
    x: Option<String>,
    valid_from: Option<String>,
    valid_until: Option<String>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

pub(super) fn parse(file: &[u8]) -> Result<KeyRing, KeyRingError> {
    if file.len() > KeyRing::MAX_BYTES {
        return Err(KeyRingError::TooLarge);
    }
    let text = decode_text(file).map_err(|error| KeyRingError::Malformed(error.to_string()))?;
    let set: Set = parse_object(text.as_bytes())
        .map_err(|error| KeyRingError::Malformed(error.to_string()))?;
    if set.keys.is_empty() {
        return Err(KeyRingError::Empty);
    }
    let mut ring = KeyRing::default();
    for jwk in set.keys {
        ring.insert(&jwk.kid, jwk.key()?, jwk.validity()?)?;
    }
    Ok(ring)
}

impl Jwk {
    fn key(&self) -> Result<PublicKey, KeyRingError> {
        if self.others.contains_key("d") {
            return Err(KeyRingError::HoldsSecret(self.kid.clone()));
        }
        if self.kty != "OKP" || self.crv.as_deref() != Some("Ed25519") {
            return Err(KeyRingError::NotEd25519(self.kid.clone()));
        }
        let x = self.x.as_deref().unwrap_or_default().trim_end_matches('=');
        let bytes = URL_SAFE_NO_PAD.decode(x).ok().and_then(|bytes| bytes.try_into().ok());
        bytes
            .ok_or(KeyError::InvalidPoint)
            .and_then(|bytes| PublicKey::from_bytes(&bytes))
            .map_err(|error| KeyRingError::Key(self.kid.clone(), error))
    }

    fn validity(&self) -> Result<Validity, KeyRingError> {
        // Unknown members are allowed, but ignoring `validUntil` would trust a key for ever.
        if let Some(name) = self.others.keys().find(|name| looks_like_a_bound(name)) {
            return Err(KeyRingError::MisspelledBound(self.kid.clone(), name.clone()));
        }
        let bound = |text: &Option<String>| {
            let time = text.as_deref().map(UnixTime::parse_bound).transpose();
            time.map_err(|error| KeyRingError::Time(self.kid.clone(), error))
        };
        Ok(Validity { from: bound(&self.valid_from)?, until: bound(&self.valid_until)? })
    }
}

fn looks_like_a_bound(name: &str) -> bool {
    let name = name.trim().to_ascii_lowercase().replace(['_', '-'], "");
    ["valid", "exp", "nbf", "notbefore", "notafter"].iter().any(|start| name.starts_with(start))
}

pub(super) fn write(ring: &KeyRing) -> String {
    let jwk = |TrustedKey { kid, key, validity }: &TrustedKey| {
        let x = URL_SAFE_NO_PAD.encode(key.as_bytes());
        let mut jwk = json!({"kty": "OKP", "crv": "Ed25519", "kid": kid, "x": x});
        for (name, bound) in [("valid_from", validity.from), ("valid_until", validity.until)] {
            if let Some(time) = bound {
                jwk[name] = time.to_string().into();
            }
        }
        jwk
    };
    format!("{:#}", json!({"keys": ring.keys().iter().map(jwk).collect::<Value>()}))
}
