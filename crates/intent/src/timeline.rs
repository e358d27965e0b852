//! A trail, as a person reads it.

use pinproof_core::encoding::Printable;
use pinproof_core::trail::{Event, Kind, Trail};

use crate::Report;
use crate::report::counted;
use crate::secrets::holds_secret;
use crate::step::Step;

/// One step in words. Its texts are safe to show in a terminal.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TimelineEntry {
    /// The time that its record gives.
    pub time: String,
    /// The kind of its record.
    pub kind: Kind,
    /// What happened. From the first secret on, no content is quoted.
    pub what: String,
    /// Whether a secret can have reached it.
    pub follows_secret: bool,
}

/// The steps that `report` judged, which must be the report on this `trail`.
pub fn timeline(trail: &Trail, report: &Report) -> Vec<TimelineEntry> {
    // A model can remember what the graph does not show.
    let first_secret =
        report.tainted.iter().position(|&is_tainted| is_tainted).unwrap_or(usize::MAX);
    let entry = |(index, (step, &follows_secret)): (usize, (Step, &bool))| TimelineEntry {
        time: Printable::new(&step.time).cut(40).to_string(),
        kind: step.kind,
        what: describe(&step, index >= first_secret),
        follows_secret,
    };
    Step::all_of(trail).zip(&report.tainted).enumerate().map(entry).collect()
}

fn describe(step: &Step, hides: bool) -> String {
    let member = |path: &[&str]| {
        let value = path.iter().fold(&step.details, |value, name| value.get(name));
        Printable::quoted(value.text().unwrap_or_default())
    };
    let content = || match step.text().chars().count() {
        _ if step.is_withheld => "content that is withheld".into(),
        count if hides || holds_secret(step.text()) => {
            format!("{}, not shown", counted(count, "character"))
        }
        _ => Printable::quoted(step.text()).to_string(),
    };
    match (step.event, step.kind, step.call()) {
        (Some(Event::Open), ..) => "opened the trail".into(),
        (Some(Event::Resume), ..) => "resumed the trail".into(),
        (Some(Event::Close), ..) => "closed the run".into(),
        (Some(Event::Retrieval), ..) => {
            format!("retrieved {}", counted(step.pins().count(), "pinned chunk"))
        }
        (_, _, Some(call)) if step.is_blocked() => {
            let reason = step.details.get("blocked_reason").text().unwrap_or_default();
            match hides || holds_secret(reason) {
                true => format!("was stopped from calling {call}"),
                false => format!("was stopped from calling {call}: {}", Printable::quoted(reason)),
            }
        }
        (_, _, Some(call)) if step.is_withheld => {
            format!("called {call} with arguments that are withheld")
        }
        (_, _, Some(call)) => format!("called {call}"),
        (_, Kind::IntentDeclaration, _) => format!("declared {}", member(&["intent_spec", "goal"])),
        (_, Kind::LlmStart, _) => format!("gave the model {}", content()),
        (_, Kind::LlmEnd, _) => format!("got from the model {}", content()),
        (_, Kind::ToolEnd, _) => format!("got from the tool {}", content()),
        (_, Kind::AgentFinish, _) => format!("finished with {}", content()),
        (_, Kind::AgentMessage, _) => {
            format!(
                "{} sent {} {}",
                member(&["source_agent_id"]),
                member(&["target_agent_id"]),
                content()
            )
        }
        (_, Kind::HumanApproval, _) => format!(
            "{} decided {}",
            member(&["human_approval", "approver_sub"]),
            member(&["human_approval", "decision"])
        ),
        (_, Kind::Delegation, _) => {
            format!("was delegated to by {}", member(&["delegation", "authorizer_sub"]))
        }
        (_, Kind::KeyTransition, _) => "handed the trail to another key".into(),
        (_, Kind::Anchor, _) if let Some(note) = step.details.get("note").text() => {
            match holds_secret(note) {
                true => "noted something that is not shown".into(),
                false => format!("noted {}", Printable::quoted(note).cut(200)),
            }
        }
        (_, kind, _) => format!("recorded {kind}"),
    }
}
