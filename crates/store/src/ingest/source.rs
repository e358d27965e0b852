use arrow_array::RecordBatch;
use futures::stream::BoxStream;

use crate::adapter::in_background;
use crate::{BoxError, Error, parallel};

/// One reading of a [`Source`]. It may block.
pub type Rows = Box<dyn Iterator<Item = Result<RecordBatch, BoxError>> + Send>;

/// Rows to ingest, in batches of one schema. They are read twice: to check them, and to sign them.
///
/// Vectors may be lists of any number type, or text such as `[0.6, 0.8]`.
pub trait Source: Sync {
    /// Starts a reading from the first row.
    fn open(&self) -> Result<Rows, BoxError>;
}

impl Source for RecordBatch {
    fn open(&self) -> Result<Rows, BoxError> {
        vec![self.clone()].open()
    }
}

impl Source for Vec<RecordBatch> {
    fn open(&self) -> Result<Rows, BoxError> {
        Ok(Box::new(self.clone().into_iter().map(Ok)))
    }
}

/// Batches of one job each, with the position of their first row.
pub(super) type Input = BoxStream<'static, Result<(u64, RecordBatch), Error>>;

pub(super) fn read(source: &dyn Source) -> Result<Input, Error> {
    let rows = source.open().map_err(Error::Input)?;
    let mut position = 0;
    let split = move |batch: Result<RecordBatch, BoxError>| match batch {
        Err(error) => vec![Err(Error::Input(error))],
        Ok(batch) => {
            let start = position;
            position += batch.num_rows() as u64;
            let job = |(offset, length)| Ok((start + offset as u64, batch.slice(offset, length)));
            parallel::jobs(batch.num_rows()).map(job).collect()
        }
    };
    in_background(rows.flat_map(split))
}
