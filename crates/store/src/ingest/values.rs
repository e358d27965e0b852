//! Converts ordinary columns to the table's types, and refuses a value that would not survive.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, LargeBinaryArray, LargeStringArray, StringArray, new_null_array,
};
use arrow_cast::{cast, parse::string_to_timestamp_nanos};
use arrow_json::ReaderBuilder;
use arrow_schema::{ArrowError, DataType, Field};
use arrow_select::concat::concat;
use pinproof_core::vector::Field as Value;
use serde_json::Value as Json;

use super::BadRecord;
use crate::adapter::json;
use crate::cells::{self, Ids, Texts};
use crate::{Error, RecordProblem};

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

/// A column of JSON as plain text: a string is its own text, and any other value is as it is written.
pub(super) fn unquote(column: &ArrayRef) -> Result<ArrayRef, Error> {
    let cells = Texts::read(column)?;
    let plain = |row| cells.get(row).map(|cell| json::text(cell).unwrap_or_else(|| cell.into()));
    Ok(Arc::new((0..column.len()).map(plain).collect::<StringArray>()))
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

/// `None` if some value would be lost. Arrow's casts truncate, drop members and write nulls
/// silently, so each value is compared afterwards.
fn lossless(column: &ArrayRef, target: &Field) -> Result<Option<ArrayRef>, ArrowError> {
    let (from, to) = (column.data_type(), target.data_type());
    if from.is_string() && !cells::is_text(to) {
        return parse(column, to);
    }
    let converted = cast(column, to)?;
    let is_lossless = (0..column.len())
        .all(|row| survives(&cells::read_field(column, row), &cells::read_field(&converted, row)));
    Ok(is_lossless.then_some(converted))
}

/// Reads text as another type. A blank cell is null, and nested values are JSON.
fn parse(column: &ArrayRef, to: &DataType) -> Result<Option<ArrayRef>, ArrowError> {
    let Ok(texts) = Texts::read(column) else { return Ok(None) };
    let cell = |row| texts.get(row).map(str::trim).filter(|text| !text.is_empty());
    let cells: LargeStringArray = (0..column.len()).map(cell).collect();
    if to.is_nested() {
        let values = cells
            .iter()
            .map(|cell| cell.map_or(Some(new_null_array(to, 1)), |json| parse_json(json, to)));
        let Some(values) = values.collect::<Option<Vec<_>>>() else { return Ok(None) };
        return concat(&values.iter().map(AsRef::as_ref).collect::<Vec<_>>()).map(Some);
    }
    let converted = cast(&cells, to)?;
    let is_lossless = cells.iter().enumerate().all(|(row, cell)| {
        cell.is_none_or(|text| {
            survives(&Value::Text(text.into()), &cells::read_field(&converted, row))
        })
    });
    Ok(is_lossless.then_some(converted))
}

fn parse_json(json: &str, to: &DataType) -> Option<ArrayRef> {
    let given: Json = serde_json::from_str(json).ok()?;
    let field = Arc::new(Field::new("value", to.clone(), true));
    let mut decoder =
        ReaderBuilder::new_with_field(field).with_strict_mode(true).build_decoder().ok()?;
    decoder.serialize(&[&given]).ok()?;
    let array = decoder.flush().ok()??.column(0).clone();
    let is_lossless = survives(&value_of(&given), &cells::read_field(&array, 0));
    is_lossless.then_some(array)
}

fn value_of(json: &Json) -> Value<'_> {
    match json {
        Json::Null => Value::Null,
        Json::Bool(value) => Value::Bool(*value),
        Json::Number(number) => match number.as_i128() {
            Some(integer) => Value::Integer(integer),
            None => Value::Float(number.as_f64().unwrap_or(f64::NAN)),
        },
        Json::String(text) => Value::Text(text.into()),
        Json::Array(items) => Value::List(items.iter().map(value_of).collect()),
        Json::Object(members) => Value::Object(
            members.iter().map(|(name, value)| (name.into(), value_of(value))).collect(),
        ),
    }
}

/// Whether `stored` still says what `given` did. Floats may round: they are signed as stored.
fn survives(given: &Value<'_>, stored: &Value<'_>) -> bool {
    use Value::{Bool, Bytes, Decimal, Duration, Float, Integer, Interval, List, Null, Object};
    use Value::{Text, Time, TimeOfDay};
    match (given, stored) {
        (Null, _) | (_, Null) => given == stored,
        (List(given), List(stored)) => {
            given.len() == stored.len() && given.iter().zip(stored).all(|(a, b)| survives(a, b))
        }
        (Object(given), Object(stored)) => {
            given.iter().all(|(name, value)| survives(value, stored.get(name).unwrap_or(&Null)))
        }
        // A map, which is stored as pairs of a key and a value.
        (Object(given), List(pairs)) => pairs.iter().all(|pair| match pair {
            List(pair) if let [Text(key), stored] = &pair[..] => {
                given.get(key).is_some_and(|a| survives(a, stored))
            }
            _ => true,
        }),
        (Float(given), Float(stored)) => given.is_finite() == stored.is_finite(),
        (Float(float), Integer(integer)) => *integer as f64 == *float,
        (Integer(_) | Decimal(_), Float(stored)) => stored.is_finite(),
        (Float(given), Decimal(stored)) => stored.parse() == Ok(*given),
        // A decimal column rounds the digits that it has no room for.
        (Text(text), Decimal(stored)) => text.parse::<f64>() == stored.parse(),
        (Text(text), Integer(stored)) => {
            text.parse::<f64>().is_ok_and(|given| given == *stored as f64)
        }
        (Integer(integer), Bool(flag)) | (Bool(flag), Integer(integer)) => {
            *integer == i128::from(*flag)
        }
        (Text(text), Float(stored)) => {
            stored.is_finite() || !text.contains(|c: char| c.is_ascii_digit())
        }
        (Text(text), Time(stored)) => {
            string_to_timestamp_nanos(text).map_or(true, |given| i128::from(given) == *stored)
        }
        (Text(_), Bool(_) | Bytes(_) | TimeOfDay(_) | Duration(_) | Interval(..)) => true,
        (Integer(_), Time(_) | TimeOfDay(_) | Duration(_)) => true,
        (Text(_) | List(_) | Object(_), Text(_)) => given == stored,
        (_, Text(_)) => true,
        _ => given == stored,
    }
}
