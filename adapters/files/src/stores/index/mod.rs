//! A `.npy` matrix or a FAISS index, with its ids, texts and pins in a JSON Lines side file.

mod faiss;
mod matrix;
mod pair;
mod side;
mod snapshot;
mod upsert;

use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{Field, Schema, SchemaRef};
use async_trait::async_trait;
use pinproof_store::adapter::{FieldPaths, ID, Intake, Plan, VECTOR, marks};
use pinproof_store::{Columns, Error, Framework, Metric, Precision, Snapshot, Store, Write};

use self::matrix::{Matrix, is_named_npy};
use self::snapshot::IndexSnapshot;
use super::blocking;
use super::replace::FileVersion;
use crate::Problem;
use crate::npy::Element;

/// The column that holds a line of the side file.
const RECORD: &str = "_record";
/// Marks the vectors of a new index that is to rank by inner product.
const IS_DOT: &str = "faiss:dot";

/// Vectors in a `.npy` file or a flat or HNSW FAISS index, and a side file with one JSON object for
/// each. Neither need exist yet.
///
/// Record *i* is for vector *i*, unless the index has an id map. Then it is for the vector whose id is
/// its `faiss_id`, or else its `id`.
pub struct IndexStore {
    vectors: PathBuf,
    side: PathBuf,
    name: String,
}

impl IndexStore {
    /// Pins are bound to `name`. A new file of vectors is a flat FAISS index, unless its name ends in
    /// `.npy`. Nothing is read or created yet.
    pub fn at(
        vectors: impl Into<PathBuf>,
        side: impl Into<PathBuf>,
        name: impl Into<String>,
    ) -> Self {
        Self { vectors: vectors.into(), side: side.into(), name: name.into() }
    }

    async fn faiss(&self) -> Result<Option<faiss::Faiss>, Error> {
        let vectors = FileVersion::of(&self.vectors)?;
        blocking(move || Ok(if vectors.exists() { Matrix::open(&vectors)?.faiss } else { None }))
            .await
    }

    fn versions(&self) -> Result<(FileVersion, FileVersion), Error> {
        let _lock = pair::lock(&self.vectors);
        Ok((FileVersion::of(&self.vectors)?, FileVersion::of(&self.side)?))
    }
}

fn schema(element: Element, dimensions: usize) -> SchemaRef {
    let item = Field::new_list_field(element.data_type(), true);
    let vectors = Field::new_fixed_size_list(VECTOR, item, dimensions as i32, true);
    Arc::new(Schema::new(vec![vectors, marks::rest(RECORD)]))
}

struct IndexIntake {
    new_table: Option<SchemaRef>,
    has_labels: bool,
}

impl Intake for IndexIntake {
    fn new_table(&self) -> Option<SchemaRef> {
        self.new_table.clone()
    }

    /// A record with no id is read with the one that the index gives its vector.
    fn unpredictable(&self, _: &Schema) -> Vec<String> {
        vec![ID.into()]
    }

    fn text(&self, _: &str, record: &str) -> Result<(), String> {
        match self.has_labels && side::label(record).is_none() {
            true => Err("the index has an id map, so it needs an integer id or faiss_id".into()),
            false => Ok(()),
        }
    }
}

fn new_table(plan: &Plan, is_npy: bool) -> Result<SchemaRef, Error> {
    let precision = match is_npy {
        true => plan.precision.unwrap_or(plan.input_precision),
        false => plan.choose_precision(&[Precision::F32], "a flat FAISS index")?,
    };
    let vectors = marks::vectors(VECTOR, precision, Some(plan.dimensions));
    let vectors = match plan.metric.filter(|_| !is_npy) {
        Some(Metric::Dot) => marks::with(vectors, IS_DOT, ""),
        Some(Metric::Cosine) => {
            return Err(Error::unsupported(
                "FAISS has no cosine metric; use dot, with vectors of unit length",
            ));
        }
        _ => vectors,
    };
    Ok(Arc::new(Schema::new(vec![vectors, marks::rest(RECORD)])))
}

#[async_trait]
impl Store for IndexStore {
    fn name(&self) -> &str {
        &self.name
    }

    async fn snapshot(&self) -> Result<Arc<dyn Snapshot>, Error> {
        let (vectors, side) = self.versions()?;
        if !vectors.exists() {
            return Err(Error::NoTable { name: self.name.clone(), present: Vec::new() });
        }
        let open = move || match side.exists() {
            true => IndexSnapshot::open(vectors, side),
            // Open the index first, since a lossy index is the more useful error.
            false => Matrix::open(&vectors).and(Err(side.error(Problem::NoSideFile).into())),
        };
        Ok(Arc::new(blocking(open).await?))
    }

    /// For side files of LangChain's documents, and of the metadata that LlamaIndex gives a store.
    async fn columns(&self, framework: Option<Framework>) -> Result<Columns, Error> {
        Ok(framework.map_or_else(Columns::default, |framework| {
            let is_langchain = framework == Framework::LangChain;
            let (text, metadata) = is_langchain.then_some(("page_content", "metadata")).unzip();
            framework.columns(FieldPaths { id: ID, vector: VECTOR, text, metadata })
        }))
    }

    async fn intake(&self, plan: &Plan) -> Result<Option<Arc<dyn Intake>>, Error> {
        let (vectors, _) = self.versions()?;
        if !vectors.exists() {
            let new_table = Some(new_table(plan, is_named_npy(&vectors))?);
            return Ok(Some(Arc::new(IndexIntake { new_table, has_labels: false })));
        }
        let faiss = self.faiss().await?.unwrap_or_default();
        if faiss.is_read_only && plan.dimensions > 0 {
            return Err(Error::unsupported(
                "only FAISS can add to this index, which is not a plain flat one; add the vectors with \
                 it and their records to the side file, then sign",
            ));
        }
        if let Some(metric) =
            faiss.metric.filter(|&stored| plan.metric.is_some_and(|asked| asked != stored))
        {
            return Err(Error::Metric(format!("{metric:?}")));
        }
        Ok(Some(Arc::new(IndexIntake { new_table: None, has_labels: faiss.labels.is_some() })))
    }

    async fn lock(&self) -> Result<Box<dyn Send>, Error> {
        let (vectors, side) = self.versions()?;
        blocking(move || pair::recover(&vectors, &side)).await.map(|()| Box::new(()) as _)
    }

    async fn write(&self, mode: Write<'_>, rows: Vec<RecordBatch>) -> Result<(), Error> {
        let (Write::Create { id_column } | Write::Upsert { id_column }) = mode;
        let ((vectors, side), id_column) = (self.versions()?, id_column.to_owned());
        blocking(move || upsert::upsert((&vectors, &side), &id_column, &rows)).await
    }
}
