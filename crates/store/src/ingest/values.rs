//! Converts ordinary columns to the table's types, and refuses a value that would not survive.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, LargeBinaryArray, LargeStringArray, new_null_array};
use arrow_cast::cast;
use arrow_json::ReaderBuilder;
use arrow_schema::{ArrowError, DataType, Field};
use arrow_select::concat::concat;

use super::BadRecord;
use crate::RecordProblem;
use crate::cells::{self, Ids, Texts};

/// `column` as the type of `target`. An id must also keep its spelling, or `007` would replace
/// the row `7`.
pub(super) fn convert(
    column: &ArrayRef,
    target: &Field,
    is_id: bool,
) -> Result<ArrayRef, BadRecord> {
    if column.data_type() == target.data_type() {
        return Ok(column.clone());
    }
    let is_hex = is_id && column.data_type().is_string() && target.data_type().is_binary();
    let attempt = |column: &ArrayRef| {
        let converted =
            if is_hex { from_hex(column, target) } else { lossless(column, target).ok()? }?;
        (!is_id || same_ids(column, &converted)).then_some(converted)
    };
    attempt(column).ok_or_else(|| {
        let row = (0..column.len()).find(|&row| attempt(&column.slice(row, 1)).is_none());
        let (column, data_type) = (target.name().clone(), target.data_type().clone());
        BadRecord { row: row.unwrap_or(0), problem: RecordProblem::Value { column, data_type } }
    })
}

fn same_ids(before: &ArrayRef, after: &ArrayRef) -> bool {
    let ids = Ids::read(before).ok().zip(Ids::read(after).ok());
    ids.is_some_and(|(old, new)| (0..before.len()).all(|row| old.get(row) == new.get(row)))
}

/// Ids of bytes, from their spelling in hex or as UUIDs.
fn from_hex(column: &ArrayRef, target: &Field) -> Option<ArrayRef> {
    let texts = Texts::read(column).ok()?;
    let bytes = (0..column.len()).map(|row| hex::decode(texts.get(row)?.replace('-', "")).ok());
    cast(&bytes.collect::<LargeBinaryArray>(), target.data_type()).ok()
}

/// `None` if some value would be lost. Floats may round: they are signed as stored.
fn lossless(column: &ArrayRef, target: &Field) -> Result<Option<ArrayRef>, ArrowError> {
    let (from, to) = (column.data_type(), target.data_type());
    if from.is_string() && !cells::is_text(to) {
        return parse(column, target);
    }
    let converted = cast(column, to)?;
    let is_whole = converted.logical_null_count() == column.logical_null_count()
        && (to.is_floating() || !from.is_numeric() || *cast(&converted, from)? == **column);
    Ok(is_whole.then_some(converted))
}

/// Reads text as another type. A blank cell is null, and nested values are JSON.
fn parse(column: &ArrayRef, target: &Field) -> Result<Option<ArrayRef>, ArrowError> {
    let Ok(texts) = Texts::read(column) else { return Ok(None) };
    let cells =
        (0..column.len()).map(|row| texts.get(row).map(str::trim).filter(|text| !text.is_empty()));
    let cells: LargeStringArray = cells.collect();
    let converted = match target.data_type() {
        nested if nested.is_nested() => {
            let values = cells.iter().map(|cell| match cell {
                Some(json) => parse_json(json, nested),
                None => Ok(new_null_array(nested, 1)),
            });
            let values = values.collect::<Result<Vec<_>, _>>()?;
            concat(&values.iter().map(AsRef::as_ref).collect::<Vec<_>>())?
        }
        other => cast(&cells, other)?,
    };
    Ok((converted.logical_null_count() == cells.null_count()).then_some(converted))
}

fn parse_json(json: &str, data_type: &DataType) -> Result<ArrayRef, ArrowError> {
    let refuse = |error: &dyn ToString| ArrowError::JsonError(error.to_string());
    let value: serde_json::Value = serde_json::from_str(json).map_err(|error| refuse(&error))?;
    let field = Arc::new(Field::new("value", data_type.clone(), true));
    // Strict, so that a member which the column lacks is refused and not dropped.
    let mut decoder =
        ReaderBuilder::new_with_field(field).with_strict_mode(true).build_decoder()?;
    decoder.serialize(&[value])?;
    let batch = decoder.flush()?.ok_or_else(|| refuse(&"no value"))?;
    Ok(batch.column(0).clone())
}
