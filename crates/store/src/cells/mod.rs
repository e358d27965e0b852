//! Reads ids, text, vectors, pins and other fields from any Arrow type that can hold them.

mod fields;
mod json;
mod nested;
mod record;
mod strings;
mod vectors;

use std::sync::Arc;

use arrow_array::{ArrayRef, LargeStringArray, RecordBatch};
use arrow_schema::{Schema, SchemaRef};
use pinproof_core::encoding::Digest;
use pinproof_core::vector::{Pin, RowHash};

pub(crate) use fields::{holds_json, read as read_field};
pub(crate) use nested::{RouteReader, Value};
pub(crate) use record::{Records, name_of, path_of};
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
    tenants: Option<Ids>,
    table: SchemaRef,
    roles: Roles,
}

/// Where the parts of a row are that a pin signs apart from its fields.
struct Roles {
    id: Route,
    vector: Route,
    text: Option<Route>,
    /// The places that can hold a pin, and the one that a new pin goes to.
    pins: Vec<Route>,
    new_pin: Route,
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
        let find = |role, name| Route::find(table, role, name);
        let roles = Roles {
            id: Role::Id.require(table, &columns.id)?,
            vector: Role::Vector.require(table, &columns.vector)?,
            text: find(Role::Text, &columns.text)?,
            pins: columns.pin_routes(table)?,
            new_pin: find(Role::Pin, &columns.pin)?.unwrap_or_else(|| Route::top(&columns.pin)),
        };
        let tenants = columns.tenant.as_ref().map(|name| Ids::read(&column(Role::Tenant, name)?));
        Ok(Self {
            ids: Ids::read(&column(Role::Id, &columns.id)?)?,
            vectors: Vectors::read(&vectors).ok_or_else(type_error)?,
            texts,
            pins: RawPins::read(&batch, table, &roles.pins)?,
            tenants: tenants.transpose()?,
            batch,
            table: table.clone(),
            roles,
        })
    }

    pub fn len(&self) -> usize {
        self.batch.num_rows()
    }

    pub fn table(&self) -> &SchemaRef {
        &self.table
    }

    /// What the row has in [`Columns::tenant`].
    pub fn tenant(&self, row: usize) -> Option<&str> {
        self.tenants.as_ref()?.get(row)
    }

    pub fn route(&self, name: &str) -> Option<Route> {
        Route::find(&self.table, Role::Covered, name).ok()?
    }

    pub fn value<'a>(&'a self, route: &'a Route, row: usize) -> Option<Value<'a>> {
        RouteReader::new(&self.batch, &self.table, route)?.get(row)
    }

    /// The hash of a value that a pin covers by name, less the pin if that is within it. `None` if the batch has
    /// no such column, or the value has no such hash.
    pub fn field_digest(&self, name: &str, row: usize) -> Option<Digest> {
        let route = self.route(name)?;
        let pin = self.roles.pins.first().and_then(|pin| route.path_to(pin));
        pin.into_iter().fold(self.value(&route, row)?.into_field(), nested::without).digest()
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

    /// The text of `row` and the digests of its fields, as far as a seal holds them.
    pub fn sealed_parts(
        &self,
        row: usize,
        pin: &Pin,
        with_text: bool,
    ) -> Option<(Option<&str>, Vec<Digest>)> {
        let text = if with_text { Some(self.texts.get(row)?) } else { None };
        let fields = pin.extra().covered().map(|name| self.field_digest(name, row));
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
