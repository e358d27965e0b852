use std::sync::Arc;

use arrow_array::{ArrayRef, Float32Array};
use arrow_schema::{DataType, Schema, SchemaRef};
use async_trait::async_trait;
use futures::stream::{BoxStream, StreamExt};
use lance::Dataset;
use lance::dataset::mem_wal::DatasetMemWalExt;
use lance::datatypes::BlobHandling;
use lance_arrow::json::lance_json_to_arrow_json;
use lancedb::datafusion::prelude::{Expr, ident, lit};
use lancedb::datafusion::scalar::ScalarValue;
use lancedb::{DistanceType, Table};
use pinproof_store::adapter::{PAGE_BYTES, marks, numbers_at};
use pinproof_store::{Batches, Error, Metric, Nearest, Page, Pages, Pins, Snapshot};

use crate::{deletion, guard, pins};

/// Lance's name for the place of a row: its fragment in the high half, its offset in the low.
const ROW_ADDRESS: &str = "_rowaddr";

// These bound a scan's memory, whatever the size of the table.
const BATCH_ROWS: usize = 1024;
const BATCH_READAHEAD: usize = 2;
const FRAGMENT_READAHEAD: usize = 2;
const IO_BUFFER_BYTES: u64 = 24 << 20;

/// With more ids than this, a scan costs less than a filter.
const MAX_FILTER_IDS: usize = 4096;

const CANDIDATES_PER_HIT: u32 = 4;

/// One version of a table.
pub(crate) struct LanceSnapshot {
    table: Table,
    dataset: Arc<Dataset>,
}

impl LanceSnapshot {
    pub async fn of(table: Table) -> Result<Self, Error> {
        let versions = table
            .dataset()
            .ok_or_else(|| Error::unsupported("LanceDB Cloud tables are not supported"))?;
        guard::call(versions.reload()).await?;
        let dataset = guard::call(versions.get()).await?;
        // LanceDB's queries merge the log's rows over the table's, and a scan here sees only the table's.
        if guard::call(dataset.mem_wal_index_details()).await?.is_some() {
            return Err(Error::unsupported(
                "the table has a write log (MemWAL), whose rows are served to readers and cannot be \
                 checked here; copy the rows that it serves to a table without one",
            ));
        }
        Ok(Self { table, dataset })
    }

    async fn pages(&self, columns: &[String], filter: Option<Expr>) -> Result<Pages, Error> {
        let batches = guard::call(async {
            let mut scanner = self.dataset.scan();
            scanner.project(columns)?.with_row_address().scan_in_order(true);
            scanner.blob_handling(BlobHandling::AllBinary).batch_size_bytes(PAGE_BYTES as u64);
            scanner.batch_size(BATCH_ROWS).batch_readahead(BATCH_READAHEAD);
            scanner.fragment_readahead(FRAGMENT_READAHEAD).io_buffer_size(IO_BUFFER_BYTES);
            filter.into_iter().for_each(|filter| _ = scanner.filter_expr(filter));
            scanner.try_into_stream().await
        });
        let page = |batch: Result<arrow_array::RecordBatch, Error>| {
            let mut rows = batch?;
            let addresses = rows.remove_column(rows.schema_ref().index_of(ROW_ADDRESS)?);
            Ok(Page { rows, addresses })
        };
        Ok(guard::batches(batches.await?).map(page).boxed())
    }
}

/// `stored` as queries return it and writes take it: JSON is stored in binary and served as text.
pub(crate) fn served_schema(stored: &Schema) -> SchemaRef {
    let fields: Vec<_> =
        stored.fields().iter().map(|field| lance_json_to_arrow_json(field)).collect();
    Arc::new(marks::cleared(&Schema::new(fields)))
}

#[async_trait]
impl Snapshot for LanceSnapshot {
    fn version(&self) -> Option<u64> {
        Some(self.dataset.version_id())
    }

    fn schema(&self) -> SchemaRef {
        served_schema(&self.dataset.schema().into())
    }

    async fn count(&self) -> Result<u64, Error> {
        Ok(guard::call(self.dataset.count_rows(None)).await? as u64)
    }

    async fn scan(&self, columns: &[String]) -> Result<Pages, Error> {
        self.pages(columns, None).await
    }

    /// With a scalar index on the ids, this reads only the rows that it finds.
    async fn read_back(
        &self,
        id_column: &str,
        ids: Vec<String>,
        columns: &[String],
    ) -> Result<Pages, Error> {
        let data_type =
            self.schema().field_with_name(id_column).ok().map(|field| field.data_type().clone());
        let is_plain = |found: &DataType| found.is_string() || found.is_integer();
        let filter =
            data_type.filter(|found| is_plain(found) && ids.len() <= MAX_FILTER_IDS).map(|found| {
                let values =
                    ids.into_iter().filter_map(|id| ScalarValue::try_from_string(id, &found).ok());
                match Vec::from_iter(values.map(lit)) {
                    values if values.is_empty() => lit(false),
                    values => ident(id_column).in_list(values, false),
                }
            });
        self.pages(columns, filter).await
    }

    async fn delete(&self, addresses: Vec<ArrayRef>) -> Result<(), Error> {
        let versions =
            self.table.dataset().ok_or_else(|| Error::unsupported("the table is not writable"))?;
        versions.ensure_mutable().map_err(Error::store)?;
        deletion::delete(&self.dataset, &numbers_at(&addresses))
            .await
            .map(|next| versions.update(next))
    }

    async fn nearest(&self, column: &str, query: &Nearest) -> Result<Option<Batches>, Error> {
        let data_type = self.dataset.schema().field(column).map(|field| field.data_type());
        if !matches!(data_type, Some(DataType::FixedSizeList(..))) {
            return Ok(None);
        }
        // Lance refuses a `k` of zero, and sets aside room for `k` rows.
        let k = query.k.min(self.count().await? as usize);
        if k == 0 {
            return Ok(Some(futures::stream::empty().boxed()));
        }
        let batches = guard::call(async {
            let mut scanner = self.dataset.scan();
            scanner.nearest(column, &Float32Array::from(query.vector.clone()), k)?;
            // An index only estimates. This ranks its best candidates by their stored vectors.
            scanner.refine(CANDIDATES_PER_HIT).blob_handling(BlobHandling::AllBinary);
            if let Some(metric) = query.metric {
                scanner.distance_metric(distance_type(metric).into());
            }
            scanner.try_into_stream().await
        });
        Ok(Some(guard::batches(batches.await?)))
    }

    async fn write_pins(
        &self,
        column: &str,
        pins: BoxStream<'_, Result<Pins, Error>>,
    ) -> Result<u64, Error> {
        let versions =
            self.table.dataset().ok_or_else(|| Error::unsupported("the table is not writable"))?;
        versions.ensure_mutable().map_err(Error::store)?;
        pins::write(&self.dataset, column, pins, |committed| versions.update(committed)).await
    }
}

fn distance_type(metric: Metric) -> DistanceType {
    match metric {
        Metric::L2 => DistanceType::L2,
        Metric::Cosine => DistanceType::Cosine,
        Metric::Dot => DistanceType::Dot,
    }
}
