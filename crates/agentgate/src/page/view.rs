//! A request as a person sees it, in a terminal or on the page.

use pinproof_gate::approvals::{Request, Subject};
use pinproof_gate::scan::reveal;
use serde::Serialize;

/// Nothing is cut, and nothing in it is invisible.
#[derive(Serialize)]
pub struct RequestView {
    pub id: String,
    pub title: String,
    pub facts: Vec<(String, String)>,
    pub details: Vec<(String, String)>,
}

impl From<&Request> for RequestView {
    fn from(request: &Request) -> Self {
        let (title, folder) = match &request.subject {
            Subject::Call { agent, folder, .. } => {
                (format!("{agent} calls {}", request.tool), Some(("folder", folder)))
            }
            _ => (format!("the definition of {}", request.tool), None),
        };
        let facts = [
            ("why", &request.reason),
            ("server", &request.server),
            ("until", &request.expires().to_string()),
        ];
        Self {
            id: request.id.clone(),
            title: reveal(&title),
            facts: facts
                .into_iter()
                .chain(folder)
                .map(|(label, value)| (label.into(), reveal(value)))
                .collect(),
            details: request
                .details()
                .iter()
                .map(|(label, value)| (reveal(label), reveal(value)))
                .collect(),
        }
    }
}
