//! A pin's three spellings: what is read, what is stored and what is signed.

mod stored;

use std::borrow::Cow;
use std::fmt::{self, Write};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use compact_str::CompactString;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};

use super::pin::{Version, check_dimensions};
use super::{Extra, Pin, PinError, Rejection};
use crate::encoding::json::{Charset, parse_object, push_string};

const V2_DOMAIN_TAG: &str = "vectorpin/v2\0";
/// Most pins fit in this.
const USUAL_BYTES: usize = 640;

/// The derived parser refuses unknown and repeated members, and builds no tree.
#[derive(serde::Deserialize)]
#[cfg_attr(test, derive(Debug, PartialEq))]
#[serde(deny_unknown_fields)]
struct Members<'a> {
    v: i64,
    #[serde(borrow)]
    kid: Text<'a>,
    model: Text<'a>,
    model_hash: Option<Text<'a>>,
    source_hash: Text<'a>,
    vec_hash: Text<'a>,
    vec_dtype: Text<'a>,
    vec_dim: u64,
    ts: Text<'a>,
    #[serde(default)]
    extra: Entries,
    sig: Text<'a>,
}

/// A string that is copied only if it has escapes.
#[derive(serde::Deserialize)]
#[cfg_attr(test, derive(Debug, PartialEq))]
#[serde(transparent)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// The entries of `extra` as written. A map would hide a repeated key.
#[derive(Default)]
#[cfg_attr(test, derive(Debug, PartialEq))]
struct Entries(Vec<(CompactString, CompactString)>);

impl<'de> Deserialize<'de> for Entries {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Entries {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object of strings")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((Text(key), Text(value))) = map.next_entry()? {
            self.0.push((key.into(), value.into()));
        }
        Ok(self)
    }
}

pub(super) fn parse(json: &[u8]) -> Result<Pin, Rejection> {
    if json.len() > Pin::MAX_BYTES {
        return Err(PinError::TooLarge(json.len()).into());
    }
    let members = stored::members(json).map_or_else(|| parse_object(json), Ok);
    let members = members.map_err(|error| PinError::Json(error.to_string()))?;
    let hash = |field, Text(text)| text.parse().map_err(|_| PinError::Hash(field));
    let mut signature = [0; 64];
    if URL_SAFE_NO_PAD.decode_slice(members.sig.0.as_bytes(), &mut signature) != Ok(64) {
        return Err(PinError::Signature.into());
    }
    let pin = Pin {
        kid: members.kid.0.into(),
        model: members.model.0.into(),
        model_hash: members.model_hash.map(|text| hash("model_hash", text)).transpose()?,
        source_hash: hash("source_hash", members.source_hash)?,
        vec_hash: hash("vec_hash", members.vec_hash)?,
        dtype: (members.vec_dtype.0.parse())
            .map_err(|_| PinError::Dtype(members.vec_dtype.0.into()))?,
        dim: check_dimensions(members.vec_dim)?,
        ts: members.ts.0.into(),
        extra: Extra::from_entries(members.extra.0)?,
        signature,
        version: match members.v {
            1 => Version::V1,
            2 => Version::V2,
            other => return Err(Rejection::UnsupportedVersion(other)),
        },
    };
    pin.validate()?;
    Ok(pin)
}

/// The bytes under the signature. Signer and verifier both get them here.
pub(super) fn signed_bytes(pin: &Pin) -> Vec<u8> {
    let mut out = String::with_capacity(USUAL_BYTES);
    push_signed(&mut out, pin);
    out.into_bytes()
}

pub(super) fn push_signed(out: &mut String, pin: &Pin) {
    write(out, pin, Form::Signed);
}

pub(super) fn stored_form(pin: &Pin) -> String {
    let mut out = String::with_capacity(USUAL_BYTES);
    write(&mut out, pin, Form::Stored);
    out
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Signed,
    Stored,
}

/// Writes the members in code point order, with no spaces.
fn write(out: &mut String, pin: &Pin, form: Form) {
    let charset = if form == Form::Signed { Charset::Utf8 } else { Charset::Ascii };
    if form == Form::Signed && pin.version == Version::V2 {
        out.push_str(V2_DOMAIN_TAG);
    }
    out.push('{');
    let mut before_entry = "\"extra\":{";
    for (key, value) in pin.extra.iter() {
        out.push_str(std::mem::replace(&mut before_entry, ","));
        push_string(out, key, charset);
        out.push(':');
        push_string(out, value, charset);
    }
    if before_entry == "," {
        out.push_str("},");
    }
    if form == Form::Stored || pin.version == Version::V2 {
        out.push_str("\"kid\":");
        push_string(out, &pin.kid, charset);
        out.push(',');
    }
    out.push_str("\"model\":");
    push_string(out, &pin.model, charset);
    if let Some(hash) = pin.model_hash {
        out.push_str(",\"model_hash\":\"");
        hash.push_to(out);
        out.push('"');
    }
    if form == Form::Stored {
        out.push_str(",\"sig\":\"");
        URL_SAFE_NO_PAD.encode_string(pin.signature, out);
        out.push('"');
    }
    out.push_str(",\"source_hash\":\"");
    pin.source_hash.push_to(out);
    out.push_str("\",\"ts\":");
    push_string(out, &pin.ts, charset);
    // Writing to a String cannot fail.
    let _ = write!(out, ",\"v\":{},\"vec_dim\":{}", pin.version(), pin.dim);
    out.extend([",\"vec_dtype\":\"", pin.dtype.into(), "\",\"vec_hash\":\""]);
    pin.vec_hash.push_to(out);
    out.push_str("\"}");
}
