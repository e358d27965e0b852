//! The files that people ingest, query with, and keep vectors in.
//!
//! [`ChunkFile`] is a [`Source`](pinproof_store::Source) of rows from JSON Lines, CSV or Parquet,
//! with vectors from a `.npy` file if need be. [`VectorFile`] is one vector from `.npy` or JSON.
//! [`ParquetStore`] and [`IndexStore`] are files as [`Store`](pinproof_store::Store)s.

mod chunks;
mod error;
mod npy;
mod stores;
mod vector;

pub use chunks::ChunkFile;
pub use error::{FileError, Problem};
pub use stores::{IndexStore, ParquetStore, open};
pub use vector::{Floats, VectorFile};
