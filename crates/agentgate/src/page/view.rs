//! A request as a person sees it: in a terminal, on the page, or in a client's dialog.

use pinproof_gate::approvals::{Request, StandingApproval, Subject};
use pinproof_gate::scan::reveal;
use serde::Serialize;
use serde_json::Value;
use similar::{Algorithm, ChangeTag, capture_diff_slices, group_diff_ops};

/// The lines of a definition that are shown around a change.
const CONTEXT_LINES: usize = 2;

/// Nothing is cut, and nothing in it is invisible.
#[derive(Serialize)]
pub struct RequestView {
    pub id: String,
    pub title: String,
    allows_always: bool,
    facts: Vec<(String, String)>,
    /// Each value of a call, by its name, in lines.
    arguments: Vec<(String, Vec<String>)>,
    /// The lines of a definition, each after `+`, `-` or a space.
    diff: Vec<String>,
}

impl From<&Request> for RequestView {
    fn from(request: &Request) -> Self {
        let (mut arguments, mut diff) = (Vec::new(), Vec::new());
        let mut facts = vec![
            ("why", request.reason.clone()),
            ("server", request.server.clone()),
            ("until", request.expires().to_string()),
        ];
        let title = match &request.subject {
            Subject::Call { agent, folder, arguments: given, .. } => {
                facts.push(("folder", folder.clone()));
                given.iter().for_each(|(name, value)| flatten(label(name), value, &mut arguments));
                format!("{agent} calls {}", request.tool)
            }
            Subject::Definition { was, now, .. } => {
                diff = compare(was.as_ref().unwrap_or(&Value::Null), now);
                format!("the definition of {}", request.tool)
            }
            _ => request.tool.clone(),
        };
        let facts =
            facts.into_iter().map(|(label, value)| (label.into(), reveal(&value))).collect();
        Self {
            id: request.id.clone(),
            title: reveal(&title),
            allows_always: request.allows_always,
            facts,
            arguments,
            diff,
        }
    }
}

impl RequestView {
    /// As plain text. A bar stands before all that the agent wrote, so that it cannot pass for a fact.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        let facts = self.facts.iter().map(|(label, value)| format!("{label}: {value}"));
        facts
            .chain(value_lines(&self.arguments).map(|line| format!("| {line}")))
            .chain(self.diff.clone())
    }
}

pub fn describe(standing: &StandingApproval) -> String {
    reveal(&format!(
        "{} calls {} of {}, approved by {}",
        standing.agent, standing.tool, standing.server, standing.by
    ))
}

fn label(name: &str) -> String {
    let is_plain =
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-$".contains(c));
    if is_plain { name.into() } else { reveal(&Value::from(name).to_string()) }
}

fn flatten(path: String, value: &Value, all: &mut Vec<(String, Vec<String>)>) {
    // A text that could be taken for another kind of value, or whose ends would not show, keeps its quotes.
    let is_plain = |text: &str| {
        !text.is_empty()
            && text.trim_matches(' ') == text
            && serde_json::from_str::<Value>(text).is_err()
    };
    match value {
        Value::Array(items) if !items.is_empty() => items
            .iter()
            .enumerate()
            .for_each(|(index, item)| flatten(format!("{path}[{index}]"), item, all)),
        Value::Object(members) if !members.is_empty() => members
            .iter()
            .for_each(|(name, member)| flatten(format!("{path}.{}", label(name)), member, all)),
        Value::String(text) if text.contains('\n') || is_plain(text) => {
            all.push((path, text.split('\n').map(reveal).collect()))
        }
        other => all.push((path, vec![reveal(&other.to_string())])),
    }
}

fn value_lines(values: &[(String, Vec<String>)]) -> impl Iterator<Item = String> {
    values.iter().flat_map(|(name, lines)| match &lines[..] {
        [only] => vec![format!("{name}: {only}")],
        lines => [format!("{name}:")]
            .into_iter()
            .chain(lines.iter().map(|line| format!("    {line}")))
            .collect(),
    })
}

fn compare(was: &Value, now: &Value) -> Vec<String> {
    let [was, now] = [was, now].map(|definition| {
        let mut values = Vec::new();
        definition
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(name, value)| flatten(label(name), value, &mut values));
        Vec::from_iter(value_lines(&values))
    });
    let hunks = group_diff_ops(capture_diff_slices(Algorithm::Myers, &was, &now), CONTEXT_LINES);
    let changes = hunks.iter().flatten().flat_map(|operation| operation.iter_changes(&was, &now));
    let sign = |tag| match tag {
        ChangeTag::Equal => ' ',
        ChangeTag::Delete => '-',
        ChangeTag::Insert => '+',
    };
    changes.map(|change| format!("{} {}", sign(change.tag()), change.value())).collect()
}
