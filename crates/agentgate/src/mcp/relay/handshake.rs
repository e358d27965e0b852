//! What the two sides say of themselves.

use pinproof_cli::output::note;
use serde_json::Value;

use super::{Relay, Request};
use crate::mcp::{locked, message};

/// The capabilities that a policy can take away, each with a method that stands for it.
const OF_CLIENT: [(&str, &str); 3] = [
    ("sampling", "sampling/createMessage"),
    ("elicitation", "elicitation/create"),
    ("roots", "roots/list"),
];
const OF_SERVER: [(&str, [&str; 2]); 2] = [
    ("resources", ["resources/list", "resources/read"]),
    ("prompts", ["prompts/list", "prompts/get"]),
];

impl Relay {
    pub(super) async fn handshake(&self, mut request: Request) -> String {
        let is_session = request.method == "initialize";
        if let Some(offered) = request
            .params
            .get_mut("capabilities")
            .and_then(Value::as_object_mut)
            .filter(|_| is_session)
        {
            locked(&self.session).capabilities = Some(offered.clone().into());
            offered.retain(|name, _| {
                !OF_CLIENT
                    .iter()
                    .any(|(known, method)| name == known && self.gate.check_method(method).is_err())
            });
        }
        let answer = match self
            .upstream
            .exchange(&request.id, &request.method, request.params.clone())
            .await
        {
            Ok(answer) => answer,
            Err(why) => return request.error(message::INTERNAL_ERROR, why),
        };
        let mut content = answer.json[answer.outcome()].clone();
        if answer.outcome() == "result" && content["capabilities"].is_object() {
            self.catalogue.note_handshake(&content);
            self.adjust_capabilities(&mut content["capabilities"], is_session);
        }
        self.pin_instructions(&mut content);
        let screened = self.gate.screen_message(&request.method, &mut content);
        screened.map_or_else(|why| request.refusal(&why), |()| answer.with_outcome(content))
    }

    fn adjust_capabilities(&self, capabilities: &mut Value, is_session: bool) {
        let is_closed = |name: &String| {
            OF_SERVER.iter().any(|(known, methods)| {
                name == known && !methods.iter().any(|method| self.gate.allows(method))
            })
        };
        capabilities
            .as_object_mut()
            .into_iter()
            .for_each(|offered| offered.retain(|name, _| !is_closed(name)));
        if self.catalogue.has_contracts() && !capabilities["tools"].is_object() {
            capabilities["tools"] = serde_json::json!({});
        }
        // The gate's own list changes when a person accepts a tool.
        if is_session && capabilities["tools"].is_object() {
            capabilities["tools"]["listChanged"] = true.into();
        }
    }

    fn pin_instructions(&self, result: &mut Value) {
        let Some(instructions) = result.get("instructions").filter(|text| !text.is_null()) else {
            return;
        };
        let text = instructions.as_str().map_or_else(|| instructions.to_string(), String::from);
        if let Err(why) = self.gate.admit_instructions(&self.catalogue.alias(), &text) {
            note(format_args!("warning: {}", why.reason()));
            let _ = self.gate.note(why.reason());
            result.as_object_mut().map(|members| members.shift_remove("instructions"));
        }
    }
}
