//! Salted hashes in place of content, and the openings that put it back.

use std::collections::HashMap;

use strum::{Display, EnumString, IntoStaticStr, VariantNames};

use super::read::{as_utf8, lines};
use super::record::{from_hex, text};
use super::{Kind, Trail};
use crate::encoding::DocumentError;
use crate::encoding::Json;

/// A member of a payload that can be withheld.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Display,
    EnumString,
    IntoStaticStr,
    VariantNames,
)]
#[strum(serialize_all = "snake_case")]
#[strum(parse_err_ty = DocumentError, parse_err_fn = DocumentError::unknown_variant::<Self>)]
#[allow(missing_docs, reason = "each name is the word in the format")]
pub enum Field {
    Prompt,
    Response,
    ToolArgs,
    ToolOutput,
    MessageContent,
    FinalOutput,
}

impl Field {
    /// The one that holds the content of this kind of record.
    pub(super) fn of(kind: Kind) -> Option<Self> {
        match kind {
            Kind::LlmStart => Some(Self::Prompt),
            Kind::LlmEnd => Some(Self::Response),
            Kind::ToolStart => Some(Self::ToolArgs),
            Kind::ToolEnd => Some(Self::ToolOutput),
            Kind::AgentMessage => Some(Self::MessageContent),
            Kind::AgentFinish => Some(Self::FinalOutput),
            _ => None,
        }
    }
}

/// Withheld content, by its salted hash. They need no trust, since each hash is worked out anew.
#[derive(Default)]
pub struct Openings(HashMap<String, Json>);

impl Openings {
    /// Reads lines of `salt` and `value`. One that a crash has cut short is passed over.
    pub fn parse(file: &[u8]) -> Result<Self, DocumentError> {
        crate::encoding::document::check_size(file, Trail::MAX_BYTES)?;
        let mut all = HashMap::new();
        for (number, line) in lines(&as_utf8(file)?) {
            let opening = Json::parse_file(line, super::record::MAX_LINE_BYTES);
            let salted = opening.and_then(|opening| {
                let salt = from_hex(text(&opening, "salt")?);
                let salt = salt.ok_or_else(|| DocumentError::whole("a salt is 32 hex digits"))?;
                Ok((reference(&salt, opening.get("value")), opening.get("value").clone()))
            });
            match salted {
                Ok((reference, value)) => drop(all.insert(reference, value)),
                Err(_) if line.iter().zip(br#"{"salt":"#).all(|(one, other)| one == other) => {}
                Err(why) => return Err(DocumentError::whole(format!("line {number}: {why}"))),
            }
        }
        Ok(Self(all))
    }

    /// An object and its text have one hash, so the field says which of them was meant.
    pub(super) fn get(&self, field: Field, reference: &str) -> Option<&Json> {
        self.0.get(reference).filter(|value| match value {
            Json::Object(_) => field == Field::ToolArgs,
            other => field != Field::ToolArgs && other.text().is_some(),
        })
    }
}

fn reference(salt: &[u8; 16], value: &Json) -> String {
    let mut hasher = blake3::Hasher::new();
    match value {
        Json::Text(text) => hasher.update(salt).update(text.as_bytes()),
        other => hasher.update(salt).update(other.canonical().as_bytes()),
    };
    format!("blake3:{}", hasher.finalize())
}

/// Takes `fields` out of a payload, and returns the lines that open them.
pub(super) fn withhold(
    members: &mut Vec<(String, Json)>,
    fields: &[Field],
    seed: &[u8; 32],
) -> String {
    let is_withheld =
        |(name, _): &mut (String, Json)| name.parse().is_ok_and(|field| fields.contains(&field));
    let (mut references, mut openings) = (Vec::new(), String::new());
    for (name, value) in members.extract_if(.., is_withheld) {
        let derived = blake3::keyed_hash(seed, name.as_bytes());
        let salt = std::array::from_fn(|at| derived.as_bytes()[at]);
        references.push((name, reference(&salt, &value).into()));
        openings +=
            &Json::object([("salt", hex::encode(salt).into()), ("value", value)]).to_string();
        openings.push('\n');
    }
    match members.iter_mut().find(|(name, _)| name == "content_refs") {
        Some((_, Json::Object(given))) => given.extend(references),
        _ if references.is_empty() => {}
        _ => members.push(("content_refs".into(), Json::Object(references))),
    }
    openings
}
