//! Between Arrow batches and the records of a store with no fixed columns.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::builder::{Float32Builder, ListBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{ArrayRef, Float32Array, RecordBatch, StringArray};
use arrow_cast::cast;
use arrow_schema::{Field, Schema};
use futures::{StreamExt, stream};

use super::marks;
use crate::cells::{self, Ids, Texts, Vectors};
use crate::read::with_column;
use crate::{Batches, DISTANCE_COLUMN, Error, Page, Pins, Role};

/// The column of a store's own ids.
pub const ID: &str = "id";
/// The column of a store's only vector, or its unnamed one.
pub const VECTOR: &str = "vector";

/// One point, document or entry.
#[derive(Clone, Debug, Default)]
pub struct Record {
    /// The store's own id.
    pub id: String,
    /// Its vectors, by column.
    pub vectors: Vec<(String, Vec<f32>)>,
    /// Its other columns of text, by name.
    pub texts: Vec<(String, String)>,
    /// Its fields, as a JSON object.
    pub rest: String,
}

impl Record {
    /// The vector in `column`.
    pub fn vector(&self, column: &str) -> Option<&[f32]> {
        self.vectors.iter().find(|(name, _)| name == column).map(|(_, vector)| &vector[..])
    }

    /// About how large it is, with its vectors in binary.
    pub fn bytes(&self) -> usize {
        let vectors = self.vectors.iter().map(|(_, vector)| size_of_val(&vector[..]));
        let texts = self.texts.iter().map(|(_, text)| text.len());
        self.id.len() + self.rest.len() + vectors.chain(texts).sum::<usize>()
    }

    /// The text in `column`.
    pub fn text(&self, column: &str) -> Option<&str> {
        self.texts.iter().find(|(name, _)| name == column).map(|(_, text)| &text[..])
    }
}

/// `records` as those columns of `schema` that are named in `columns`, or as all of them.
pub fn to_batch(
    schema: &Schema,
    columns: Option<&[String]>,
    records: &[Record],
) -> Result<RecordBatch, Error> {
    let rest = marks::rest_column(schema);
    let column = |field: &Arc<Field>| -> Result<ArrayRef, Error> {
        let (name, records) = (field.name(), records.iter());
        if cells::element_type(field.data_type()).is_some() {
            let mut lists = ListBuilder::new(Float32Builder::new());
            for vector in records.map(|record| record.vector(name)) {
                lists.values().append_slice(vector.unwrap_or_default());
                lists.append(vector.is_some());
            }
            // A vector of another length becomes null, and so a finding.
            return Ok(cast(&lists.finish(), field.data_type())?);
        }
        Ok(Arc::new(match rest {
            Some(rest) if rest.name() == name => {
                StringArray::from_iter_values(records.map(|record| &record.rest))
            }
            _ if name == ID => StringArray::from_iter_values(records.map(|record| &record.id)),
            _ => records.map(|record| record.text(name)).collect(),
        }))
    };
    let is_wanted = |field: &&Arc<Field>| columns.is_none_or(|names| names.contains(field.name()));
    let fields: Vec<_> = schema.fields().iter().filter(is_wanted).cloned().collect();
    let arrays = fields.iter().map(column).collect::<Result<_, _>>()?;
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays)?)
}

/// `records` as a page whose addresses are their ids.
pub fn to_page(schema: &Schema, columns: &[String], records: &[Record]) -> Result<Page, Error> {
    let addresses =
        Arc::new(StringArray::from_iter_values(records.iter().map(|record| &record.id)));
    Ok(Page { rows: to_batch(schema, Some(columns), records)?, addresses })
}

/// The answer to a query, from its rows and the distance of each.
pub fn to_hits(rows: &RecordBatch, distances: Vec<f32>) -> Result<Batches, Error> {
    let rows = with_column(rows, DISTANCE_COLUMN, Float32Array::from(distances))?;
    Ok(stream::iter([Ok(rows)]).boxed())
}

/// The rows that [`Store::write`](crate::Store::write) was given.
pub fn records_of(rows: &RecordBatch) -> Result<Vec<Record>, Error> {
    let mut records = vec![Record { rest: "{}".into(), ..Record::default() }; rows.num_rows()];
    let rest = marks::rest_column(rows.schema_ref()).map(Field::name);
    for (field, column) in rows.schema_ref().fields().iter().zip(rows.columns()) {
        let (name, records) = (field.name(), records.iter_mut().enumerate());
        if let Some(vectors) = Vectors::read(column) {
            for (row, record) in records {
                let floats = vectors.get(row).map(|vector| vector.widened().map(|x| x as f32));
                record.vectors.extend(floats.map(|floats| (name.clone(), floats.collect())));
            }
            continue;
        }
        let texts = Texts::read(column)?;
        for (text, record) in
            records.filter_map(|(row, record)| Some((texts.get(row)?.into(), record)))
        {
            match name {
                _ if Some(name) == rest => record.rest = text,
                _ if name == ID => record.id = text,
                _ => record.texts.push((name.clone(), text)),
            }
        }
    }
    Ok(records)
}

/// The id that each of `rows` has at the name `id_column`, as pins are bound to it.
pub fn ids_of(rows: &RecordBatch, id_column: &str) -> Result<Vec<Option<String>>, Error> {
    let ids = Ids::read(&cells::column(rows, rows.schema_ref(), Role::Id, id_column)?)?;
    Ok((0..rows.num_rows()).map(|row| ids.get(row).map(String::from)).collect())
}

/// The ids, for addresses that [`to_page`] made.
pub fn ids_at(addresses: &[ArrayRef]) -> Vec<&str> {
    addresses.iter().filter_map(|page| page.as_string_opt::<i32>()).flatten().flatten().collect()
}

/// The numbers, for addresses that are numbers.
pub fn numbers_at(addresses: &[ArrayRef]) -> BTreeSet<u64> {
    let pages = addresses.iter().filter_map(|page| page.as_primitive_opt::<UInt64Type>());
    pages.flatten().flatten().collect()
}

/// Each id and pin, for addresses that [`to_page`] made.
pub fn pins_by_id(pins: &Pins) -> Vec<(String, String)> {
    let ids = pins.addresses.as_string_opt::<i32>().into_iter().flatten();
    ids.zip(&pins.pins).filter_map(|(id, pin)| Some((id?.into(), pin?.into()))).collect()
}
