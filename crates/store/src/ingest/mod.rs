//! Signs new rows and writes them.

mod assembly;
mod confirm;
mod existing;
mod job;
mod layout;
mod placement;
mod source;
mod values;
mod vectors;

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::Array;
use arrow_schema::ArrowError;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use pinproof_core::UnixTime;

use self::job::{Job, Signed};
use self::layout::Layout;
pub use self::source::{Rows, Source};
pub use self::vectors::Precision;
use crate::adapter::NAMED_VECTOR;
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

/// Why a batch was not signed.
enum BatchError {
    Record(BadRecord),
    Job(Error),
}

type BatchResult<T> = Result<T, BatchError>;

impl From<BadRecord> for BatchError {
    fn from(bad: BadRecord) -> Self {
        Self::Record(bad)
    }
}

impl From<Error> for BatchError {
    fn from(error: Error) -> Self {
        Self::Job(error)
    }
}

impl From<ArrowError> for BatchError {
    fn from(error: ArrowError) -> Self {
        Self::Job(error.into())
    }
}

/// Signs rows and writes them, creating the table or adding columns to it if need be.
///
/// Each value is first converted to the type of its column, so what is signed is what the store
/// will return, and a store that could do otherwise is read back. A row replaces any that has its
/// id, so a second run adds nothing. The whole input is checked before the first write.
pub async fn ingest(
    store: &dyn Store,
    signing: &Signing,
    source: &dyn Source,
    now: UnixTime,
    observer: &mut dyn Observer,
) -> Result<IngestReport, Error> {
    let mut signing = signing.clone();
    // In Qdrant a vector may be called `text` too, and the input needs a name for each.
    if signing.columns.vector == signing.columns.text {
        signing.columns.vector.insert_str(0, NAMED_VECTOR);
    }
    let signing = &signing;
    let (table, rows_before, omitted) = match store.snapshot().await {
        Ok(old) => (Some(old.schema()), old.count().await?, signing.omitted(&*old).await?),
        Err(Error::NoTable { .. }) => (None, 0, Vec::new()),
        Err(error) => return Err(error),
    };
    let mut input = source::read(source)?;
    let (_, first) = input.try_next().await?.ok_or(Error::EmptyInput)?;
    let vectors = first.column(placement::vector_position(first.schema_ref(), signing)?);
    let dimensions = vectors::first_length(&signing.columns.vector, vectors)?;
    let plan = signing.plan(dimensions, vectors::precision_of(vectors));
    let layout = Layout::new(&first, table.clone(), signing, store.intake(&plan).await?)?;
    signing.check(&layout.schema, now)?;
    let job = Arc::new(Job { layout, signing: signing.clone(), table: store.name().into(), now });

    observer.stage(Stage::Checking, None);
    let numbers =
        check(&job, stream::iter([Ok((0, first))]).chain(input).boxed(), observer).await?;
    if rows_before > 0 {
        existing::check_keys(&*store.snapshot().await?, &job, &numbers).await?;
    }
    let written = numbers.len() as u64;
    drop(numbers);

    observer.stage(Stage::Signing, Some(written));
    if !job.layout.added.is_empty() {
        store.add_columns(job.layout.added.clone()).await?;
    }
    let id_column = &signing.columns.id;
    let upsert = Write::Upsert { id_column };
    let mut mode = if table.is_none() { Write::Create { id_column } } else { upsert };
    let signer = job.clone();
    let mut signed =
        parallel::map(source::read(source)?, move |(start, batch)| signer.sign(start, &batch));
    let mut left = written;
    while let Some(mut group) = next_commit(&mut signed, observer).await? {
        let rows: usize = group.iter().map(|signed| signed.rows.num_rows()).sum();
        left = left.checked_sub(rows as u64).ok_or_else(input_changed)?;
        let batches =
            |group: &[Signed]| Vec::from_iter(group.iter().map(|signed| signed.rows.clone()));
        let shared = &job.layout.shared;
        if table.is_none() || shared.is_empty() {
            store.write(mode, batches(&group)).await?;
        } else if !store.write_members(id_column, shared, &batches(&group)).await? {
            existing::keep_other_members(&*store.snapshot().await?, &job, &mut group).await?;
            store.write(mode, batches(&group)).await?;
        }
        confirm::confirm(store, &job, &group).await?;
        mode = upsert;
    }
    if left > 0 {
        return Err(input_changed());
    }
    let after = store.snapshot().await?;
    let added = after.count().await?.saturating_sub(rows_before);
    Ok(IngestReport { written, added, created: table.is_none(), version: after.version(), omitted })
}

fn input_changed() -> Error {
    Error::Input("the input changed while it was read; run the job again".into())
}

/// Makes sure that every record can be signed and has an id of its own, and numbers them.
async fn check(
    job: &Arc<Job>,
    input: source::Input,
    observer: &mut dyn Observer,
) -> Result<HashMap<IdKey, u64>, Error> {
    let job = job.clone();
    let mut batches = parallel::map(input, move |(start, batch)| {
        Ok((batch.num_rows(), job.check(start, &batch)?))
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
    Ok(numbers)
}

async fn next_commit(
    signed: &mut BoxStream<'_, Result<Signed, Error>>,
    observer: &mut dyn Observer,
) -> Result<Option<Vec<Signed>>, Error> {
    let (mut group, mut bytes) = (Vec::new(), 0);
    while bytes < COMMIT_BYTES
        && let Some(batch) = signed.try_next().await?
    {
        observer.advance(batch.rows.num_rows() as u64);
        for column in batch.rows.columns() {
            bytes += column.to_data().get_slice_memory_size()?;
        }
        group.push(batch);
    }
    Ok(Some(group).filter(|group| !group.is_empty()))
}
