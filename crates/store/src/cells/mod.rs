//! Reads ids, text, vectors, pins and covered values from any Arrow type that can hold them.

mod fields;
mod nested;
mod strings;
mod vectors;

use std::sync::Arc;

use arrow_array::{ArrayRef, LargeStringArray, RecordBatch};
use arrow_schema::{Schema, SchemaRef};
use pinproof_core::encoding::Digest;
use pinproof_core::vector::{Extra, Field, Pin, RowHash};

pub(crate) use fields::{children, is_coverable, read as read_field};
pub(crate) use nested::{RouteReader, Value};
pub(crate) use strings::{Ids, RawPins, Texts, is_id, is_text};
pub(crate) use vectors::{Lists, Vectors, element_type};

use crate::adapter::Route;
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
    table: SchemaRef,
    /// The first place for a pin. What is at any other is not verified, so it may be covered.
    pin_route: Option<Route>,
}

impl Cells {
    /// `batch` has some of the columns of `table`.
    pub fn read(
        batch: RecordBatch,
        table: &SchemaRef,
        columns: &Columns,
        with_text: bool,
    ) -> Result<Self, Error> {
        let column = |role, name| column(&batch, table, role, name);
        let texts = match with_text {
            true => Texts::read(&column(Role::Text, &columns.text)?)?,
            false => Texts::nulls(batch.num_rows()),
        };
        let vectors = column(Role::Vector, &columns.vector)?;
        let type_error = || Role::Vector.type_error(&columns.vector, vectors.data_type());
        let pin_routes = columns.pin_routes(table)?;
        Ok(Self {
            ids: Ids::read(&column(Role::Id, &columns.id)?)?,
            vectors: Vectors::read(&vectors).ok_or_else(type_error)?,
            texts,
            pins: RawPins::read(&batch, table, &pin_routes)?,
            batch,
            table: table.clone(),
            pin_route: pin_routes.into_iter().next(),
        })
    }

    pub fn len(&self) -> usize {
        self.batch.num_rows()
    }

    pub fn route(&self, name: &str) -> Option<Route> {
        Route::find(&self.table, Role::Covered, name).ok()?
    }

    pub fn value<'a>(&'a self, route: &'a Route, row: usize) -> Option<Value<'a>> {
        RouteReader::new(&self.batch, &self.table, route)?.get(row)
    }

    /// Hands on a covered value, less the pin if that is within it. `None` if the batch has no such column, or
    /// the value cannot be covered.
    pub fn field<T>(&self, name: &str, row: usize, then: impl FnOnce(&Field) -> T) -> Option<T> {
        let route = self.route(name)?;
        let pins = self.pin_route.iter().filter_map(|pin| route.path_to(pin));
        self.value(&route, row)?.with_field(|field| then(&pins.fold(field, nested::without)))
    }

    /// The table's columns that `extra` covers and the batch lacks.
    pub fn unread<'a>(&'a self, extra: &'a Extra) -> impl Iterator<Item = String> + 'a {
        let columns = extra.covered().filter_map(|name| Some(self.route(name)?.column));
        columns.filter(|column| self.batch.column_by_name(column).is_none())
    }

    /// What a seal holds of `row`, whose pin is `pin`. `None` if a part of it cannot be read.
    pub fn hash(&self, row: usize, pin: &Pin, with_text: bool) -> Option<RowHash> {
        let (text, fields) = self.sealed_parts(row, pin, with_text)?;
        Some(RowHash::of(pin, self.vectors.get(row)?, text, &fields))
    }

    /// As [`Self::hash`], once the row's vector, and its text if that was read, have matched `pin`.
    pub fn hash_matching(&self, row: usize, pin: &Pin, with_text: bool) -> Option<RowHash> {
        let (text, fields) = self.sealed_parts(row, pin, with_text)?;
        Some(RowHash::of_matching(pin, text, &fields))
    }

    fn sealed_parts(
        &self,
        row: usize,
        pin: &Pin,
        with_text: bool,
    ) -> Option<(Option<&str>, Vec<Digest>)> {
        let text = if with_text { Some(self.texts.get(row)?) } else { None };
        let fields =
            pin.extra().covered().map(|name| self.field(name, row, |value| value.digest()));
        Some((text, fields.collect::<Option<_>>()?))
    }
}

/// What `name` leads to in each row, once its type is known to suit `role`.
pub(crate) fn column(
    batch: &RecordBatch,
    table: &Schema,
    role: Role,
    name: &str,
) -> Result<ArrayRef, Error> {
    let route = role.require(table, name)?;
    at_route(batch, table, role, &route)?.ok_or_else(|| role.missing(batch.schema_ref(), name))
}

/// `None` if the batch lacks the route's column.
fn at_route(
    batch: &RecordBatch,
    table: &Schema,
    role: Role,
    route: &Route,
) -> Result<Option<ArrayRef>, Error> {
    let Some(column) = batch.column_by_name(&route.column) else { return Ok(None) };
    if route.path.is_empty() && route.data_type(table).is_some() {
        // A query can return another type under a column's name.
        role.check_type(&route.column, column.data_type())?;
        return Ok(Some(column.clone()));
    }
    Ok(RouteReader::new(batch, table, route).map(|reader| {
        let texts = (0..batch.num_rows()).map(|row| reader.get(row)?.into_text(role));
        Arc::new(texts.collect::<LargeStringArray>()) as _
    }))
}
