//! Files as stores.

mod index;
mod parquet;
mod pins;
mod replace;

pub use index::IndexStore;
pub use parquet::ParquetStore;

use futures::TryStreamExt;
use pinproof_io::fs::{self, has_extension};
use pinproof_store::adapter::in_background;
use pinproof_store::{Error, Location, Opening, Store};

use crate::{FileError, Problem};

/// Opens a Parquet, `.npy` or FAISS file for a registry. Pins are bound to its stem, unless a table is named.
pub fn open(location: &Location) -> Opening<'_> {
    Box::pin(async { choose(location) })
}

fn choose(location: &Location) -> Result<Box<dyn Store>, Error> {
    let path = location.path();
    if has_extension(path, "jsonl") {
        let why = format!("{} is a side file; give its .npy or FAISS file", path.display());
        return Err(Error::invalid_setting(why));
    }
    let stem = || path.file_stem().unwrap_or_default().to_string_lossy().into();
    let name = location.table.clone().unwrap_or_else(stem);
    let is_parquet = ["parquet", "pq"].iter().any(|extension| has_extension(path, extension))
        || (path.is_file() && fs::read(path, 3).is_ok_and(|start| start == b"PAR1"));
    match (is_parquet, &location.side_file) {
        (false, _) => Ok(Box::new(IndexStore::at(path, location.side_path(), name))),
        (true, None) => Ok(Box::new(ParquetStore::at(path, name))),
        (true, Some(_)) => {
            Err(Error::invalid_setting("a side file is only for .npy and FAISS files"))
        }
    }
}

impl From<FileError> for Error {
    fn from(error: FileError) -> Self {
        match error.problem {
            Problem::Changed => Self::conflict(error),
            _ => Self::store(error),
        }
    }
}

/// Runs `work` off the async runtime.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let outcome = in_background(std::iter::once_with(work))?.try_next().await?;
    outcome.ok_or_else(|| Error::store("the work on the file did not finish"))
}
