use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Field, Schema, SchemaRef};
use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use pinproof_store::adapter::{PAGE_BYTES, Route, ids_at, to_hits};
use pinproof_store::net::prefetch;
use pinproof_store::{Batches, Error, Metric, Nearest, Page, Pages, Pins, Snapshot};
use tokio_postgres::types::Type;
use tokio_postgres::{Row, RowStream};

use crate::catalog::{Table, Target, extension_schema, quote};
use crate::connection::{Parameter, Session, Transaction, store_error, text, texts};
use crate::kinds::Kind;
use crate::write;

const PAGE_ROWS: usize = 1024;
const PAGES_IN_FLIGHT: usize = 2;
/// A page may take the server long to find, in a small collection of a large table.
const PAGE_TIMEOUT: Duration = Duration::from_secs(300);
/// An HNSW index returns at most `hnsw.ef_search` rows, which cannot be set above this.
const MAX_CANDIDATES: usize = 1000;

/// Findings give the positions of rows, so those must come in the same order each time.
const SAME_ORDER: &str =
    "SET LOCAL synchronize_seqscans = off; SET LOCAL enable_indexonlyscan = off";

/// A table in one transaction, which lasts as long as this or any of its scans.
#[derive(Clone)]
pub(crate) struct PgSnapshot {
    pub session: Session,
    pub transaction: Arc<Transaction>,
    pub target: Arc<Target>,
    pub table: Arc<Table>,
}

/// The answers to a cursor's fetches. Each is read a row at a time, so that large rows make short pages.
struct Cursor {
    answers: BoxStream<'static, Result<RowStream, tokio_postgres::Error>>,
    current: Option<Pin<Box<RowStream>>>,
}

impl Cursor {
    async fn next_page(&mut self) -> Result<Option<Vec<Row>>, tokio_postgres::Error> {
        loop {
            let (is_new, mut answer) = match self.current.take() {
                Some(answer) => (false, answer),
                None => match self.answers.try_next().await? {
                    Some(answer) => (true, Box::pin(answer)),
                    None => return Ok(None),
                },
            };
            let (mut rows, mut bytes) = (Vec::new(), 0);
            while let Some(row) = answer.try_next().await? {
                bytes += row.raw_size_bytes();
                rows.push(row);
                if bytes >= PAGE_BYTES {
                    self.current = Some(answer);
                    break;
                }
            }
            if is_new || !rows.is_empty() {
                return Ok(Some(rows).filter(|rows| !rows.is_empty()));
            }
        }
    }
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
        parameters: &[Parameter<'_>],
    ) -> Result<Pages, Error> {
        let address = if self.table.is_stored { write::ADDRESS } else { "NULL::text" };
        let cursor = format!("scan_{}", self.transaction.cursors.fetch_add(1, Ordering::Relaxed));
        let lock = if self.session.open.is_some() { " FOR NO KEY UPDATE" } else { "" };
        let declare = format!(
            "DECLARE {cursor} NO SCROLL CURSOR FOR {}{lock}",
            self.select(columns, address, condition)?
        );
        self.transaction.run(SAME_ORDER).await?;
        self.transaction.execute(&declare, parameters).await?;
        let shared = (self.transaction.clone(), format!("FETCH {PAGE_ROWS} FROM {cursor}"));
        // Requests on one connection are answered in order, so the next can be sent at once.
        let answers = stream::repeat(shared)
            .map(|(transaction, fetch)| async move { transaction.stream(&fetch).await });
        let cursor = Cursor { answers: answers.buffered(PAGES_IN_FLIGHT).boxed(), current: None };
        let start = (self.clone(), columns.to_vec(), cursor);
        Ok(prefetch(stream::try_unfold(start, |(this, columns, mut cursor)| async move {
            let rows = tokio::time::timeout(PAGE_TIMEOUT, cursor.next_page()).await;
            let rows =
                rows.map_err(|_| Error::Unavailable("PostgreSQL has stopped sending rows".into()))?;
            let Some(rows) = rows.map_err(store_error)? else { return Ok(None) };
            this.transaction.locked_rows.fetch_add(rows.len() as u64, Ordering::Relaxed);
            let (rows, addresses) = this.read(&columns, &rows, Kind::Text)?;
            Ok(Some((Page { rows, addresses }, (this, columns, cursor))))
        })))
    }

    /// The metric of an index on `column`, if it has one.
    async fn indexed_metric(&self, column: &str) -> Result<Option<Metric>, Error> {
        let sql = "SELECT o.opcname::text FROM pg_catalog.pg_index i \
            JOIN pg_catalog.pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[0] \
            JOIN pg_catalog.pg_opclass o ON o.oid = i.indclass[0] \
            WHERE i.indrelid = pg_catalog.to_regclass($1) AND a.attname = $2::text ORDER BY i.indexrelid";
        let classes = self.transaction.rows(sql, &[text(&self.target.sql), text(&column)]).await?;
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
        Ok(self.transaction.row(&sql, &[]).await?.get::<_, i64>(0) as u64)
    }

    async fn is_empty(&self) -> Result<bool, Error> {
        let sql = self.select(&[], "1", "true")? + " LIMIT 1";
        Ok(self.transaction.rows(&sql, &[]).await?.is_empty())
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
        self.pages(columns, &format!("t.{} IN ({ids_sql})", quote(id_column)?), &[texts(&ids)])
            .await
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
        let candidates = query.k.saturating_mul(4).clamp(40, MAX_CANDIDATES);
        self.transaction.run(&format!("SET LOCAL hnsw.ef_search = {candidates}")).await?;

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
        let vector = [(&query.vector as _, Type::FLOAT4_ARRAY)];
        let mut rows = self.transaction.rows(&sql, &vector).await?;
        // An index finds its candidates before any condition, and IVFFlat probes one list, so it may give too few.
        if rows.len() < query.k {
            self.transaction
                .run("SET LOCAL enable_indexscan = off; SET LOCAL enable_seqscan = on")
                .await?;
            rows = self.transaction.rows(&sql, &vector).await?;
        }
        let distances = rows.iter().map(|row| distance(row.get::<_, f64>(columns.len()) as f32));
        to_hits(&self.read(&columns, &rows, Kind::Float64)?.0, distances.collect()).map(Some)
    }

    async fn delete(&self, addresses: Vec<ArrayRef>) -> Result<(), Error> {
        if !self.table.is_stored {
            return Err(Error::unsupported("this is a view; delete from the table that it shows"));
        }
        write::delete(&self.session, &self.target, &ids_at(&addresses)).await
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
        write::pins(
            &self.session,
            (&self.target, &self.table),
            self.table.column(&route.column)?,
            &route.path,
            pins,
        )
        .await
    }
}
