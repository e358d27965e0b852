//! JSON as the value of a field.

use pinproof_core::vector::Field;
use serde_json::value::RawValue;

use crate::adapter::json;

/// The deepest JSON that a field may hold, and one level for the object of a row's fields.
const MAX_DEPTH: usize = 64 + 1;

/// Any part that cannot be read is [`Field::Unreadable`].
pub(crate) fn parse(json: &str) -> Field<'static> {
    parse_within(json.trim_ascii(), MAX_DEPTH).unwrap_or(Field::Unreadable)
}

fn parse_within(json: &str, depth: usize) -> Option<Field<'static>> {
    let inner = |json| parse_within(json, depth - 1).unwrap_or(Field::Unreadable);
    Some(match json.as_bytes().first()? {
        b'"' => Field::Text(json::text(json)?.into()),
        b'[' | b'{' if depth == 0 => return None,
        b'[' => {
            let items: Vec<&RawValue> = serde_json::from_str(json).ok()?;
            Field::List(items.into_iter().map(|item| inner(item.get())).collect())
        }
        b'{' => {
            let members = json::members(json)?.map(|(name, json)| (name.into(), inner(json)));
            Field::Object(members.collect())
        }
        _ if json == "null" => Field::Null,
        b't' | b'f' => Field::Bool(json.parse().ok()?),
        _ if json::is_integer(json) => Field::decimal(json)?,
        _ => Field::Float(json.parse().ok().filter(|float: &f64| float.is_finite())?),
    })
}

/// Parsed JSON as a pin hashes it that covers it by name: a null member counts, and an integer has 128 bits.
pub(super) fn as_covered_by_name(value: Field<'_>) -> Field<'_> {
    match value {
        Field::Float(float) if float.fract() == 0.0 && float.abs() < i128::MAX as f64 => {
            Field::Integer(float as i128)
        }
        Field::Decimal(digits) => digits.parse().map_or(Field::Unreadable, Field::Float),
        Field::List(items) => Field::List(items.into_iter().map(as_covered_by_name).collect()),
        Field::Object(members) => {
            let member = |(name, value)| match value {
                Field::Null => (name, Field::Bytes(&[])),
                other => (name, as_covered_by_name(other)),
            };
            Field::Object(members.into_iter().map(member).collect())
        }
        other => other,
    }
}
