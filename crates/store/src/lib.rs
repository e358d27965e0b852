//! Signed embeddings in any vector store.
//!
//! A [`Store`] only moves Arrow batches. Everything that decides is here, once for all stores:
//!
//! | function | does |
//! |---|---|
//! | [`ingest`] | signs rows and writes them |
//! | [`sign`] | pins the rows that a table already holds, or moves them to a new key |
//! | [`audit`] | gives every row a verdict |
//! | [`export`] | does so too, and hands on the rows for another store |
//! | [`seal`] | signs one commitment to all rows, which audits and reads can then be held to |
//! | [`Advancing`], [`delete`] | move that seal with each write |
//! | [`quarantine`], [`restore`] | take failing rows out, and put good copies back |
//! | [`search`], [`verify_query`] | give every hit of a query a verdict |
//! | [`sign_rows`], [`verify_rows`] | do so for rows that you move with a client of your own |
//! | [`Split`] | audits or seals a table in parts, on any number of machines |
//!
//! A [`Registry`] opens a store by its [`Location`], and [`MemoryStore`] needs no server or file.
//!
//! Rows are streamed, and signed or verified on rayon's pool, so the caller's async runtime stays
//! free. No particular runtime is needed.

mod access;
pub mod adapter;
mod advancing;
mod audit;
mod backfill;
mod cells;
mod columns;
#[cfg(feature = "conformance")]
pub mod conformance;
mod delete;
mod error;
mod export;
mod finding;
mod framework;
mod ingest;
mod judge;
mod location;
mod lookup;
mod memory;
mod nearest;
#[cfg(feature = "net")]
pub mod net;
mod observer;
mod parallel;
mod parts;
mod policy;
mod read;
mod registry;
mod repair;
mod rows;
mod sealed;
mod sealing;
mod settings;
mod signing;
mod spill;
mod store;
mod unchecked;
mod walk;

pub use access::Access;
pub use advancing::{Advancing, SealWriter};
pub use audit::{AuditReport, audit};
pub use backfill::{Backfill, SignReport, has_pins, sign};
pub use columns::{Columns, Role};
pub use delete::{DeleteReport, delete};
pub use error::{BoxError, Error, RecordProblem};
pub use export::{Exported, ExportedRows, export};
pub use finding::{Fault, Finding, Findings};
pub use framework::Framework;
pub use ingest::{IngestReport, Precision, Rows, Source, ingest};
pub use location::Location;
pub use memory::MemoryStore;
pub use nearest::{DISTANCE_COLUMN, Metric, Nearest, search};
pub use observer::{Change, Observer, Stage};
pub use parts::{Merge, Part, Split};
pub use policy::Policy;
pub use read::{HitStream, Hits, OnBad, VERDICT_COLUMN, verify_query};
pub use registry::{Driver, Opening, Registry, Serves};
pub use repair::{Failing, Quarantine, RestoreReport, Restoring, quarantine, restore};
pub use rows::{shortfall, sign_rows, verify_rows};
pub use sealed::{Fetch, Sealed};
pub use sealing::{Changed, Changes, SealReport, Sealing, seal};
pub use settings::read_settings;
pub use signing::{Omitted, Signing};
pub use store::{Batches, Page, Pages, Pins, Snapshot, Store, Transaction, Write};
