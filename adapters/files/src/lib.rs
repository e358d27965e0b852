//! The files that people ingest, query with, and keep vectors in.
//!
//! [`ChunkFile`] is a [`Source`](pinproof_store::Source) of rows from JSON, CSV, Parquet or Feather,
//! with vectors from a `.npy` or `.npz` file if need be. [`VectorFile`] is one vector from `.npy` or JSON.
//! [`ParquetStore`] and [`IndexStore`] are files as [`Store`](pinproof_store::Store)s.

mod chunks;
mod error;
mod npy;
mod npz;
mod spool;
mod stores;
mod vector;

pub use chunks::ChunkFile;
pub use error::{FileError, Problem};
pub use spool::{Spool, Spooled};
pub use stores::{IndexStore, ParquetStore, open};
pub use vector::{Floats, VectorFile};
