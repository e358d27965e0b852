//! Holds a trail to what its agent declared. `spec/intent.md` defines the rules.
//!
//! [`judge`] gives the verdict on a whole trail. A [`Monitor`] applies the same rules to a step that is
//! yet to be taken, which is how the gate uses them. The rules are heuristics: they find paths, hosts and
//! secrets in a call's arguments. Like `pinproof-core`, this crate does no I/O.

#![forbid(unsafe_code)]

pub mod argument_names;
pub mod encodings;
mod enforcement;
mod expected;
mod judge;
mod monitor;
mod report;
mod rules;
pub mod secrets;
mod step;
mod timeline;
mod words;

pub use enforcement::Enforcement;
pub use expected::{Delegation, Expected};
pub use judge::judge;
pub use monitor::{Evaluation, Monitor};
pub use report::{IntentSource, Report, Severity, Verdict, Violation};
pub use timeline::{TimelineEntry, timeline};
pub use words::Words;
