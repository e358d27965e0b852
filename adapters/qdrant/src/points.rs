//! Between Qdrant's points and records.

use std::collections::HashMap;

use pinproof_store::Error;
use pinproof_store::adapter::{self, Record};
use qdrant_client::qdrant::point_id::PointIdOptions;
use qdrant_client::qdrant::vector_output::Vector as Output;
use qdrant_client::qdrant::vectors_output::VectorsOptions;
use qdrant_client::qdrant::{PointId, Value, Vector, Vectors, VectorsOutput};
use serde_json::json;

use crate::schema::{column_of, vector_of};

pub(crate) type Payload = HashMap<String, Value>;

/// `None` for what Qdrant does not take as an id.
pub(crate) fn parse_id(id: &str) -> Option<PointId> {
    Some(match adapter::PointId::parse(id)? {
        adapter::PointId::Number(number) => number.into(),
        adapter::PointId::Uuid(uuid) => uuid.to_string().into(),
    })
}

pub(crate) fn to_id(id: &str) -> Result<PointId, Error> {
    parse_id(id).ok_or_else(|| Error::store(format!("{id:?} is not the id of a point")))
}

pub(crate) fn format_id(id: Option<&PointId>) -> String {
    match id.and_then(|id| id.point_id_options.as_ref()) {
        Some(PointIdOptions::Num(number)) => number.to_string(),
        Some(PointIdOptions::Uuid(uuid)) => uuid.clone(),
        None => String::new(),
    }
}

pub(crate) fn to_record(
    id: Option<&PointId>,
    payload: &Payload,
    vectors: Option<VectorsOutput>,
) -> Result<Record, Error> {
    let rest = serde_json::to_string(payload).map_err(Error::store)?;
    let mut record = Record { id: format_id(id), rest, ..Record::default() };
    let vectors = match vectors.and_then(|vectors| vectors.vectors_options) {
        Some(VectorsOptions::Vector(unnamed)) => vec![(String::new(), unnamed)],
        Some(VectorsOptions::Vectors(named)) => named.vectors.into_iter().collect(),
        None => Vec::new(),
    };
    for (name, vector) in vectors {
        // This also reads the form that older servers send.
        let other = match vector.into_vector() {
            Output::Dense(dense) => {
                record.vectors.push((column_of(&name), dense.data));
                continue;
            }
            Output::Sparse(sparse) => json!({"indices": sparse.indices, "values": sparse.values}),
            Output::MultiDense(multi) => multi.vectors.into_iter().map(|row| row.data).collect(),
        };
        record.texts.push((column_of(&name), other.to_string()));
    }
    Ok(record)
}

pub(crate) fn to_vectors(record: &Record) -> Vectors {
    match &record.vectors[..] {
        [(column, vector)] if vector_of(column) == Some("") => vector.clone().into(),
        all => {
            let named = all.iter().filter_map(|(column, vector)| {
                Some((vector_of(column)?.to_owned(), Vector::from(vector.clone())))
            });
            named.collect::<HashMap<_, _>>().into()
        }
    }
}

pub(crate) fn to_payload(json: &str) -> Result<Payload, Error> {
    serde_json::from_str(json).map_err(Error::store)
}
