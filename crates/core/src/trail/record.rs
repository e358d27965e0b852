//! One line of a trail.

use std::str::FromStr;

use strum::{Display, EnumString, VariantNames};

use super::shapes::normalise_payload;
use crate::encoding::Json;
use crate::encoding::{DocumentError, Printable};

pub(super) const MAX_LINE_BYTES: usize = 16 << 20;
pub(super) const VERSION: &str = "0.7";
pub(super) const ED25519: &str = "ed25519";
/// The member of a payload that holds all that we add.
pub(super) const OURS: &str = "pinproof";

const MEMBERS: [&str; 11] = [
    "version",
    "step_id",
    "timestamp",
    "kind",
    "payload",
    "prev_hash",
    "content_hash",
    "signature",
    "signer_key",
    "signature_algorithm",
    "meta_signed",
];

/// What a record is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
#[strum(parse_err_ty = DocumentError, parse_err_fn = DocumentError::unknown_variant::<Self>)]
#[allow(missing_docs, reason = "each name is the word in the format")]
pub enum Kind {
    IntentDeclaration,
    LlmStart,
    LlmEnd,
    ToolStart,
    ToolEnd,
    AgentFinish,
    AgentMessage,
    HumanApproval,
    Delegation,
    KeyTransition,
    AuditReview,
    Anchor,
    GpuAttestation,
}

/// What a record of ours marks. The format has no room for new kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
#[strum(parse_err_ty = DocumentError, parse_err_fn = DocumentError::unknown_variant::<Self>)]
#[allow(missing_docs, reason = "each name is the word in the format")]
pub enum Event {
    Open,
    Resume,
    Retrieval,
    Close,
}

/// A well-formed record. Nothing in it has been verified.
pub(super) struct Record {
    pub(crate) step_id: String,
    pub(crate) timestamp: String,
    pub(crate) kind: Kind,
    /// In normal form.
    pub(crate) payload: Json,
    pub(crate) prev_hash: String,
    pub(crate) content_hash: String,
    pub(crate) signature: Option<[u8; 64]>,
    pub(crate) signer: Option<[u8; 32]>,
    pub(crate) algorithm: String,
    pub(crate) is_meta_signed: bool,
    /// Whether the line says nothing that its signature leaves out.
    pub(crate) is_all_signed: bool,
    pub(crate) place: Option<Place>,
}

/// Where a record of ours says that it stands.
pub(super) struct Place {
    pub(crate) index: usize,
    pub(crate) history: String,
    pub(crate) event: Option<Event>,
    /// The start that this end belongs to.
    pub(crate) answers: Option<usize>,
}

impl Record {
    pub(crate) fn parse(line: &[u8]) -> Result<Self, DocumentError> {
        crate::encoding::document::check_size(line, MAX_LINE_BYTES)?;
        let line = str::from_utf8(line).map_err(|_| DocumentError::whole("not UTF-8"))?;
        let Json::Object(mut members) = Json::parse(line)? else {
            return Err(DocumentError::whole("not a JSON object"));
        };
        if let Some((name, _)) = members.iter().find(|(name, _)| !MEMBERS.contains(&&**name)) {
            let name = Printable::quoted(name);
            return Err(DocumentError::whole(format_args!("a record has no member {name}")));
        }
        let payload = members.iter().position(|(name, _)| name == "payload");
        let mut payload = payload.map_or(Json::Null, |at| members.swap_remove(at).1);
        let was_normal =
            normalise_payload(&mut payload).map_err(|error| error.within("payload"))?;
        let root = Json::Object(members);
        let (signature, signer) = (text(&root, "signature")?, text(&root, "signer_key")?);
        let algorithm = optional(&root, "signature_algorithm", text)?;
        let is_meta_signed = match root.get("meta_signed") {
            Json::Null => false,
            Json::Flag(flag) => *flag,
            _ => return Err(DocumentError::whole("not true or false").within("meta_signed")),
        };
        Ok(Self {
            step_id: text(&root, "step_id")?.into(),
            timestamp: text(&root, "timestamp")?.into(),
            kind: parsed(&root, "kind")?,
            prev_hash: text(&root, "prev_hash")?.into(),
            content_hash: text(&root, "content_hash")?.into(),
            signature: from_hex(signature),
            signer: from_hex(signer),
            algorithm: algorithm.unwrap_or(ED25519).into(),
            is_all_signed: was_normal
                && is_meta_signed
                && optional(&root, "version", text)? == Some(VERSION)
                && ![signature, signer].iter().any(|digits| digits.contains(char::is_uppercase)),
            is_meta_signed,
            place: optional(&payload, OURS, |payload, name| {
                Place::read(payload.get(name)).map_err(|error| error.within(name))
            })?,
            payload,
        })
    }

    /// What the signature is of, given the hashes of the last payload and of this one.
    pub(crate) fn message(&self, [previous, content]: [&[u8; 32]; 2]) -> Vec<u8> {
        let meta = Json::object([
            ("kind", self.kind.to_string().into()),
            ("signature_algorithm", self.algorithm.as_str().into()),
            ("step_id", self.step_id.as_str().into()),
            ("timestamp", self.timestamp.as_str().into()),
        ]);
        let meta = self.is_meta_signed.then(|| hash(&meta));
        [previous, content].into_iter().chain(&meta).flatten().copied().collect()
    }

    /// The line, with its line feed.
    pub(crate) fn into_line(self) -> String {
        let record = Json::object([
            ("version", VERSION.into()),
            ("step_id", self.step_id.into()),
            ("timestamp", self.timestamp.into()),
            ("kind", self.kind.to_string().into()),
            ("payload", self.payload),
            ("prev_hash", self.prev_hash.into()),
            ("content_hash", self.content_hash.into()),
            ("signature", self.signature.map(hex::encode).into()),
            ("signer_key", self.signer.map(hex::encode).into()),
            ("signature_algorithm", self.algorithm.into()),
            ("meta_signed", Json::Flag(self.is_meta_signed)),
        ]);
        format!("{record}\n")
    }
}

impl Place {
    fn read(ours: &Json) -> Result<Self, DocumentError> {
        if count(ours, "v")? != 1 {
            return Err(DocumentError::whole("it was written by a later version of Pinproof"));
        }
        Ok(Self {
            index: count(ours, "index")?,
            history: text(ours, "history")?.into(),
            event: optional(ours, "event", parsed)?,
            answers: optional(ours, "answers", count)?,
        })
    }
}

pub(super) fn hash(value: &Json) -> [u8; 32] {
    blake3::hash(value.canonical().as_bytes()).into()
}

pub(super) fn from_hex<const N: usize>(text: &str) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    hex::decode_to_slice(text, &mut bytes).ok().map(|()| bytes)
}

pub(super) fn text<'a>(object: &'a Json, name: &str) -> Result<&'a str, DocumentError> {
    let value = object.get(name);
    let problem = if *value == Json::Null { "missing" } else { "not a string" };
    value.text().ok_or_else(|| DocumentError::whole(problem).within(name))
}

fn parsed<T: FromStr<Err = DocumentError>>(object: &Json, name: &str) -> Result<T, DocumentError> {
    text(object, name)?.parse().map_err(|error: DocumentError| error.within(name))
}

fn count(object: &Json, name: &str) -> Result<usize, DocumentError> {
    match object.get(name) {
        Json::Integer(digits) if let Ok(count) = digits.parse() => Ok(count),
        _ => Err(DocumentError::whole("not an integer from 0 up").within(name)),
    }
}

fn optional<'a, T>(
    object: &'a Json,
    name: &str,
    read: impl FnOnce(&'a Json, &str) -> Result<T, DocumentError>,
) -> Result<Option<T>, DocumentError> {
    (*object.get(name) != Json::Null).then(|| read(object, name)).transpose()
}
