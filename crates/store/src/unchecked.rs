//! Names what the rows hold and no check has looked at.

use std::collections::BTreeSet;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Schema};
use pinproof_core::vector::FieldPath;
use serde::{Deserialize, Serialize};

use crate::adapter::{Route, json, marks};
use crate::cells::{RouteReader, Value, name_of};

/// A store with no fixed columns can have any number of names.
const MAX_NAMES: usize = 200;

/// The names, in the table's order, and then in that of the alphabet.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Unchecked(BTreeSet<(usize, String)>);

impl Unchecked {
    /// Notes what `rows` of `batch` hold outside `checked`.
    pub fn record(
        &mut self,
        table: &Schema,
        batch: &RecordBatch,
        rows: &[usize],
        checked: &[Route],
    ) {
        let rest = marks::rest_column(table).map(|rest| Route::top(rest.name()));
        for (position, field) in table.fields().iter().enumerate() {
            let mut open = vec![Route::top(field.name())];
            while let Some(route) = open.pop() {
                if checked.iter().any(|checked| checked.path_to(&route).is_some()) {
                    continue;
                }
                let is_entered = Some(&route) == rest.as_ref()
                    || checked.iter().any(|checked| route.path_to(checked).is_some());
                match is_entered.then(|| members(table, batch, rows, &route)).flatten() {
                    Some(names) => open.extend(names.iter().map(|name| route.within(name))),
                    None => self.add([(position, route.name(table))]),
                }
            }
        }
    }

    /// Notes the fields that a signer left out.
    pub fn record_excluded(&mut self, paths: &BTreeSet<FieldPath>) {
        self.add(paths.iter().map(|path| (usize::MAX, name_of(path))));
    }

    pub fn merge(&mut self, other: Self) {
        self.add(other.0);
    }

    fn add(&mut self, names: impl IntoIterator<Item = (usize, String)>) {
        self.0.extend(names);
        while self.0.len() > MAX_NAMES {
            self.0.pop_last();
        }
    }

    pub fn into_names(self) -> Vec<String> {
        self.0.into_iter().map(|(_, name)| name).collect()
    }
}

/// The members that any of `rows` has at `route`, or `None` if one has something else there.
fn members(
    table: &Schema,
    batch: &RecordBatch,
    rows: &[usize],
    route: &Route,
) -> Option<BTreeSet<String>> {
    if let Some(DataType::Struct(members)) = route.data_type(table) {
        return Some(members.iter().map(|member| member.name().clone()).collect());
    }
    let (reader, mut names) = (RouteReader::new(batch, table, route)?, BTreeSet::new());
    for &row in rows {
        match reader.get(row)? {
            value if value.is_null() => {}
            Value::Json(object) => names.extend(
                json::members(&object)?.filter(|(_, value)| *value != "null").map(|(name, _)| name),
            ),
            Value::Typed(_) => return None,
        }
    }
    Some(names)
}
