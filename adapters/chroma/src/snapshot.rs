use std::collections::HashSet;

use arrow_array::ArrayRef;
use arrow_schema::SchemaRef;
use async_trait::async_trait;
use futures::stream::{self, BoxStream, Stream, StreamExt, TryStreamExt};
use pinproof_store::adapter::{Route, VECTOR, ids_at, pins_by_id, to_batch, to_hits, to_page};
use pinproof_store::net::{PageSize, parse, prefetch};
use pinproof_store::{Batches, Error, Metric, Nearest, Page, Pages, Pins, Snapshot};
use serde_json::{Value, json};

use crate::wire::{self, GetResponse, QueryResponse};
use crate::{ChromaStore, DOCUMENT, METADATA, URI};

/// The cost of an offset grows with it, so ids are listed in long pages and records fetched by id.
const LIST_PAGE_IDS: usize = 20_000;
const PAGE_RECORDS: usize = 500;
const PAGES_IN_FLIGHT: usize = 3;

/// A collection, with the settings that it had at one moment. Chroma has no such view of its records.
#[derive(Clone)]
pub(crate) struct Collection {
    pub store: ChromaStore,
    pub id: String,
    pub space: String,
    pub schema: SchemaRef,
}

impl Collection {
    pub async fn post(&self, action: &str, body: &str) -> Result<Vec<u8>, Error> {
        Ok(self.store.http.post(&self.store.path(&[&self.id, action]).await?, body).await?)
    }

    async fn list(&self, offset: usize) -> Result<Vec<String>, Error> {
        let limit = self.store.cap_records(LIST_PAGE_IDS);
        let request = json!({"offset": offset, "limit": limit, "include": []});
        Ok(parse::<GetResponse>(&self.post("get", &request.to_string()).await?)?.ids)
    }

    async fn fetch(self, ids: Vec<String>, columns: Vec<String>) -> Result<Page, Error> {
        let parts = [
            (VECTOR, "embeddings"),
            (DOCUMENT, "documents"),
            (URI, "uris"),
            (METADATA, "metadatas"),
        ];
        let wanted =
            parts.into_iter().filter(|(column, _)| columns.iter().any(|name| name == column));
        let include: Vec<_> = wanted.map(|(_, part)| part).collect();
        let body = self.post("get", &json!({"ids": ids, "include": include}).to_string()).await?;
        let read =
            move || to_page(&self.schema, &columns, &parse::<GetResponse>(&body)?.into_records()?);
        tokio::task::spawn_blocking(read).await.map_err(Error::store)?
    }

    fn pages(
        &self,
        ids: impl Stream<Item = Result<Vec<String>, Error>> + Send + 'static,
        columns: &[String],
    ) -> Pages {
        let (this, columns) = (self.clone(), columns.to_vec());
        let size = PageSize::new(self.store.cap_records(PAGE_RECORDS));
        let observer = size.clone();
        let pages = ids.map_ok(move |ids| stream::iter(size.chunks(ids)).map(Ok)).try_flatten();
        let fetches = pages.map_ok(move |ids| this.clone().fetch(ids, columns.clone()));
        prefetch(
            fetches.try_buffered(PAGES_IN_FLIGHT).inspect_ok(move |page| observer.observe(page)),
        )
    }
}

/// Lists the ids of a collection that may be being written. New records come last, and a deletion slides all
/// later ones towards the start.
struct Listing {
    collection: Collection,
    seen: HashSet<String>,
    /// Where the last id that was listed stood. `None` at the end.
    offset: Option<usize>,
    longest: usize,
}

impl Listing {
    async fn next(&mut self) -> Result<Option<Vec<String>>, Error> {
        let (Some(mut offset), mut step) = (self.offset, 1) else { return Ok(None) };
        let mut ids = self.collection.list(offset).await?;
        // A page that starts with a known id shows that no record has slid past the scan.
        while offset > 0 && ids.first().is_none_or(|first| !self.seen.contains(first)) {
            (offset, step) = (offset.saturating_sub(step), 4 * step);
            ids = self.collection.list(offset).await?;
        }
        let length = ids.len();
        self.offset = (length > 1 && length >= self.longest).then(|| offset + length - 1);
        self.longest = self.longest.max(length);
        ids.retain(|id| self.seen.insert(id.clone()));
        if ids.is_empty() && offset > 2 * self.seen.len() {
            return Err(Error::protocol("Chroma's pages do not advance"));
        }
        Ok(Some(ids))
    }
}

#[async_trait]
impl Snapshot for Collection {
    fn is_isolated(&self) -> bool {
        false
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn metric(&self) -> Metric {
        let is_configured = |metric: &Metric| wire::space(*metric) == self.space;
        [Metric::Cosine, Metric::Dot].into_iter().find(is_configured).unwrap_or(Metric::L2)
    }

    async fn count(&self) -> Result<u64, Error> {
        parse(&self.store.http.get(&self.store.path(&[&self.id, "count"]).await?, &[]).await?)
    }

    async fn scan(&self, columns: &[String]) -> Result<Pages, Error> {
        let listing =
            Listing { collection: self.clone(), seen: HashSet::new(), offset: Some(0), longest: 0 };
        let lists = stream::try_unfold(listing, |mut listing| async {
            Ok(listing.next().await?.map(|ids| (ids, listing)))
        });
        Ok(self.pages(lists, columns))
    }

    async fn read_back(
        &self,
        _: &str,
        ids: Vec<String>,
        columns: &[String],
    ) -> Result<Pages, Error> {
        Ok(self.pages(stream::iter([Ok(ids)]), columns))
    }

    async fn nearest(&self, _: &str, query: &Nearest) -> Result<Option<Batches>, Error> {
        let is_other_metric = query.metric.is_some_and(|metric| wire::space(metric) != self.space);
        if is_other_metric || query.k == 0 || query.k > self.store.cap_records(LIST_PAGE_IDS) {
            return Ok(None);
        }
        let include = ["embeddings", "documents", "uris", "metadatas", "distances"];
        let request =
            json!({"query_embeddings": [query.vector], "n_results": query.k, "include": include});
        let body = self.post("query", &request.to_string()).await?;
        let (records, distances) = parse::<QueryResponse>(&body)?.into_hits()?;
        to_hits(&to_batch(&self.schema, None, &records)?, distances).map(Some)
    }

    async fn write_pins(
        &self,
        column: &str,
        mut pins: BoxStream<'_, Result<Pins, Error>>,
    ) -> Result<u64, Error> {
        let key = Route::of_pin(&self.schema, column)?.key_in(METADATA, column)?;
        let size =
            self.store.cap_records(self.store.preflight_checks().await?.max_batch_size.max(1));
        let mut commits = 0;
        while let Some(page) = pins.try_next().await? {
            for pins in pins_by_id(&page).chunks(size) {
                let (ids, metadatas): (Vec<_>, Vec<Value>) =
                    pins.iter().map(|(id, pin)| (id, json!({&key: pin}))).unzip();
                self.post("update", &json!({"ids": ids, "metadatas": metadatas}).to_string())
                    .await?;
                commits += 1;
            }
        }
        Ok(commits)
    }

    async fn delete(&self, addresses: Vec<ArrayRef>) -> Result<(), Error> {
        let size = self.store.preflight_checks().await?.max_batch_size.max(1);
        for ids in ids_at(&addresses).chunks(self.store.cap_records(size)) {
            self.post("delete", &json!({"ids": ids}).to_string()).await?;
        }
        Ok(())
    }
}
