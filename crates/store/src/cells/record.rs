//! Gathers a row's fields into its record, by the steps of `spec/record.md`.

use arrow_array::Array;
use arrow_schema::Schema;
use pinproof_core::vector::{Coverage, Entry, Field, FieldPath, Record, Side};

use super::{Cells, fields, json};
use crate::Columns;
use crate::adapter::{ID, Route, join_path, marks};
use crate::framework::NODE;

/// The records of one batch, under one coverage.
pub(crate) struct Records<'a> {
    pub coverage: Coverage,
    cells: &'a Cells,
    columns: Vec<Column<'a>>,
    /// What is taken out of every record, and what out of one whose pin is at each of its places.
    removed: Vec<FieldPath>,
    pins: Vec<FieldPath>,
    new_pin: FieldPath,
}

struct Column<'a> {
    field: &'a arrow_schema::Field,
    values: &'a dyn Array,
    /// `None` for the object whose members are the row's fields.
    side: Option<Side>,
}

impl<'a> Records<'a> {
    /// A column that the batch lacks counts as null.
    pub fn new(cells: &'a Cells, coverage: Coverage) -> Self {
        let (table, roles) = (&*cells.table, &cells.roles);
        let rest = marks::rest_column(table).map(|rest| rest.name());
        let key = rest.and(table.column_with_name(ID)).map(|_| Route::top(ID));
        let text = roles.text.iter().filter(|_| !coverage.lacks_source);
        let signed = [&roles.id, &roles.vector].into_iter().chain(text).chain(&key);
        let (whole, nested): (Vec<_>, Vec<_>) = signed.partition(|route| route.path.is_empty());

        let side = if rest.is_some() { Side::Outside } else { Side::Inside };
        let column = |field: &'a arrow_schema::FieldRef| {
            let side = (Some(field.name()) != rest).then_some(side);
            Some(Column { field, values: cells.batch.column_by_name(field.name())?, side })
        };
        let unsigned = (table.fields().iter())
            .filter(|field| whole.iter().all(|route| route.column != *field.name()));
        let mut columns: Vec<_> = unsigned.filter_map(column).collect();
        columns.sort_by_key(|column| column.field.name());

        let path = |route: &Route| path_of(table, route, coverage.container.as_deref());
        let removed = nested.into_iter().map(path).chain(coverage.excluded.clone()).collect();
        let (pins, new_pin) = (roles.pins.iter().map(path).collect(), path(&roles.new_pin));
        Self { coverage, cells, columns, removed, pins, new_pin }
    }

    /// The record that the row's pin is for.
    pub fn stored(&self, row: usize) -> Record<'a> {
        let pins = &self.cells.pins;
        self.read(row, pins.get(row), pins.place(row).map(|place| &self.pins[place]))
    }

    /// The record that the row will have once a new pin is written.
    pub fn to_sign(&self, row: usize) -> Record<'a> {
        self.read(row, None, Some(&self.new_pin))
    }

    fn read(&self, row: usize, pin: Option<&[u8]>, pin_path: Option<&FieldPath>) -> Record<'a> {
        let mut entries: Vec<Entry> = Vec::with_capacity(self.columns.len());
        for Column { field, values, side } in &self.columns {
            match (*side, fields::read_in_record(field, *values, row)) {
                (None, Field::Object(members)) => entries.extend(inside(members)),
                (side, value) => {
                    entries.push((side.unwrap_or(Side::Outside), field.name().into(), value));
                }
            }
        }
        if let Some(container) = &self.coverage.container {
            entries = entries.into_iter().flat_map(|entry| unpack(entry, container)).collect();
        }
        let is_node = |(side, name, _): &&mut Entry| *side == Side::Inside && name == NODE;
        entries.iter_mut().filter(is_node).for_each(|(.., value)| open_node(value, pin));
        let mut record = Record::new(entries);
        self.removed.iter().chain(pin_path).for_each(|path| record.remove(path));
        record
    }
}

fn inside(members: pinproof_core::vector::Members<'_>) -> impl Iterator<Item = Entry<'_>> {
    members.into_iter().map(|(name, value)| (Side::Inside, name, value))
}

fn unpack<'a>(entry: Entry<'a>, container: &str) -> Vec<Entry<'a>> {
    match entry {
        (Side::Inside, name, Field::Object(members)) if name == container => {
            inside(members).collect()
        }
        (_, name, value) => vec![(Side::Outside, name, value)],
    }
}

/// A store that keeps the text apart blanks the node's copy. And a pin that is put in a node's metadata is
/// stored both there and beside the node.
fn open_node(value: &mut Field<'_>, pin: Option<&[u8]>) {
    let Field::Text(text) = value else { return };
    let Field::Object(mut node) = json::parse(text) else { return };
    let holds = |value: &Field, wanted: Option<&[u8]>| matches!(value, Field::Text(text) if Some(text.as_bytes()) == wanted);
    node.retain(|name, value| name != "text" || !holds(value, Some(b"")));
    if let Some(Field::Object(metadata)) = node.get_mut("metadata") {
        let pin_name = Columns::default().pin;
        metadata.retain(|name, value| *name != pin_name || !holds(value, pin));
    }
    *value = Field::Node(node);
}

/// Where `route` leads in a record.
pub(crate) fn path_of(table: &Schema, route: &Route, container: Option<&str>) -> FieldPath {
    let column = || [std::slice::from_ref(&route.column), &route.path].concat();
    let (side, names) = match marks::rest_column(table) {
        Some(rest) if *rest.name() == route.column => (Side::Inside, route.path.clone()),
        Some(_) => (Side::Outside, column()),
        None => (Side::Inside, column()),
    };
    match (container, names.split_first()) {
        (None, _) | (_, None) => FieldPath { side, names },
        (Some(container), Some((first, below))) if side == Side::Inside && first == container => {
            FieldPath { side, names: below.into() }
        }
        _ => FieldPath { side: Side::Outside, names },
    }
}

/// `path` as findings and reports show it.
pub(crate) fn name_of(path: &FieldPath) -> String {
    match &path.names[..] {
        [] => "*".into(),
        [only] => only.clone(),
        names => join_path(names),
    }
}
