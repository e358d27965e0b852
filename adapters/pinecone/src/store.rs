use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use pinproof_store::adapter::{
    FieldPaths, ID, Intake, Plan, Record, VECTOR, json, marks, records_of,
};
use pinproof_store::net::Address;
use pinproof_store::{
    Access, Columns, Error, Framework, Metric, Precision, Snapshot, Store, Write,
};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::METADATA;
use crate::index::{Entry, Index, SPARSE, Stats};
use crate::intake::{PineconeIntake, check_size};
use crate::snapshot::{Namespace, metric_name};

/// One namespace of an index. The index must exist, and the namespace need not.
pub struct PineconeStore {
    index: Index,
    name: String,
    /// The statistics lag behind a write, and may not show the namespace that it made.
    is_written: AtomicBool,
}

impl PineconeStore {
    /// `location` is `pinecone://INDEX`. Its option `host` gives the index's host, and `controller`
    /// another control plane to ask for it. An empty `namespace` is the default one.
    ///
    /// Pins are bound to the namespace's name, or in the default namespace to the index's.
    pub async fn connect(location: &str, namespace: &str, access: &Access) -> Result<Self, Error> {
        let address = Address::parse(location, "pinecone", &["host", "controller"])?;
        if address.port.is_some() || !address.path.is_empty() || address.host.contains('.') {
            return Err(Error::invalid_setting(
                "the location is pinecone://INDEX, with ?host=URL after it to name the index's host",
            ));
        }
        let index = Index::connect(&address, namespace, access).await?;
        let name = index.named_namespace().map_or(address.host, String::from);
        Ok(Self { index, name, is_written: AtomicBool::new(false) })
    }

    /// An upsert replaces a record whole, so one that exists is updated. Only an upsert can remove a
    /// key, and it then repeats what the input does not give.
    async fn write_records(&self, records: Vec<Record>) -> Result<(), Error> {
        let ids: Vec<_> = records.iter().map(|record| record.id.clone()).collect();
        let old = self.index.fetch(&ids).await?.into_iter();
        let mut old: HashMap<_, _> = old.map(|entry| (entry.id.clone(), entry)).collect();
        let (mut upserts, mut updates) = (Vec::new(), Vec::new());
        for record in records {
            let (old, values) = (old.remove(&record.id), record.vector(VECTOR).unwrap_or_default());
            let kept = old
                .as_ref()
                .and_then(|entry| entry.metadata.as_deref())
                .map_or("{}", RawValue::get);
            let merge_into = |base| {
                let merged = json::merged(base, &record.rest);
                merged.ok_or_else(|| Error::protocol("the metadata is not an object"))
            };
            let merged = merge_into(kept)?;
            check_size(&merged).map_err(|why| {
                Error::unsupported(format!(
                    "the record {:?} keeps its old keys, so {why}",
                    record.id
                ))
            })?;
            let mut members = json::members(&record.rest).into_iter().flatten();
            let removes =
                members.any(|(key, new)| new == "null" && json::member(kept, &key) != Some("null"));
            if old.is_some() && !removes {
                let given: Value =
                    serde_json::from_str(&merge_into("{}")?).map_err(Error::store)?;
                updates.push(json!({"id": record.id, "values": values, "setMetadata": given}));
                continue;
            }
            let metadata = Some(RawValue::from_string(merged).map_err(Error::store)?);
            let (values, sparse) = (values.into(), old.and_then(|entry| entry.sparse));
            upserts.push(Entry { id: record.id, score: 0.0, values, sparse, metadata });
        }
        self.index.upsert(&upserts).await?;
        self.index.update(updates).await
    }
}

fn metric(stats: &Stats) -> &str {
    stats.metric.as_deref().unwrap_or(metric_name(Metric::Cosine))
}

fn schema(stats: &Stats) -> Result<SchemaRef, Error> {
    let dimensions = stats.dimension.filter(|&dimensions| dimensions > 0);
    dimensions.ok_or_else(|| {
        Error::unsupported(
            "the index is sparse or holds documents, and a pin is for a dense vector",
        )
    })?;
    let vectors = marks::vectors(VECTOR, Precision::F32, dimensions);
    let mut fields = vec![Field::new(ID, DataType::Utf8, true), vectors, marks::rest(METADATA)];
    // Only in this metric do sparse values count towards a score.
    fields.extend((metric(stats) == metric_name(Metric::Dot)).then(|| marks::json(SPARSE)));
    Ok(Arc::new(Schema::new(fields)))
}

#[async_trait]
impl Store for PineconeStore {
    fn name(&self) -> &str {
        &self.name
    }

    async fn snapshot(&self) -> Result<Arc<dyn Snapshot>, Error> {
        let stats = self.index.stats().await?;
        let (count, others) = self.index.namespace_counts(&stats);
        let is_empty = self.index.list(None).await?.0.is_empty();
        if is_empty && count.is_none() && !self.is_written.load(Ordering::Relaxed) {
            let name = self.index.named_namespace().unwrap_or("__default__").into();
            return Err(Error::NoTable { name, present: others });
        }
        let (index, schema, metric) = (self.index.clone(), schema(&stats)?, metric(&stats).into());
        Ok(Arc::new(Namespace {
            index,
            schema,
            metric,
            is_empty,
            ids: None.into(),
            has_other_namespaces: !others.is_empty(),
        }))
    }

    async fn columns(&self, framework: Option<Framework>) -> Result<Columns, Error> {
        Ok(framework.map_or_else(Columns::default, |framework| {
            let text = (framework == Framework::LangChain).then_some("text");
            framework.columns(FieldPaths { id: ID, vector: VECTOR, text, metadata: None })
        }))
    }

    async fn intake(&self, plan: &Plan) -> Result<Option<Arc<dyn Intake>>, Error> {
        plan.choose_precision(&[Precision::F32], "Pinecone")?;
        let stats = self.index.stats().await?;
        if plan.metric.is_some_and(|asked| metric_name(asked) != metric(&stats)) {
            return Err(Error::Metric(metric(&stats).into()));
        }
        let is_cosine = metric(&stats) == metric_name(Metric::Cosine);
        Ok(Some(Arc::new(PineconeIntake { is_cosine, table: schema(&stats)? })))
    }

    async fn write(&self, _: Write<'_>, rows: Vec<RecordBatch>) -> Result<(), Error> {
        for batch in &rows {
            self.write_records(records_of(batch)?).await?;
            self.is_written.store(true, Ordering::Relaxed);
        }
        Ok(())
    }
}
