use std::cmp::Reverse;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Schema};
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use pinproof_store::adapter::{FieldPaths, ID, Intake, Plan, Route, VECTOR};
use pinproof_store::net::Failure;
use pinproof_store::{
    Access, Columns, Error, Finding, Framework, OnBad, Policy, Precision, Snapshot, Store, Write,
    verify_query,
};
use qdrant_client::qdrant::points_update_operation::Operation;
use qdrant_client::qdrant::vectors_config::Config;
use qdrant_client::qdrant::{
    CreateCollection, Distance, Filter, GetCollectionInfoRequest, GetPoints,
    ListCollectionsRequest, PointsUpdateOperation, QueryPoints, RetrievedPoint, ScoredPoint,
    ShardingMethod, UpdateBatchPoints, UpdateStatus, VectorParamsMap, VectorsConfig,
};

use crate::client::Client;
use crate::intake::QdrantIntake;
use crate::schema::{self, column_of, vector_of};
use crate::snapshot::Collection;
use crate::write::key_of;

/// The points in one request, unless the collection's strict mode allows fewer.
const PAGE_POINTS: u64 = 256;
/// The name that LlamaIndex gives the dense vector of a hybrid collection.
const LLAMAINDEX_VECTOR: &str = "text-dense";

/// A Qdrant collection, which need not exist yet. Clones share one connection.
#[derive(Clone)]
pub struct QdrantStore {
    pub(crate) client: Client,
    /// The name that requests use, which may be an alias, and the collection's own.
    pub(crate) given: String,
    name: String,
    pub(crate) filter: Option<Filter>,
}

impl QdrantStore {
    /// `location` is `qdrant://host:6334`, or `qdrant+https://host:6334` for TLS. `http://` and
    /// `https://` do as well, and the REST port 6333 stands for 6334.
    ///
    /// If `collection` is an alias, pins are bound to the name of the collection that it leads to.
    pub async fn connect(location: &str, collection: &str, access: &Access) -> Result<Self, Error> {
        let client = Client::connect(location, access).await?;
        let name = client.resolve(collection).await?;
        Ok(Self { client, given: collection.into(), name, filter: None })
    }

    /// Limits `sign`, `audit` and queries to the points that match.
    #[must_use]
    pub fn filter(self, filter: Filter) -> Self {
        Self { filter: Some(filter), ..self }
    }

    /// Runs any query on this collection, and gives for each hit in order either the point or what is
    /// wrong with it. Points come with their whole payload and all their vectors.
    pub async fn query(
        &self,
        query: impl Into<QueryPoints>,
        policy: &Policy,
    ) -> Result<Vec<Result<ScoredPoint, Finding>>, Error> {
        let collection = self.collection().await?;
        let (points, rows) = collection.query(query.into()).await?;
        let run = async { Ok(stream::iter([Ok(rows)]).boxed()) };
        // An alias is there to be moved while readers run.
        let is_alias = self.name != self.given;
        let target =
            if is_alias { self.client.resolve(&self.given).await? } else { self.given.clone() };
        let mut judged = verify_query(&target, collection.schema, policy, OnBad::Drop, run).await?;
        let mut hits: Vec<_> = points.into_iter().map(Ok).collect();
        while let Some(batch) = judged.try_next().await? {
            for finding in batch.findings {
                let row = finding.row as usize;
                hits[row] = Err(finding);
            }
        }
        Ok(hits)
    }

    pub(crate) async fn collection(&self) -> Result<Collection, Error> {
        let request = GetCollectionInfoRequest { collection_name: self.given.clone() };
        match self
            .client
            .call(request, |client, request| async move { client.collections().get(request).await })
            .await
        {
            Ok(answer) => {
                let config = answer.result.and_then(|info| info.config).unwrap_or_default();
                let strict = config.strict_mode_config.filter(|mode| mode.enabled == Some(true));
                let strict = strict.unwrap_or_default();
                let rates =
                    [strict.read_rate_limit, strict.write_rate_limit, strict.max_query_limit];
                let limits = rates
                    .into_iter()
                    .map(|limit| limit.map(u64::from))
                    .chain([strict.upsert_max_batchsize]);
                let page_points = limits.flatten().fold(PAGE_POINTS, u64::min).max(1) as usize;
                let params =
                    config.params.ok_or_else(|| Error::protocol("Qdrant gave no settings"))?;
                Ok(Collection {
                    store: Arc::new(self.clone()),
                    has_shard_keys: params.sharding_method() == ShardingMethod::Custom,
                    schema: schema::of_collection(params),
                    counts_exactly: strict.search_allow_exact != Some(false),
                    limits_writes: strict.write_rate_limit.is_some(),
                    page_points,
                })
            }
            Err(Failure::NotFound(_)) => {
                let list = |client: Client, request| async move {
                    client.collections().list(request).await
                };
                let all = self.client.call(ListCollectionsRequest {}, list).await.into_iter();
                let present =
                    all.flat_map(|all| all.collections).map(|collection| collection.name).collect();
                Err(Error::NoTable { name: self.given.clone(), present })
            }
            Err(failure) => Err(failure.into()),
        }
    }

    async fn existing(&self) -> Result<Option<Collection>, Error> {
        match self.collection().await {
            Err(Error::NoTable { .. }) => Ok(None),
            other => other.map(Some),
        }
    }

    pub(crate) async fn get(&self, request: GetPoints) -> Result<Vec<RetrievedPoint>, Error> {
        let request = GetPoints { collection_name: self.given.clone(), ..request };
        let answer = self
            .client
            .call(request, |client, request| async move { client.points().get(request).await });
        Ok(answer.await?.result)
    }

    pub(crate) async fn send_batch(&self, operations: Vec<Operation>) -> Result<(), Error> {
        let operations = operations
            .into_iter()
            .map(|operation| PointsUpdateOperation { operation: Some(operation) });
        let request = UpdateBatchPoints {
            collection_name: self.given.clone(),
            wait: Some(true),
            operations: operations.collect(),
            ..Default::default()
        };
        let answer = self.client.call(request, |client, request| async move {
            client.points().update_batch(request).await
        });
        let statuses = answer.await?.result.into_iter().map(|result| result.status());
        match statuses.into_iter().find(|status| *status != UpdateStatus::Completed) {
            Some(status) => {
                Err(Error::protocol(format!("Qdrant left a write as {}", status.as_str_name())))
            }
            None => Ok(()),
        }
    }

    async fn create(&self, schema: &Schema) -> Result<(), Error> {
        let config = schema.fields().iter().find_map(|field| {
            let DataType::FixedSizeList(_, size) = *field.data_type() else { return None };
            let params =
                schema::params(size as usize, schema::distance(field)?, schema::is_half(field));
            Some(match vector_of(field.name())? {
                "" => Config::Params(params),
                name => Config::ParamsMap(VectorParamsMap { map: [(name.into(), params)].into() }),
            })
        });
        let request = CreateCollection {
            collection_name: self.given.clone(),
            vectors_config: Some(VectorsConfig { config }),
            ..Default::default()
        };
        self.client
            .call(
                request,
                |client, request| async move { client.collections().create(request).await },
            )
            .await?;
        Ok(())
    }
}

#[async_trait]
impl Store for QdrantStore {
    fn name(&self) -> &str {
        &self.name
    }

    async fn snapshot(&self) -> Result<Arc<dyn Snapshot>, Error> {
        Ok(Arc::new(self.collection().await?))
    }

    async fn columns(&self, framework: Option<Framework>) -> Result<Columns, Error> {
        let Some(framework) = framework else { return Ok(Columns::default()) };
        let mut paths = FieldPaths { id: ID, vector: VECTOR, text: None, metadata: None };
        if framework == Framework::LangChain {
            (paths.text, paths.metadata) = (Some("page_content"), Some("metadata"));
        } else if let Some(Collection { schema, .. }) = self.existing().await?
            && schema.column_with_name(&column_of(LLAMAINDEX_VECTOR)).is_some()
        {
            let has_unnamed = schema.column_with_name(VECTOR).is_some();
            paths.vector = if has_unnamed { "" } else { LLAMAINDEX_VECTOR };
        }
        Ok(framework.columns(paths))
    }

    async fn intake(&self, plan: &Plan) -> Result<Option<Arc<dyn Intake>>, Error> {
        let (field, new_table) = match self.existing().await? {
            Some(Collection { has_shard_keys: true, .. }) => {
                return Err(Error::unsupported(
                    "the collection has custom shard keys (sharding_method), so it can be read but not written",
                ));
            }
            Some(Collection { schema, .. }) => (plan.vectors_in(&schema)?.clone(), None),
            None => {
                let distance = schema::distance_for(plan.metric.unwrap_or(plan.default_metric));
                let is_half = plan.choose_precision(&[Precision::F32, Precision::F16], "Qdrant")?
                    == Precision::F16;
                let params = schema::params(plan.dimensions, distance, is_half);
                let field =
                    schema::dense_field(vector_of(&plan.vector).unwrap_or(&plan.vector), &params);
                (field.clone(), Some(schema::with_vectors([field])))
            }
        };
        let distance = schema::distance(&field).unwrap_or_default();
        if plan.metric.is_some_and(|metric| schema::distance_for(metric) != distance) {
            return Err(Error::Metric(distance.as_str_name().into()));
        }
        let (is_cosine, is_half) = (distance == Distance::Cosine, schema::is_half(&field));
        Ok(Some(Arc::new(QdrantIntake { is_cosine, is_half, new_table })))
    }

    async fn write(&self, mode: Write<'_>, rows: Vec<RecordBatch>) -> Result<(), Error> {
        if let (Write::Create { .. }, Some(first)) = (mode, rows.first()) {
            self.create(first.schema_ref()).await?;
        }
        self.write_rows(&rows, &[]).await
    }

    async fn write_members(
        &self,
        _: &str,
        shared: &[Route],
        rows: &[RecordBatch],
    ) -> Result<bool, Error> {
        let keyed = shared.iter().map(|route| Some((&route.path[..], key_of(&route.path)?)));
        let Some(mut keyed) = keyed.collect::<Option<Vec<_>>>() else { return Ok(false) };
        keyed.sort_by_key(|(path, _)| Reverse(path.len()));
        self.write_rows(rows, &keyed).await.map(|()| true)
    }
}
