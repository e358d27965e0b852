//! The stores of the `vectorpin` program, for opening any of them by its location.
//!
//! ```no_run
//! use pinproof_store::{Error, Location};
//!
//! # async fn open() -> Result<(), Error> {
//! let location = Location::new("qdrant://localhost:6334").table("docs");
//! let store = pinproof_vectorpin::STORES.open(&location).await?;
//! # Ok(())
//! # }
//! ```

use pinproof_store::Serves::{Files, FoldersAnd, Schemes};
use pinproof_store::{Driver, Registry};

/// A store's driver, whose adapter is linked only if the Cargo feature of its name is on.
macro_rules! store {
    ($feature:literal, $open:path, $serves:expr) => {
        Driver {
            name: $feature,
            serves: $serves,
            #[cfg(feature = $feature)]
            open: Some($open),
            #[cfg(not(feature = $feature))]
            open: None,
        }
    };
}

/// Every store. One that this build lacks answers with the feature to turn on.
pub const STORES: Registry = Registry(&[
    store!("qdrant", pinproof_qdrant::open, Schemes(&["qdrant", "qdrants"])),
    store!("chroma", pinproof_chroma::open, Schemes(&["chroma", "chromas"])),
    store!("pgvector", pinproof_pgvector::open, Schemes(&["postgresql", "postgres"])),
    store!("pinecone", pinproof_pinecone::open, Schemes(&["pinecone"])),
    store!("lancedb", pinproof_lancedb::open, FoldersAnd(&["s3", "gs", "az", "abfss", "file"])),
    store!("files", pinproof_files::open, Files(&["parquet", "pq", "npy", "faiss", "index"])),
]);
