use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, LargeBinaryArray, LargeStringArray, RecordBatch};
use arrow_cast::cast;
use arrow_schema::{DataType, Schema};

use crate::adapter::Route;
use crate::{Error, Role};

pub(crate) fn is_text(data_type: &DataType) -> bool {
    let data_type = plain(data_type);
    let is_bytes = data_type.is_binary() && !matches!(data_type, DataType::FixedSizeBinary(_));
    data_type.is_string() || is_bytes || data_type.is_null()
}

pub(crate) fn is_id(data_type: &DataType) -> bool {
    is_text(data_type) || plain(data_type).is_integer() || plain(data_type).is_binary()
}

fn plain(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => values,
        other => other,
    }
}

/// A column of text. Bytes that are not UTF-8 read as null.
pub(crate) struct Texts(LargeStringArray);

impl Texts {
    pub fn read(column: &ArrayRef) -> Result<Self, Error> {
        Ok(Self(cast(column, &DataType::LargeUtf8)?.as_string().clone()))
    }

    pub fn nulls(rows: usize) -> Self {
        Self(LargeStringArray::new_null(rows))
    }

    pub fn get(&self, row: usize) -> Option<&str> {
        self.0.is_valid(row).then(|| self.0.value(row))
    }
}

/// A column of ids, in the form to which pins are bound: text as it is, integers in decimal,
/// 16 fixed bytes as a UUID, and other bytes in hex.
pub(crate) struct Ids(Texts);

impl Ids {
    pub fn read(column: &ArrayRef) -> Result<Self, Error> {
        let encode: fn(&[u8]) -> String = match plain(column.data_type()) {
            DataType::FixedSizeBinary(16) => uuid,
            other if other.is_binary() => |bytes| hex::encode(bytes),
            _ => return Texts::read(column).map(Self),
        };
        let bytes = cast(column, &DataType::LargeBinary)?;
        Ok(Self(Texts(bytes.as_binary::<i64>().iter().map(|id| id.map(encode)).collect())))
    }

    pub fn of<'a>(ids: impl Iterator<Item = Option<&'a str>>) -> Self {
        Self(Texts(ids.collect()))
    }

    /// An empty id names no row, so it reads as none.
    pub fn get(&self, row: usize) -> Option<&str> {
        self.0.get(row).filter(|id| !id.is_empty())
    }
}

fn uuid(bytes: &[u8]) -> String {
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex::encode(&bytes[group])).join("-")
}

/// A column of stored pins. They stay bytes, so that broken UTF-8 is a broken pin and not none.
pub(crate) struct RawPins(Vec<LargeBinaryArray>);

impl RawPins {
    /// What each row has at each of `routes`.
    pub fn read(batch: &RecordBatch, table: &Schema, routes: &[Route]) -> Result<Self, Error> {
        let read = |route| {
            let Some(column) = super::at_route(batch, table, Role::Pin, route)? else {
                return Ok(LargeBinaryArray::new_null(batch.num_rows()));
            };
            let bytes = match plain(column.data_type()).is_string() {
                true => cast(&cast(&column, &DataType::LargeUtf8)?, &DataType::LargeBinary)?,
                false => cast(&column, &DataType::LargeBinary)?,
            };
            Ok(bytes.as_binary().clone())
        };
        routes.iter().map(read).collect::<Result<_, _>>().map(Self)
    }

    /// The first of the routes at which `row` has a pin. An empty pin reads as none.
    pub fn place(&self, row: usize) -> Option<usize> {
        self.0.iter().position(|pins| pins.is_valid(row) && !pins.value(row).is_empty())
    }

    pub fn get(&self, row: usize) -> Option<&[u8]> {
        Some(self.0[self.place(row)?].value(row))
    }
}
