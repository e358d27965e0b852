//! Signs new rows and writes them.

mod layout;
mod source;
mod values;
mod vectors;

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::{Array, RecordBatch};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use pinproof_core::UnixTime;
use pinproof_core::vector::SignError;

use self::layout::Layout;
pub use self::source::{Rows, Source};
pub use self::vectors::Precision;
use crate::cells::{Cells, Ids};
use crate::finding::IdKey;
use crate::{Error, Observer, Omitted, RecordProblem, Signing, Stage, Store, Write, parallel};

/// Rows are held until they come to this many bytes, and then written in one commit.
const COMMIT_BYTES: usize = 128 << 20;

/// What [`ingest`] did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IngestReport {
    /// The rows that were signed and written.
    pub written: u64,
    /// By how many rows the table grew. The other written rows replaced those with their id.
    pub added: u64,
    /// Whether the table is new.
    pub created: bool,
    /// The table's version afterwards.
    pub version: Option<u64>,
    /// What earlier pins in the table bind and these do not, which may be an oversight.
    pub omitted: Vec<Omitted>,
}

/// A record of a batch that cannot be stored or signed.
struct BadRecord {
    row: usize,
    problem: RecordProblem,
}

/// Signs rows and writes them, creating the table or adding columns to it if need be.
///
/// Each value is first converted to the type of its column, so what is signed is what the store
/// will return. A row replaces any that has its id, so a second run adds nothing. The whole input
/// is checked before the first write.
pub async fn ingest(
    store: &dyn Store,
    signing: &Signing,
    source: &dyn Source,
    now: UnixTime,
    observer: &mut dyn Observer,
) -> Result<IngestReport, Error> {
    let (table, rows_before, omitted) = match store.snapshot().await {
        Ok(old) => (Some(old.schema()), old.count().await?, signing.omitted(&*old).await?),
        Err(Error::NoTable { .. }) => (None, 0, Vec::new()),
        Err(error) => return Err(error),
    };
    let mut input = source::read(source)?;
    let (_, first) = input.try_next().await?.ok_or(Error::EmptyInput)?;
    let layout = Layout::new(&first, table.as_deref(), signing)?;
    signing.check(&layout.schema, now)?;
    let job = Arc::new(Job { layout, signing: signing.clone(), table: store.name().into(), now });

    observer.stage(Stage::Checking, None);
    let written =
        check(&job, stream::iter([Ok((0, first))]).chain(input).boxed(), observer).await?;

    observer.stage(Stage::Signing, Some(written));
    if !job.layout.added.is_empty() {
        store.add_columns(job.layout.added.clone()).await?;
    }
    let upsert = Write::Upsert { id_column: &signing.columns.id };
    let mut mode = if table.is_none() { Write::Create } else { upsert };
    let mut signed =
        parallel::map(source::read(source)?, move |(start, batch)| job.sign(start, &batch));
    let mut left = written;
    while let Some(group) = next_commit(&mut signed, observer).await? {
        let rows: usize = group.iter().map(RecordBatch::num_rows).sum();
        left = left.checked_sub(rows as u64).ok_or_else(changed)?;
        store.write(mode, group).await?;
        mode = upsert;
    }
    if left > 0 {
        return Err(changed());
    }
    let after = store.snapshot().await?;
    let added = after.count().await?.saturating_sub(rows_before);
    Ok(IngestReport { written, added, created: table.is_none(), version: after.version(), omitted })
}

fn changed() -> Error {
    Error::Input("the input changed while it was read; run the job again".into())
}

/// Makes sure that every record can be signed and has an id of its own, and counts them.
async fn check(
    job: &Arc<Job>,
    input: source::Input,
    observer: &mut dyn Observer,
) -> Result<u64, Error> {
    let job = job.clone();
    let mut batches = parallel::map(input, move |(start, batch)| {
        Ok((batch.num_rows(), job.prepare(start, &batch)?.ids))
    });
    let (mut numbers, mut number) = (HashMap::new(), 0);
    while let Some((rows, ids)) = batches.try_next().await? {
        for id in (0..rows).filter_map(|row| ids.get(row)) {
            number += 1;
            if let Some(earlier) = numbers.insert(IdKey::of(id), number) {
                let problem = RecordProblem::RepeatedId(earlier);
                return Err(Error::Record { number, id: Some(id.into()), problem });
            }
        }
        observer.advance(rows as u64);
    }
    Ok(number)
}

async fn next_commit(
    signed: &mut BoxStream<'_, Result<RecordBatch, Error>>,
    observer: &mut dyn Observer,
) -> Result<Option<Vec<RecordBatch>>, Error> {
    let (mut group, mut bytes) = (Vec::new(), 0);
    while bytes < COMMIT_BYTES
        && let Some(batch) = signed.try_next().await?
    {
        observer.advance(batch.num_rows() as u64);
        for column in batch.columns() {
            bytes += column.to_data().get_slice_memory_size()?;
        }
        group.push(batch);
    }
    Ok(Some(group).filter(|group| !group.is_empty()))
}

struct Job {
    layout: Layout,
    signing: Signing,
    table: String,
    now: UnixTime,
}

impl Job {
    /// `input`, whose first record is at `start`, as the table will hold it.
    fn prepare(&self, start: u64, input: &RecordBatch) -> Result<Cells, Error> {
        let batch = self.layout.convert(input)?.map_err(|bad| self.refuse(start, input, bad))?;
        let columns = &self.signing.columns;
        let cells = Cells::read(batch, columns, true)?;
        for row in 0..cells.len() {
            let required =
                [(cells.ids.get(row), &columns.id), (cells.texts.get(row), &columns.text)];
            if let Some((_, name)) = required.into_iter().find(|(value, _)| value.is_none()) {
                let problem = RecordProblem::Missing(name.clone());
                return Err(self.refuse(start, input, BadRecord { row, problem }));
            }
        }
        Ok(cells)
    }

    fn sign(&self, start: u64, input: &RecordBatch) -> Result<RecordBatch, Error> {
        let cells = self.prepare(start, input)?;
        let mut pins = StringBuilder::new();
        for row in 0..cells.len() {
            let content = cells.ids.get(row).zip(cells.texts.get(row)).zip(cells.vectors.get(row));
            let ((id, text), vector) = content.ok_or_else(changed)?;
            let extra = self.signing.extra(&self.table, &cells, row, id).map_err(SignError::Input);
            match extra.and_then(|extra| self.signing.pinner.pin(text, vector, extra, self.now)) {
                Ok(pin) => pins.append_value(pin.to_json()),
                Err(SignError::Input(problem)) => {
                    let problem = RecordProblem::Pin(problem);
                    return Err(self.refuse(start, input, BadRecord { row, problem }));
                }
                Err(error) => return Err(Error::Sign(error)),
            }
        }
        self.layout.with_pins(cells.batch, &pins.finish())
    }

    fn refuse(
        &self,
        start: u64,
        input: &RecordBatch,
        BadRecord { row, problem }: BadRecord,
    ) -> Error {
        let ids = input.columns().get(self.layout.input_id).and_then(|ids| Ids::read(ids).ok());
        let id = ids.and_then(|ids| ids.get(row).map(String::from));
        Error::Record { number: start + row as u64 + 1, id, problem }
    }
}
