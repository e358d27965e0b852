use std::fs::File;
use std::path::Path;

use arrow_schema::SchemaRef;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use pinproof_store::Rows;

use super::{BATCH_ROWS, Format, MAX_COLUMNS, open_regular};
use crate::{FileError, Problem};

pub(super) struct Parquet {
    schema: SchemaRef,
    rows: u64,
}

impl Parquet {
    pub fn infer(path: &Path) -> Result<Self, FileError> {
        let file = open(path)?;
        if file.schema().fields().len() > MAX_COLUMNS {
            return Err(Problem::TooManyColumns.in_file(path));
        }
        let rows = file.metadata().file_metadata().num_rows().try_into().unwrap_or(0);
        Ok(Self { schema: file.schema().clone(), rows })
    }
}

impl Format for Parquet {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn rows(&self) -> u64 {
        self.rows
    }

    fn read(&self, path: &Path) -> Result<Rows, FileError> {
        let batches = open(path)?.with_batch_size(BATCH_ROWS).build();
        let batches = batches.map_err(|error| unreadable(path, &error))?;
        let path = path.to_owned();
        Ok(Box::new(
            batches.map(move |batch| Ok(batch.map_err(|error| unreadable(&path, &error))?)),
        ))
    }
}

pub(crate) fn open(path: &Path) -> Result<ParquetRecordBatchReaderBuilder<File>, FileError> {
    let file = open_regular(path).map_err(|problem| problem.in_file(path))?;
    ParquetRecordBatchReaderBuilder::try_new(file).map_err(|error| unreadable(path, &error))
}

pub(crate) fn unreadable(path: &Path, error: &dyn ToString) -> FileError {
    Problem::Parquet(error.to_string()).in_file(path)
}
