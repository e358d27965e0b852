//! Reads ids, text, vectors, pins and covered values from any Arrow spelling of them.

mod fields;
mod strings;
mod vectors;

use arrow_array::{ArrayRef, RecordBatch};
use pinproof_core::vector::Field;

pub(crate) use fields::{children, is_coverable, read as read_field};
pub(crate) use strings::{Ids, RawPins, Texts, is_id, is_text};
pub(crate) use vectors::{Lists, Vectors, element_type};

use crate::{Columns, Error, Role};

/// One batch, ready to be read row by row.
pub(crate) struct Cells {
    pub batch: RecordBatch,
    pub ids: Ids,
    pub vectors: Vectors,
    /// All null when the text is not asked for.
    pub texts: Texts,
    /// All null when there is no pin column.
    pub pins: RawPins,
}

impl Cells {
    pub fn read(batch: RecordBatch, columns: &Columns, with_text: bool) -> Result<Self, Error> {
        let column = |role, name| column(&batch, role, name);
        let texts = match with_text {
            true => Texts::read(column(Role::Text, &columns.text)?)?,
            false => Texts::nulls(batch.num_rows()),
        };
        let vectors = column(Role::Vector, &columns.vector)?;
        let mistyped = || Role::Vector.mistyped(&columns.vector, vectors.data_type());
        Ok(Self {
            ids: Ids::read(column(Role::Id, &columns.id)?)?,
            vectors: Vectors::read(vectors).ok_or_else(mistyped)?,
            texts,
            pins: RawPins::read(&batch, &columns.pin)?,
            batch,
        })
    }

    pub fn len(&self) -> usize {
        self.batch.num_rows()
    }

    /// The value of a covered column, or `None` if the batch has no such column of a usable type.
    pub fn field(&self, name: &str, row: usize) -> Option<Field<'_>> {
        fields::read(self.batch.column_by_name(name)?, row)
    }
}

/// The column `name`, once its type is known to suit `role`.
pub(crate) fn column<'a>(
    batch: &'a RecordBatch,
    role: Role,
    name: &str,
) -> Result<&'a ArrayRef, Error> {
    role.require(batch.schema_ref(), name)?;
    Ok(batch.column(batch.schema_ref().index_of(name)?))
}
