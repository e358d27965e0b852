//! What an adapter implements.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringArray};
use arrow_schema::{Field, SchemaRef};
use async_trait::async_trait;
use futures::stream::BoxStream;
use pinproof_core::vector::Pin;

use crate::adapter::{Intake, Plan, Route};
use crate::{Columns, Error, Framework, Metric, Nearest};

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
    /// For a store that [rewrites JSON](Intake::rewrites_json). For each address, a JSON object of the fields
    /// to write with the pin, since their numbers would move, or else `None`. It may be empty.
    pub settled: Vec<Option<String>>,
}

impl Pins {
    /// The fields of which the pins let all or a part change. Nothing else may change as they are written.
    pub fn excluded(&self) -> Vec<String> {
        let first = self.pins.iter().flatten().next().and_then(|pin| Pin::parse(pin).ok());
        let paths = first.and_then(|pin| pin.extra().coverage()).unwrap_or_default().excluded;
        paths.into_iter().filter_map(|path| path.names.into_iter().next()).collect()
    }
}

/// How [`Store::write`] treats the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Write<'a> {
    /// Make the table from the rows. Fail if it exists.
    Create {
        /// The column of ids.
        id_column: &'a str,
    },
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

    /// Where this store keeps things by default, or where `framework` puts them in it.
    async fn columns(&self, framework: Option<Framework>) -> Result<Columns, Error> {
        Ok(framework.map_or_else(Columns::default, Framework::struct_columns))
    }

    /// What the store does with rows that are written, or `None` if it commits Arrow batches as
    /// they are.
    async fn intake(&self, _plan: &Plan) -> Result<Option<Arc<dyn Intake>>, Error> {
        Ok(None)
    }

    /// Waits until no other `ingest` is writing to the table, and keeps others out until the result is dropped.
    /// A store that has no locks does nothing.
    async fn lock(&self) -> Result<Box<dyn Send>, Error> {
        Ok(Box::new(()))
    }

    /// The same table within a transaction, if the store has them. A row that is
    /// [read back](Snapshot::read_back) or written in it is closed to other writers.
    async fn begin(&self) -> Result<Option<Box<dyn Transaction>>, Error> {
        Ok(None)
    }

    /// Adds columns of nulls. A column of the same name and the Arrow type `Null` is replaced.
    /// A store with no fixed columns is never asked to.
    async fn add_columns(&self, _fields: Vec<Field>) -> Result<(), Error> {
        Err(Error::unsupported("this store has no columns to add to"))
    }

    /// Writes batches of one schema: all or nothing, where the store has transactions.
    async fn write(&self, mode: Write<'_>, rows: Vec<RecordBatch>) -> Result<(), Error>;

    /// As [`Write::Upsert`], except that the JSON objects at `shared` keep the members that `rows` do not
    /// give. A store that cannot do this in one step writes nothing and returns `false`. Those members are
    /// then read and written back, which can undo a write that lands between the two.
    async fn write_members(
        &self,
        _id_column: &str,
        _shared: &[Route],
        _rows: &[RecordBatch],
    ) -> Result<bool, Error> {
        Ok(false)
    }
}

/// A table whose writes are undone unless they are committed.
#[async_trait]
pub trait Transaction: Store {
    /// Keeps all that was written.
    async fn commit(self: Box<Self>) -> Result<(), Error>;
}

/// A table at one moment. Later writes do not show in it, unless the store has no such thing.
#[async_trait]
pub trait Snapshot: Send + Sync {
    /// The store's number for this state, if it has one.
    fn version(&self) -> Option<u64> {
        None
    }

    /// Whether later writes do not show in it. If they can, the addresses of its rows must be their ids in the
    /// store, as text, and [`Self::read_back`] must take those.
    fn is_isolated(&self) -> bool {
        true
    }

    /// Whether a filter keeps rows from its scans and searches.
    fn is_filtered(&self) -> bool {
        false
    }

    /// The columns, as a scan returns them.
    fn schema(&self) -> SchemaRef;

    /// The number of rows.
    async fn count(&self) -> Result<u64, Error>;

    /// Whether there are no rows, for a store that can tell that sooner than it can count them.
    async fn is_empty(&self) -> Result<bool, Error> {
        Ok(self.count().await? == 0)
    }

    /// Every row, in the same order each time. A blob comes as its bytes.
    async fn scan(&self, columns: &[String]) -> Result<Pages, Error>;

    /// At least the rows whose `id_column` holds one of `ids`. It finds what a write is about to
    /// replace, and confirms what was written to a store that has an [`Intake`].
    async fn read_back(
        &self,
        _id_column: &str,
        _ids: Vec<String>,
        columns: &[String],
    ) -> Result<Pages, Error> {
        self.scan(columns).await
    }

    /// What a scan does not reach, in a few words each, for the report.
    fn gaps(&self) -> Vec<String> {
        Vec::new()
    }

    /// The nearest rows with all their columns and [`DISTANCE_COLUMN`](crate::DISTANCE_COLUMN),
    /// nearest first. `None` if the store cannot search this column in this metric.
    async fn nearest(&self, _column: &str, _query: &Nearest) -> Result<Option<Batches>, Error> {
        Ok(None)
    }

    /// The metric in which every row is then compared, if the query names none.
    fn metric(&self) -> Metric {
        Metric::L2
    }

    /// Stores pins at the name `column`, and returns the number of commits that it took.
    ///
    /// Nothing else in a row may be written, so that a change since the snapshot is never undone.
    async fn write_pins(
        &self,
        column: &str,
        pins: BoxStream<'_, Result<Pins, Error>>,
    ) -> Result<u64, Error>;

    /// Deletes the rows at some of [`Page::addresses`].
    async fn delete(&self, _addresses: Vec<ArrayRef>) -> Result<(), Error> {
        Err(Error::unsupported("this store cannot delete rows"))
    }
}
