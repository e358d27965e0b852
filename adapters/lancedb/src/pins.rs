//! Writes pins by row address.
//!
//! `merge_insert` goes by id, so it refuses repeated ids and misses null ones. Here each fragment
//! that gets a pin has its pin column replaced by a new file. No other column is written, and rows
//! keep their addresses, so vector indices stay valid.

use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{Array, RecordBatch, StringArray, UInt64Array};
use arrow_cast::cast;
use arrow_select::interleave::interleave;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use lance::Dataset;
use lance::dataset::CommitBuilder;
use lance::dataset::transaction::{DataReplacementGroup, Operation, Transaction};
use lance::datatypes::Schema;
use pinproof_store::{Error, Pins};

use crate::guard;

/// Work is committed about this often, so that an interruption loses little.
const COMMIT_ROWS: u64 = 1_000_000;
const BATCH_ROWS: u32 = 4096;

/// Stores `pins` over `dataset`, calling `committed` after each commit, and counts the commits.
pub(crate) async fn write(
    dataset: &Arc<Dataset>,
    column: &str,
    pins: BoxStream<'_, Result<Pins, Error>>,
    committed: impl Fn(Dataset),
) -> Result<u64, Error> {
    let field = dataset.schema().fields.iter().find(|field| field.name == column);
    let field = field.ok_or_else(|| Error::conflict("the pin column has gone"))?;
    let schema = dataset.schema().project_by_ids(&[field.id], true);
    let mut queue = Queue::new(pins);
    let (mut staged, mut staged_rows, mut commits) = (Vec::new(), 0, 0);
    while let Some(address) = queue.peek().await? {
        let (file, rows) = rewrite(dataset, address >> 32, &schema, &mut queue).await?;
        staged.push(file);
        staged_rows += rows;
        let next = queue.peek().await?;
        if next.is_some_and(|next| next >> 32 == address >> 32) {
            return Err(Error::store("a pin is addressed to a row that does not exist"));
        }
        if next.is_none() || staged_rows >= COMMIT_ROWS {
            let replacements = std::mem::take(&mut staged);
            committed(commit(dataset, Operation::DataReplacement { replacements }).await?);
            (staged_rows, commits) = (0, commits + 1);
        }
    }
    Ok(commits)
}

/// Stages a new pin column for one fragment: its old pins, with the queue's laid over them.
async fn rewrite(
    dataset: &Dataset,
    id: u64,
    schema: &Schema,
    queue: &mut Queue<'_>,
) -> Result<(DataReplacementGroup, u64), Error> {
    let fragment =
        dataset.get_fragment(id as usize).ok_or_else(|| Error::conflict("a fragment has gone"))?;
    // The new file must line up with the others, so deleted rows are read and written too.
    let rows = guard::call(fragment.physical_rows()).await? as u64;
    let old = guard::call(fragment.read_physical_slice(0..rows, schema, BATCH_ROWS)).await?;
    let old = guard::batches(old.buffered(1));
    let merged = stream::try_unfold((old, queue, id << 32), |(mut old, queue, start)| async move {
        let Some(batch) = old.try_next().await? else { return Ok::<_, Error>(None) };
        let end = start + batch.num_rows() as u64;
        Ok(Some((queue.overlay(batch, start).await?, (old, queue, end))))
    });
    // Lance takes only its own errors, so ours waits here.
    let mut failure = None;
    let merged = merged.map_err(|error| {
        failure = Some(error);
        lance::Error::invalid_input("signing stopped")
    });
    let file = guard::call(fragment.write_columns(merged, schema)).await;
    let file = failure.map_or(file, Err)?;
    check_file_size(dataset, &file).await.map(|()| (file, rows))
}

/// Lance's writer of local files drops the error of a file's last write, such as a full disk gives.
async fn check_file_size(
    dataset: &Dataset,
    DataReplacementGroup(_, file): &DataReplacementGroup,
) -> Result<(), Error> {
    let path = dataset.data_dir().join(file.path.as_str());
    let stored = guard::call(async { dataset.object_store(None).await?.size(&path).await }).await?;
    match file.file_size_bytes.get() {
        Some(written) if written.get() != stored => Err(Error::conflict(format!(
            "only {stored} of {written} bytes were written; is the disk full?"
        ))),
        _ => Ok(()),
    }
}

/// Commits against the version that was read, so that Lance sees any write that came between.
pub(crate) async fn commit(dataset: &Arc<Dataset>, operation: Operation) -> Result<Dataset, Error> {
    use lance::Error::{CommitConflict, IncompatibleTransaction, RetryableCommitConflict};
    let transaction = Transaction::new_from_version(dataset.version_id(), operation);
    guard::call(async {
        match CommitBuilder::new(dataset.clone()).execute(transaction).await {
            Err(
                CommitConflict { .. }
                | RetryableCommitConflict { .. }
                | IncompatibleTransaction { .. },
            ) => Err("another writer changed these rows meanwhile; run the job again".into()),
            other => other.map_err(pinproof_store::BoxError::from),
        }
    })
    .await
}

/// The pins still to be written, in the order of the scan.
struct Queue<'a> {
    rest: stream::Fuse<BoxStream<'a, Result<Pins, Error>>>,
    addresses: UInt64Array,
    pins: StringArray,
    next: usize,
}

impl<'a> Queue<'a> {
    fn new(pins: BoxStream<'a, Result<Pins, Error>>) -> Self {
        Self {
            rest: pins.fuse(),
            addresses: UInt64Array::new_null(0),
            pins: StringArray::new_null(0),
            next: 0,
        }
    }

    /// The address of the next pin.
    async fn peek(&mut self) -> Result<Option<u64>, Error> {
        while self.next == self.pins.len() {
            let Some(Pins { addresses, pins, .. }) = self.rest.try_next().await? else {
                return Ok(None);
            };
            (self.addresses, self.pins, self.next) =
                (addresses.as_primitive::<UInt64Type>().clone(), pins, 0);
        }
        Ok(Some(self.addresses.value(self.next)))
    }

    /// `old`, whose first row has the address `start`, with the pins that belong to its rows.
    async fn overlay(&mut self, old: RecordBatch, start: u64) -> Result<RecordBatch, Error> {
        let (mut new, mut taken) = (StringBuilder::new(), 0);
        let mut picks: Vec<_> = (0..old.num_rows()).map(|row| (0, row)).collect();
        let span = start..start + old.num_rows() as u64;
        while let Some(address) = self.peek().await?.filter(|address| span.contains(address)) {
            new.append_value(self.pins.value(self.next));
            picks[(address - start) as usize] = (1, taken);
            (self.next, taken) = (self.next + 1, taken + 1);
        }
        let new = cast(&new.finish(), old.column(0).data_type())?;
        Ok(RecordBatch::try_new(old.schema(), vec![interleave(&[old.column(0), &new], &picks)?])?)
    }
}
