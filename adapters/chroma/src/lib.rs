//! Signed embeddings in Chroma, through its HTTP API.
//!
//! [`ChromaStore`] is a collection for [`pinproof_store`]'s `ingest`, `sign`, `audit` and `search`.

mod intake;
mod snapshot;
mod store;
mod wire;

use pinproof_store::{Location, Opening};

pub use pinproof_store::Access;
pub use store::ChromaStore;

const DOCUMENT: &str = "document";
/// No key of the metadata can have this name.
const URI: &str = "chroma:uri";
const METADATA: &str = "metadata";

/// Opens a collection for a registry. It reads `CHROMA_API_KEY`, `CHROMA_TENANT` and `CHROMA_DATABASE`.
pub fn open(location: &Location) -> Opening<'_> {
    Box::pin(async {
        let uri =
            location.uri_with(&[("tenant", "CHROMA_TENANT"), ("database", "CHROMA_DATABASE")]);
        let access = location.access_or("CHROMA_API_KEY");
        Ok(Box::new(ChromaStore::at(&uri, location.require_table()?, &access)?) as _)
    })
}
