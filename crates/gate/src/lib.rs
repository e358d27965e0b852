//! Checkpoints, contracts and policy in front of an agent's tools. `docs/gate-reference.md` gives the rules.
//!
//! A turn goes through four types, each of which consumes the one before: [`Observing`],
//! [`Reasoning`], [`Gating`] and [`Acting`]. Only the last can run a call, and only the gate makes one.
//!
//! ```
//! use pinproof_gate::{Caller, Config, Gate, Tool};
//! use serde_json::json;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let config = Config::parse("home = 'state'\nallow = ['add']", folder.path())?;
//! let gate = Gate::builder(config).open()?;
//! let add = Tool::new("add", &json!({"properties": {"a": {"type": "integer"}}}))?;
//!
//! let (reasoning, _prompt) = gate.observe(Caller::local("me")).input("What is 2 + 1?")?;
//! let gating = reasoning.propose(&add, json!({"a": 2})); // As the model asked.
//! let acting = gating.check().await?;
//! let sum = acting.run(async |call| json!(call.arguments()["a"].as_i64().map(|a| a + 1))).await?;
//! assert_eq!(sum, 3);
//! gate.close()?;
//! # Ok(())
//! # }
//! ```
//!
//! A call that has not been checked cannot be run:
//!
//! ```compile_fail,E0599
//! # use pinproof_gate::{Reasoning, Tool};
//! # use serde_json::json;
//! async fn turn(reasoning: Reasoning, add: &Tool) {
//!     let gating = reasoning.propose(add, json!({"a": 2}));
//!     let _ = gating.run(async |_| json!(3)).await;
//! }
//! ```
//!
//! Nor can the proof that a [contract](contract::Contract::run) asks for be made by hand:
//!
//! ```compile_fail,E0451
//! fn forge(gate: pinproof_gate::Gate, tool: pinproof_gate::Tool) {
//!     let _ = pinproof_gate::Permitted { gate, tool, arguments: Default::default() };
//! }
//! ```
//!
//! And one check pays for one run:
//!
//! ```compile_fail,E0382
//! # use serde_json::json;
//! async fn twice(acting: pinproof_gate::Acting) {
//!     let _ = acting.run(async |_| json!(3)).await;
//!     let _ = acting.run(async |_| json!(3)).await;
//! }
//! ```

#![forbid(unsafe_code)]

pub mod approvals;
mod builder;
mod caller;
mod checks;
#[doc(hidden)]
pub mod child;
mod config;
pub mod contract;
mod decide;
mod definitions;
mod error;
mod files;
mod gate;
mod home;
mod journal;
mod messages;
mod names;
mod phases;
mod results;
pub mod scan;
mod schemas;
mod secrets;
mod signatures;
mod tool;
mod trails;

pub use pinproof_intent::Enforcement;

pub use crate::builder::Builder;
pub use crate::caller::Caller;
pub use crate::config::{Config, Server};
pub use crate::error::{Cause, Error, Refusal};
pub use crate::gate::Gate;
pub use crate::home::Home;
pub use crate::phases::{Acting, Gating, Observing, Permitted, Reasoning, Running};
pub use crate::tool::Tool;
pub use crate::trails::TrailFile;

/// The most that a call's arguments can take, as JSON.
pub const MAX_ARGUMENT_BYTES: usize = 1 << 20;
/// The most that an input or a result can take.
pub const MAX_RESULT_BYTES: usize = 8 << 20;

/// The names of a JSON object, and their values.
pub type Arguments = serde_json::Map<String, serde_json::Value>;
