use std::collections::BTreeSet;
use std::io::Write;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringArray, UInt64Array};
use arrow_schema::SchemaRef;
use async_trait::async_trait;
use futures::stream::BoxStream;
use pinproof_store::adapter::{PAGE_BYTES, Route, VECTOR, in_background, json, numbers_at};
use pinproof_store::{Error, Metric, Page, Pages, Pins, Snapshot};

use super::matrix::{Matrix, Revision};
use super::side::{self, Matcher};
use super::{RECORD, pair, schema};
use crate::stores::blocking;
use crate::stores::pins::{PinQueue, copy_with_pins};
use crate::stores::replace::{FileVersion, Replacement};

const PAGE_ROWS: usize = 1024;

/// The two files at one moment. A row is a record with its vector, or either of them alone.
#[derive(Clone)]
pub(super) struct IndexSnapshot {
    vectors: FileVersion,
    side: FileVersion,
    schema: SchemaRef,
    metric: Metric,
    rows: u64,
}

struct Row {
    /// Its place among the records, and its place among the vectors.
    number: Option<u64>,
    position: Option<u64>,
    record: String,
}

impl Row {
    /// Vectors that have no record come after all the records.
    fn address(&self) -> u64 {
        self.number.unwrap_or_else(|| 1 << 63 | self.position.unwrap_or_default())
    }
}

impl IndexSnapshot {
    pub fn open(vectors: FileVersion, side: FileVersion) -> Result<Self, Error> {
        let matrix = Matrix::open(&vectors)?;
        let schema = schema(matrix.vectors.element, matrix.vectors.dimensions);
        let metric = matrix.faiss.as_ref().and_then(|faiss| faiss.metric).unwrap_or(Metric::L2);
        let rows = rows(&matrix, &side)?.try_fold(0, |count, row| row.map(|_| count + 1))?;
        Ok(Self { vectors, side, schema, metric, rows })
    }

    fn page(&self, matrix: &mut Matrix, rows: &[Row], columns: &[String]) -> Result<Page, Error> {
        let (mut wanted, mut arrays) = (Vec::new(), Vec::<ArrayRef>::new());
        if columns.iter().any(|name| name == VECTOR) {
            wanted.push(self.schema.index_of(VECTOR)?);
            arrays.push(matrix.gather(&rows.iter().map(|row| row.position).collect::<Vec<_>>())?);
        }
        let to_json = |row: &Row| {
            let label = row.position.map(|position| {
                matrix.labels().map_or(position as i64, |labels| labels[position as usize])
            });
            side::with_id(&row.record, label)
        };
        wanted.push(self.schema.index_of(RECORD)?);
        arrays.push(Arc::new(StringArray::from_iter_values(rows.iter().map(to_json))));
        Ok(Page {
            rows: RecordBatch::try_new(Arc::new(self.schema.project(&wanted)?), arrays)?,
            addresses: Arc::new(UInt64Array::from_iter_values(rows.iter().map(Row::address))),
        })
    }

    fn without(&self, addresses: &BTreeSet<u64>) -> Result<(), Error> {
        let matrix = Matrix::open(&self.vectors)?;
        if matrix.faiss.as_ref().is_some_and(|faiss| faiss.is_read_only) {
            return Err(Error::unsupported(
                "only FAISS can delete from this index, which is not a plain flat one",
            ));
        }
        let (mut new_side, mut removed) = (self.side.replacement()?, BTreeSet::new());
        for row in rows(&matrix, &self.side)? {
            let row = row?;
            if addresses.contains(&row.address()) {
                removed.extend(row.position);
            } else if row.number.is_some() {
                let moves = matrix.labels().is_none() && !removed.is_empty();
                if moves && json::member(&row.record, "id") == Some("null") {
                    return Err(Error::unsupported(
                        "a record with no id is known by its position, which a deletion would change",
                    ));
                }
                writeln!(new_side, "{}", row.record).map_err(|error| self.side.error(error))?;
            }
        }
        let Matrix { vectors, mut faiss, .. } = matrix;
        if let Some(labels) = faiss.as_mut().and_then(|faiss| faiss.labels.as_mut()) {
            let kept = (0..).zip(&*labels).filter(|(position, _)| !removed.contains(position));
            *labels = kept.map(|(_, &label)| label).collect();
        }
        let (element, dimensions) = (vectors.element, vectors.dimensions);
        let (rows, changes) = (vectors.rows - removed.len() as u64, Default::default());
        let revision =
            Revision { old: Some(vectors), faiss, element, dimensions, rows, changes, removed };
        pair::replace_both((&self.vectors, revision.write(&self.vectors)?), (&self.side, new_side))
    }

    fn with_pins(&self, route: &Route, mut pins: PinQueue) -> Result<Replacement, Error> {
        let mut replacement = self.side.replacement()?;
        for (number, record) in (0..).zip(side::records(&self.side)?) {
            let record = record?;
            let pinned = pins.take(number).and_then(|pin| json::with(&record, &route.path, pin));
            writeln!(replacement, "{}", pinned.unwrap_or(record))
                .map_err(|error| self.side.error(error))?;
        }
        Ok(replacement)
    }
}

fn rows(
    matrix: &Matrix,
    side: &FileVersion,
) -> Result<impl Iterator<Item = Result<Row, Error>> + Send + use<>, Error> {
    let (mut records, mut matcher) =
        ((0..).zip(side::records(side)?), Some(Matcher::new(Some(matrix))));
    let mut unmatched = None;
    Ok(std::iter::from_fn(move || {
        if let Some((number, record)) = records.next() {
            let position = matcher
                .as_mut()
                .zip(record.as_ref().ok())
                .and_then(|(matcher, record)| matcher.find(record));
            return Some(record.map(|record| Row { number: Some(number), position, record }));
        }
        if let Some(matcher) = matcher.take() {
            unmatched = Some(matcher.unmatched());
        }
        Some(Ok(Row {
            number: None,
            position: Some(unmatched.as_mut()?.next()?),
            record: "{}".into(),
        }))
    }))
}

#[async_trait]
impl Snapshot for IndexSnapshot {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn metric(&self) -> Metric {
        self.metric
    }

    async fn count(&self) -> Result<u64, Error> {
        Ok(self.rows)
    }

    async fn scan(&self, columns: &[String]) -> Result<Pages, Error> {
        let (this, columns, mut matrix) =
            (self.clone(), columns.to_vec(), Matrix::open(&self.vectors)?);
        let mut rows = rows(&matrix, &self.side)?;
        let mut next_page = move || {
            let (mut page, mut bytes) = (Vec::new(), 0);
            while page.len() < PAGE_ROWS
                && bytes < PAGE_BYTES
                && let Some(row) = rows.next().transpose()?
            {
                bytes += row.record.len() + matrix.vectors.row_bytes();
                page.push(row);
            }
            (!page.is_empty()).then(|| this.page(&mut matrix, &page, &columns)).transpose()
        };
        in_background(std::iter::from_fn(move || next_page().transpose()))
    }

    async fn delete(&self, addresses: Vec<ArrayRef>) -> Result<(), Error> {
        let this = self.clone();
        blocking(move || this.without(&numbers_at(&addresses))).await
    }

    async fn write_pins(
        &self,
        column: &str,
        pins: BoxStream<'_, Result<Pins, Error>>,
    ) -> Result<u64, Error> {
        let (this, route) = (self.clone(), Route::of_pin(&self.schema, column)?);
        copy_with_pins(pins, move |pins| this.with_pins(&route, pins)).await
    }
}
