//! A plain nearest-neighbour search, for callers with no query of their own.

use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::{RecordBatch, UInt64Array};
use arrow_schema::DataType;
use arrow_select::{concat::concat_batches, take::take_record_batch};
use futures::{StreamExt, TryStreamExt, stream};
use pinproof_core::vector::Vector;

use crate::adapter::{all_columns, to_hits};
use crate::cells::{self, Vectors};
use crate::judge::Judge;
use crate::read::verify_batches;
use crate::walk::reopening;
use crate::{
    Batches, Error, Finding, HitStream, Hits, OnBad, Policy, Role, Snapshot, Store, parallel,
};

/// The column that holds each hit's distance from the query, as f32.
pub const DISTANCE_COLUMN: &str = "_distance";

/// How many times in all a search asks again about hits that may have been half written.
const MAX_REPEATS: usize = 4;

/// How the distance between two vectors is measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    /// The squared Euclidean distance.
    L2,
    /// One minus the cosine of their angle.
    Cosine,
    /// One minus their dot product.
    Dot,
}

/// A query for the `k` rows nearest to a vector.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Nearest {
    /// The query vector.
    pub vector: Vec<f32>,
    /// How many rows to return.
    pub k: usize,
    /// `None` for the metric of the table's index, or [`Metric::L2`] if it has none.
    pub metric: Option<Metric>,
    /// How many rows past `k` to look at, to make up for hits that fail. `None` is [`Self::REFILL`] with
    /// [`OnBad::Drop`], and otherwise 0.
    pub refill: Option<usize>,
}

impl Nearest {
    /// The usual bound of a refill.
    pub const REFILL: usize = 100;

    /// A query in the table's own metric.
    pub fn new(vector: Vec<f32>, k: usize) -> Self {
        Self { vector, k, metric: None, refill: None }
    }

    fn distance(&self, default_metric: Metric, other: Vector<'_>) -> f64 {
        let pairs = || Vector::F32(&self.vector).widened().zip(other.widened());
        let sum = |term: fn(f64, f64) -> f64| pairs().map(|(a, b)| term(a, b)).sum::<f64>();
        match self.metric.unwrap_or(default_metric) {
            Metric::L2 => sum(|a, b| (a - b) * (a - b)),
            Metric::Dot => 1.0 - sum(|a, b| a * b),
            Metric::Cosine => {
                1.0 - sum(|a, b| a * b) / (sum(|a, _| a * a) * sum(|_, b| b * b)).sqrt()
            }
        }
    }
}

/// The nearest rows with all their columns, nearest first, each verified.
pub async fn search(
    store: &dyn Store,
    policy: &Policy,
    query: &Nearest,
    on_bad: OnBad,
) -> Result<HitStream, Error> {
    Vector::F32(&query.vector).validate().map_err(Error::QueryVector)?;
    let (own, is_inline) = (policy.clone(), policy.seal.is_none());
    let policy = parallel::run_unless(is_inline, || own.at_checkpoint()).await?;
    let hits = reopening(|| nearest_hits(store, &policy, query, on_bad)).await?;
    Ok(stream::iter(hits).map(Ok).boxed())
}

async fn nearest_hits(
    store: &dyn Store,
    policy: &Policy,
    query: &Nearest,
    on_bad: OnBad,
) -> Result<Vec<Hits>, Error> {
    let snapshot = store.snapshot().await?;
    let schema = snapshot.schema();
    let column = &Role::Vector.require(&schema, &policy.columns.vector)?.column;
    if let DataType::FixedSizeList(_, size) = *schema.field_with_name(column)?.data_type()
        && size as usize != query.vector.len()
    {
        return Err(Error::QueryShape { query: query.vector.len(), table: size as usize });
    }
    let refill = query.refill.unwrap_or(if on_bad == OnBad::Drop { Nearest::REFILL } else { 0 });
    let (most, mut wider) = (query.k.saturating_add(refill), query.clone());
    let (own, name, table) = (policy.clone(), store.name().to_owned(), schema.clone());
    let judge = move || Judge::for_hits(own, &name, table).map(Arc::new);
    let judge = parallel::run_unless(policy.seal.is_none(), judge).await?;
    let mut doubts = Doubts::default();
    let (mut hits, found) = loop {
        let batches = match snapshot.nearest(column, &wider).await? {
            Some(batches) => batches,
            None => scan_for_nearest(&*snapshot, column, &wider).await?,
        };
        let answer = verify_batches(judge.clone(), on_bad, batches).try_collect().await;
        if !snapshot.is_isolated() && doubts.arise_from(&answer) {
            continue;
        }
        let batches = answer?;
        let failed = batches.iter().map(|hits| hits.findings.len()).sum::<usize>();
        let rows = batches.iter().map(|hits| hits.ids.len()).sum::<usize>();
        let found = if on_bad == OnBad::Drop { rows + failed } else { rows };
        if found - failed >= query.k || found < wider.k || wider.k == most {
            break (first_good(batches, query.k, on_bad), found);
        }
        wider.k = wider.k.saturating_mul(4).min(most);
    };
    let (wanted, found) = (query.k as u64, found as u64);
    if let Some(view) = judge.view().filter(|_| found < wanted && !snapshot.is_filtered()).cloned()
        && let Some(fault) = parallel::run(move || view.shortfall(wanted, found)).await?
    {
        let finding = Finding::new(found, None, fault);
        if on_bad == OnBad::Fail {
            return Err(Error::BadHit(finding.into()));
        }
        let rows = RecordBatch::new_empty(hits.last().map_or(schema, |hits| hits.rows.schema()));
        hits.push(Hits { rows, ids: Vec::new(), texts: Vec::new(), findings: vec![finding] });
    }
    Ok(hits)
}

/// The failures that a search has met once. A store with no snapshots can give a hit the vector from before a
/// write and the pin from after it, so a failure counts when it comes back.
#[derive(Default)]
struct Doubts {
    seen: HashSet<(Option<String>, &'static str)>,
    repeats: usize,
}

impl Doubts {
    /// Whether to set `answer` aside and ask again.
    fn arise_from(&mut self, answer: &Result<Vec<Hits>, Error>) -> bool {
        let known = self.seen.len();
        let failure = |finding: &Finding| (finding.id.clone(), finding.fault.code());
        match answer {
            Ok(batches) => {
                self.seen.extend(batches.iter().flat_map(|hits| &hits.findings).map(failure));
            }
            Err(Error::BadHit(finding)) => self.seen.extend([failure(finding)]),
            Err(_) => {}
        }
        let asks_again = self.seen.len() > known && self.repeats < MAX_REPEATS;
        self.repeats += usize::from(asks_again);
        asks_again
    }
}

/// The hits up to the `k`th that verifies.
fn first_good(mut batches: Vec<Hits>, k: usize, on_bad: OnBad) -> Vec<Hits> {
    let failed = batches.iter().flat_map(|hits| &hits.findings);
    let end = failed.fold(k, |end, finding| end + usize::from(finding.row < end as u64));
    let mut left = if on_bad == OnBad::Drop { k } else { end };
    for hits in &mut batches {
        let kept = left.min(hits.ids.len());
        hits.rows = hits.rows.slice(0, kept);
        hits.ids.truncate(kept);
        hits.texts.truncate(kept);
        hits.findings.retain(|finding| finding.row < end as u64);
        left -= kept;
    }
    batches
}

/// Compares the query with every row, keeping only the best so far.
async fn scan_for_nearest(
    snapshot: &dyn Snapshot,
    column: &str,
    query: &Nearest,
) -> Result<Batches, Error> {
    let schema = snapshot.schema();
    let mut pages = snapshot.scan(&all_columns(&schema)).await?;
    let mut best: Vec<(f64, RecordBatch)> = Vec::new();
    let mut other_length = None;
    while let Some(page) = pages.try_next().await? {
        let vectors = Vectors::read(&cells::column(&page.rows, &schema, Role::Vector, column)?);
        for row in 0..page.rows.num_rows() {
            let Some(vector) = vectors.as_ref().and_then(|vectors| vectors.get(row)) else {
                continue;
            };
            if vector.dimensions() != query.vector.len() {
                other_length = Some(vector.dimensions());
                continue;
            }
            let distance = query.distance(snapshot.metric(), vector);
            let rank = best.partition_point(|(other, _)| *other <= distance);
            if rank < query.k && !distance.is_nan() {
                // A copy, since a slice would keep its whole page in memory.
                let copy = take_record_batch(&page.rows, &UInt64Array::from(vec![row as u64]))?;
                best.insert(rank, (distance, copy));
                best.truncate(query.k);
            }
        }
    }
    let Some((_, first)) = best.first() else {
        return match other_length {
            Some(table) => Err(Error::QueryShape { query: query.vector.len(), table }),
            None => Ok(stream::empty().boxed()),
        };
    };
    let rows = concat_batches(first.schema_ref(), best.iter().map(|(_, row)| row))?;
    to_hits(&rows, best.iter().map(|(distance, _)| *distance as f32).collect())
}
