//! Whole rows on their way to and from a store, judged as the program judges them.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;
use arrow_schema::{DataType, Field, Schema};
use arrow_select::concat::concat_batches;
use pinproof_core::vector::Vector;
use pinproof_store::adapter::{ID, Record, Scaling, VECTOR, marks, to_batch};
use pinproof_store::{Columns, OnBad, Policy, Precision, Signing, sign_rows, verify_rows};
use serde::{Deserialize, Serialize};

use crate::keys::Keys;
use crate::pins::{Column, Signer, text};
use crate::seals::Seal;
use crate::{Failure, Outcome, options, time};

/// The columns of records for their text, and for their other fields.
const TEXT: &str = "_text";
const FIELDS: &str = "_record";

/// Some rows of one table.
pub struct Rows {
    batch: RecordBatch,
    /// Whether the names of the id, the vector and the text are ours.
    are_records: bool,
}

impl Rows {
    /// The rows of an Arrow IPC stream.
    pub fn from_ipc(stream: &[u8]) -> Outcome<Self> {
        let read = || {
            let reader = StreamReader::try_new(stream, None)?;
            let schema = Arc::new(marks::cleared(&reader.schema()));
            concat_batches(&schema, &reader.collect::<Result<Vec<_>, _>>()?)
        };
        Ok(Self { batch: read().map_err(Failure::argument)?, are_records: false })
    }

    /// Records of f32 vectors, whose `fields` are JSON objects.
    pub fn from_records(
        [ids, texts, fields]: [&Column<&[u8]>; 3],
        vectors: &Column<Vector<'_>>,
    ) -> Outcome<Self> {
        if [texts.len(), fields.len(), vectors.len()] != [ids.len(); 3] {
            return Err(Failure::argument("the parts of the records differ in number"));
        }
        let record = |row: usize| {
            let vector = match vectors[row] {
                Some(Vector::F32(vector)) => Some((VECTOR.into(), vector.to_vec())),
                Some(_) => return Err(Failure::argument("a record's vector must be of float32")),
                None => None,
            };
            Ok(Record {
                id: text(ids[row]).unwrap_or_default().into(),
                vectors: Vec::from_iter(vector),
                texts: Vec::from_iter(text(texts[row]).map(|text| (TEXT.into(), text.into()))),
                rest: text(fields[row]).unwrap_or("null").into(),
            })
        };
        let records = (0..ids.len()).map(record).collect::<Outcome<Vec<_>>>()?;
        let [id, text] = [ID, TEXT].map(|name| Field::new(name, DataType::Utf8, true));
        let vectors = marks::vectors(VECTOR, Precision::F32, None);
        let schema = Schema::new(vec![id, vectors, text, marks::rest(FIELDS)]);
        Ok(Self {
            batch: to_batch(&schema, None, &records).map_err(Failure::argument)?,
            are_records: true,
        })
    }

    pub(crate) fn into_batch(self) -> RecordBatch {
        self.batch
    }

    /// A pin for each row.
    pub fn sign(self, signer: &Signer, options_json: &str) -> Outcome<Vec<String>> {
        let settings: RowOptions = options(options_json)?;
        let model =
            settings.model.as_deref().ok_or_else(|| Failure::argument("signing needs a model"))?;
        let signing =
            Signing::new(signer.pinner(model, None)?).columns(settings.columns(self.are_records));
        let signing =
            settings.tenant_id.into_iter().fold(signing, Signing::tenant).cover(settings.cover);
        sign_rows(&settings.collection_id, self.batch, &signing, time(None))
            .map_err(Failure::argument)
    }

    /// The rows that fail, in order.
    pub fn verify(
        self,
        keys: &Keys,
        seal: Option<&Seal>,
        options_json: &str,
    ) -> Outcome<Vec<Finding>> {
        let settings: RowOptions = options(options_json)?;
        let policy = settings.policy(keys, seal, self.are_records)?;
        let findings = verify_rows(&settings.collection_id, self.batch, &policy, OnBad::Flag)?
            .findings
            .into_iter();
        Ok(findings
            .map(|finding| Finding {
                row: finding.row,
                code: finding.fault.code(),
                detail: finding.fault.to_string(),
                id: finding.id,
            })
            .collect())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RowOptions {
    pub collection_id: String,
    tenant_id: Option<String>,
    model: Option<String>,
    #[serde(default)]
    cover: Vec<String>,
    #[serde(default)]
    allow_unbound: bool,
    #[serde(default)]
    without_vector: bool,
    #[serde(default)]
    without_source: bool,
    #[serde(default)]
    allow_empty: bool,
    id_column: Option<String>,
    vector_column: Option<String>,
    text_column: Option<String>,
    pin_column: Option<String>,
}

impl RowOptions {
    fn columns(&self, are_records: bool) -> Columns {
        let defaults = Columns::default();
        let name = |given: &Option<String>, defaults| given.clone().unwrap_or(defaults);
        Columns {
            id: name(&self.id_column, defaults.id),
            vector: name(&self.vector_column, defaults.vector),
            text: if are_records { TEXT.into() } else { name(&self.text_column, defaults.text) },
            pin: name(&self.pin_column, defaults.pin),
            ..defaults
        }
    }

    pub fn policy(&self, keys: &Keys, seal: Option<&Seal>, are_records: bool) -> Outcome<Policy> {
        let policy =
            Policy::new(keys.current()?).columns(self.columns(are_records)).cover(&self.cover);
        let policy = self.tenant_id.iter().fold(policy, Policy::tenant);
        let policy = self.model.iter().fold(policy, Policy::model);
        let mut policy = seal.map(|seal| seal.0.clone()).into_iter().fold(policy, Policy::sealed);
        for (is_on, set) in [
            (self.allow_unbound, Policy::allow_unbound as fn(_) -> _),
            (self.allow_empty, Policy::allow_empty),
            (self.without_vector, Policy::without_vector),
            (self.without_source, Policy::without_source),
        ] {
            policy = if is_on { set(policy) } else { policy };
        }
        Ok(policy)
    }
}

/// A row that failed.
#[derive(Debug, Serialize)]
pub struct Finding {
    /// Its position, from 0.
    pub row: u64,
    /// Its id, as stored.
    pub id: Option<String>,
    /// One of the codes of `spec/codes.md`.
    pub code: &'static str,
    /// The fault in words.
    pub detail: String,
}

/// `id` as Qdrant returns it. `None` if no point can have it.
pub fn point_id(id: &str) -> Option<String> {
    pinproof_store::adapter::PointId::parse(id).map(|id| id.to_string())
}

/// The vector to send to a store, and the one that it will then hold.
pub fn as_stored(
    mut vector: Vec<f32>,
    scaling: Option<&str>,
    is_half: bool,
) -> Outcome<[Vec<f32>; 2]> {
    let scaling = match scaling {
        None => Scaling::None,
        Some("qdrant-cosine") => Scaling::Unit,
        Some("chroma-cosine") => Scaling::Split,
        Some(_) => {
            return Err(Failure::argument("scaling is qdrant-cosine, chroma-cosine or none"));
        }
    };
    let held = scaling.apply(&mut vector, is_half).map_err(Failure::argument)?;
    Ok([vector, held])
}
