//! The calls of Pinecone's API, on one namespace.

use std::collections::{BTreeMap, HashMap};

use futures::stream::{self, StreamExt, TryStreamExt};
use pinproof_io::is_loopback;
use pinproof_store::adapter::{Record, VECTOR};
use pinproof_store::net::{Address, Failure, Http, batches, parse};
use pinproof_store::{Access, Error};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

const CONTROL_PLANE: &str = "https://api.pinecone.io";
/// The default namespace's name. Statistics may also give it as empty.
const DEFAULT_NAMESPACE: &str = "__default__";

const LIST_PAGE_IDS: &str = "100";
const MAX_DELETE_IDS: usize = 1000;
const MAX_FETCH_IDS: usize = 100;
/// Ids to fetch go in the URL, which servers and proxies cap at 8 KiB.
const URL_BYTES: usize = 6000;
const MAX_UPSERT_RECORDS: usize = 1000;
/// Pinecone takes 2 MB, of which this leaves some for the rest of the request.
const MAX_UPSERT_BYTES: usize = 1_900_000;
const UPDATES_IN_FLIGHT: usize = 8;

pub(crate) const SPARSE: &str = "vector:sparse";

#[derive(Clone)]
pub(crate) struct Index {
    http: Http,
    namespace: String,
}

#[derive(Deserialize)]
pub(crate) struct Stats {
    /// `None` for a sparse index.
    pub dimension: Option<usize>,
    pub metric: Option<String>,
    #[serde(default)]
    namespaces: BTreeMap<String, Summary>,
}

#[derive(Deserialize)]
struct Summary {
    #[serde(default, rename = "vectorCount")]
    records: u64,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Entry {
    pub id: String,
    #[serde(default, skip_serializing)]
    pub score: f32,
    #[serde(default)]
    pub values: Vec<f32>,
    #[serde(rename = "sparseValues", skip_serializing_if = "Option::is_none")]
    pub sparse: Option<Box<RawValue>>,
    pub metadata: Option<Box<RawValue>>,
}

impl From<Entry> for Record {
    fn from(Entry { id, values, sparse, metadata, .. }: Entry) -> Self {
        let vectors = Vec::from_iter((!values.is_empty()).then(|| (VECTOR.into(), values)));
        let texts = Vec::from_iter(sparse.map(|sparse| (SPARSE.into(), sparse.get().into())));
        Self { id, vectors, texts, rest: metadata.map_or("null".into(), |json| json.get().into()) }
    }
}

fn http(address: &Address, access: &Access) -> Result<Http, Error> {
    Http::new("Pinecone", address, access, "api-key", &[("x-pinecone-api-version", "2026-10")])
}

/// Pinecone gives hosts with no scheme. They have TLS, but for its emulator on loopback.
fn address_of(host: &str) -> Result<Address, Error> {
    let mut address = Address::parse(host, "pinecone", &[])?;
    address.is_tls |= !host.contains("://") && !is_loopback(&address.host);
    Ok(address)
}

async fn find_host(control_plane: &str, index: &str, access: &Access) -> Result<String, Error> {
    #[derive(Deserialize)]
    struct IndexInfo {
        /// `None` while the index is being made.
        host: Option<String>,
    }
    match http(&address_of(control_plane)?, access)?.get(&["indexes", index], &[]).await {
        Err(Failure::NotFound(_)) => Err(Error::invalid_setting(format!(
            "there is no index {index:?}; create it in Pinecone first"
        ))),
        answer => parse::<IndexInfo>(&answer?)?
            .host
            .ok_or_else(|| Error::Unavailable(format!("the index {index:?} is not ready"))),
    }
}

impl Index {
    pub async fn connect(
        location: &Address,
        namespace: &str,
        access: &Access,
    ) -> Result<Self, Error> {
        let control_plane = location.option("controller").unwrap_or(CONTROL_PLANE);
        let host = match location.option("host") {
            Some(host) => host.into(),
            None => find_host(control_plane, &location.host, access).await?,
        };
        let namespace = if namespace.is_empty() { DEFAULT_NAMESPACE } else { namespace }.into();
        Ok(Self { http: http(&address_of(&host)?, access)?, namespace })
    }

    /// The namespace, unless it is the default one.
    pub fn named_namespace(&self) -> Option<&str> {
        Some(&*self.namespace).filter(|name| *name != DEFAULT_NAMESPACE)
    }

    pub async fn stats(&self) -> Result<Stats, Error> {
        parse(&self.http.post(&["describe_index_stats"], "{}").await?)
    }

    /// The number of records in this namespace if it exists, and the names of the others. Both lag behind writes.
    pub fn namespace_counts(&self, stats: &Stats) -> (Option<u64>, Vec<String>) {
        let (mut count, mut others) = (None, Vec::new());
        for (name, summary) in &stats.namespaces {
            match if name.is_empty() { DEFAULT_NAMESPACE } else { name } {
                name if name == self.namespace => count = Some(summary.records),
                name => others.push(name.into()),
            }
        }
        (count, others)
    }

    /// One page of ids, and the token for the next.
    pub async fn list(&self, token: Option<&str>) -> Result<(Vec<String>, Option<String>), Error> {
        #[derive(Deserialize)]
        struct ListResponse {
            #[serde(default)]
            vectors: Vec<Entry>,
            pagination: Option<HashMap<String, Option<String>>>,
        }
        let mut query = vec![("namespace", &*self.namespace), ("limit", LIST_PAGE_IDS)];
        query.extend(token.map(|token| ("paginationToken", token)));
        let listed: ListResponse = match self.http.get(&["vectors", "list"], &query).await {
            Err(Failure::Permanent(why)) if why.contains("document schema") => {
                return Err(Error::unsupported(
                    "this is an index of documents, and only one of vectors can be read",
                ));
            }
            Err(Failure::NotFound(_)) if token.is_none() => return Ok((Vec::new(), None)),
            answer => parse(&answer?)?,
        };
        let next = listed
            .pagination
            .and_then(|mut pagination| pagination.remove("next")?)
            .filter(|next| !next.is_empty());
        if next.is_some() && (next.as_deref() == token || listed.vectors.is_empty()) {
            return Err(Error::protocol("Pinecone's pages do not advance"));
        }
        Ok((listed.vectors.into_iter().map(|entry| entry.id).collect(), next))
    }

    /// Those of `ids` that exist, in that order.
    pub async fn fetch(&self, ids: &[String]) -> Result<Vec<Entry>, Error> {
        #[derive(Deserialize)]
        struct FetchResponse {
            #[serde(default)]
            vectors: HashMap<String, Entry>,
        }
        let escaped = |id: &&String| {
            "&ids=".len()
                + id.bytes()
                    .map(|byte| if byte.is_ascii_alphanumeric() { 1 } else { 3 })
                    .sum::<usize>()
        };
        let mut entries = Vec::new();
        for ids in batches(ids, MAX_FETCH_IDS, URL_BYTES, escaped) {
            let mut query = vec![("namespace", &*self.namespace)];
            query.extend(ids.iter().map(|id| ("ids", id.as_str())));
            let mut fetched: FetchResponse =
                parse(&self.http.get(&["vectors", "fetch"], &query).await?)?;
            entries.extend(ids.into_iter().filter_map(|id| fetched.vectors.remove(id)));
        }
        Ok(entries)
    }

    pub async fn query(
        &self,
        vector: &[f32],
        k: usize,
        with_contents: bool,
    ) -> Result<Vec<Entry>, Error> {
        #[derive(Deserialize)]
        struct QueryResponse {
            #[serde(default)]
            matches: Vec<Entry>,
        }
        let request = json!({
            "namespace": self.namespace,
            "vector": vector,
            "topK": k,
            "includeValues": with_contents,
            "includeMetadata": with_contents,
        });
        Ok(parse::<QueryResponse>(&self.http.post(&["query"], &request.to_string()).await?)?
            .matches)
    }

    pub async fn upsert(&self, entries: &[Entry]) -> Result<(), Error> {
        let encoded = entries.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>();
        let namespace = Value::from(&*self.namespace);
        for batch in batches(
            encoded.map_err(Error::store)?,
            MAX_UPSERT_RECORDS,
            MAX_UPSERT_BYTES,
            String::len,
        ) {
            let request = format!(r#"{{"namespace":{namespace},"vectors":[{}]}}"#, batch.join(","));
            self.http.post(&["vectors", "upsert"], &request).await?;
        }
        Ok(())
    }

    pub async fn delete(&self, ids: &[&str]) -> Result<(), Error> {
        for ids in ids.chunks(MAX_DELETE_IDS) {
            let request = json!({"namespace": self.namespace, "ids": ids});
            self.http.post(&["vectors", "delete"], &request.to_string()).await?;
        }
        Ok(())
    }

    /// Sets one key of each record's metadata.
    pub async fn set(&self, key: &str, values: Vec<(String, String)>) -> Result<(), Error> {
        let change = |(id, value)| json!({"id": id, "setMetadata": {key: value}});
        self.update(values.into_iter().map(change).collect()).await
    }

    /// Changes only what each of `changes` names. Pinecone takes one record a request.
    pub async fn update(&self, changes: Vec<Value>) -> Result<(), Error> {
        let update = |mut request: Value| async move {
            request["namespace"] = self.namespace.as_str().into();
            self.http.post(&["vectors", "update"], &request.to_string()).await?;
            Ok(())
        };
        stream::iter(changes).map(Ok).try_for_each_concurrent(UPDATES_IN_FLIGHT, update).await
    }
}
