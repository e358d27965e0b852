//! Signed embeddings in LanceDB.
//!
//! [`LanceStore`] is a table for [`pinproof_store`]'s `ingest`, `sign`, `audit` and `search`.
//! [`verified`] runs a query of your own and checks each hit. Tables are local, or in object
//! storage with the feature `s3`, `gcs` or `azure`.

mod deletion;
mod guard;
mod pins;
mod query;
mod seal;
mod snapshot;
mod store;

use pinproof_store::{Location, Opening};

/// The version of LanceDB whose tables and queries this crate takes.
pub use lancedb;
pub use query::verified;
pub use seal::open_seal;
pub use store::LanceStore;

/// Opens a table for a registry.
pub fn open(location: &Location) -> Opening<'_> {
    Box::pin(async { Ok(Box::new(LanceStore::at(&*location.uri, location.require_table()?)) as _) })
}
