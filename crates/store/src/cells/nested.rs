//! The value that a route leads to, through structs and JSON.

use std::borrow::Cow;

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_schema::Schema;
use pinproof_core::vector::Field;

use super::fields;
use super::json::{as_covered_by_name, parse};
use crate::Role;
use crate::adapter::{Route, json, marks};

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
        match fields::read(column, row) {
            Field::Null => Some(Value::Typed(Field::Null)),
            value if path.is_empty() && !self.is_json => Some(Value::Typed(value)),
            Field::Text(Cow::Borrowed(text)) => json::get(text, path).map(Value::Json),
            Field::Bytes(bytes) => json::get(str::from_utf8(bytes).ok()?, path).map(Value::Json),
            _ => None,
        }
    }
}

impl<'a> Value<'a> {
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
            (Self::Typed(Field::Integer(id)), Role::Id | Role::Tenant) => Some(id.to_string()),
            (Self::Typed(Field::Bytes(id)), Role::Id | Role::Tenant) => Some(hex::encode(id)),
            (Self::Typed(Field::Bytes(text)), _) => str::from_utf8(text).ok().map(String::from),
            (Self::Typed(_), _) => None,
            (Self::Json(json), Role::Id | Role::Tenant) => json::id(&json),
            // A pin is held as an object, or as a string. Anything else is a broken pin.
            (Self::Json(json), Role::Pin) => json::text(&json).or_else(|| Some(json.into())),
            (Self::Json(json), _) => json::text(&json),
        }
    }

    /// The value as a pin hashes it that covers it by name.
    pub(super) fn into_field(self) -> Field<'a> {
        match self {
            Self::Typed(field) => field,
            Self::Json(json) => as_covered_by_name(parse(&json)),
        }
    }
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
