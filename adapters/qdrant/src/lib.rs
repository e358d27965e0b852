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

use pinproof_store::{Location, Opening};

pub use filter::parse_filter;
pub use pinproof_store::Access;
/// The version of the client whose queries and filters this crate takes.
pub use qdrant_client;
pub use store::QdrantStore;

/// Opens a collection for a registry. It reads `QDRANT_API_KEY`.
pub fn open(location: &Location) -> Opening<'_> {
    Box::pin(async {
        let filter = location.filter.as_deref().map(parse_filter).transpose()?;
        let access = location.access_or("QDRANT_API_KEY");
        let store = QdrantStore::connect(&location.uri, location.require_table()?, &access).await?;
        Ok(Box::new(filter.into_iter().fold(store, QdrantStore::filter)) as _)
    })
}
