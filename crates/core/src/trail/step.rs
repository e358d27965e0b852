//! What is kept of a record once its hashes have been checked.

use super::chain::{Damage, Fault};
use super::record::{Event, OURS, Place, Record};
use super::shapes::normalise_payload;
use super::{Field, Kind, Openings};
use crate::encoding::{DocumentError, Json};

/// One record of a trail.
#[derive(Clone)]
#[non_exhaustive]
pub struct Step {
    /// The kind of its record.
    pub kind: Kind,
    /// Its `step_id`.
    pub id: String,
    /// Its `timestamp`, as written.
    pub time: String,
    /// Whether it has the index and history hash that Pinproof adds.
    pub is_indexed: bool,
    /// Whether the line says nothing that its signature leaves out.
    pub is_all_signed: bool,
    /// What it marks, if it is one of Pinproof's markers.
    pub event: Option<Event>,
    /// The index of the start that this end belongs to.
    pub answers: Option<usize>,
    /// Its prompt, response, arguments, output or message.
    pub content: Json,
    /// Whether there is only a hash of the content.
    pub is_withheld: bool,
    /// The other members of its payload that a verifier reads.
    pub details: Json,
    line: usize,
}

/// Every step stays in memory, so the members that nothing reads are dropped.
const DETAILS: [&str; 10] = [
    "blocked",
    "blocked_reason",
    "delegation",
    "gate",
    "human_approval",
    "intent_spec",
    "source_agent_id",
    "target_agent_id",
    "tool_name",
    "user_intent",
];

impl Step {
    /// The step that an [`Entry::Step`](super::Entry) with these parts would become.
    pub fn preview(
        kind: Kind,
        payload: &str,
        answers: Option<usize>,
    ) -> Result<Self, DocumentError> {
        let mut payload = Json::parse(payload)?;
        normalise_payload(&mut payload)?;
        let record = Record {
            step_id: String::new(),
            timestamp: String::new(),
            kind,
            payload,
            prev_hash: String::new(),
            content_hash: String::new(),
            signature: None,
            signer: None,
            algorithm: String::new(),
            is_meta_signed: true,
            is_all_signed: true,
            place: Some(Place { index: 0, history: String::new(), event: None, answers }),
        };
        Ok(Self::new(record, 0, &Openings::default()))
    }

    pub(super) fn new(record: Record, line: usize, openings: &Openings) -> Self {
        let (payload, field) = (&record.payload, Field::of(record.kind));
        let name = field.map_or("", <&str>::from);
        let reference = payload.get("content_refs").get(name).text().filter(|_| field.is_some());
        let opened = field.zip(reference).and_then(|(field, hash)| openings.get(field, hash));
        let (event, answers) =
            record.place.as_ref().map_or((None, None), |place| (place.event, place.answers));
        let is_detail = |(name, _): &&(String, Json)| {
            let is_of_tool = matches!(record.kind, Kind::ToolStart | Kind::ToolEnd);
            DETAILS.contains(&&**name)
                || (is_of_tool && name == "response")
                || (record.kind == Kind::Anchor && name == "note")
                || (event.is_some() && name == OURS)
        };
        Self {
            // What is there beside a hash may be a placeholder, so an opening takes precedence.
            content: opened.unwrap_or(payload.get(name)).clone(),
            is_withheld: reference.is_some() && opened.is_none(),
            details: Json::Object(payload.members().iter().filter(is_detail).cloned().collect()),
            kind: record.kind,
            id: record.step_id,
            time: record.timestamp,
            is_indexed: record.place.is_some(),
            is_all_signed: record.is_all_signed,
            event,
            answers,
            line,
        }
    }

    /// The pins of the chunks that it retrieved.
    pub fn pins(&self) -> impl Iterator<Item = &str> {
        let chunks = match self.details.get(OURS).get("chunks") {
            Json::List(chunks) if self.event == Some(Event::Retrieval) => &chunks[..],
            _ => &[],
        };
        chunks.iter().map(|chunk| chunk.get("pin").text().unwrap_or_default())
    }

    pub(super) fn damage(&self, index: usize, fault: Fault) -> Damage {
        Damage { index, line: self.line, step_id: self.id.clone(), fault }
    }
}
