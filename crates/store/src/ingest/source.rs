use arrow_array::cast::AsArray;
use arrow_array::{BinaryArray, RecordBatch};
use futures::stream::BoxStream;

use crate::adapter::{in_background, marks};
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

/// One job's worth of the input.
pub(super) struct InputBatch {
    /// The position of the first row.
    pub start: u64,
    pub rows: RecordBatch,
    pub absent: Absent,
}

/// The columns that each row does not mention, as opposed to those that it gives as null.
#[derive(Clone)]
pub(super) struct Absent(Option<BinaryArray>);

impl Absent {
    /// Takes the column of [`marks::absent`] out of `rows`.
    fn take(rows: &mut RecordBatch) -> Self {
        let position = rows.schema_ref().fields().iter().position(|field| marks::is_absent(field));
        Self(position.and_then(|position| rows.remove_column(position).as_binary_opt().cloned()))
    }

    pub fn is_possible(&self) -> bool {
        self.0.is_some()
    }

    pub fn contains(&self, row: usize, column: usize) -> bool {
        let byte = self.0.as_ref().and_then(|bits| bits.value(row).get(column / 8));
        byte.is_some_and(|byte| byte >> (column % 8) & 1 == 1)
    }
}

pub(super) type Input = BoxStream<'static, Result<InputBatch, Error>>;

pub(super) fn read(source: &dyn Source) -> Result<Input, Error> {
    let rows = source.open().map_err(Error::Input)?;
    let mut position = 0;
    let split = move |batch: Result<RecordBatch, BoxError>| match batch {
        Err(error) => vec![Err(Error::Input(error))],
        Ok(batch) => {
            let start = position;
            position += batch.num_rows() as u64;
            let job = |(offset, length)| {
                let mut rows = batch.slice(offset, length);
                let absent = Absent::take(&mut rows);
                Ok(InputBatch { start: start + offset as u64, rows, absent })
            };
            parallel::jobs(batch.num_rows()).map(job).collect()
        }
    };
    in_background(rows.flat_map(split))
}
