//! Signed embeddings in PostgreSQL, with pgvector's types `vector` and `halfvec`.
//!
//! [`PgStore`] is a table for [`pinproof_store`]'s `ingest`, `sign`, `audit` and `search`.

mod catalog;
mod connection;
mod dsn;
mod intake;
mod kinds;
mod merge;
mod snapshot;
mod store;
mod write;

use pinproof_store::{Location, Opening};

pub use pinproof_store::Access;
pub use store::PgStore;

/// Opens a table for a registry. It reads `PGPASSWORD`.
pub fn open(location: &Location) -> Opening<'_> {
    Box::pin(async {
        let access = location.access_or("PGPASSWORD");
        Ok(Box::new(PgStore::connect(&location.uri, location.require_table()?, &access).await?)
            as _)
    })
}
