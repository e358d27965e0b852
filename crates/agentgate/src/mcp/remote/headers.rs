//! The headers that repeat a stateless request, so that a load balancer need not read its body.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

use crate::mcp::message::VERSION_KEY;

pub const VERSION: &str = "mcp-protocol-version";

/// `schema` is the `inputSchema` of the tool that the message names.
pub fn of_message(message: &Value, schema: Option<&Value>) -> HeaderMap {
    let (mut headers, params) = (HeaderMap::new(), &message["params"]);
    let Some((version, method)) = params["_meta"].get(VERSION_KEY).zip(message["method"].as_str())
    else {
        return headers;
    };
    let name = match method {
        "tools/call" | "prompts/get" => &params["name"],
        _ if method.starts_with("tasks/") => &params["taskId"],
        _ => &params["uri"],
    };
    for (header, value) in
        [(VERSION, version), ("mcp-method", &message["method"]), ("mcp-name", name)]
    {
        insert(&mut headers, header, value);
    }
    if let Some(schema) = schema.filter(|_| method == "tools/call") {
        insert_arguments(&mut headers, schema, &params["arguments"]);
    }
    headers
}

fn insert_arguments(headers: &mut HeaderMap, schema: &Value, arguments: &Value) {
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        match property["x-mcp-header"].as_str() {
            Some(header) => insert(headers, &format!("mcp-param-{header}"), &arguments[name]),
            None => insert_arguments(headers, property, &arguments[name]),
        }
    }
}

fn insert(headers: &mut HeaderMap, name: &str, value: &Value) {
    let is_plain = |text: &str| {
        text.trim() == text
            && text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
            && !(text.starts_with("=?base64?") && text.ends_with("?="))
    };
    let text = match value {
        Value::String(text) if is_plain(text) => text.clone(),
        Value::String(text) => format!("=?base64?{}?=", STANDARD.encode(text)),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        _ => return,
    };
    headers.extend(HeaderName::try_from(name).ok().zip(HeaderValue::try_from(text).ok()));
}
