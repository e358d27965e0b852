//! Refusals, and the reading of arguments.

use std::fmt::Display;
use std::str::FromStr;

use serde::Serialize;
use serde::de::DeserializeOwned;

const INVALID_ARGUMENT: &str = "INVALID_ARGUMENT";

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

    /// Whether it says that the thing is wrong, and not that the caller or the machine is.
    pub fn is_verdict(&self) -> bool {
        !self.unavailable && self.code != INVALID_ARGUMENT
    }

    /// A mistake of the caller's.
    pub fn argument(message: impl Display) -> Self {
        Self::new(INVALID_ARGUMENT, message)
    }

    /// A fault of the machine's, such as a file that cannot be written.
    pub fn system(message: impl Display) -> Self {
        Self { unavailable: true, ..Self::new("SYSTEM_ERROR", message) }
    }
}

/// Options, from their JSON.
pub fn options<T: DeserializeOwned>(json: &str) -> Outcome<T> {
    serde_json::from_str(json).map_err(|error| {
        let message = error.to_string();
        Failure::argument(message.split(" at line ").next().unwrap_or_default())
    })
}

/// An argument, from its text.
pub fn parse<T: FromStr<Err: Display>>(text: &str) -> Outcome<T> {
    text.parse().map_err(Failure::argument)
}

pub(crate) fn parse_all<T: FromStr<Err: Display>>(texts: &[String]) -> Outcome<Vec<T>> {
    texts.iter().map(|text| parse(text)).collect()
}
