//! Writing points without undoing what others have written to them.

use std::collections::HashSet;

use arrow_array::RecordBatch;
use pinproof_store::Error;
use pinproof_store::adapter::{Record, records_of};
use pinproof_store::net::batches;
use qdrant_client::qdrant::points_update_operation::{
    Operation, PointStructList, SetPayload, UpdateVectors,
};
use qdrant_client::qdrant::value::Kind;
use qdrant_client::qdrant::{GetPoints, PointStruct, PointVectors};

use crate::QdrantStore;
use crate::points::{Payload, format_id, to_id, to_payload, to_vectors};

/// Half of the 32 MB that a server takes by default.
const REQUEST_BYTES: usize = 16 << 20;

/// The key by which Qdrant names the object at `path`, if it can: its paths have no escapes.
pub(crate) fn key_of(path: &[String]) -> Option<String> {
    let quoted = |name: &String| (!name.contains(['"', '\\'])).then(|| format!("\"{name}\""));
    Some(path.iter().map(quoted).collect::<Option<Vec<_>>>()?.join("."))
}

/// Takes the object at `path` out of `payload`.
fn take(payload: &mut Payload, path: &[String]) -> Option<Payload> {
    let (name, below) = path.split_first()?;
    if !below.is_empty() {
        let Some(Kind::StructValue(object)) = &mut payload.get_mut(name)?.kind else { return None };
        return take(&mut object.fields, below);
    }
    match payload.remove(name)?.kind? {
        Kind::StructValue(object) => Some(object.fields),
        _ => None,
    }
}

impl QdrantStore {
    /// Of the objects at `shared`, deepest first, only the members that `rows` give are set.
    pub(crate) async fn write_rows(
        &self,
        rows: &[RecordBatch],
        shared: &[(&[String], String)],
    ) -> Result<(), Error> {
        let collection = self.collection().await?;
        for batch in rows {
            for records in
                batches(records_of(batch)?, collection.page_points, REQUEST_BYTES, Record::bytes)
            {
                collection.update(self.operations(&records, shared).await?).await?;
            }
        }
        Ok(())
    }

    /// An upsert would drop a point's other vectors and fields, so those that exist are updated.
    async fn operations(
        &self,
        records: &[Record],
        shared: &[(&[String], String)],
    ) -> Result<Vec<Operation>, Error> {
        let ids = records.iter().map(|record| to_id(&record.id)).collect::<Result<Vec<_>, _>>()?;
        let (with_payload, with_vectors) = (Some(false.into()), Some(false.into()));
        let request =
            GetPoints { ids: ids.clone(), with_payload, with_vectors, ..Default::default() };
        let present = self.get(request).await?;
        let present: HashSet<_> =
            present.iter().map(|point| format_id(point.id.as_ref())).collect();
        let (mut new, mut changed, mut operations) = (Vec::new(), Vec::new(), Vec::new());
        for (record, id) in records.iter().zip(ids) {
            let (mut payload, vectors) = (to_payload(&record.rest)?, Some(to_vectors(record)));
            if present.contains(&record.id) {
                let nested = |(path, key): &(&[String], String)| {
                    Some((take(&mut payload, path)?, Some(key.clone())))
                };
                let nested: Vec<_> = shared.iter().filter_map(nested).collect();
                for (payload, key) in nested.into_iter().chain([(payload, None)]) {
                    let points_selector = Some(vec![id.clone()].into());
                    let set = SetPayload { payload, points_selector, key, ..Default::default() };
                    operations
                        .extend((!set.payload.is_empty()).then_some(Operation::SetPayload(set)));
                }
                changed.push(PointVectors { id: Some(id), vectors });
            } else {
                payload.retain(|_, value| !value.is_null());
                new.push(PointStruct { id: Some(id), payload, vectors });
            }
        }
        if !changed.is_empty() {
            let update = UpdateVectors { points: changed, ..Default::default() };
            operations.push(Operation::UpdateVectors(update));
        }
        if !new.is_empty() {
            operations
                .push(Operation::Upsert(PointStructList { points: new, ..Default::default() }));
        }
        Ok(operations)
    }
}
