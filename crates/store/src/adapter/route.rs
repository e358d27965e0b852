//! Names such as `metadata.vectorpin`, which lead into structs and JSON.

use std::collections::BTreeSet;

use arrow_schema::{DataType, Field, Schema};

use super::marks;
use crate::{Error, Role, cells};

/// What the column of a named vector starts with, so that a field may have the same name.
pub const NAMED_VECTOR: &str = "vector:";

/// Where a name leads in one table.
///
/// It depends on the table's columns alone, never on a row, or a writer could plant an honest value
/// where we look and serve another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Route {
    /// A column of the table.
    pub column: String,
    /// The members to follow within it.
    pub path: Vec<String>,
}

impl Route {
    /// The route of a pin that [`write_pins`](crate::Snapshot::write_pins) is to store.
    pub fn of_pin(schema: &Schema, name: &str) -> Result<Self, Error> {
        Role::Pin.require(schema, name)
    }

    /// The key that the pin `name` is under, in a store whose `metadata` cannot nest.
    pub fn key_in(mut self, metadata: &str, name: &str) -> Result<String, Error> {
        let key = self.path.pop().filter(|_| self.column == metadata && self.path.is_empty());
        key.ok_or_else(|| Error::PinPath(name.into()))
    }

    pub(crate) fn top(column: &str) -> Self {
        Self { column: column.into(), path: Vec::new() }
    }

    pub(crate) fn find(schema: &Schema, role: Role, name: &str) -> Result<Option<Self>, Error> {
        let column = |name: &str| schema.column_with_name(name).map(|(_, field)| field);
        if role == Role::Vector {
            let found = column(&[NAMED_VECTOR, name].concat()).or_else(|| column(name));
            return Ok(found.map(|field| Self::top(field.name())));
        }
        let (exact, mut path) = (column(name), split_path(name));
        let root =
            column(&path[0]).filter(|root| root.name() != name && can_contain(root, &path[1..]));
        Ok(match (exact, root) {
            (Some(_), Some(_)) => return Err(Error::AmbiguousName(name.into())),
            (Some(_), None) => Some(Self::top(name)),
            (None, Some(_)) => Some(Self { column: path.remove(0), path }),
            (None, None) => {
                marks::rest_column(schema).map(|rest| Self { column: rest.name().clone(), path })
            }
        })
    }

    /// The type of the value, or `None` if it is in JSON and so may be anything.
    pub(crate) fn data_type<'a>(&self, schema: &'a Schema) -> Option<&'a DataType> {
        let root = schema.column_with_name(&self.column)?.1;
        let leaf = self.path.iter().try_fold(root, |field, name| member(field, name))?;
        (!marks::is_json(root)).then(|| leaf.data_type())
    }

    /// The way from here to `other`, if that is here or within.
    pub(crate) fn path_to<'a>(&self, other: &'a Self) -> Option<&'a [String]> {
        other.path.strip_prefix(&self.path[..]).filter(|_| self.column == other.column)
    }

    pub(crate) fn within(&self, name: &str) -> Self {
        Self { column: self.column.clone(), path: [&self.path[..], &[name.into()]].concat() }
    }

    /// The shortest name that leads here.
    pub(crate) fn name(&self, schema: &Schema) -> String {
        if self.path.is_empty() {
            return self.column.clone();
        }
        let short = join_path(&self.path);
        match Self::find(schema, Role::Covered, &short) {
            Ok(Some(found)) if found == *self => short,
            _ => format!("{}.{short}", join_path(&[&self.column])),
        }
    }
}

/// The name of every column of `table`.
pub fn all_columns(table: &Schema) -> Vec<String> {
    table.fields().iter().map(|field| field.name().clone()).collect()
}

/// The columns that a scan must read for `routes`.
pub(crate) fn columns_of<'a>(routes: impl IntoIterator<Item = &'a Route>) -> Vec<String> {
    let columns: BTreeSet<_> = routes.into_iter().map(|route| route.column.clone()).collect();
    columns.into_iter().collect()
}

fn member<'a>(field: &'a Field, name: &str) -> Option<&'a Field> {
    let DataType::Struct(members) = field.data_type() else { return None };
    members.find(name).map(|(_, member)| &**member)
}

/// Whether a value of `field` can have something at `path`.
fn can_contain(field: &Field, path: &[String]) -> bool {
    let Some((name, rest)) = path.split_first() else { return true };
    cells::is_text(field.data_type())
        || member(field, name).is_some_and(|next| can_contain(next, rest))
}

/// The parts of `a."b.c"`, where `""` between quotes is one quote. Anything that is not such a path
/// is one part.
pub fn split_path(name: &str) -> Vec<String> {
    fn parts(mut rest: &str) -> Option<Vec<String>> {
        let mut parts = Vec::new();
        loop {
            let (part, after) = match rest.strip_prefix('"') {
                Some(inner) => {
                    let end = inner.replace("\"\"", "__").find('"')?;
                    (inner[..end].replace("\"\"", "\""), &inner[end + 1..])
                }
                None => {
                    let (part, after) = rest.split_at(rest.find('.').unwrap_or(rest.len()));
                    (Some(part).filter(|part| !part.is_empty())?.into(), after)
                }
            };
            parts.push(part);
            if after.is_empty() {
                return Some(parts);
            }
            rest = after.strip_prefix('.')?;
        }
    }
    parts(name).unwrap_or_else(|| vec![name.into()])
}

/// The inverse of [`split_path`].
pub fn join_path(parts: &[impl AsRef<str>]) -> String {
    let quote = |part: &str| match part.is_empty() || part.contains('.') || part.starts_with('"') {
        true => format!("\"{}\"", part.replace('"', "\"\"")),
        false => part.into(),
    };
    parts.iter().map(|part| quote(part.as_ref())).collect::<Vec<_>>().join(".")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_path_survives_being_written_and_read() {
        let parts = ["", "a", ".", "\"", "a.b", "\"a\"", "a\"", "\"\".\"", "é"];
        for first in parts {
            assert_eq!(split_path(&join_path(&[first])), [first]);
            for second in parts {
                assert_eq!(split_path(&join_path(&[first, second])), [first, second]);
            }
        }
    }

    #[test]
    fn a_name_that_is_no_path_is_one_part() {
        for name in ["", "a.", ".a", "a..b", "\"a", "\"a\"b"] {
            assert_eq!(split_path(name), [name]);
        }
    }
}
