//! A Parquet file as a table. Every change writes the file again.

mod rewrite;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, UInt64Array};
use arrow_schema::{Field, SchemaRef};
use async_trait::async_trait;
use futures::stream::BoxStream;
use parquet::arrow::ProjectionMask;
use parquet::file::metadata::ParquetMetaData;
use pinproof_store::adapter::{Intake, Plan, in_background, marks, numbers_at};
use pinproof_store::{Error, Page, Pages, Pins, Snapshot, Store, Write};

use super::blocking;
use super::pins::copy_with_pins;
use super::replace::FileVersion;
use crate::Problem;
use crate::chunks::parquet::{batch_rows, open, unreadable};

/// A Parquet file, which need not exist yet.
pub struct ParquetStore {
    path: PathBuf,
    name: String,
}

impl ParquetStore {
    /// Pins are bound to `name`. Nothing is read or created yet.
    pub fn at(path: impl Into<PathBuf>, name: impl Into<String>) -> Self {
        Self { path: path.into(), name: name.into() }
    }

    async fn table(&self) -> Result<Table, Error> {
        let (path, name) = (self.path.clone(), self.name.clone());
        blocking(move || Table::open(&path)?.ok_or(Error::NoTable { name, present: Vec::new() }))
            .await
    }
}

#[derive(Clone)]
struct Table {
    version: FileVersion,
    schema: SchemaRef,
    metadata: Arc<ParquetMetaData>,
}

impl Table {
    fn open(path: &Path) -> Result<Option<Self>, Error> {
        let version = FileVersion::of(path)?;
        if !version.exists() {
            return Ok(None);
        }
        let file = open(path)?;
        let (schema, metadata) = (Arc::new(marks::cleared(file.schema())), file.metadata().clone());
        Ok(Some(Self { version, schema, metadata }))
    }

    /// The named columns or all, of one row group or all.
    fn read(
        &self,
        columns: Option<&[String]>,
        group: Option<usize>,
    ) -> Result<impl Iterator<Item = Result<RecordBatch, Error>> + Send + use<>, Error> {
        let (version, file) = (self.version.clone(), open(&self.version.path)?);
        version.check()?;
        let is_wanted = |index: &usize| {
            columns.is_none_or(|names| names.contains(self.schema.field(*index).name()))
        };
        let mask = ProjectionMask::roots(
            file.parquet_schema(),
            (0..self.schema.fields().len()).filter(is_wanted),
        );
        let file = group.into_iter().fold(file, |file, group| file.with_row_groups(vec![group]));
        let batches =
            file.with_projection(mask).with_batch_size(batch_rows(&self.metadata)).build();
        let batches = batches.map_err(|error| unreadable(&version.path, &error))?;
        Ok(batches.map(move |batch| Ok(batch.map_err(|error| unreadable(&version.path, &error))?)))
    }
}

/// Parquet keeps any value. Having an intake only makes `ingest` read the file back.
struct ParquetIntake;

impl Intake for ParquetIntake {}

#[async_trait]
impl Store for ParquetStore {
    fn name(&self) -> &str {
        &self.name
    }

    async fn snapshot(&self) -> Result<Arc<dyn Snapshot>, Error> {
        Ok(Arc::new(self.table().await?))
    }

    async fn intake(&self, _: &Plan) -> Result<Option<Arc<dyn Intake>>, Error> {
        match self.table().await {
            Err(Error::NoTable { .. }) => {}
            table => table?.check_rewritable()?,
        }
        Ok(Some(Arc::new(ParquetIntake)))
    }

    async fn add_columns(&self, fields: Vec<Field>) -> Result<(), Error> {
        let table = self.table().await?;
        blocking(move || table.add_columns(fields)).await
    }

    async fn write(&self, mode: Write<'_>, rows: Vec<RecordBatch>) -> Result<(), Error> {
        let Some(schema) = rows.first().map(RecordBatch::schema) else { return Ok(()) };
        if let Write::Upsert { id_column } = mode {
            let (table, id_column) = (self.table().await?, id_column.to_owned());
            return blocking(move || table.upsert(&id_column, &rows)).await;
        }
        let version = FileVersion::of(&self.path)?;
        if version.exists() {
            return Err(version.error(Problem::Changed).into());
        }
        blocking(move || rewrite::create(&version, &schema, rows)).await
    }
}

#[async_trait]
impl Snapshot for Table {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    async fn count(&self) -> Result<u64, Error> {
        // Readers go by the row groups, whatever the file says of itself.
        let rows = self.metadata.row_groups().iter().map(|group| group.num_rows() as u64);
        Ok(rows.fold(0, u64::saturating_add))
    }

    async fn scan(&self, columns: &[String]) -> Result<Pages, Error> {
        let mut positions = 0..;
        in_background(self.read(Some(columns), None)?.map(move |rows| {
            let rows = rows?;
            let addresses = UInt64Array::from_iter_values(positions.by_ref().take(rows.num_rows()));
            Ok(Page { rows, addresses: Arc::new(addresses) })
        }))
    }

    async fn delete(&self, addresses: Vec<ArrayRef>) -> Result<(), Error> {
        let table = self.clone();
        blocking(move || table.without(&numbers_at(&addresses))).await
    }

    async fn write_pins(
        &self,
        column: &str,
        pins: BoxStream<'_, Result<Pins, Error>>,
    ) -> Result<u64, Error> {
        let (table, column) = (self.clone(), column.to_owned());
        copy_with_pins(pins, move |pins| table.with_pins(&column, pins)).await
    }
}
