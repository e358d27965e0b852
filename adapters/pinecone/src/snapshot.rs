use std::collections::HashMap;
use std::time::Duration;

use arrow_array::ArrayRef;
use arrow_schema::SchemaRef;
use async_trait::async_trait;
use futures::stream::{self, BoxStream, Stream, StreamExt, TryStreamExt};
use pinproof_store::adapter::{Record, Route, ids_at, pins_by_id, to_batch, to_hits, to_page};
use pinproof_store::net::prefetch;
use pinproof_store::{Batches, Error, Metric, Nearest, Pages, Pins, Snapshot};
use tokio::sync::Mutex;

use crate::METADATA;
use crate::index::Index;

const PAGE_RECORDS: usize = 100;
const PAGES_IN_FLIGHT: usize = 4;
/// The seconds to wait before each look at the statistics, which lag behind a deletion too.
const LAG_WAITS: [u64; 4] = [0, 1, 2, 4];
const MAX_HITS: usize = 10_000;
/// An answer to a query is at most 4 MB, and a hit can have 40 KB of metadata.
const MAX_QUERY_RESPONSE_BYTES: usize = 4_000_000;
const HIT_BYTES: usize = 42_000;
const DECIMAL_BYTES: usize = 16;

/// A namespace, with the ids that it had when they were listed. Pinecone has no such view of its records.
pub(crate) struct Namespace {
    pub index: Index,
    pub schema: SchemaRef,
    pub metric: String,
    pub is_empty: bool,
    /// They stand in for the count in the statistics, which lags behind writes. The next scan takes them.
    pub ids: Mutex<Option<Vec<String>>>,
    pub has_other_namespaces: bool,
}

pub(crate) fn metric_name(metric: Metric) -> &'static str {
    match metric {
        Metric::L2 => "euclidean",
        Metric::Cosine => "cosine",
        Metric::Dot => "dotproduct",
    }
}

impl Namespace {
    /// The statistics may count fewer, just after a write. If they stand still at more, the list ended early.
    async fn all_ids(&self) -> Result<Vec<String>, Error> {
        let (ids, mut last) = (self.list().try_concat().await?, None);
        for seconds in LAG_WAITS {
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            let counted = self.index.namespace_counts(&self.index.stats().await?).0.unwrap_or(0);
            if counted <= ids.len() as u64
                || last.replace(counted).is_some_and(|last| last != counted)
            {
                return Ok(ids);
            }
        }
        // A writer may have added the others, and stopped.
        let (counted, ids) = (last.unwrap_or(0), self.list().try_concat().await?);
        match ids.len() as u64 {
            scanned if scanned < counted => Err(Error::RowCount { counted, scanned }),
            _ => Ok(ids),
        }
    }

    fn list(&self) -> impl Stream<Item = Result<Vec<String>, Error>> + use<> {
        let start = (self.index.clone(), Some(None::<String>));
        stream::try_unfold(start, |(index, token)| async move {
            let Some(token) = token else { return Ok(None) };
            let (ids, next) = index.list(token.as_deref()).await?;
            Ok(Some((ids, (index, next.map(Some)))))
        })
    }

    fn pages(
        &self,
        ids: impl Stream<Item = Result<Vec<String>, Error>> + Send + 'static,
        columns: &[String],
    ) -> Pages {
        let shared = (self.index.clone(), self.schema.clone(), columns.to_vec());
        let fetch = move |ids: Vec<String>| {
            let (index, schema, columns) = shared.clone();
            async move {
                let records: Vec<_> =
                    index.fetch(&ids).await?.into_iter().map(Record::from).collect();
                to_page(&schema, &columns, &records)
            }
        };
        prefetch(ids.map_ok(fetch).try_buffered(PAGES_IN_FLIGHT))
    }
}

#[async_trait]
impl Snapshot for Namespace {
    fn is_isolated(&self) -> bool {
        false
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn metric(&self) -> Metric {
        let is_configured = |metric: &Metric| metric_name(*metric) == self.metric;
        [Metric::Cosine, Metric::Dot].into_iter().find(is_configured).unwrap_or(Metric::L2)
    }

    async fn count(&self) -> Result<u64, Error> {
        let ids = self.all_ids().await?;
        Ok(self.ids.lock().await.insert(ids).len() as u64)
    }

    async fn is_empty(&self) -> Result<bool, Error> {
        Ok(self.is_empty)
    }

    async fn scan(&self, columns: &[String]) -> Result<Pages, Error> {
        Ok(match self.ids.lock().await.take() {
            Some(ids) => self.pages(stream::iter(ids).chunks(PAGE_RECORDS).map(Ok), columns),
            None => self.pages(self.list(), columns),
        })
    }

    async fn read_back(
        &self,
        _: &str,
        ids: Vec<String>,
        columns: &[String],
    ) -> Result<Pages, Error> {
        Ok(self.pages(stream::iter(ids).chunks(PAGE_RECORDS).map(Ok), columns))
    }

    fn gaps(&self) -> Vec<String> {
        Vec::from_iter(self.has_other_namespaces.then(|| "other namespaces".into()))
    }

    async fn nearest(&self, _: &str, query: &Nearest) -> Result<Option<Batches>, Error> {
        let is_other_metric = query.metric.is_some_and(|metric| metric_name(metric) != self.metric);
        if is_other_metric || !(1..=MAX_HITS).contains(&query.k) {
            return Ok(None);
        }
        let fits =
            query.k * (HIT_BYTES + DECIMAL_BYTES * query.vector.len()) <= MAX_QUERY_RESPONSE_BYTES;
        let mut hits = self.index.query(&query.vector, query.k, fits).await?;
        let scores: HashMap<_, _> = hits.iter().map(|hit| (hit.id.clone(), hit.score)).collect();
        if !fits {
            hits =
                self.index.fetch(&hits.into_iter().map(|hit| hit.id).collect::<Vec<_>>()).await?;
        }
        let is_distance = self.metric == metric_name(Metric::L2);
        let scores = hits.iter().map(|hit| scores.get(&hit.id).copied().unwrap_or(f32::NAN));
        let distances = scores.map(|score| if is_distance { score } else { 1.0 - score }).collect();
        let records: Vec<_> = hits.into_iter().map(Record::from).collect();
        to_hits(&to_batch(&self.schema, None, &records)?, distances).map(Some)
    }

    async fn write_pins(
        &self,
        column: &str,
        mut pins: BoxStream<'_, Result<Pins, Error>>,
    ) -> Result<u64, Error> {
        let key = Route::of_pin(&self.schema, column)?.key_in(METADATA, column)?;
        let mut commits = 0;
        while let Some(page) = pins.try_next().await? {
            commits += page.addresses.len() as u64;
            self.index.set(&key, pins_by_id(&page)).await?;
        }
        Ok(commits)
    }

    async fn delete(&self, addresses: Vec<ArrayRef>) -> Result<(), Error> {
        self.index.delete(&ids_at(&addresses)).await
    }
}
