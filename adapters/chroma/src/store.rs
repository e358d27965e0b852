use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use pinproof_store::adapter::{FieldPaths, ID, Intake, Plan, Record, VECTOR, marks, records_of};
use pinproof_store::net::{Address, Failure, Http, batches, parse};
use pinproof_store::{Access, Columns, Error, Framework, Precision, Snapshot, Store, Write};
use serde_json::json;

use crate::intake::ChromaIntake;
use crate::snapshot::Collection;
use crate::wire::{self, CollectionInfo, PreflightChecks};
use crate::{DOCUMENT, METADATA};

const DEFAULT_PORT: u16 = 8000;
const CLOUD_DOMAIN: &str = ".trychroma.com";
/// The most records that Chroma Cloud reads or writes at once.
const CLOUD_RECORDS: usize = 300;
/// A server takes 40 MB by default, and vectors grow as they are encoded.
const REQUEST_BYTES: usize = 8 << 20;
const SPACE: &str = "chroma:space";

/// A Chroma collection, which need not exist yet. Clones share their connections.
#[derive(Clone)]
pub struct ChromaStore {
    pub(crate) http: Http,
    name: String,
    tenant: String,
    database: String,
    is_cloud: bool,
}

impl ChromaStore {
    /// `location` is `chroma://host:8000`, or `chroma+https://host` for TLS. Its options are `tenant`,
    /// `database` and `quotas` (`cloud` or `none`). Nothing is sent yet.
    pub fn at(location: &str, collection: &str, access: &Access) -> Result<Self, Error> {
        let mut address = Address::parse(location, "chroma", &["tenant", "database", "quotas"])?;
        address.port = address.port.or(Some(DEFAULT_PORT).filter(|_| !address.is_tls));
        let is_cloud = match address.option("quotas") {
            None => address.host.ends_with(CLOUD_DOMAIN),
            Some("cloud") => true,
            Some("none") => false,
            Some(_) => return Err(Error::invalid_setting("the option quotas is cloud or none")),
        };
        Ok(Self {
            http: Http::new("Chroma", &address, access, "x-chroma-token", &[])?,
            name: collection.into(),
            tenant: address.option("tenant").unwrap_or("default_tenant").into(),
            database: address.option("database").unwrap_or("default_database").into(),
            is_cloud,
        })
    }

    /// The path of `rest` under this database's collections.
    pub(crate) fn path<'a>(&'a self, rest: &[&'a str]) -> Vec<&'a str> {
        let database = ["api", "v2", "tenants", &self.tenant, "databases", &self.database];
        [&database[..], &["collections"], rest].concat()
    }

    /// `records`, or fewer if that is more than one request may have.
    pub(crate) fn cap_records(&self, records: usize) -> usize {
        if self.is_cloud { records.min(CLOUD_RECORDS) } else { records }
    }

    pub(crate) async fn preflight_checks(&self) -> Result<PreflightChecks, Error> {
        parse(&self.http.get(&["api", "v2", "pre-flight-checks"], &[]).await?)
    }

    async fn collection(&self) -> Result<Collection, Error> {
        let info: CollectionInfo = match self.http.get(&self.path(&[&self.name]), &[]).await {
            Err(Failure::NotFound(_)) => {
                // This also fails for a server that is not Chroma, or is older than version 1.
                let all: Vec<CollectionInfo> =
                    parse(&self.http.get(&self.path(&[]), &[("limit", "100")]).await?)?;
                let present = all.into_iter().map(|collection| collection.name).collect();
                return Err(Error::NoTable { name: self.name.clone(), present });
            }
            answer => parse(&answer?)?,
        };
        let (space, schema) = (info.space().into(), schema(info.space(), info.dimension));
        Ok(Collection { store: self.clone(), id: info.id, space, schema })
    }
}

fn schema(space: &str, dimensions: Option<usize>) -> SchemaRef {
    let mut vectors = marks::with(marks::vectors(VECTOR, Precision::F32, dimensions), SPACE, space);
    if space == "cosine" {
        vectors =
            marks::rewriting(vectors, "cosine normalisation, and undoes it inexactly on read");
    }
    let text = |name| Field::new(name, DataType::Utf8, true);
    Arc::new(Schema::new(vec![text(ID), vectors, text(DOCUMENT), marks::rest(METADATA)]))
}

#[async_trait]
impl Store for ChromaStore {
    fn name(&self) -> &str {
        &self.name
    }

    async fn snapshot(&self) -> Result<Arc<dyn Snapshot>, Error> {
        Ok(Arc::new(self.collection().await?))
    }

    async fn columns(&self, framework: Option<Framework>) -> Result<Columns, Error> {
        let paths = FieldPaths { id: ID, vector: VECTOR, text: Some(DOCUMENT), metadata: None };
        let plain = || Columns { text: DOCUMENT.into(), ..Columns::default() };
        Ok(framework.map_or_else(plain, |framework| framework.columns(paths)))
    }

    async fn intake(&self, plan: &Plan) -> Result<Option<Arc<dyn Intake>>, Error> {
        plan.choose_precision(&[Precision::F32], "Chroma")?;
        let (space, new_table) = match self.collection().await {
            Err(Error::NoTable { .. }) => {
                let space = wire::space(plan.metric.unwrap_or(plan.default_metric));
                (space.into(), Some(schema(space, Some(plan.dimensions))))
            }
            existing => (existing?.space, None),
        };
        if plan.metric.is_some_and(|metric| wire::space(metric) != space) {
            return Err(Error::Metric(space));
        }
        let (is_cosine, is_cloud, dimensions) = (space == "cosine", self.is_cloud, plan.dimensions);
        Ok(Some(Arc::new(ChromaIntake { is_cosine, is_cloud, dimensions, new_table })))
    }

    async fn write(&self, mode: Write<'_>, rows: Vec<RecordBatch>) -> Result<(), Error> {
        if let (Write::Create { .. }, Some(first)) = (mode, rows.first()) {
            let space = first.schema_ref().field_with_name(VECTOR)?.metadata().get(SPACE);
            let index = if self.is_cloud { "spann" } else { "hnsw" };
            // The first try of a request that is repeated may have succeeded.
            let request = json!({"name": self.name, "configuration": {index: {"space": space}}, "get_or_create": true});
            self.http.post(&self.path(&[]), &request.to_string()).await?;
        }
        let (collection, preflight_checks) =
            (self.collection().await?, self.preflight_checks().await?);
        let limit = self.cap_records(preflight_checks.max_batch_size);
        for batch in &rows {
            for records in batches(records_of(batch)?, limit, REQUEST_BYTES, Record::bytes) {
                let body = wire::upsert(&records, preflight_checks.supports_base64_encoding);
                collection.post("upsert", &body.map_err(Error::store)?).await?;
            }
        }
        Ok(())
    }
}
