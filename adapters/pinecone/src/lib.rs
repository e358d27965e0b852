//! Signed embeddings in a serverless Pinecone index, through version 2025-10 of its HTTP API.
//!
//! [`PineconeStore`] is a namespace for [`pinproof_store`]'s `ingest`, `sign`, `audit` and `search`.
//! It has been tested against a mock of that API, and not against Pinecone.

mod index;
mod intake;
mod snapshot;
mod store;

use pinproof_store::{Location, Opening};

pub use pinproof_store::Access;
pub use store::PineconeStore;

const METADATA: &str = "metadata";

/// Opens a namespace for a registry. It reads `PINECONE_API_KEY` and `PINECONE_CONTROLLER_HOST`.
pub fn open(location: &Location) -> Opening<'_> {
    Box::pin(async {
        let uri = location.uri_with(&[("controller", "PINECONE_CONTROLLER_HOST")]);
        let (namespace, access) =
            (location.table.as_deref().unwrap_or_default(), location.access_or("PINECONE_API_KEY"));
        Ok(Box::new(PineconeStore::connect(&uri, namespace, &access).await?) as _)
    })
}
