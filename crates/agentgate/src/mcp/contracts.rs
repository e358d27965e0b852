//! Contracts as MCP tools.

use pinproof_gate::Permitted;
use pinproof_gate::contract::Contract;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::message::{self, Message};
use super::upstream::Link;

const VERSIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

pub fn definition(contract: &Contract) -> Value {
    let mut definition = contract.schema();
    // Before 2026, MCP's structured results are objects.
    if definition["outputSchema"]["type"] != "object" {
        definition.as_object_mut().map(|members| members.shift_remove("outputSchema"));
    }
    definition
}

pub async fn run(contract: &Contract, call: Permitted) -> Value {
    let mut envelope = contract.run(call).await;
    match envelope["status"] == "success" {
        true if contract.has_envelope() => json!({"structuredContent": envelope}),
        true => json!({"structuredContent": envelope["results"].take()}),
        false => json!({"structuredContent": envelope, "isError": true}),
    }
}

/// Adds the text that older clients read, from what has been redacted and recorded.
pub fn with_text(mut result: Value) -> Value {
    if let Some(structured) =
        result.as_object_mut().and_then(|members| members.shift_remove("structuredContent"))
    {
        result["content"] = json!([{"type": "text", "text": structured.to_string()}]);
        if result["isError"] != true && structured.is_object() {
            result["structuredContent"] = structured;
        }
    }
    result
}

/// A server with nothing to offer, for a gate that has only contracts.
pub fn empty_server() -> Link {
    let ((outgoing, mut requests), (answers, incoming)) =
        (mpsc::channel::<Value>(1), mpsc::channel(1));
    tokio::spawn(async move {
        while let Some(request) = requests.recv().await {
            if let Some(answer) = answer(&request)
                && answers.send(Message::from(answer)).await.is_err()
            {
                break;
            }
        }
    });
    Link { outgoing, incoming }
}

fn answer(request: &Value) -> Option<Value> {
    let (id, capabilities) = (request.get("id")?, json!({"tools": {}}));
    let mut result = match request["method"].as_str()? {
        "initialize" => {
            let version = VERSIONS
                .into_iter()
                .find(|version| request["params"]["protocolVersion"] == *version);
            json!({"protocolVersion": version.unwrap_or(VERSIONS[0]), "capabilities": capabilities, "serverInfo": super::identity()})
        }
        "server/discover" => {
            json!({"supportedVersions": [message::STATELESS_VERSION], "capabilities": capabilities})
        }
        "tools/list" => json!({"tools": []}),
        "ping" => json!({}),
        _ => return Some(message::error(id, message::METHOD_NOT_FOUND, "there is no such method")),
    };
    if message::is_stateless(&request["params"]) {
        (result["resultType"], result["ttlMs"], result["cacheScope"]) =
            ("complete".into(), 0.into(), "private".into());
    }
    Some(message::response(id, "result", result))
}
