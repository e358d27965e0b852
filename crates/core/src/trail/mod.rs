//! A signed trail of what an agent did, in Project AIR's records, and its check against what the
//! agent declared. `spec/trail.md` and `spec/intent.md` define both.
//!
//! A [`Writer`] makes lines, [`Trail::read`] checks their chain, and [`Trail::judge`] gives the verdict.
//! A [`Monitor`] applies the same rules to a step that is yet to be taken.

mod chain;
mod checkpoint;
mod expected;
mod intent;
mod judge;
mod monitor;
mod read;
mod record;
mod report;
mod rules;
mod shapes;
mod step;
mod timeline;
mod withheld;
mod writer;

pub use chain::{Damage, Fault};
pub use checkpoint::Checkpoint;
pub use expected::{Delegation, Expected};
pub use intent::Intent;
pub use monitor::{Considered, Monitor};
pub use read::Trail;
pub use record::Kind;
pub use report::{IntentSource, Report, Severity, Verdict, Violation};
#[doc(hidden)]
pub use rules::{decodings, is_secret_file};
pub use timeline::Moment;
pub use withheld::{Field, Openings};
pub use writer::{Chunk, Entry, Stamp, WriteError, Writer, Written};

/// The audience of a credential in a trail. No service has this name, so the credential opens none.
pub const AUDIENCE: &str = crate::agent::TRAIL_AUDIENCE;
