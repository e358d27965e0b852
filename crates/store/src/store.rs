//! What an adapter implements.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringArray};
use arrow_schema::{Field, SchemaRef};
use async_trait::async_trait;
use futures::stream::BoxStream;

use crate::{Error, Nearest};

/// The rows that a query returns.
pub type Batches = BoxStream<'static, Result<RecordBatch, Error>>;

/// The rows that a scan returns.
pub type Pages = BoxStream<'static, Result<Page, Error>>;

/// Some rows of a scan.
#[derive(Clone, Debug)]
pub struct Page {
    /// The columns that were asked for.
    pub rows: RecordBatch,
    /// Where each row is, in the store's own terms. Ids will not do: they can be null or repeated.
    pub addresses: ArrayRef,
}

/// New pins for some rows of a scan.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pins {
    /// Taken from [`Page::addresses`], in the order of the scan.
    pub addresses: ArrayRef,
    /// One pin for each address.
    pub pins: StringArray,
}

/// How [`Store::write`] treats the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Write<'a> {
    /// Make the table from the rows. Fail if it exists.
    Create,
    /// Update the rows whose id the table has, and add the others. Columns that the rows lack
    /// keep their values.
    Upsert {
        /// The column of ids.
        id_column: &'a str,
    },
}

/// One table or collection, which need not exist yet.
#[async_trait]
pub trait Store: Send + Sync {
    /// The table's name, to which pins are bound by default.
    fn name(&self) -> &str;

    /// The table as it is now, or [`Error::NoTable`].
    async fn snapshot(&self) -> Result<Arc<dyn Snapshot>, Error>;

    /// Adds columns of nulls. A column of the same name and the Arrow type `Null` is replaced.
    async fn add_columns(&self, fields: Vec<Field>) -> Result<(), Error>;

    /// Writes batches of one schema, all or nothing.
    async fn write(&self, mode: Write<'_>, rows: Vec<RecordBatch>) -> Result<(), Error>;
}

/// A table at one moment. Later writes do not show in it.
#[async_trait]
pub trait Snapshot: Send + Sync {
    /// The store's number for this state, if it has one.
    fn version(&self) -> Option<u64>;

    /// The columns, as a scan returns them.
    fn schema(&self) -> SchemaRef;

    /// The number of rows.
    async fn count(&self) -> Result<u64, Error>;

    /// Every row, in the same order each time.
    async fn scan(&self, columns: &[String]) -> Result<Pages, Error>;

    /// The nearest rows with all their columns and [`DISTANCE_COLUMN`](crate::DISTANCE_COLUMN),
    /// nearest first. `None` if the store cannot search this column.
    async fn nearest(&self, column: &str, query: &Nearest) -> Result<Option<Batches>, Error>;

    /// Stores pins in `column`, and returns the number of commits that it took.
    ///
    /// Nothing else in a row may be written, so that a change since the snapshot is never undone.
    async fn write_pins(
        &self,
        column: &str,
        pins: BoxStream<'_, Result<Pins, Error>>,
    ) -> Result<u64, Error>;
}
