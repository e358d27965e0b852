//! What the Python and Node.js packages share, so that each has only to convert its own values.
//!
//! Options arrive as JSON. Only the guard keeps threads between calls, and a process may fork.

pub mod agent;
mod cells;
mod cores;
pub mod keys;
pub mod middleware;
pub mod pins;
pub mod rows;
pub mod schemas;
pub mod seal_writer;
pub mod seals;
pub mod signer;
pub mod trail;

use std::fmt::Display;

use pinproof_core::UnixTime;
use serde::Serialize;
use serde::de::DeserializeOwned;
use zeroize::Zeroizing;

/// Why something was refused. Each language throws it as its own error.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Failure {
    /// One of the codes of `spec/codes.md`.
    pub code: &'static str,
    /// The cause, safe to show in a terminal.
    pub message: String,
    /// Whether the thing could not be checked, as opposed to being wrong.
    pub unavailable: bool,
}

/// What a call comes to.
pub type Outcome<T> = Result<T, Failure>;

impl Failure {
    /// A verdict.
    pub fn new(code: &'static str, message: impl Display) -> Self {
        Self { code, message: message.to_string(), unavailable: false }
    }

    /// A mistake of the caller's.
    pub fn argument(message: impl Display) -> Self {
        Self::new("INVALID_ARGUMENT", message)
    }

    /// A fault of the machine's, such as a file that cannot be written.
    pub fn system(message: impl Display) -> Self {
        Self { unavailable: true, ..Self::new("SYSTEM_ERROR", message) }
    }
}

fn options<T: DeserializeOwned>(json: &str) -> Outcome<T> {
    serde_json::from_str(json).map_err(|error| {
        let message = error.to_string();
        Failure::argument(message.split(" at line ").next().unwrap_or_default())
    })
}

/// `given`, in seconds since 1970, or else the system's clock.
fn time(given: Option<i64>) -> UnixTime {
    given.map_or_else(pinproof_io::now, UnixTime::from_seconds)
}

fn random<const N: usize>() -> Outcome<Zeroizing<[u8; N]>> {
    pinproof_io::random().map_err(Failure::system)
}
