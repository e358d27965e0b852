//! Asks a person for an approval in the client's own window, through MCP's elicitation.
//!
//! The question never passes the server, and its id is random, so a server cannot answer it or pass for it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use pinproof_cli::output::note;
use pinproof_gate::approvals::{Approvals, Request as ApprovalRequest};
use pinproof_gate::{Acting, Cause, Gating};
use serde_json::{Value, json};

use super::calls::Stop;
use super::{Relay, Request};
use crate::mcp::message::{self, CAPABILITIES_KEY};
use crate::mcp::{fresh_id, locked};
use crate::page::RequestView;

/// Recorded as the approver, since a client does not say who uses it.
const APPROVER: &str = "the MCP client";
/// A longer call would be cut short by the client's dialog, so it is left to the page.
const MAX_QUESTION_BYTES: usize = 8 << 10;
const POLL: Duration = Duration::from_millis(250);

/// The id of the approval request that each open question is about, by the question's own id.
pub(super) type Questions = HashMap<String, String>;

impl Relay {
    /// The checkpoint of a call. `is_answered` says that the client has just been asked about it.
    pub(super) async fn check(
        self: &Arc<Self>,
        gating: Gating,
        request: &Request,
        is_answered: bool,
    ) -> Result<Acting, Stop> {
        let is_stateless = message::is_stateless(&request.params);
        // Only these may be answered with a request for input.
        let can_ask = !is_stateless
            || ["tools/call", "prompts/get", "resources/read"].contains(&&*request.method);
        let can_ask = can_ask && !is_answered && self.has_dialogs(request);
        let (mut waiting, mut question) = (None, None);
        let outcome = gating.check_asking(|approval| {
            waiting = Some(approval.id.clone());
            match can_ask.then(|| self.open_question(approval, is_stateless)).flatten() {
                Some((id, params)) if is_stateless => {
                    let input = json!({"method": "elicitation/create", "params": params});
                    question = Some(json!({"resultType": "input_required", "inputRequests": {&id: input}, "requestState": id}));
                    return Duration::ZERO;
                }
                Some((id, params)) => _ = tokio::spawn(self.clone().ask(id, params, approval.clone())),
                None => {}
            }
            if is_answered { Duration::ZERO } else { self.gate.config().pending_time() }
        });
        match (outcome.await, waiting) {
            (Err(why), Some(id)) if why.cause() == Cause::Pending => {
                let home = self
                    .gate
                    .config()
                    .home
                    .as_ref()
                    .map(|_| format!(" --home {:?}", self.gate.home().path()))
                    .unwrap_or_default();
                let advice = format!(
                    "{}. Ask the user to run `agentgate approvals{home}` in a terminal, and then `agentgate approvals approve {id}{home}`. Once they have, make the same call again",
                    why.reason()
                );
                Err(question.map_or(Cause::Pending.because(advice).into(), Stop::Question))
            }
            (outcome, _) => Ok(outcome?),
        }
    }

    fn has_dialogs(&self, request: &Request) -> bool {
        let given = request.params["_meta"]
            .get(CAPABILITIES_KEY)
            .cloned()
            .or_else(|| locked(&self.session).capabilities.clone());
        let modes = given.as_ref().and_then(|capabilities| capabilities["elicitation"].as_object());
        self.gate.config().ask_in_client != Some(false)
            && modes.is_some_and(|modes| modes.contains_key("form") || !modes.contains_key("url"))
    }

    /// The id and the parameters of a new question. `None` if its dialog is still open, or would not hold the call.
    fn open_question(
        &self,
        approval: &ApprovalRequest,
        is_stateless: bool,
    ) -> Option<(String, Value)> {
        let view = RequestView::from(approval);
        let text =
            format!("agentgate: {}\n\n{}", view.title, Vec::from_iter(view.lines()).join("\n"));
        let (id, questions) = (fresh_id().ok()?, &mut locked(&self.session).questions);
        if text.len() > MAX_QUESTION_BYTES
            || (!is_stateless && questions.values().any(|open| *open == approval.id))
        {
            return None;
        }
        questions.retain(|_, open| *open != approval.id);
        questions.insert(id.clone(), approval.id.clone());
        let choices = if approval.allows_always {
            &["once", "always", "deny"][..]
        } else {
            &["once", "deny"]
        };
        // It has no default, so a client that accepts every form with its defaults approves nothing.
        let decision = json!({"type": "string", "title": "Allow this call?", "description": "With always, this tool no longer asks", "enum": choices});
        let schema = json!({"type": "object", "properties": {"decision": decision}, "required": ["decision"]});
        Some((id, json!({"message": text, "requestedSchema": schema})))
    }

    /// The dialog stays open after the call has answered that it is pending, until somebody decides.
    async fn ask(self: Arc<Self>, id: String, params: Value, approval: ApprovalRequest) {
        self.send(&message::request(&id.clone().into(), "elicitation/create", params)).await;
        let approvals = Approvals::of(self.gate.home());
        while approvals.is_open(&approval).unwrap_or(false)
            && locked(&self.session).questions.contains_key(&id)
        {
            tokio::time::sleep(POLL).await;
        }
        let is_unanswered = locked(&self.session).questions.remove(&id).is_some();
        if is_unanswered {
            self.send(&message::cancellation(&id.into())).await;
        }
    }

    /// Applies the answer that a stateless client has put in its second call, and takes it out.
    pub(super) fn take_decision(&self, params: &mut Value) -> bool {
        let id = params["requestState"].as_str().unwrap_or_default();
        let is_ours = self.decide(id, &params["inputResponses"][id]);
        if let Some(members) = params.as_object_mut().filter(|_| is_ours) {
            members.retain(|name, _| name != "requestState" && name != "inputResponses");
        }
        is_ours
    }

    /// Whether `id` is that of a question of the gate's. A dialog that is only closed decides nothing.
    pub(super) fn decide(&self, id: &str, answer: &Value) -> bool {
        let Some(approval) = locked(&self.session).questions.remove(id) else { return false };
        let decide = match (answer["action"].as_str(), answer["content"]["decision"].as_str()) {
            (Some("accept"), Some("once")) => Approvals::approve,
            (Some("accept"), Some("always")) => Approvals::approve_always,
            (Some("accept"), Some("deny")) | (Some("decline"), _) => Approvals::deny,
            _ => return true,
        };
        if let Err(why) = decide(&Approvals::of(self.gate.home()), &approval, APPROVER) {
            note(format_args!("warning: {why}"));
        }
        true
    }
}
