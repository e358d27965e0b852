//! What an adapter says about a column, beyond its Arrow type.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema};

use crate::{Precision, cells};

const JSON: &str = "pinproof:json";
const REST: &str = "pinproof:rest";
const DECIMAL: &str = "pinproof:decimal";
const ABSENT: &str = "pinproof:absent";
const REWRITES: &str = "pinproof:rewrites";
const LOSSY: &str = "pinproof:lossy";
const STORED_AS_F16: &str = "pinproof:halved";

/// A column whose cells are JSON values, as text. They are read by value, not by spelling.
pub fn json(name: &str) -> Field {
    with(Field::new(name, DataType::Utf8, true), JSON, "")
}

/// The JSON object in which any name that is no column is looked up.
pub fn rest(name: &str) -> Field {
    with(json(name), REST, "")
}

/// A column whose cells are decimal numbers, as text. They are read by value, so `1.50` is `1.5`.
pub fn decimal(name: &str) -> Field {
    with(Field::new(name, DataType::Utf8, true), DECIMAL, "")
}

/// For a [`Source`](crate::Source) whose rows need not mention every column. In each row it has one bit for each
/// column before it, from the lowest of the first byte, which is set if the row says nothing of that column.
/// A stored row then keeps its value.
pub fn absent() -> Field {
    with(Field::new("\0", DataType::Binary, false), ABSENT, "")
}

/// A column of vectors, all of one length if that is known.
pub fn vectors(name: &str, precision: Precision, dimensions: Option<usize>) -> Field {
    let item = Arc::new(Field::new_list_field(precision.data_type(), true));
    let data_type = match dimensions.and_then(|size| i32::try_from(size).ok()) {
        Some(size) => DataType::FixedSizeList(item, size),
        None => DataType::List(item),
    };
    Field::new(name, data_type, true)
}

/// Vectors that the store changes as they are written. `how` completes "this store applies …".
pub fn rewriting(vectors: Field, how: &str) -> Field {
    with(vectors, REWRITES, how)
}

/// Vectors that travel as f32, and are kept as f16.
pub fn stored_as_f16(vectors: Field) -> Field {
    with(vectors, STORED_AS_F16, "")
}

/// The type in which the elements of `vectors` are kept.
pub fn precision(vectors: &Field) -> Option<DataType> {
    match vectors.metadata().contains_key(STORED_AS_F16) {
        true => Some(DataType::Float16),
        false => cells::element_type(vectors.data_type()).cloned(),
    }
}

/// Vectors that the store cannot return as they were written. `what` names the store and setting.
pub fn lossy(vectors: Field, what: &str) -> Field {
    with(vectors, LOSSY, what)
}

/// `field` with one more entry of metadata.
pub fn with(mut field: Field, key: &str, value: &str) -> Field {
    field.metadata_mut().insert(key.into(), value.into());
    field
}

/// Whether `field` was made by [`json`] or [`rest`].
pub fn is_json(field: &Field) -> bool {
    field.metadata().contains_key(JSON)
}

/// Whether `field` is of one of Arrow's own JSON types.
pub fn is_arrow_json(field: &Field) -> bool {
    field.extension_type_name().is_some_and(|name| name.ends_with(".json"))
}

/// `schema` with none of these marks, for a store whose files could hold forged ones.
pub fn cleared(schema: &Schema) -> Schema {
    let clear = |field: &Arc<Field>| {
        let mut field = field.as_ref().clone();
        field.metadata_mut().retain(|key, _| !key.starts_with("pinproof:"));
        field
    };
    let fields: Vec<_> = schema.fields().iter().map(clear).collect();
    Schema::new_with_metadata(fields, schema.metadata().clone())
}

/// Whether `field` was made by [`decimal`].
pub fn is_decimal(field: &Field) -> bool {
    field.metadata().contains_key(DECIMAL)
}

/// Whether `field` was made by [`absent`].
pub fn is_absent(field: &Field) -> bool {
    field.metadata().contains_key(ABSENT)
}

pub(crate) fn rest_column(schema: &Schema) -> Option<&Field> {
    schema.fields().iter().map(AsRef::as_ref).find(|field| field.metadata().contains_key(REST))
}

pub(crate) fn rewrites(field: &Field) -> Option<&String> {
    field.metadata().get(REWRITES)
}

pub(crate) fn lossy_reason(field: &Field) -> Option<&String> {
    field.metadata().get(LOSSY)
}
