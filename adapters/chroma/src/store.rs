use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use pinproof_store::adapter::{FieldPaths, ID, Intake, Plan, Record, VECTOR, marks, records_of};
use pinproof_store::net::{Address, Failure, Http, batches, parse};
use pinproof_store::{Access, Columns, Error, Framework, Precision, Snapshot, Store, Write};
use serde_json::json;
use tokio::sync::OnceCell;

use crate::intake::ChromaIntake;
use crate::snapshot::Collection;
use crate::wire::{self, CollectionInfo, Identity, PreflightChecks};
use crate::{DOCUMENT, METADATA, URI};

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
    /// The tenant and the database, as far as they were given, and once they are known.
    given: [Option<String>; 2],
    home: Arc<OnceCell<[String; 2]>>,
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
            given: ["tenant", "database"].map(|name| address.option(name).map(String::from)),
            home: Arc::default(),
            is_cloud,
        })
    }

    /// The path of `rest` under this database's collections.
    pub(crate) async fn path<'a>(&'a self, rest: &[&'a str]) -> Result<Vec<&'a str>, Error> {
        let [tenant, database] = self.home.get_or_try_init(|| self.find_home()).await?;
        Ok([&["api", "v2", "tenants", tenant, "databases", database, "collections"], rest].concat())
    }

    /// In Chroma Cloud, an API key belongs to a tenant, and often to one database.
    async fn find_home(&self) -> Result<[String; 2], Error> {
        let [tenant, database] = self.given.clone();
        if !self.is_cloud || (tenant.is_some() && database.is_some()) {
            let tenant = tenant.unwrap_or("default_tenant".into());
            return Ok([tenant, database.unwrap_or("default_database".into())]);
        }
        let own: Identity = parse(&self.http.get(&["api", "v2", "auth", "identity"], &[]).await?)?;
        let only = <[String; 1]>::try_from(own.databases).ok().map(|[only]| only);
        let choose = |option: &str, given: Option<String>, own: Option<String>| {
            given.or(own.filter(|name| name != "*")).ok_or_else(|| {
                Error::invalid_setting(format!(
                    "the API key is not for one {option}, so give ?{option}= in the location"
                ))
            })
        };
        Ok([choose("tenant", tenant, Some(own.tenant))?, choose("database", database, only)?])
    }

    /// `records`, or fewer if that is more than one request may have.
    pub(crate) fn cap_records(&self, records: usize) -> usize {
        if self.is_cloud { records.min(CLOUD_RECORDS) } else { records }
    }

    pub(crate) async fn preflight_checks(&self) -> Result<PreflightChecks, Error> {
        parse(&self.http.get(&["api", "v2", "pre-flight-checks"], &[]).await?)
    }

    async fn collection(&self) -> Result<Collection, Error> {
        let info: CollectionInfo = match self.http.get(&self.path(&[&self.name]).await?, &[]).await
        {
            Err(Failure::NotFound(_)) => {
                // This also fails for a server that is not Chroma, or is older than version 1.
                let all: Vec<CollectionInfo> =
                    parse(&self.http.get(&self.path(&[]).await?, &[("limit", "100")]).await?)?;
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
    Arc::new(Schema::new(vec![text(ID), vectors, text(DOCUMENT), text(URI), marks::rest(METADATA)]))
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
            self.http.post(&self.path(&[]).await?, &request.to_string()).await?;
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
