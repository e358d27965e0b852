//! Lets agents into a service, and presents an agent's credential to one.
//!
//! An [`AgentGuard`] decides, whatever the transport. It is a tower layer for axum and tonic, and the Python and
//! Node.js middleware and `agentpin-server --forward-auth` call the same one. A [`Presenter`] is the client's side.

mod address;
mod agent;
mod client;
mod guard;
mod layer;
pub mod mcp;
mod refusal;
mod route;
mod rules;
mod tracker;
pub mod websocket;

use std::time::{SystemTime, UNIX_EPOCH};

pub use agent::Agent;
pub use client::{PresentError, Presenter, Presenting};
pub use guard::AgentGuard;
pub use layer::Guarded;
use pinproof_core::UnixTime;
pub use refusal::Refusal;
pub use rules::{Rules, SetupError};

/// Any error.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The header that holds the credential in gRPC.
const GRPC_HEADER: &str = "agentpin-credential";

/// The system's clock. One that is before 1970 reads as 1970, at which nothing is valid.
pub fn now() -> UnixTime {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    UnixTime::from_seconds(elapsed.as_secs().try_into().unwrap_or(i64::MAX))
}

#[cfg(all(doctest, feature = "axum"))]
#[doc = include_str!("../../../docs/middleware.md")]
struct Guide;
