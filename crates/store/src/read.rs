//! Verdicts for the hits of a query.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, BooleanArray, RecordBatch, StringArray};
use arrow_schema::{Field, Schema, SchemaRef};
use arrow_select::filter::filter_record_batch;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};

use crate::finding::SeenIds;
use crate::judge::{Judge, JudgedBatch};
use crate::{Batches, Error, Fault, Finding, Policy, parallel};

/// The column that [`OnBad::Flag`] adds: `OK`, or the code of the hit's fault.
pub const VERDICT_COLUMN: &str = "_verdict";

/// Says which of several query vectors a hit answers. One row may answer two of them.
const QUERY_INDEX_COLUMN: &str = "query_index";

/// Up to this many hits take less time to judge than to hand to another thread and back.
const MAX_INLINE_HITS: usize = 16;

/// What to do with a hit that fails verification.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnBad {
    /// Leave it out. Only [`search`](crate::search) finds another in its place.
    Drop,
    /// Keep it, and give every hit its verdict in [`VERDICT_COLUMN`].
    Flag,
    /// End the stream with [`Error::BadHit`].
    Fail,
}

/// Some hits of a verified query.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Hits {
    /// The rows, in the query's order.
    pub rows: RecordBatch,
    /// The id of each of `rows`, as findings spell it. Escape it before showing it.
    pub ids: Vec<Option<String>>,
    /// The text of each of `rows`, from the place that was checked. `None` where none was.
    pub texts: Vec<Option<String>>,
    /// One finding for each hit that was dropped or flagged. A [`search`](crate::search) that gets fewer hits
    /// than its seal has rows for ends with one of the table, and no rows.
    pub findings: Vec<Finding>,
}

/// All hits of a verified query.
pub type HitStream = BoxStream<'static, Result<Hits, Error>>;

/// Verifies the hits of a query on the table `name`. Adapters build their verified reads on it.
///
/// `run` is the query. It must return every column of `table`, since pins cover them all.
pub async fn verify_query(
    name: &str,
    table: SchemaRef,
    policy: &Policy,
    on_bad: OnBad,
    run: impl Future<Output = Result<Batches, Error>>,
) -> Result<HitStream, Error> {
    let (policy, name) = (policy.clone(), name.to_owned());
    let is_inline = policy.seal.is_none();
    let judge = move || Judge::for_hits(policy, &name, table);
    let judge = Arc::new(parallel::run_unless(is_inline, judge).await?);
    Ok(verify_batches(judge, on_bad, run.await?))
}

pub(crate) fn verify_batches(judge: Arc<Judge>, on_bad: OnBad, batches: Batches) -> HitStream {
    let judged = judge_all(batches, judge.clone());
    let mut hit_filter = HitFilter::new(judge, on_bad);
    until_error(judged.map(move |judged| hit_filter.apply(judged?)).boxed())
}

fn judge_all(
    batches: Batches,
    judge: Arc<Judge>,
) -> BoxStream<'static, Result<JudgedBatch, Error>> {
    let split = |batch: RecordBatch| {
        let jobs = parallel::jobs(batch.num_rows());
        stream::iter(jobs.map(move |(offset, length)| Ok(batch.slice(offset, length))))
    };
    let start = move |batch: RecordBatch| {
        let judge = judge.clone();
        let is_inline = batch.num_rows() <= MAX_INLINE_HITS && judge.view().is_none();
        parallel::run_unless(is_inline, move || judge.judge(batch))
    };
    batches.map_ok(split).try_flatten().map_ok(start).try_buffered(parallel::in_flight()).boxed()
}

/// Ends the stream after its first error, so that a caller who logs it and reads on gets no more.
fn until_error(hits: HitStream) -> HitStream {
    let next = |mut hits: HitStream| async { Ok(hits.try_next().await?.map(|item| (item, hits))) };
    stream::try_unfold(hits, next).boxed()
}

/// Deals with the judged hits in order.
pub(crate) struct HitFilter {
    judge: Arc<Judge>,
    on_bad: OnBad,
    seen: HashMap<i32, SeenIds>,
    done: u64,
}

impl HitFilter {
    pub fn new(judge: Arc<Judge>, on_bad: OnBad) -> Self {
        Self { judge, on_bad, seen: HashMap::new(), done: 0 }
    }

    pub fn apply(&mut self, judged: JudgedBatch) -> Result<Hits, Error> {
        let JudgedBatch { cells, verdicts, .. } = judged;
        // A table column of that name would let a writer pass off a copy as another query's hit.
        let queries = (cells.batch.column_by_name(QUERY_INDEX_COLUMN))
            .filter(|_| self.judge.table.column_with_name(QUERY_INDEX_COLUMN).is_none())
            .and_then(|column| column.as_primitive_opt::<Int32Type>());
        let policy = &self.judge.policy;
        let (mut codes, mut keep, mut findings) = (Vec::new(), Vec::new(), Vec::new());
        for (row, verdict) in verdicts.into_iter().enumerate() {
            let id = cells.ids.get(row);
            // A forged row does not count as seen, or it could push out the honest one behind it.
            let fault = verdict.err().or_else(|| {
                let seen = self.seen.entry(queries.map_or(0, |queries| queries.value(row)));
                seen.or_default().insert(id).filter(|_| !policy.allows_ambiguous_ids)
            });
            codes.push(fault.as_ref().map_or("OK", Fault::code));
            let fault = fault.filter(|fault| !policy.tolerates(fault));
            keep.push(fault.is_none());
            findings.extend(fault.map(|fault| Finding::new(self.done + row as u64, id, fault)));
        }
        self.done += cells.len() as u64;
        let kept = (0..cells.len()).filter(|&row| keep[row] || self.on_bad == OnBad::Flag);
        let ids = kept.clone().map(|row| cells.ids.get(row).map(String::from)).collect();
        let texts = kept.map(|row| cells.texts.get(row).map(String::from)).collect();
        let rows = match self.on_bad {
            OnBad::Flag => with_column(&cells.batch, VERDICT_COLUMN, StringArray::from(codes))?,
            _ if findings.is_empty() => cells.batch,
            OnBad::Drop => filter_record_batch(&cells.batch, &BooleanArray::from(keep))?,
            OnBad::Fail => return Err(Error::BadHit(Box::new(findings.swap_remove(0)))),
        };
        Ok(Hits { rows, ids, texts, findings })
    }
}

/// `batch` with `values` as its last column. Any stored column of that name goes, since whoever
/// writes to the table could fill it with, say, `OK`.
pub(crate) fn with_column(
    batch: &RecordBatch,
    name: &str,
    values: impl Array + 'static,
) -> Result<RecordBatch, Error> {
    let added = Arc::new(Field::new(name, values.data_type().clone(), false));
    let (fields, columns): (Vec<_>, Vec<_>) = (batch.schema_ref().fields().iter().cloned())
        .zip(batch.columns().iter().cloned())
        .filter(|(field, _)| field.name() != name)
        .chain([(added, Arc::new(values) as _)])
        .unzip();
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?)
}
