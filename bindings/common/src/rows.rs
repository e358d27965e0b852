//! Whole rows on their way to and from a store, judged as the program judges them.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_ipc::reader::StreamReader;
use arrow_schema::{DataType, Field, Schema};
use arrow_select::concat::concat_batches;
use pinproof_core::vector::Vector;
use pinproof_store::adapter::{
    FieldPaths, ID, Numbers, Record, Scaling, VECTOR, join_path, json, marks, to_batch,
};
use pinproof_store::{
    Columns, Fault, Framework, OnBad, Policy, Precision, Signing, VERDICT_COLUMN, sign_rows,
    verify_rows,
};
use serde::{Deserialize, Serialize};

use crate::keys::Keys;
use crate::portable::pins::{Column, text};
use crate::seals::Seal;
use crate::signer::Signer;
use crate::{Failure, Outcome, options, time};

/// The column of records for their text.
const TEXT: &str = "_text";
/// The numbers that LanceDB adds to the hits of a query.
const OF_QUERY: [&str; 5] = ["_distance", "_score", "_relevance_score", "_rowid", "_rowaddr"];

/// Some rows of one table.
pub struct Rows {
    batch: RecordBatch,
    /// Whether the names of the id, the vector and the text are ours.
    pub(crate) are_records: bool,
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

    /// The rows of a table whose cells are given as text, as `json` holds them.
    pub fn from_cells(json: &str) -> Outcome<Self> {
        Ok(Self { batch: crate::cells::to_batch(options(json)?)?, are_records: false })
    }

    /// Records of f32 vectors, whose `fields` are JSON objects that the store calls `root`. So are `others`,
    /// which hold each record's parts outside its fields, such as a second vector.
    pub fn from_records(
        [ids, texts, fields, others]: [&Column<&[u8]>; 4],
        vectors: &Column<Vector<'_>>,
        root: &str,
    ) -> Outcome<Self> {
        if [texts.len(), fields.len(), others.len(), vectors.len()] != [ids.len(); 4] {
            return Err(Failure::argument("the parts of the records differ in number"));
        }
        let record = |row: usize| {
            let vector = match vectors[row] {
                Some(Vector::F32(vector)) => Some((VECTOR.into(), vector.to_vec())),
                Some(_) => return Err(Failure::argument("a record's vector must be of float32")),
                None => None,
            };
            let others = text(others[row]).and_then(json::members).into_iter().flatten();
            let others = others.map(|(name, value)| (name, value.into()));
            Ok(Record {
                id: text(ids[row]).unwrap_or_default().into(),
                vectors: Vec::from_iter(vector),
                texts: others
                    .chain(text(texts[row]).map(|text| (TEXT.into(), text.into())))
                    .collect(),
                rest: text(fields[row]).unwrap_or("null").into(),
            })
        };
        let records = (0..ids.len()).map(record).collect::<Outcome<Vec<_>>>()?;
        let [id, text] = [ID, TEXT].map(|name| Field::new(name, DataType::Utf8, true));
        let vectors = marks::vectors(VECTOR, Precision::F32, None);
        let others = records.iter().flat_map(|record| &record.texts).map(|(name, _)| name);
        let others = BTreeSet::from_iter(others.filter(|name| *name != TEXT));
        let columns = [id, vectors, text, marks::rest(root)].into_iter();
        let schema = Schema::new(Vec::from_iter(
            columns.chain(others.into_iter().map(|name| marks::json(name))),
        ));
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
        let signing = signing.exclude(settings.exclude);
        let signing = if settings.without_source { signing.without_source() } else { signing };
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
        let is_stored = |field: &Field| {
            !(OF_QUERY.contains(&&**field.name()) && field.data_type().is_numeric())
        };
        let fields = self.batch.schema_ref().fields();
        let stored = Vec::from_iter((0..fields.len()).filter(|&index| is_stored(&fields[index])));
        let rows = self.batch.project(&stored).map_err(Failure::argument)?;
        let hits = verify_rows(&settings.collection_id, rows, &policy, OnBad::Flag)?;
        let verdicts = hits.rows[VERDICT_COLUMN].as_string::<i32>();
        let mut failed = hits.findings.into_iter().peekable();
        let finding = |(row, id): (usize, Option<String>)| {
            let (fault, served) = match failed.next_if(|finding| finding.row == row as u64) {
                Some(finding) => (finding.fault, false),
                None if verdicts.value(row) == Fault::Unpinned.code() => (Fault::Unpinned, true),
                None => return None,
            };
            Some(Finding {
                row: row as u64,
                id,
                code: fault.code(),
                detail: fault.to_string(),
                served,
            })
        };
        Ok(hits.ids.into_iter().enumerate().filter_map(finding).collect())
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
    exclude: Vec<String>,
    #[serde(default)]
    allow_unbound: bool,
    #[serde(default)]
    allow_uncovered: bool,
    #[serde(default)]
    allow_unpinned: bool,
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
    tenant_column: Option<String>,
    layout: Option<Layout>,
    /// The columns that a framework's store fills in for itself.
    #[serde(default)]
    own_columns: Vec<String>,
}

/// Where a framework's store keeps things, beside the columns that are named.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Layout {
    #[serde(with = "FrameworkName")]
    framework: Framework,
    /// The object in which it keeps a record's fields, and whether that is a struct.
    container: Option<String>,
    #[serde(default)]
    is_struct: bool,
    /// Whether the text that it serves is the one in LlamaIndex's node.
    #[serde(default)]
    is_text_in_node: bool,
}

#[derive(Deserialize)]
#[serde(remote = "Framework", rename_all = "lowercase")]
enum FrameworkName {
    LangChain,
    LlamaIndex,
}

impl RowOptions {
    pub fn columns(&self, are_records: bool) -> Columns {
        let defaults = Columns::default();
        let name = |given: &Option<String>, defaults| given.clone().unwrap_or(defaults);
        let named = Columns {
            id: name(&self.id_column, defaults.id),
            vector: name(&self.vector_column, defaults.vector),
            text: name(&self.text_column, if are_records { TEXT.into() } else { defaults.text }),
            pin: name(&self.pin_column, defaults.pin),
            tenant: self.tenant_column.clone(),
            ..defaults
        };
        let Some(layout) = &self.layout else { return named };
        let container = layout.container.as_ref().map(|name| join_path(&[name]));
        let paths = FieldPaths {
            id: &named.id,
            vector: &named.vector,
            text: (!layout.is_text_in_node).then_some(&named.text),
            metadata: container.as_deref(),
        };
        let columns = match layout.is_struct {
            true => layout.framework.columns_beside_struct(paths),
            false => layout.framework.columns(paths),
        };
        Columns { tenant: named.tenant, excluded: self.own_columns.clone(), ..columns }
    }

    pub fn policy(&self, keys: &Keys, seal: Option<&Seal>, are_records: bool) -> Outcome<Policy> {
        let policy =
            Policy::new(keys.current()?).columns(self.columns(are_records)).cover(&self.cover);
        let policy = self.tenant_id.iter().fold(policy, Policy::tenant);
        let policy = self.model.iter().fold(policy, Policy::model);
        let mut policy = seal.map(|seal| seal.0.clone()).into_iter().fold(policy, Policy::sealed);
        for (is_on, set) in [
            (self.allow_unbound, Policy::allow_unbound as fn(_) -> _),
            (self.allow_uncovered, Policy::allow_uncovered),
            (self.allow_unpinned, Policy::allow_unpinned),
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
    /// Whether the options let the row through all the same.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub served: bool,
}

/// `id` as Qdrant returns it. `None` if no point can have it.
pub fn point_id(id: &str) -> Option<String> {
    pinproof_store::adapter::PointId::parse(id).map(|id| id.to_string())
}

/// The JSON object `fields`, with numbers that `store` will return unchanged.
pub fn settle(fields: &str, store: &str) -> Outcome<String> {
    let numbers = match store {
        "chroma" | "qdrant" => Numbers::SerdeJson,
        "postgres" => Numbers::Decimal,
        _ => return Err(Failure::argument("the store is chroma, qdrant or postgres")),
    };
    Ok(numbers.settle(fields).map_err(Failure::argument)?.into())
}

/// A collection's settings, as a JSON object.
pub fn read_settings(path: &str) -> Outcome<String> {
    Ok(serde_json::Value::from(pinproof_store::read_settings(Path::new(path))?).to_string())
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
