//! The bodies of Chroma's requests and answers.

use base64::prelude::{BASE64_STANDARD, Engine};
use pinproof_store::adapter::{Record, VECTOR};
use pinproof_store::{Error, Metric};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{DOCUMENT, URI};

#[derive(Deserialize)]
pub(crate) struct CollectionInfo {
    pub id: String,
    pub name: String,
    /// `None` until the first record is written.
    pub dimension: Option<usize>,
    #[serde(default)]
    configuration_json: Configuration,
}

#[derive(Default, Deserialize)]
struct Configuration {
    hnsw: Option<Index>,
    spann: Option<Index>,
}

#[derive(Deserialize)]
struct Index {
    space: Option<String>,
}

pub(crate) fn space(metric: Metric) -> &'static str {
    match metric {
        Metric::L2 => "l2",
        Metric::Cosine => "cosine",
        Metric::Dot => "ip",
    }
}

impl CollectionInfo {
    pub fn space(&self) -> &str {
        let Configuration { hnsw, spann } = &self.configuration_json;
        [hnsw, spann].into_iter().find_map(|index| index.as_ref()?.space.as_deref()).unwrap_or("l2")
    }
}

/// Whose an API key is. `*` stands for any tenant or database.
#[derive(Deserialize)]
pub(crate) struct Identity {
    pub tenant: String,
    pub databases: Vec<String>,
}

#[derive(Deserialize)]
pub(crate) struct PreflightChecks {
    pub max_batch_size: usize,
    #[serde(default)]
    pub supports_base64_encoding: bool,
}

/// Each element is read straight from its digits as f32. A null one was NaN or infinite.
type Embedding = Option<Vec<Option<f32>>>;

/// Records, as one list for each part that was asked for.
#[derive(Deserialize)]
pub(crate) struct GetResponse<'a> {
    pub ids: Vec<String>,
    embeddings: Option<Vec<Embedding>>,
    documents: Option<Vec<Option<String>>>,
    uris: Option<Vec<Option<String>>>,
    #[serde(borrow)]
    metadatas: Option<Vec<&'a RawValue>>,
}

impl GetResponse<'_> {
    pub fn into_records(self) -> Result<Vec<Record>, Error> {
        let Self { ids, embeddings, documents, uris, metadatas } = self;
        let lengths = [
            embeddings.as_ref().map(Vec::len),
            documents.as_ref().map(Vec::len),
            uris.as_ref().map(Vec::len),
            metadatas.as_ref().map(Vec::len),
        ];
        if lengths.into_iter().flatten().any(|length| length != ids.len()) {
            return Err(Error::protocol("the lists in Chroma's answer differ in length"));
        }
        let mut embeddings = embeddings.into_iter().flatten();
        let mut documents = documents.into_iter().flatten();
        let mut uris = uris.into_iter().flatten();
        let mut metadatas = metadatas.into_iter().flatten();
        let floats =
            |vector: Vec<Option<f32>>| vector.iter().map(|x| x.unwrap_or(f32::NAN)).collect();
        let record = |id| Record {
            id,
            vectors: Vec::from_iter(
                embeddings.next().flatten().map(|vector| (VECTOR.into(), floats(vector))),
            ),
            texts: [(DOCUMENT, documents.next()), (URI, uris.next())]
                .into_iter()
                .filter_map(|(name, text)| Some((name.into(), text??)))
                .collect(),
            rest: metadatas.next().map_or("null", RawValue::get).into(),
        };
        Ok(ids.into_iter().map(record).collect())
    }
}

/// The answer to one query vector.
#[derive(Deserialize)]
pub(crate) struct QueryResponse<'a> {
    ids: (Vec<String>,),
    embeddings: (Vec<Embedding>,),
    documents: (Vec<Option<String>>,),
    uris: (Vec<Option<String>>,),
    #[serde(borrow)]
    metadatas: (Vec<&'a RawValue>,),
    distances: (Vec<Option<f32>>,),
}

impl QueryResponse<'_> {
    pub fn into_hits(self) -> Result<(Vec<Record>, Vec<f32>), Error> {
        let Self { ids, embeddings, documents, uris, metadatas, distances } = self;
        let (embeddings, documents) = (Some(embeddings.0), Some(documents.0));
        let response = GetResponse {
            ids: ids.0,
            embeddings,
            documents,
            uris: Some(uris.0),
            metadatas: Some(metadatas.0),
        };
        Ok((
            response.into_records()?,
            distances.0.iter().map(|distance| distance.unwrap_or(f32::NAN)).collect(),
        ))
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum EncodedVector<'a> {
    Floats(&'a [f32]),
    Base64(String),
}

#[derive(Serialize)]
struct Upsert<'a> {
    ids: Vec<&'a str>,
    embeddings: Vec<EncodedVector<'a>>,
    documents: Option<Vec<Option<&'a str>>>,
    uris: Option<Vec<Option<&'a str>>>,
    metadatas: Vec<&'a RawValue>,
}

/// Base64 carries the exact bytes, in a third of the room.
pub(crate) fn upsert(records: &[Record], in_base64: bool) -> Result<String, serde_json::Error> {
    let vectors = records.iter().map(|record| record.vector(VECTOR).unwrap_or_default());
    let encode = |vector: &[f32]| {
        BASE64_STANDARD.encode(vector.iter().flat_map(|x| x.to_le_bytes()).collect::<Vec<_>>())
    };
    let texts = |column| {
        let texts = Vec::from_iter(records.iter().map(|record| record.text(column)));
        texts.iter().any(Option::is_some).then_some(texts)
    };
    serde_json::to_string(&Upsert {
        ids: records.iter().map(|record| &*record.id).collect(),
        embeddings: vectors
            .map(|vector| {
                if in_base64 {
                    EncodedVector::Base64(encode(vector))
                } else {
                    EncodedVector::Floats(vector)
                }
            })
            .collect(),
        documents: texts(DOCUMENT),
        uris: texts(URI),
        metadatas: records
            .iter()
            .map(|record| serde_json::from_str(&record.rest))
            .collect::<Result<_, _>>()?,
    })
}
