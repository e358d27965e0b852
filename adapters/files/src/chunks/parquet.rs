use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow_schema::SchemaRef;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use pinproof_store::Rows;
use pinproof_store::adapter::marks;

use super::{BATCH_BYTES, BATCH_ROWS, Format, MAX_COLUMNS, open_regular, with_schema};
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
        Ok(Self { schema: Arc::new(marks::cleared(file.schema())), rows })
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
        let file = open(path)?;
        let rows = batch_rows(file.metadata());
        let batches =
            file.with_batch_size(rows).build().map_err(|error| unreadable(path, &error))?;
        let (schema, path) = (self.schema.clone(), path.to_owned());
        Ok(Box::new(batches.map(move |batch| {
            with_schema(&schema, batch.map_err(|error| unreadable(&path, &error))?)
        })))
    }
}

/// How many rows fit in a batch, going by the row group whose rows are the largest.
pub(crate) fn batch_rows(file: &ParquetMetaData) -> usize {
    let row_bytes = |group: &RowGroupMetaData| {
        // A dictionary keeps a repeated text once, and a batch has it in every row.
        let sizes = group.columns().iter().map(|column| {
            column.uncompressed_size().max(column.unencoded_byte_array_data_bytes().unwrap_or(0))
        });
        sizes.fold(0, i64::saturating_add) / group.num_rows().max(1)
    };
    let largest = file.row_groups().iter().map(row_bytes).max().unwrap_or(0);
    (BATCH_BYTES / largest.max(1) as usize).clamp(1, BATCH_ROWS)
}

pub(crate) fn open(path: &Path) -> Result<ParquetRecordBatchReaderBuilder<File>, FileError> {
    let file = open_regular(path).map_err(|problem| problem.in_file(path))?;
    ParquetRecordBatchReaderBuilder::try_new(file).map_err(|error| unreadable(path, &error))
}

pub(crate) fn unreadable(path: &Path, error: &dyn ToString) -> FileError {
    Problem::Parquet(error.to_string()).in_file(path)
}
