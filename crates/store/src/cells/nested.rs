//! The value that a route leads to, through structs and JSON.

use std::borrow::Cow;
use std::collections::BTreeMap;

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_schema::Schema;
use pinproof_core::vector::Field;
use serde_json::value::RawValue;

use super::fields;
use crate::Role;
use crate::adapter::{Route, json, marks};

/// The deepest JSON that can be covered.
const MAX_DEPTH: usize = 64;

/// One route in one batch.
pub(crate) struct RouteReader<'a> {
    column: &'a dyn Array,
    is_json: bool,
    path: &'a [String],
}

pub(crate) enum Value<'a> {
    Typed(Field<'a>),
    Json(Cow<'a, str>),
}

impl<'a> RouteReader<'a> {
    /// `None` if the batch lacks the route's column.
    pub fn new(batch: &'a RecordBatch, table: &Schema, route: &'a Route) -> Option<Self> {
        let is_json = marks::is_json(table.column_with_name(&route.column)?.1);
        Some(Self { column: batch.column_by_name(&route.column)?, is_json, path: &route.path })
    }

    /// Null where the path ends early, and `None` where it leads through something unreadable.
    pub fn get(&self, row: usize) -> Option<Value<'a>> {
        let (mut column, mut path) = (self.column, self.path);
        while let (Some(members), [name, rest @ ..]) = (column.as_struct_opt(), path)
            && members.is_valid(row)
        {
            (column, path) = (members.column_by_name(name)?, rest);
        }
        match fields::read(column, row)? {
            Field::Null => Some(Value::Typed(Field::Null)),
            value if path.is_empty() && !self.is_json => Some(Value::Typed(value)),
            Field::Text(text) => json::get(text, path).map(Value::Json),
            Field::Bytes(bytes) => json::get(str::from_utf8(bytes).ok()?, path).map(Value::Json),
            _ => None,
        }
    }
}

impl Value<'_> {
    pub fn is_null(&self) -> bool {
        match self {
            Self::Typed(field) => *field == Field::Null,
            Self::Json(json) => json == "null",
        }
    }

    /// The value as an id, a text or a pin, if it can be one.
    pub fn into_text(self, role: Role) -> Option<String> {
        match (self, role) {
            (value, _) if value.is_null() => None,
            (Self::Typed(Field::Text(text)), _) => Some(text.into()),
            (Self::Typed(Field::Integer(id)), Role::Id) => Some(id.to_string()),
            (Self::Typed(Field::Bytes(id)), Role::Id) => Some(hex::encode(id)),
            (Self::Typed(Field::Bytes(text)), _) => str::from_utf8(text).ok().map(String::from),
            (Self::Typed(_), _) => None,
            (Self::Json(json), Role::Id) => json::id(&json),
            // A pin is held as an object, or as a string. Anything else is a broken pin.
            (Self::Json(json), Role::Pin) => json::text(&json).or_else(|| Some(json.into())),
            (Self::Json(json), _) => json::text(&json),
        }
    }

    /// Hands on the value as a covered field. `None` if it is JSON that cannot be read.
    pub fn with_field<T>(self, then: impl FnOnce(Field<'_>) -> T) -> Option<T> {
        match self {
            Self::Typed(field) => Some(then(field)),
            Self::Json(json) => Some(then(JsonValue::parse(&json, MAX_DEPTH)?.field())),
        }
    }
}

/// Parsed JSON, which owns the strings that a [`Field`] borrows.
enum JsonValue {
    Scalar(Field<'static>),
    Text(String),
    List(Vec<JsonValue>),
    Object(BTreeMap<String, JsonValue>),
}

impl JsonValue {
    fn parse(json: &str, depth: usize) -> Option<Self> {
        let inner = |json| Self::parse(json, depth.checked_sub(1)?);
        Some(match json.as_bytes().first()? {
            b'"' => Self::Text(json::text(json)?),
            b'[' => {
                let items: Vec<&RawValue> = serde_json::from_str(json).ok()?;
                Self::List(items.into_iter().map(|item| inner(item.get())).collect::<Option<_>>()?)
            }
            b'{' => {
                let members = json::members(json)?.map(|(name, json)| Some((name, inner(json)?)));
                Self::Object(members.collect::<Option<_>>()?)
            }
            _ if json == "null" => Self::Scalar(Field::Null),
            b't' | b'f' => Self::Scalar(Field::Bool(json.parse().ok()?)),
            _ => Self::Scalar(number(json)?),
        })
    }

    fn field<'a>(&'a self) -> Field<'a> {
        match self {
            Self::Scalar(field) => field.clone(),
            Self::Text(text) => Field::Text(text),
            Self::List(items) => Field::List(items.iter().map(Self::field).collect()),
            Self::Object(members) => {
                // A struct's null member counts as absent. In JSON a writer picks the name, so it is signed.
                let member = |value: &'a Self| match value.field() {
                    Field::Null => Field::Bytes(&[]),
                    other => other,
                };
                Field::Object(
                    members.iter().map(|(name, value)| (&**name, member(value))).collect(),
                )
            }
        }
    }
}

/// Stores turn `2` into `2.0` and back, so a whole number is an integer however it is spelled.
fn number(json: &str) -> Option<Field<'static>> {
    if let Ok(integer) = json.parse() {
        return Some(Field::Integer(integer));
    }
    let float = json.parse::<f64>().ok().filter(|float| float.is_finite())?;
    let is_whole = float.fract() == 0.0 && float.abs() < i128::MAX as f64;
    Some(if is_whole { Field::Integer(float as i128) } else { Field::Float(float) })
}

/// `value` without what is at `path`. An object that is then empty counts as absent, as it may have
/// been before a pin was put in it.
pub(super) fn without<'a>(value: Field<'a>, path: &[String]) -> Field<'a> {
    let Some((name, rest)) = path.split_first() else { return Field::Null };
    let Field::Object(mut members) = value else { return value };
    if let Some(member) = members.get_mut(&**name) {
        *member = without(std::mem::replace(member, Field::Null), rest);
    }
    match members.values().all(|member| *member == Field::Null) {
        true => Field::Null,
        false => Field::Object(members),
    }
}
