use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::SchemaRef;
use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use pinproof_store::adapter::{ID, Route, ids_at, pins_by_id, to_batch, to_hits, to_page};
use pinproof_store::net::{PageSize, batches, prefetch};
use pinproof_store::{Batches, Error, Metric, Nearest, Page, Pages, Pins, Snapshot};
use qdrant_client::qdrant::points_update_operation::{DeletePoints, Operation, SetPayload};
use qdrant_client::qdrant::{
    CountPoints, Distance, Filter, GetPoints, PointId, Query, QueryPoints, RetrievedPoint,
    ScoredPoint, ScrollPoints, WithPayloadSelector, WithVectorsSelector,
};

use crate::QdrantStore;
use crate::points::{to_id, to_payload, to_record};
use crate::schema::{self, PAYLOAD, vector_of};
use crate::write::key_of;

/// A collection, with the settings that it had at one moment. Qdrant has no such view of its points.
#[derive(Clone)]
pub(crate) struct Collection {
    pub store: Arc<QdrantStore>,
    pub schema: SchemaRef,
    pub page_points: usize,
    /// What its strict mode and its sharding allow.
    pub counts_exactly: bool,
    pub limits_writes: bool,
    pub has_shard_keys: bool,
}

impl Collection {
    /// A rate limit stops a batch part of the way through, and sending it again would pay for the same part.
    pub async fn update(&self, operations: Vec<Operation>) -> Result<(), Error> {
        let size = if self.limits_writes { 1 } else { usize::MAX };
        for operations in batches(operations, size, usize::MAX, |_| 0) {
            self.store.send_batch(operations).await?;
        }
        Ok(())
    }

    fn page(&self, columns: &[String], points: Vec<RetrievedPoint>) -> Result<Page, Error> {
        let record =
            |point: RetrievedPoint| to_record(point.id.as_ref(), &point.payload, point.vectors);
        let records = points.into_iter().map(record).collect::<Result<Vec<_>, _>>()?;
        to_page(&self.schema, columns, &records)
    }

    async fn scroll(
        &self,
        columns: &[String],
        offset: Option<PointId>,
        limit: usize,
    ) -> Result<(Page, Option<PointId>), Error> {
        let (with_payload, with_vectors) = selection(columns);
        let request = ScrollPoints {
            collection_name: self.store.given.clone(),
            filter: self.store.filter.clone(),
            offset: offset.clone(),
            limit: Some(limit as u32),
            with_payload,
            with_vectors,
            ..Default::default()
        };
        let answer = self
            .store
            .client
            .call(request, |client, request| async move { client.points().scroll(request).await });
        let answer = answer.await?;
        let next = answer.next_page_offset;
        if next.is_some() && (next == offset || answer.result.is_empty()) {
            return Err(Error::protocol("Qdrant's pages do not advance"));
        }
        Ok((self.page(columns, answer.result)?, next))
    }

    /// Runs `query` within the store's filter, so that its hits have all that a pin can cover.
    pub async fn query(
        &self,
        mut query: QueryPoints,
    ) -> Result<(Vec<ScoredPoint>, RecordBatch), Error> {
        query.collection_name = self.store.given.clone();
        query.filter = match (query.filter, self.store.filter.clone()) {
            (Some(query_filter), Some(store_filter)) => {
                Some(Filter::must([query_filter.into(), store_filter.into()]))
            }
            (query_filter, store_filter) => query_filter.or(store_filter),
        };
        (query.with_payload, query.with_vectors) = (Some(true.into()), Some(true.into()));
        let answer = self
            .store
            .client
            .call(query, |client, request| async move { client.points().query(request).await });
        let points = answer.await?.result;
        let record = |point: &ScoredPoint| {
            to_record(point.id.as_ref(), &point.payload, point.vectors.clone())
        };
        let records = points.iter().map(record).collect::<Result<Vec<_>, _>>()?;
        Ok((points, to_batch(&self.schema, None, &records)?))
    }
}

fn selection(columns: &[String]) -> (Option<WithPayloadSelector>, Option<WithVectorsSelector>) {
    let names: Vec<_> = columns.iter().filter_map(|name| vector_of(name)).collect();
    let vectors = if names.is_empty() { false.into() } else { names.into() };
    (Some(columns.iter().any(|name| name == PAYLOAD).into()), Some(vectors))
}

#[async_trait]
impl Snapshot for Collection {
    fn is_isolated(&self) -> bool {
        false
    }

    fn is_filtered(&self) -> bool {
        self.store.filter.is_some()
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// That of its first dense vector.
    fn metric(&self) -> Metric {
        let distance = self.schema.fields().iter().find_map(|field| schema::distance(field));
        let is_configured = |metric: &Metric| Some(schema::distance_for(*metric)) == distance;
        [Metric::Cosine, Metric::Dot].into_iter().find(is_configured).unwrap_or(Metric::L2)
    }

    async fn count(&self) -> Result<u64, Error> {
        if !self.counts_exactly {
            let add = |count, page: Page| async move { Ok(count + page.rows.num_rows() as u64) };
            return self.scan(&[ID.into()]).await?.try_fold(0, add).await;
        }
        let (collection_name, filter) = (self.store.given.clone(), self.store.filter.clone());
        let request =
            CountPoints { collection_name, filter, exact: Some(true), ..Default::default() };
        let answer = self
            .store
            .client
            .call(request, |client, request| async move { client.points().count(request).await });
        Ok(answer.await?.result.ok_or_else(|| Error::protocol("Qdrant gave no count"))?.count)
    }

    async fn scan(&self, columns: &[String]) -> Result<Pages, Error> {
        let start = (self.clone(), columns.to_vec(), PageSize::new(self.page_points), Some(None));
        Ok(prefetch(stream::try_unfold(start, |(this, columns, size, offset)| async move {
            let Some(offset) = offset else { return Ok(None) };
            let (page, next) = this.scroll(&columns, offset, size.get()).await?;
            size.observe(&page);
            Ok(Some((page, (this, columns, size, next.map(Some)))))
        })))
    }

    async fn read_back(
        &self,
        _: &str,
        ids: Vec<String>,
        columns: &[String],
    ) -> Result<Pages, Error> {
        let ids = ids.iter().map(|id| to_id(id)).collect::<Result<Vec<_>, _>>()?;
        let (this, columns, size) =
            (self.clone(), columns.to_vec(), PageSize::new(self.page_points));
        Ok(prefetch(stream::iter(size.chunks(ids)).then(move |ids| {
            let (this, columns, size) = (this.clone(), columns.clone(), size.clone());
            async move {
                let (with_payload, with_vectors) = selection(&columns);
                let request = GetPoints { ids, with_payload, with_vectors, ..Default::default() };
                this.page(&columns, this.store.get(request).await?)
                    .inspect(|page| size.observe(page))
            }
        })))
    }

    fn gaps(&self) -> Vec<String> {
        self.store.filter.iter().map(|_| "points outside the filter".into()).collect()
    }

    async fn nearest(&self, column: &str, query: &Nearest) -> Result<Option<Batches>, Error> {
        let distance = schema::distance(self.schema.field_with_name(column)?);
        if query.metric.is_some_and(|metric| Some(schema::distance_for(metric)) != distance) {
            return Ok(None);
        }
        if query.k == 0 {
            return Ok(Some(stream::empty().boxed()));
        }
        let request = QueryPoints {
            query: Some(Query::new_nearest(query.vector.clone())),
            using: vector_of(column).filter(|name| !name.is_empty()).map(String::from),
            limit: Some(query.k as u64),
            ..Default::default()
        };
        let (points, rows) = self.query(request).await?;
        let distances = points.iter().map(|point| match distance {
            Some(Distance::Cosine | Distance::Dot) => 1.0 - point.score,
            Some(Distance::Euclid) => point.score.powi(2),
            _ => point.score,
        });
        to_hits(&rows, distances.collect()).map(Some)
    }

    async fn write_pins(
        &self,
        column: &str,
        mut pins: BoxStream<'_, Result<Pins, Error>>,
    ) -> Result<u64, Error> {
        let route = Route::of_pin(&self.schema, column)?;
        let (name, parents) = (route.path.split_last().filter(|_| route.column == PAYLOAD))
            .ok_or_else(|| Error::PinPath(column.into()))?;
        let key = key_of(parents).ok_or_else(|| Error::PinPath(column.into()))?;
        let key = Some(key).filter(|key| !key.is_empty());
        let set = |id: &str, payload, key| {
            let points_selector = Some(vec![to_id(id)?].into());
            Ok::<_, Error>(Operation::SetPayload(SetPayload {
                payload,
                points_selector,
                key,
                ..Default::default()
            }))
        };
        let mut commits = 0;
        while let Some(page) = pins.try_next().await? {
            let mut operations = Vec::new();
            for (row, (id, pin)) in pins_by_id(&page).into_iter().enumerate() {
                if let Some(Some(settled)) = page.settled.get(row) {
                    operations.push(set(&id, to_payload(settled)?, None)?);
                }
                let pin = serde_json::from_str(&pin).map_err(Error::store)?;
                operations.push(set(&id, [(name.clone(), pin)].into(), key.clone())?);
            }
            for operations in operations.chunks(self.page_points) {
                self.update(operations.into()).await?;
                commits += 1;
            }
        }
        Ok(commits)
    }

    async fn delete(&self, addresses: Vec<ArrayRef>) -> Result<(), Error> {
        for ids in ids_at(&addresses).chunks(self.page_points) {
            let ids = ids.iter().map(|id| to_id(id)).collect::<Result<Vec<_>, _>>()?;
            let delete = DeletePoints { points: Some(ids.into()), ..Default::default() };
            self.update(vec![Operation::DeletePoints(delete)]).await?;
        }
        Ok(())
    }
}
