//! A table whose cells a client has as text, such as PostgreSQL's.

use std::sync::Arc;

use arrow_array::TimestampMicrosecondArray;
use arrow_array::types::Float32Type;
use arrow_array::{ArrayRef, BinaryArray, Float64Array, ListArray, RecordBatch, StringArray};
use arrow_schema::{Field, Schema};
use pinproof_core::vector::parse_decimals;
use pinproof_store::adapter::marks;
use serde::Deserialize;

use crate::{Failure, Outcome};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TextColumn {
    name: String,
    kind: Kind,
    cells: Vec<Option<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Text,
    Json,
    Decimal,
    Float,
    /// In hex.
    Bytes,
    /// In microseconds since 1970.
    Time,
    Vector,
}

pub(crate) fn to_batch(columns: Vec<TextColumn>) -> Outcome<RecordBatch> {
    let columns = columns.iter().map(|column| {
        let unreadable = || Failure::argument(format!("cannot read the column {:?}", column.name));
        column.to_arrow().ok_or_else(unreadable)
    });
    let (fields, arrays): (Vec<_>, Vec<_>) = columns.collect::<Outcome<_>>()?;
    RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays).map_err(Failure::argument)
}

impl TextColumn {
    fn to_arrow(&self) -> Option<(Field, ArrayRef)> {
        let array: ArrayRef = match self.kind {
            Kind::Text | Kind::Json | Kind::Decimal => {
                Arc::new(StringArray::from_iter(&self.cells))
            }
            Kind::Float => Arc::new(Float64Array::from(self.each(|cell| cell.parse().ok())?)),
            Kind::Bytes => {
                Arc::new(BinaryArray::from_iter(self.each(|cell| hex::decode(cell).ok())?))
            }
            Kind::Time => {
                Arc::new(TimestampMicrosecondArray::from(self.each(|cell| cell.parse().ok())?))
            }
            Kind::Vector => {
                let elements = |cell: &str| Some(parse_decimals(cell).ok()?.into_iter().map(Some));
                Arc::new(ListArray::from_iter_primitive::<Float32Type, _, _>(self.each(elements)?))
            }
        };
        let field = match self.kind {
            Kind::Json => marks::json(&self.name),
            Kind::Decimal => marks::decimal(&self.name),
            _ => Field::new(&self.name, array.data_type().clone(), true),
        };
        Some((field, array))
    }

    fn each<T>(&self, parse: impl Fn(&str) -> Option<T>) -> Option<Vec<Option<T>>> {
        self.cells
            .iter()
            .map(|cell| cell.as_deref().map_or(Some(None), |cell| parse(cell).map(Some)))
            .collect()
    }
}
