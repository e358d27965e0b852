//! Signed embeddings in Qdrant, over gRPC.
//!
//! [`QdrantStore`] is a collection for [`pinproof_store`]'s `ingest`, `sign`, `audit` and `search`.
//! [`QdrantStore::query`] runs a query of your own and checks each hit.

mod client;
mod filter;
mod intake;
mod points;
mod schema;
mod snapshot;
mod store;
mod write;

pub use filter::parse_filter;
pub use pinproof_net::Access;
/// The version of the client whose queries and filters this crate takes.
pub use qdrant_client;
pub use store::QdrantStore;
