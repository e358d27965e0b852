//! The checkpoints of input and of results: all that goes to the model.

use std::collections::{BTreeMap, HashSet};
use std::time::Instant;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pinproof_core::encoding::Digest;
use pinproof_core::trail::Kind;
use serde_json::{Value, json};

use crate::config::OnHit;
use crate::scan::{self, Redactor};
use crate::{Arguments, Caller, Cause, Enforcement, Gate, MAX_RESULT_BYTES, Refusal};

/// MCP's own wrapping, which would be noise in the trail.
const WRAPPERS: [&str; 5] = ["content", "contents", "messages", "structuredContent", "text"];

/// What the model would get, as text; and what the scan did to it.
pub(crate) struct Screened {
    pub text: String,
    pub annotations: Value,
}

impl Gate {
    pub(crate) fn admit_input(&self, caller: &Caller, text: &str) -> Result<String, Refusal> {
        let spent = self.state().usage.spend(caller.id(), &self.0.config.budgets, Instant::now());
        let screened = spent.and_then(|()| self.screen(&mut text.into(), None));
        let journal = &mut self.state().journal;
        match screened {
            Ok(Screened { text, mut annotations }) => {
                annotations["agent"] = caller.id().into();
                journal
                    .write(Kind::LlmStart, json!({"prompt": text, "gate": annotations}), None)
                    .map(|_| text)
            }
            Err(why) => {
                let (agent, hash) = (caller.id(), Digest::of(text.as_bytes()));
                journal.note(&format!("refused an input of {agent}: {why} ({hash})")).and(Err(why))
            }
        }
    }

    pub(crate) fn admit_result(
        &self,
        start: usize,
        enforcement: Option<Enforcement>,
        mut result: Value,
    ) -> Result<Value, Refusal> {
        let screened = self.screen(&mut result, enforcement);
        let mut state = self.state();
        if !state.end(start) {
            return Err(Cause::Unavailable.because("the gate has closed"));
        }
        let draft = screened.and_then(|Screened { text, annotations }| {
            let draft = state.journal.draft(
                Kind::ToolEnd,
                json!({"tool_output": text, "gate": annotations}),
                Some(start),
            )?;
            draft.check_intent().map(|()| draft)
        });
        match draft.and_then(|draft| state.journal.commit(&draft)) {
            Ok(_) => Ok(result),
            Err(why) => {
                // The reason can quote what the rules refused, so it stays out of the output.
                let hash = Digest::of(result.to_string().as_bytes()).to_string();
                let gate = json!({"decision": "block", "reason": why.to_string(), "result": hash});
                let output = format!("withheld: {}", why.cause().code());
                let recorded = state.journal.write(
                    Kind::ToolEnd,
                    json!({"tool_output": output, "gate": gate}),
                    Some(start),
                );
                let why = recorded.err().unwrap_or(why);
                Err(why.cause().because(format_args!(
                    "the call ran, and its result is withheld: {}",
                    why.reason()
                )))
            }
        }
    }

    /// Redacts `value` in place.
    pub(crate) fn screen(
        &self,
        value: &mut Value,
        enforcement: Option<Enforcement>,
    ) -> Result<Screened, Refusal> {
        let (settings, mut text) = (self.0.config.scan, flatten(value));
        if text.len() > MAX_RESULT_BYTES {
            return Err(
                Cause::TooLarge.because(format_args!("it is over {MAX_RESULT_BYTES} bytes"))
            );
        }
        if self.0.home.is_secret_in(&text) {
            return Err(Cause::Reserved.because("it holds the gate's secret"));
        }
        let mut annotations = json!({"decision": "allow"});
        if let Some(enforcement) = enforcement {
            annotations["server"] = enforcement.to_string().into();
        }
        let on_hit = settings.injection(enforcement.is_some());
        match (on_hit != OnHit::Off).then(|| scan::injection(&text)).flatten() {
            Some(what) if on_hit == OnHit::Block => {
                return Err(Cause::Injection.because(format_args!("it looks like {what}")));
            }
            Some(what) => annotations["suspected"] = what.into(),
            None => {}
        }
        // A secret that the agent is given must be known all the more.
        let mut found = match settings.secrets() {
            true => self.0.secrets.redact(value)?,
            false => self.0.secrets.remember_in(value).map(|()| BTreeMap::new())?,
        };
        if settings.personal_data(enforcement.is_some()) {
            let mut redactor = Redactor::of_personal_data();
            redactor.redact_json(value);
            found.extend(redactor.found());
        }
        if !found.is_empty() {
            (text, annotations["redacted"]) = (flatten(value), json!(found));
        }
        Ok(Screened { text, annotations })
    }
}

/// Every name and value, a line each, so that no escape hides anything from the rules.
pub(crate) fn flatten(value: &Value) -> String {
    fn walk<'a>(value: &'a Value, seen: &mut HashSet<&'a str>, text: &mut String) {
        match value {
            // MCP gives most results twice, as text and as structure.
            Value::String(string) if string.len() > 64 && !seen.insert(string) => {
                text.push_str("(as above)")
            }
            Value::String(string) => text.push_str(string),
            Value::Array(items) => items.iter().for_each(|item| walk(item, seen, text)),
            Value::Object(members) => {
                for (name, member) in members
                    .iter()
                    .filter(|&(name, member)| (&**name, member) != ("type", &json!("text")))
                {
                    if !WRAPPERS.contains(&&**name) {
                        text.extend([name, ": "]);
                    }
                    match binary(name, members) {
                        Some(bytes) => text.push_str(&format!(
                            "{} bytes, {}\n",
                            bytes.len(),
                            Digest::of(&bytes)
                        )),
                        None => walk(member, seen, text),
                    }
                }
            }
            other => text.push_str(&other.to_string()),
        }
        if !value.is_array() && !value.is_object() {
            text.push('\n');
        }
    }
    let mut text = String::new();
    walk(value, &mut HashSet::new(), &mut text);
    text.pop();
    text
}

/// An image or another file that is not text, as MCP gives one. Text in base64 is left for the rules to decode.
fn binary(name: &str, members: &Arguments) -> Option<Vec<u8>> {
    let is_file = match name {
        "data" => members.contains_key("mimeType"),
        "blob" => members.contains_key("uri"),
        _ => false,
    };
    let encoded = members[name].as_str().filter(|text| is_file && text.len() > 256)?;
    let is_mostly_text = |bytes: &[u8]| {
        bytes.iter().filter(|byte| byte.is_ascii_graphic()).count() * 2 > bytes.len()
    };
    STANDARD
        .decode(encoded)
        .ok()
        .filter(|bytes| str::from_utf8(bytes).is_err() && !is_mostly_text(bytes))
}
