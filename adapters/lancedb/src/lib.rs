//! Signed embeddings in LanceDB.
//!
//! [`LanceStore`] is a table for [`pinproof_store`]'s `ingest`, `sign`, `audit` and `search`.
//! [`verified`] runs a query of your own and checks each hit. Tables are local, or in object
//! storage with the feature `s3`, `gcs` or `azure`.

mod guard;
mod pins;
mod query;
mod snapshot;
mod store;

/// The version of LanceDB whose tables and queries this crate takes.
pub use lancedb;
pub use query::verified;
pub use store::LanceStore;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/library.md")]
struct Guide;
