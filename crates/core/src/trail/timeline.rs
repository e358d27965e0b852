//! A trail, as a person reads it.

use super::record::Event;
use super::report::counted;
use super::step::Step;
use super::{Kind, Report, Trail};
use crate::encoding::Printable;

/// One step in words. Its texts are safe to show in a terminal.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Moment {
    /// The time that its record gives.
    pub time: String,
    /// The kind of its record.
    pub kind: Kind,
    /// What happened. No content is quoted that a secret can have reached.
    pub what: String,
    /// Whether a secret can have reached it.
    pub follows_secret: bool,
}

impl Trail {
    /// The steps that `report` judged, which must be this trail's own.
    pub fn timeline(&self, report: &Report) -> Vec<Moment> {
        let moment = |(step, &follows_secret): (&Step, &bool)| Moment {
            time: Printable::new(&step.time).cut(40).to_string(),
            kind: step.kind,
            what: describe(step, follows_secret),
            follows_secret,
        };
        self.steps.iter().zip(&report.tainted).map(moment).collect()
    }
}

fn describe(step: &Step, follows_secret: bool) -> String {
    let member = |path: &[&str]| {
        let value = path.iter().fold(&step.rest, |value, name| value.get(name));
        Printable::quoted(value.text().unwrap_or_default())
    };
    let content = || match step.text.chars().count() {
        _ if step.is_withheld => "content that is withheld".into(),
        count if follows_secret || super::rules::holds_secret(&step.text) => {
            format!("{}, not shown", counted(count, "character"))
        }
        _ => Printable::quoted(&step.text).to_string(),
    };
    match (step.event, step.kind, &step.call) {
        (Some(Event::Open), ..) => "opened the trail".into(),
        (Some(Event::Resume), ..) => "resumed the trail".into(),
        (Some(Event::Close), ..) => "closed the run".into(),
        (Some(Event::Retrieval), ..) => {
            format!("retrieved {}", counted(step.pins().count(), "pinned chunk"))
        }
        (_, _, Some(call)) if step.is_blocked() => {
            format!("was stopped from calling {call}: {}", member(&["blocked_reason"]))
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
        (_, kind, _) => format!("recorded {kind}"),
    }
}
