//! Calls of tools, and the other requests that are checked and recorded as calls.

use std::sync::Arc;
use std::time::Instant;

use pinproof_core::encoding::Digest;
use pinproof_gate::{Acting, Cause, Refusal, Tool};
use serde_json::{Value, json};

use super::{Relay, Request};
use crate::mcp::{contracts, denied, locked, message, tool_error};

/// The methods that the specification says only read. Any other that the gate does not know can write.
const READS: [&str; 10] = [
    "resources/list",
    "resources/templates/list",
    "resources/read",
    "resources/directory/read",
    "resources/subscribe",
    "resources/unsubscribe",
    "prompts/list",
    "prompts/get",
    "skills/list",
    "skills/get",
];
/// The parameters that belong to the protocol, whatever the method.
const PROTOCOL_PARAMS: [&str; 5] = ["_meta", "task", "inputResponses", "requestState", "cursor"];
/// The server must get these back as it gave them, and they can look like a token.
const OPAQUE_MEMBERS: [&str; 3] = ["requestState", "nextCursor", "cursor"];
const MAX_CONTINUATIONS: usize = 4096;

/// Why a call got no result from the server.
pub(super) enum Stop {
    Refused(Refusal),
    /// The client is to ask its user, and call again. This is the result that says so.
    Question(Value),
    Failed(String),
}

impl From<Refusal> for Stop {
    fn from(why: Refusal) -> Self {
        Self::Refused(why)
    }
}

impl Relay {
    pub(super) async fn call(self: &Arc<Self>, mut request: Request) -> String {
        // A client that has asked for a task takes no tool's result in its place.
        let takes_tool_error =
            request.method == "tools/call" && request.params.get("task").is_none();
        match self.run(&mut request).await {
            Ok(line) => line,
            Err(Stop::Question(result)) => request.answer(result),
            Err(Stop::Refused(why)) if takes_tool_error => request.answer(tool_error(denied(&why))),
            Err(Stop::Refused(why)) => request.refusal(&why),
            Err(Stop::Failed(why)) if takes_tool_error => request.answer(tool_error(why)),
            Err(Stop::Failed(why)) => request.error(message::INTERNAL_ERROR, why),
        }
    }

    async fn run(self: &Arc<Self>, request: &mut Request) -> Result<String, Stop> {
        let is_answered = self.take_decision(&mut request.params);
        self.keep_roots_in_answers(&mut request.params);
        let is_tool = request.method == "tools/call";
        let mut own = request.params.clone();
        let mut params = Value::from_iter(take(&mut own, &PROTOCOL_PARAMS));
        let (tool, contract, arguments) = if is_tool {
            let entry = self.catalogue.find(own["name"].as_str().unwrap_or_default()).await;
            (entry.tool, entry.contract, own["arguments"].clone())
        } else {
            (Tool::of_method(&request.method, READS.contains(&&*request.method)), None, own)
        };
        let mut extras = params.clone();
        take(&mut extras, &OPAQUE_MEMBERS);
        self.gate.check_outgoing(&request.method, &extras)?;

        let digest = |state: &Value| {
            Digest::of(
                json!([request.method, tool.name(), arguments, state]).to_string().as_bytes(),
            )
        };
        let mut gating =
            self.gate.observe(self.gate.local_caller()).reason().propose(&tool, arguments.clone());
        let brings_input = params.get("inputResponses").or(params.get("requestState")).is_some();
        if brings_input
            && locked(&self.session).continuations.remove(&digest(&params["requestState"]))
        {
            gating = gating.as_continuation();
        }
        let acting = tokio::select! {
            biased;
            acting = self.check(gating, request, is_answered) => acting?,
            () = self.disconnected() => return Err(Cause::Pending.because("the client has gone").into()),
            // The tool can change while its call waits, with a client that does not ask for the new list.
            never = self.catalogue.watch(true) => match never {},
        };
        if let Some(contract) = contract {
            return Ok(request.answer(contracts::with_text(
                acting.run(|call| contracts::run(&contract, call)).await?,
            )));
        }
        let (call, running) = Acting::split(acting);
        if is_tool {
            params["name"] = call.tool().into();
            if !arguments.is_null() || !call.arguments().is_empty() {
                params["arguments"] = json!(call.arguments());
            }
        } else {
            call.arguments().iter().for_each(|(name, value)| params[name] = value.clone());
        }

        let start = Instant::now();
        let answer = match tokio::time::timeout(
            running.time_limit(),
            self.upstream.exchange(&request.id, &request.method, params),
        )
        .await
        {
            Ok(Ok(answer)) => answer,
            Ok(Err(why)) => {
                return running
                    .finish(tool_error(&why))
                    .map_err(Stop::from)
                    .and(Err(Stop::Failed(why)));
            }
            Err(_) => return Err(running.time_out().into()),
        };
        let mut content = answer.json[answer.outcome()].clone();
        let is_opaque = |name: &&str| match *name {
            "requestState" => content["resultType"] == "input_required",
            "nextCursor" => !is_tool,
            _ => false,
        };
        let opaque = OPAQUE_MEMBERS.into_iter().filter(is_opaque);
        let opaque = Vec::from_iter(opaque.filter(|name| content[name].is_string()));
        let opaque = take(&mut content, &opaque);
        let mut content = running.finish(content)?;
        opaque.into_iter().for_each(|(name, value)| content[name] = value);
        self.check_input_requests(&content)?;
        if content["resultType"] == "input_required" {
            let continuations = &mut locked(&self.session).continuations;
            continuations.extend(
                (continuations.len() < MAX_CONTINUATIONS).then(|| digest(&content["requestState"])),
            );
        }
        self.add_hint(&mut content, start, &arguments);
        Ok(answer.with_outcome(content))
    }

    /// `content` is a result or an error.
    fn add_hint(&self, content: &mut Value, start: Instant, arguments: &Value) {
        let explain = |message: &str| self.hints.explain(&self.gate, start, arguments, message);
        if content["isError"] == true
            && let Some(parts) = content["content"].as_array_mut()
        {
            let message =
                Vec::from_iter(parts.iter().filter_map(|part| part["text"].as_str())).join("\n");
            parts.extend(explain(&message).map(|hint| json!({"type": "text", "text": hint})));
        } else if content["code"].is_number()
            && let Some(Value::String(message)) = content.get_mut("message")
            && let Some(hint) = explain(message)
        {
            *message = format!("{message}\n{hint}");
        }
    }
}

/// Takes these members out of an object.
fn take(object: &mut Value, names: &[&'static str]) -> Vec<(&'static str, Value)> {
    let Some(members) = object.as_object_mut() else { return Vec::new() };
    names.iter().filter_map(|&name| Some((name, members.shift_remove(name)?))).collect()
}
