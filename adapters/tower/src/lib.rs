//! Lets agents into a service, and presents an agent's credential to one.
//!
//! An [`AgentGuard`] decides, whatever the transport. It is a tower layer for axum and tonic, and the Python and
//! Node.js middleware and `agentpin-server --forward-auth` call the same one. A [`Presenter`] is the client's side.

mod address;
mod agent;
mod body;
mod client;
mod guard;
mod layer;
pub mod mcp;
mod refusal;
mod route;
mod rules;
mod tracker;
pub mod websocket;

pub use agent::Agent;
pub use body::BufferedBody;
pub use client::{PresentError, Presenter, Presenting};
pub use guard::AgentGuard;
pub use layer::Guarded;
pub use pinproof_io::now;
pub use refusal::Refusal;
pub use rules::{Rules, SetupError};

/// Any error.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The header that holds the credential in gRPC.
const GRPC_HEADER: &str = "agentpin-credential";
