//! One JSON-RPC message, as JavaScript writes it.
//!
//! A string there can hold half of a surrogate pair, as when it was cut within an emoji. A Rust string cannot. So
//! each half stands as a private-use character while the gate looks at it, and is put back on the way out.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::value::RawValue;
use serde_json::{Value, json};

pub const INVALID_REQUEST: i32 = -32_600;
pub const METHOD_NOT_FOUND: i32 = -32_601;
pub const INVALID_PARAMS: i32 = -32_602;
pub const INTERNAL_ERROR: i32 = -32_603;
/// The first version of MCP with no handshake, in which each request says who sends it.
pub const STATELESS_VERSION: &str = "2026-07-28";
pub const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
pub const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";
pub const CLIENT_KEY: &str = "io.modelcontextprotocol/clientInfo";

/// Each is a half of a pair, plus `PLANE`.
const HALVES: RangeInclusive<char> = '\u{10d800}'..='\u{10dfff}';
const PLANE: u32 = 0x10_0000;
/// With room for what a record or a pin puts around it.
const MAX_DEPTH: usize = 100;
/// It stands for whatever lies deeper, so that the rest of the message can be read.
const TOO_DEEP: &str = "\u{10d7ff}nested too deeply";

#[allow(clippy::expect_used, reason = "the pattern is a constant, which the tests compile")]
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    let pair_or_half = r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\u([dD][89a-fA-F][0-9a-fA-F]{2})";
    Regex::new(&format!(r"\\\\|{pair_or_half}")).expect("a valid pattern")
});

pub struct Message {
    pub json: Value,
    /// Whether part of it was nested too deeply, and is missing.
    pub is_pruned: bool,
    text: Option<String>,
}

impl From<Value> for Message {
    fn from(json: Value) -> Self {
        Self { json, is_pruned: false, text: None }
    }
}

impl Message {
    pub fn parse(text: String) -> Option<Self> {
        let pruned = prune(&text);
        let readable = pruned.as_deref().unwrap_or(&text);
        let stand_in = |groups: &Captures<'_>| {
            let half = groups.get(1).and_then(|digits| {
                char::from_u32(PLANE + u32::from_str_radix(digits.as_str(), 16).ok()?)
            });
            half.map_or_else(|| groups[0].into(), String::from)
        };
        let json = serde_json::from_str(readable)
            .or_else(|_| serde_json::from_str(&ESCAPE.replace_all(readable, stand_in)));
        Some(Self { json: json.ok()?, is_pruned: pruned.is_some(), text: Some(text) })
    }

    pub fn method(&self) -> Option<&str> {
        self.json["method"].as_str()
    }

    pub fn id(&self) -> Option<&Value> {
        self.json.get("id").filter(|id| id.is_string() || id.is_number())
    }

    /// For a response, `"error"` or `"result"`.
    pub fn outcome(&self) -> &'static str {
        if self.json["error"].is_null() { "result" } else { "error" }
    }

    /// This response with `content` as its outcome. If that is unchanged, it has the server's own bytes.
    pub fn with_outcome(&self, content: Value) -> String {
        let (id, name) = (&self.json["id"], self.outcome());
        let text = self.text.as_deref().filter(|_| self.json[name] == content);
        let raw = text.and_then(|text| {
            serde_json::from_str::<HashMap<String, &RawValue>>(text).ok()?.remove(name)
        });
        // Of two members with one name, only the last has been checked.
        let colons = |text| outside_strings(text).filter(|&(_, byte)| byte == b':').count();
        match raw.filter(|raw| colons(raw.get()) == count_members(&content)) {
            // No string has a line break of its own.
            Some(raw) => format!(
                r#"{{"jsonrpc":"2.0","id":{},"{name}":{}}}"#,
                encode(id),
                raw.get().replace(['\n', '\r'], " ")
            ),
            None => encode(&response(id, name, content)),
        }
    }
}

pub fn encode(message: &Value) -> String {
    let text = message.to_string();
    if !text.contains(|c| HALVES.contains(&c)) {
        return text;
    }
    text.chars()
        .map(|c| {
            if HALVES.contains(&c) { format!(r"\u{:04x}", u32::from(c) - PLANE) } else { c.into() }
        })
        .collect()
}

pub fn is_pruned(value: &Value) -> bool {
    value.to_string().contains(TOO_DEEP)
}

fn count_members(value: &Value) -> usize {
    match value {
        Value::Object(members) => members.values().map(|value| 1 + count_members(value)).sum(),
        Value::Array(items) => items.iter().map(count_members).sum(),
        _ => 0,
    }
}

/// Each such byte of JSON `text`, with its offset.
fn outside_strings(text: &str) -> impl Iterator<Item = (usize, u8)> {
    let (mut is_in_string, mut is_escaped) = (false, false);
    text.bytes().enumerate().filter(move |&(_, byte)| {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'"' => is_in_string = !is_in_string,
            _ if is_in_string => is_escaped = byte == b'\\',
            _ => return true,
        }
        false
    })
}

/// `text` less what is nested too deeply, if anything is.
fn prune(text: &str) -> Option<String> {
    let (mut kept, mut done, mut depth) = (String::new(), 0, 0_usize);
    for (at, byte) in outside_strings(text) {
        match byte {
            b'[' | b'{' => {
                depth += 1;
                if depth == MAX_DEPTH {
                    kept.extend([&text[done..at], "\"", TOO_DEEP, "\""]);
                    done = text.len();
                }
            }
            b']' | b'}' => {
                done = if depth == MAX_DEPTH { at + 1 } else { done };
                depth = depth.saturating_sub(1);
            }
            _ => {}
        }
    }
    (done > 0).then(|| kept + &text[done..])
}

/// Whether a request's parameters are those of [`STATELESS_VERSION`] or later.
pub fn is_stateless(params: &Value) -> bool {
    params["_meta"][VERSION_KEY].is_string()
}

pub fn notification(method: &str, params: Value) -> Value {
    let mut message = json!({"jsonrpc": "2.0", "method": method});
    if !params.is_null() {
        message["params"] = params;
    }
    message
}

pub fn request(id: &Value, method: &str, params: Value) -> Value {
    let mut message = notification(method, params);
    message["id"] = id.clone();
    message
}

pub fn response(id: &Value, outcome: &str, content: Value) -> Value {
    let mut message = json!({"jsonrpc": "2.0", "id": id});
    message[outcome] = content;
    message
}

pub fn error(id: &Value, code: i32, text: impl ToString) -> Value {
    response(id, "error", json!({"code": code, "message": text.to_string()}))
}

pub fn cancellation(id: &Value) -> Value {
    notification("notifications/cancelled", json!({"requestId": id}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_keeps_its_bytes_unless_a_name_comes_twice() {
        for (result, relayed) in [
            (r#"{"a": [{"b": "\":"}], "c": 1.50}"#, r#"{"a": [{"b": "\":"}], "c": 1.50}"#),
            (r#"{"a": [{"b": "unseen", "b": 1}]}"#, r#"{"a":[{"b":1}]}"#),
        ] {
            let line = |result| format!(r#"{{"jsonrpc":"2.0","id":1,"result":{result}}}"#);
            let message = Message::parse(line(result)).unwrap();
            assert_eq!(message.with_outcome(message.json["result"].clone()), line(relayed));
        }
    }
}
