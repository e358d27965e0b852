//! A signed trail of what an agent did, in Project AIR's records. `spec/trail.md` defines it.
//!
//! A [`Writer`] makes lines, and [`Trail::read`] checks their chain. The crate `pinproof-intent` then
//! holds the steps to what the agent declared, and gives the verdict.

mod chain;
mod checkpoint;
mod intent;
mod read;
mod record;
mod shapes;
mod step;
mod withheld;
mod writer;

pub use chain::{Damage, Fault};
pub use checkpoint::Checkpoint;
pub use intent::Intent;
pub use read::Trail;
pub use record::{Event, Kind};
pub use step::Step;
pub use withheld::{Field, Openings};
pub use writer::{Chunk, Entry, Stamp, WriteError, Writer, Written};

/// The audience of a credential in a trail. No service has this name, so the credential opens none.
pub const AUDIENCE: &str = crate::agent::TRAIL_AUDIENCE;
