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

pub use pinproof_net::Access;
pub use store::PgStore;
