//! What the server asks of the client or tells it, and the client's answers.

use pinproof_cli::output::note;
use pinproof_gate::{Cause, Refusal};
use pinproof_io::fs::resolved;
use serde_json::Value;
use url::Url;

use super::{MAX_REQUESTS, Relay};
use crate::mcp::lines::unreadable;
use crate::mcp::message::{self, Message};
use crate::mcp::{REFUSED, denied, locked};

impl Relay {
    pub(super) async fn take_from_server(&self, mut message: Message) {
        let mut params = message.json.get_mut("params").map(Value::take).unwrap_or_default();
        let method = message.method().unwrap_or_default();
        let Some(id) = message.id() else {
            if method == "notifications/cancelled"
                && locked(&self.session)
                    .server_requests
                    .remove(&params["requestId"].to_string())
                    .is_none()
            {
                return;
            }
            // A task's status can hold its result.
            let check = if params.get("result").is_some() {
                pinproof_gate::Gate::admit_message
            } else {
                pinproof_gate::Gate::screen_message
            };
            if method.starts_with("notifications/")
                && !message.is_pruned
                && self
                    .check_input_requests(&params)
                    .and_then(|()| check(&self.gate, method, &mut params))
                    .is_ok()
            {
                self.send(&message::notification(method, params)).await;
            }
            return;
        };
        let checked = match method {
            _ if message.is_pruned => Err(Cause::TooLarge.because(unreadable("the request"))),
            _ if locked(&self.session).server_requests.len() >= MAX_REQUESTS => {
                Err(Cause::Budget.because("too many requests are open"))
            }
            "ping" => self.gate.screen_message(method, &mut params),
            _ => self.gate.admit_message(method, &mut params),
        };
        match checked {
            Ok(()) => {
                locked(&self.session).server_requests.insert(id.to_string(), method.into());
                self.send(&message::request(id, method, params)).await;
            }
            Err(why) => _ = self.upstream.send(message::error(id, REFUSED, denied(&why))).await,
        }
    }

    /// Takes a response of the client's, which is to the gate's own question or to the server's request.
    pub(super) async fn answer_server(&self, id: &Value, mut answer: Message) {
        let outcome = answer.outcome();
        let mut content = answer.json[outcome].take();
        if self.decide(id.as_str().unwrap_or_default(), &content) {
            return;
        }
        let Some(method) = locked(&self.session).server_requests.remove(&id.to_string()) else {
            return;
        };
        self.keep_allowed_roots(&mut content);
        let reply = match self.gate.check_outgoing(&method, &content) {
            Ok(()) if answer.is_pruned => {
                message::error(id, message::INTERNAL_ERROR, unreadable("the answer"))
            }
            Ok(()) => message::response(id, outcome, content),
            Err(why) => message::error(id, REFUSED, denied(&why)),
        };
        self.upstream.send(reply).await;
    }

    /// A stateless server puts its requests in a result.
    pub(super) fn check_input_requests(&self, result: &Value) -> Result<(), Refusal> {
        let mut requests =
            result["inputRequests"].as_object().into_iter().flat_map(|requests| requests.values());
        requests.try_for_each(|request| {
            self.gate.check_method(request["method"].as_str().unwrap_or_default())
        })
    }

    pub(super) fn keep_roots_in_answers(&self, params: &mut Value) {
        let answers = params.get_mut("inputResponses").and_then(Value::as_object_mut);
        answers
            .into_iter()
            .flat_map(|answers| answers.values_mut())
            .for_each(|answer| self.keep_allowed_roots(answer));
    }

    fn keep_allowed_roots(&self, answer: &mut Value) {
        let Some(roots) = answer.get_mut("roots").and_then(Value::as_array_mut) else { return };
        let config = self.gate.config();
        let readable =
            config.server.read_only_paths.iter().map(|path| pinproof_io::paths::expand(path));
        let allowed =
            Vec::from_iter(config.allowed_paths().chain(readable).map(|path| resolved(&path)));
        // With no --allow-path, a server that is not confined can use any path.
        if allowed.is_empty()
            && self.gate.enforcement() == Some(pinproof_gate::Enforcement::Unconfined)
        {
            return;
        }
        roots.retain(|root| {
            let path =
                root["uri"].as_str().and_then(|uri| Url::parse(uri).ok()?.to_file_path().ok());
            let Some(path) = path else { return false };
            let is_allowed = allowed.iter().any(|folder| resolved(&path).starts_with(folder));
            if !is_allowed {
                note(format_args!(
                    "warning: the server is not told of the client's root {path:?}; --allow-path would give it that"
                ));
            }
            is_allowed
        });
    }
}
