//! The gate between an MCP client and a server.
//!
//! The server is a [`process`] or is [`remote`], and [`Upstream`] speaks JSON-RPC to either. One client on standard
//! input gets a [`relay`], which keeps the client's own session with the server. Many callers over HTTP get a
//! [`Proxy`].

mod catalogue;
pub mod contracts;
mod hints;
mod lines;
mod message;
pub mod process;
mod proxy;
pub mod relay;
pub mod remote;
mod shared_session;
mod upstream;

use std::sync::{Mutex, MutexGuard, PoisonError};

use pinproof_gate::Refusal;
use serde_json::{Value, json};

pub use self::catalogue::{Catalogue, KnownBy};
pub use self::hints::Hints;
pub use self::proxy::Proxy;
pub use self::shared_session::SharedSession;
pub use self::upstream::{Link, Upstream};

/// For a message from either side.
const MAX_MESSAGE_BYTES: usize = 24 << 20;
/// The JSON-RPC code of a refusal, which is also the middleware's.
const REFUSED: i32 = -32_001;

fn tool_error(text: impl ToString) -> Value {
    json!({"content": [{"type": "text", "text": text.to_string()}], "isError": true})
}

fn denied(why: &Refusal) -> String {
    format!("[Policy denied] {why}")
}

fn identity() -> Value {
    json!({"name": "agentgate", "version": env!("CARGO_PKG_VERSION")})
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An id that neither side can have chosen, or can guess.
fn fresh_id() -> std::io::Result<String> {
    Ok(format!("agentgate-{}", hex::encode(*pinproof_io::random::<12>()?)))
}
