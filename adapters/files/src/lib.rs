//! Readers for the files that people ingest and query with.
//!
//! [`ChunkFile`] is a [`Source`](pinproof_store::Source) of rows from JSON Lines, CSV or Parquet,
//! with vectors from a `.npy` file if need be. [`VectorFile`] is one vector from `.npy` or JSON.

mod chunks;
mod error;
mod npy;
mod vector;

pub use chunks::ChunkFile;
pub use error::{FileError, Problem};
pub use vector::{Floats, VectorFile};
