//! What the rules need of a record.

use super::chain::{Damage, Fault};
use super::record::{Event, Record};
use super::rules::Call;
use super::{Field, Kind, Openings};
use crate::encoding::exact::Json;

pub(super) struct Step {
    pub kind: Kind,
    pub id: String,
    pub time: String,
    pub line: usize,
    pub is_ours: bool,
    pub is_all_signed: bool,
    pub event: Option<Event>,
    pub answers: Option<usize>,
    /// Its prompt, response, output or message; or the values, and then the names, of its arguments.
    pub text: String,
    /// Whether there is only a hash of that.
    pub is_withheld: bool,
    /// For a `tool_start`.
    pub call: Option<Box<Call>>,
    /// The other members of its payload that anything reads.
    pub rest: Json,
}

const KEPT: [&str; 8] = [
    "blocked",
    "blocked_reason",
    "delegation",
    "human_approval",
    "intent_spec",
    "source_agent_id",
    "target_agent_id",
    "user_intent",
];

impl Step {
    pub fn new(record: Record, line: usize, openings: &Openings) -> Self {
        let (payload, field) = (&record.payload, Field::of(record.kind));
        let name = field.map(|field| field.to_string()).unwrap_or_default();
        let reference = payload.get("content_refs").get(&name).text().filter(|_| field.is_some());
        let opened = field.zip(reference).and_then(|(field, it)| openings.get(field, it));
        // What is there beside a hash may be a stand-in, so only an opening settles the matter.
        let content = opened.unwrap_or(payload.get(&name));
        let (text, call) = match record.kind {
            Kind::ToolStart => {
                let tool = payload.get("tool_name").text().unwrap_or_default();
                let (call, text) = Call::read(tool, content);
                (text, Some(call.into()))
            }
            _ => (content.text().unwrap_or_default().into(), None),
        };
        let is_withheld = reference.is_some() && opened.is_none();
        let (event, answers) =
            record.place.as_ref().map_or((None, None), |it| (it.event, it.answers));
        let is_kept = |(name, _): &&(String, Json)| {
            let is_of_tool = matches!(record.kind, Kind::ToolStart | Kind::ToolEnd);
            KEPT.contains(&&**name)
                || (is_of_tool && name == "response")
                || (record.kind == Kind::Anchor && name == "note")
                || (event.is_some() && name == super::record::OURS)
        };
        Self {
            rest: Json::Object(payload.members().iter().filter(is_kept).cloned().collect()),
            kind: record.kind,
            id: record.step_id,
            time: record.timestamp,
            is_ours: record.place.is_some(),
            is_all_signed: record.is_all_signed,
            line,
            event,
            answers,
            text,
            is_withheld,
            call,
        }
    }

    pub fn is_blocked(&self) -> bool {
        self.call.is_some() && *self.rest.get("blocked") == Json::Flag(true)
    }

    /// The call, unless it was stopped before it ran.
    pub fn deed(&self) -> Option<&Call> {
        self.call.as_deref().filter(|_| !self.is_blocked())
    }

    /// The pins of the chunks that it retrieved.
    pub fn pins(&self) -> impl Iterator<Item = &str> {
        let chunks = match self.rest.get(super::record::OURS).get("chunks") {
            Json::List(chunks) if self.event == Some(Event::Retrieval) => &chunks[..],
            _ => &[],
        };
        chunks.iter().map(|chunk| chunk.get("pin").text().unwrap_or_default())
    }

    pub fn damage(&self, index: usize, fault: Fault) -> Damage {
        Damage { index, line: self.line, step_id: self.id.clone(), fault }
    }
}
