//! Signs new rows and writes them.

mod assembly;
mod confirm;
mod existing;
mod job;
mod kept;
mod layout;
mod placement;
mod source;
mod values;
mod vectors;

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::Array;
use arrow_schema::{ArrowError, SchemaRef};
use futures::future::OptionFuture;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use pinproof_core::UnixTime;
use pinproof_core::seal::Seal;

use self::job::{Job, Prepared, Signed};
use self::layout::Layout;
pub use self::source::{Rows, Source};
pub use self::vectors::Precision;
use crate::adapter::NAMED_VECTOR;
use crate::advancing::Turn;
use crate::backfill::survey;
use crate::cells::Ids;
use crate::finding::IdKey;
use crate::{Error, Observer, Omitted, RecordProblem, Signing, Stage, Store, Write, parallel};

/// Rows are held until they come to this many bytes, and then written in one commit.
const COMMIT_BYTES: usize = 128 << 20;
/// About what a pin and its draft take.
const PIN_BYTES: usize = 1000;

/// What [`ingest`] did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IngestReport {
    /// The rows that were signed and written.
    pub written: u64,
    /// The rows whose id was new. The other written rows replaced those with their id.
    pub added: u64,
    /// Whether the table is new.
    pub created: bool,
    /// The table's version afterwards.
    pub version: Option<u64>,
    /// What earlier pins in the table say and these do not, which may be an oversight.
    pub omitted: Vec<Omitted>,
    /// The seal afterwards, if one was [advanced](Signing::advancing).
    pub seal: Option<Seal>,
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

impl BatchError {
    /// The error for a batch whose first record is at `start`.
    fn named(self, start: u64, ids: Option<&Ids>) -> Error {
        match self {
            Self::Job(error) => error,
            Self::Record(BadRecord { row, problem }) => {
                let id = ids.and_then(|ids| ids.get(row)).map(String::from);
                Error::Record { number: start + row as u64 + 1, id, problem }
            }
        }
    }
}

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
/// id, so a second run adds nothing. It keeps the old row's other values, if the old pin vouches for them.
/// The whole input is checked before the first write.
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
    let _lock = store.lock().await?;
    let before = Before::survey(store, &signing).await?;
    let mut input = source::read(source)?;
    let first = input.try_next().await?.ok_or(Error::EmptyInput)?;
    let vectors = first.rows.column(placement::vector_position(first.rows.schema_ref(), &signing)?);
    let dimensions = vectors::first_length(&signing.columns.vector, vectors)?;
    let intake = store.intake(&signing.plan(dimensions, vectors::precision_of(vectors))).await?;
    let layout = Layout::new(&first, before.table.clone(), &signing, intake)?;
    let job = Arc::new(Job::new(layout, signing, store.name(), now)?);

    observer.stage(Stage::Checking, None);
    let numbers = check(&job, stream::iter([Ok(first)]).chain(input).boxed(), observer).await?;
    let mut is_unsigned = false;
    if before.has_rows {
        let table = store.snapshot().await?;
        existing::check_keys(&*table, &job, &numbers).await?;
        is_unsigned = job.layout.can_keep
            && !job.signing.was_signed
            && job.signing.seal.is_none()
            && !survey::has_pins(&*table, &job.signing.columns).await?;
    }
    let written = numbers.len() as u64;
    drop(numbers);

    observer.stage(Stage::Signing, Some(written));
    let (preparer, created) = (job.clone(), before.table.is_none());
    let mut prepared = parallel::map(source::read(source)?, move |batch| preparer.prepare(batch));
    let (mut left, mut added, mut seal) = (written, written, None);
    while let Some(mut group) = next_commit(&mut prepared).await? {
        // One turn for each commit, so that a long job lets other writers in.
        let (turn, is_first) = (job.signing.take_turn(store).await?, left == written);
        if is_first && !job.layout.added.is_empty() {
            store.add_columns(job.layout.added.clone()).await?;
        }
        let rows: usize = group.iter().map(|batch| batch.sent.num_rows()).sum();
        left = left.checked_sub(rows as u64).ok_or_else(input_changed)?;
        let transaction = store.begin().await?;
        let store: &dyn Store = transaction.as_deref().map_or(store, |within| within);
        if before.has_rows {
            let sealed = OptionFuture::from(turn.as_ref().map(Turn::view)).await.transpose()?;
            let table = store.snapshot().await?;
            added -= kept::cover(&*table, &job, &mut group, is_unsigned, sealed).await?;
        }
        let mut group = sign(&job, group, observer).await?;
        if let Some(turn) = &turn {
            let states = group.iter().flat_map(|signed| signed.states(turn.covers_text));
            turn.announce(states.collect::<Result<_, _>>()?).await?;
        }
        write(store, &job, &mut group, created && is_first).await?;
        confirm::confirm(store, &job, &group, turn.as_ref()).await?;
        if let Some(transaction) = transaction {
            transaction.commit().await?;
        }
        seal = OptionFuture::from(turn.map(Turn::commit)).await.transpose()?;
    }
    if left > 0 {
        return Err(input_changed());
    }
    let version = store.snapshot().await?.version();
    Ok(IngestReport { written, added, created, version, omitted: before.omitted, seal })
}

/// The table as the job finds it.
#[derive(Default)]
struct Before {
    table: Option<SchemaRef>,
    has_rows: bool,
    omitted: Vec<Omitted>,
}

impl Before {
    async fn survey(store: &dyn Store, signing: &Signing) -> Result<Self, Error> {
        let old = match store.snapshot().await {
            Err(Error::NoTable { .. }) => return Ok(Self::default()),
            old => old?,
        };
        let (has_rows, omitted) = (!old.is_empty().await?, signing.omitted(&*old).await?);
        Ok(Self { table: Some(old.schema()), has_rows, omitted })
    }
}

async fn sign(
    job: &Arc<Job>,
    group: Vec<Prepared>,
    observer: &mut dyn Observer,
) -> Result<Vec<Signed>, Error> {
    let (job, batches) = (job.clone(), stream::iter(group).map(Ok));
    let signed = parallel::map(batches, move |batch| job.sign(batch));
    signed.inspect_ok(|batch| observer.advance(batch.rows.num_rows() as u64)).try_collect().await
}

async fn write(
    store: &dyn Store,
    job: &Job,
    group: &mut [Signed],
    creates: bool,
) -> Result<(), Error> {
    let (id_column, shared) = (&job.signing.columns.id, &job.layout.shared);
    let batches = |group: &[Signed]| Vec::from_iter(group.iter().map(|signed| signed.rows.clone()));
    if creates {
        return store.write(Write::Create { id_column }, batches(group)).await;
    }
    if !shared.is_empty() {
        if store.write_members(id_column, shared, &batches(group)).await? {
            return Ok(());
        }
        existing::keep_other_members(&*store.snapshot().await?, job, group).await?;
    }
    store.write(Write::Upsert { id_column }, batches(group)).await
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
    let mut batches =
        parallel::map(input, move |batch| Ok((batch.rows.num_rows(), job.check(batch)?)));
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
    prepared: &mut BoxStream<'_, Result<Prepared, Error>>,
) -> Result<Option<Vec<Prepared>>, Error> {
    let (mut group, mut bytes) = (Vec::new(), 0);
    while bytes < COMMIT_BYTES
        && let Some(batch) = prepared.try_next().await?
    {
        bytes += batch.sent.num_rows() * PIN_BYTES;
        for column in batch.sent.columns() {
            bytes += column.to_data().get_slice_memory_size()?;
        }
        group.push(batch);
    }
    Ok(Some(group).filter(|group| !group.is_empty()))
}
