//! What the Python and Node.js packages share, so that each has only to convert its own values.
//!
//! Options arrive as JSON. Only the guard keeps threads between calls, and a process may fork.

#[cfg(feature = "native")]
pub mod agent;
#[cfg(feature = "native")]
mod cells;
#[cfg(feature = "native")]
mod cores;
mod failure;
#[cfg(feature = "native")]
pub mod keys;
#[cfg(feature = "native")]
pub mod middleware;
#[cfg(feature = "native")]
pub mod pins;
pub mod portable;
#[cfg(feature = "native")]
pub mod rows;
#[cfg(feature = "native")]
pub mod schemas;
#[cfg(feature = "native")]
pub mod seal_writer;
#[cfg(feature = "native")]
pub mod seals;
#[cfg(feature = "native")]
pub mod signer;
#[cfg(feature = "native")]
mod system;
#[cfg(feature = "native")]
pub mod trail;

pub use failure::{Failure, Outcome, options, parse};
#[cfg(feature = "native")]
use system::{random, time};
