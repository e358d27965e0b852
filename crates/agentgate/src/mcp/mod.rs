//! The gate between an MCP client and a server. No message is relayed: each side speaks only to the gate.

mod catalogue;
mod lines;
mod pipes;
mod proxy;
mod signatures;
mod stdio;
mod upstream;

use serde_json::{Value, json};

pub use self::catalogue::Catalogue;
pub use self::proxy::Proxy;
pub use self::signatures::Signatures;
pub use self::upstream::Upstream;

/// The other methods that can reach a server. Each is allowed, checked and recorded as a tool of that name.
pub const METHODS: [&str; 5] =
    ["resources/list", "resources/templates/list", "resources/read", "prompts/list", "prompts/get"];

/// For a message from either side.
const MAX_MESSAGE_BYTES: usize = 24 << 20;

fn tool_error(text: impl ToString) -> Value {
    json!({"content": [{"type": "text", "text": text.to_string()}], "isError": true})
}
