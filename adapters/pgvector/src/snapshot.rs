use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Field, Schema, SchemaRef};
use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use pgvector::Vector;
use pinproof_store::adapter::{Route, to_hits};
use pinproof_store::net::prefetch;
use pinproof_store::{Batches, Error, Metric, Nearest, Page, Pages, Pins, Snapshot};
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use crate::catalog::{Table, Target, extension_schema, quote};
use crate::connection::{Pool, Transaction, store_error};
use crate::kinds::Kind;
use crate::write;

const PAGE_ROWS: usize = 1024;
const PAGES_IN_FLIGHT: usize = 2;
/// A page may take the server long to find, in a small collection of a large table.
const PAGE_TIMEOUT: Duration = Duration::from_secs(300);
/// An HNSW index returns at most `hnsw.ef_search` rows, which cannot be set above this.
const MAX_CANDIDATES: usize = 1000;

/// A scan may start again and skip what is done, so rows must come in the same order each time.
const SAME_ORDER: &str =
    "SET LOCAL synchronize_seqscans = off; SET LOCAL enable_indexonlyscan = off";

/// A table in one transaction, which lasts as long as this or any of its scans.
#[derive(Clone)]
pub(crate) struct PgSnapshot {
    pub pool: Arc<Pool>,
    pub transaction: Arc<Transaction>,
    pub target: Arc<Target>,
    pub table: Arc<Table>,
    pub cursors: Arc<AtomicU32>,
}

impl PgSnapshot {
    /// The query for `columns` of our rows `t` that meet `condition`, with `extra` as its last column.
    fn select(&self, columns: &[String], extra: &str, condition: &str) -> Result<String, Error> {
        let mut list = String::new();
        for name in columns {
            let column = self.table.column(name)?;
            list += &(column.kind.select(&format!("t.{}", quote(name)?), &column.type_name) + ", ");
        }
        let (table, in_collection) = (&self.target.sql, self.target.condition());
        Ok(format!("SELECT {list}{extra} FROM {table} t WHERE {in_collection} AND {condition}"))
    }

    /// The columns of `rows`, and the one after them as `kind`.
    fn read(
        &self,
        columns: &[String],
        rows: &[Row],
        kind: Kind,
    ) -> Result<(RecordBatch, ArrayRef), Error> {
        let (mut fields, mut arrays) = (Vec::new(), Vec::new());
        for (index, name) in columns.iter().enumerate() {
            let field = Field::clone(self.table.schema.field_with_name(name)?).with_nullable(true);
            arrays.push(self.table.column(name)?.kind.read(rows, index, &field)?);
            fields.push(field);
        }
        let extra = kind.read(rows, columns.len(), &kind.field("", None))?;
        Ok((RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays)?, extra))
    }

    async fn pages(
        &self,
        columns: &[String],
        condition: &str,
        parameters: &[&(dyn ToSql + Sync)],
    ) -> Result<Pages, Error> {
        let address = if self.table.is_stored { write::ADDRESS } else { "NULL::text" };
        let cursor = format!("scan_{}", self.cursors.fetch_add(1, Ordering::Relaxed));
        let declare = format!(
            "DECLARE {cursor} NO SCROLL CURSOR FOR {}",
            self.select(columns, address, condition)?
        );
        self.transaction.run(SAME_ORDER).await?;
        self.transaction.execute(&declare, parameters).await.map_err(store_error)?;
        let fetch = self.transaction.prepare(&format!("FETCH {PAGE_ROWS} FROM {cursor}")).await;
        let shared = (self.clone(), columns.to_vec(), fetch.map_err(store_error)?);
        // Requests on one connection are answered in order, so the next can be sent at once.
        let pages = stream::repeat(shared).map(|(this, columns, fetch)| async move {
            let rows =
                tokio::time::timeout(PAGE_TIMEOUT, this.transaction.query(&fetch, &[])).await;
            let rows =
                rows.map_err(|_| Error::Unavailable("PostgreSQL has stopped sending rows".into()))?;
            let rows = rows.map_err(store_error)?;
            let (rows, addresses) = this.read(&columns, &rows, Kind::Text)?;
            Ok(Page { rows, addresses })
        });
        let has_rows = |page: &Page| std::future::ready(Ok(page.rows.num_rows() > 0));
        Ok(prefetch(pages.buffered(PAGES_IN_FLIGHT).try_take_while(has_rows)))
    }

    /// The metric of an index on `column`, if it has one.
    async fn indexed_metric(&self, column: &str) -> Result<Option<Metric>, Error> {
        let sql = "SELECT o.opcname::text FROM pg_catalog.pg_index i \
            JOIN pg_catalog.pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[0] \
            JOIN pg_catalog.pg_opclass o ON o.oid = i.indclass[0] \
            WHERE i.indrelid = pg_catalog.to_regclass($1) AND a.attname = $2::text ORDER BY i.indexrelid";
        let classes =
            self.transaction.query(sql, &[&self.target.sql, &column]).await.map_err(store_error)?;
        let endings =
            [("_l2_ops", Metric::L2), ("_cosine_ops", Metric::Cosine), ("_ip_ops", Metric::Dot)];
        let metric =
            |row: &Row| endings.iter().find(|(end, _)| row.get::<_, &str>(0).ends_with(end));
        Ok(classes.iter().find_map(metric).map(|&(_, metric)| metric))
    }
}

#[async_trait]
impl Snapshot for PgSnapshot {
    fn schema(&self) -> SchemaRef {
        self.table.schema.clone()
    }

    async fn count(&self) -> Result<u64, Error> {
        let sql = self.select(&[], "pg_catalog.count(*)", "true")?;
        Ok(self.transaction.query_one(&sql, &[]).await.map_err(store_error)?.get::<_, i64>(0)
            as u64)
    }

    async fn scan(&self, columns: &[String]) -> Result<Pages, Error> {
        self.pages(columns, "true", &[]).await
    }

    async fn read_back(
        &self,
        id_column: &str,
        ids: Vec<String>,
        columns: &[String],
    ) -> Result<Pages, Error> {
        let column = self.table.column(id_column)?;
        let id = if column.kind == Kind::Bytes { "'\\x' || id" } else { "id" };
        let ids_sql =
            format!("SELECT ({id})::{} FROM pg_catalog.unnest($1::text[]) id", column.sql_type);
        self.pages(columns, &format!("t.{} IN ({ids_sql})", quote(id_column)?), &[&ids]).await
    }

    fn gaps(&self) -> Vec<String> {
        Vec::from_iter(self.table.hides_rows.then(|| "rows hidden by row-level security".into()))
    }

    async fn nearest(&self, column: &str, query: &Nearest) -> Result<Option<Batches>, Error> {
        let metric = match query.metric {
            Some(metric) => metric,
            None => self.indexed_metric(column).await?.unwrap_or(Metric::L2),
        };
        let (operator, distance): (_, fn(f32) -> f32) = match metric {
            Metric::L2 => ("<->", |length| length * length),
            Metric::Cosine => ("<=>", |distance| distance),
            Metric::Dot => ("<#>", |negated| 1.0 + negated),
        };
        // An index finds its candidates before any condition, so it could return too few.
        let setting = match query.k <= MAX_CANDIDATES && self.target.collection.is_none() {
            true => {
                format!("hnsw.ef_search = {}", query.k.saturating_mul(4).clamp(40, MAX_CANDIDATES))
            }
            false => "enable_indexscan = off; SET LOCAL enable_seqscan = on".into(),
        };
        self.transaction.run(&format!("SET LOCAL {setting}")).await?;

        let (extension, vectors) =
            (extension_schema(&self.transaction).await?, self.table.column(column)?);
        let (name, type_name) = (quote(column)?, &vectors.type_name);
        let order = format!(
            "t.{name} OPERATOR({extension}.{operator}) $1::{extension}.vector::{extension}.{type_name}"
        );
        let condition = match vectors.length {
            Some(_) => format!("t.{name} IS NOT NULL"),
            // One row of another length would fail the whole query.
            None => format!("{extension}.vector_dims(t.{name}) = {}", query.vector.len()),
        };
        let columns: Vec<_> = self.table.columns.iter().map(|column| column.name.clone()).collect();
        let select = self.select(&columns, &order, &condition)?;
        let sql = format!(
            "{select} ORDER BY {} LIMIT {}",
            columns.len() + 1,
            query.k.min(i64::MAX as usize)
        );
        let rows = self.transaction.query(&sql, &[&Vector::from(query.vector.clone())]).await;
        let rows = rows.map_err(store_error)?;
        let distances = rows.iter().map(|row| distance(row.get::<_, f64>(columns.len()) as f32));
        to_hits(&self.read(&columns, &rows, Kind::Float64)?.0, distances.collect()).map(Some)
    }

    async fn write_pins(
        &self,
        column: &str,
        pins: BoxStream<'_, Result<Pins, Error>>,
    ) -> Result<u64, Error> {
        if !self.table.is_stored {
            return Err(Error::unsupported("this is a view; sign the table that it shows"));
        }
        let route = Route::of_pin(&self.table.schema, column)?;
        write::pins(&self.pool, &self.target, self.table.column(&route.column)?, &route.path, pins)
            .await
    }
}
