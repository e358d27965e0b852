use std::fmt;

use arrow_schema::{DataType, Schema};

use crate::adapter::{NAMED_VECTOR, Route, marks};
use crate::{Error, Framework, cells};

/// The names of the columns that a pin ties together. [`Store::columns`](crate::Store::columns)
/// gives a store's own defaults, and leaves a name empty where the table has two columns that could
/// be meant: whoever can add a column must not choose the one that is checked.
///
/// But for the vector, each may be a path into a struct or into JSON, such as `metadata.source`.
/// A part that has a dot in it goes in double quotes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Columns {
    /// The record id. By default `id`.
    pub id: String,
    /// The embedding. By default `vector`.
    pub vector: String,
    /// The text that was embedded. By default `text`.
    pub text: String,
    /// The pin. By default `vectorpin`.
    pub pin: String,
    /// Where to look for a pin when there is none at `pin`. It is never written.
    pub other_pin: Option<String>,
    /// The object in which `ingest` puts the input's other columns.
    pub metadata: Option<String>,
    /// The field that names each row's tenant. A pin is then bound to its row's own.
    pub tenant: Option<String>,
    /// The columns that the framework or the store keeps for itself, and that new pins leave out.
    pub excluded: Vec<String>,
    /// The framework that serves these rows.
    pub framework: Option<Framework>,
}

impl Default for Columns {
    fn default() -> Self {
        let [id, vector, text, pin] = ["id", "vector", "text", "vectorpin"].map(String::from);
        Self {
            id,
            vector,
            text,
            pin,
            tenant: None,
            excluded: Vec::new(),
            other_pin: None,
            metadata: None,
            framework: None,
        }
    }
}

impl Columns {
    /// Pins written over or into something that they sign would destroy it. A covered object may
    /// hold the pin, which is left out of it.
    pub(crate) fn check_distinct(&self, table: &Schema, cover: &[String]) -> Result<(), Error> {
        let route = |role, name: &String| {
            Ok::<_, Error>(Route::find(table, role, name)?.unwrap_or_else(|| Route::top(name)))
        };
        let pin = route(Role::Pin, &self.pin)?;
        let roles = [(Role::Id, &self.id), (Role::Vector, &self.vector), (Role::Text, &self.text)];
        for (role, name) in roles.into_iter().chain(cover.iter().map(|name| (Role::Covered, name)))
        {
            let signed = route(role, name)?;
            if pin.path_to(&signed).is_some()
                || (role != Role::Covered && signed.path_to(&pin).is_some())
            {
                return Err(Error::PinColumnSigned(name.clone()));
            }
        }
        Ok(())
    }

    /// The places where `table` can hold a pin.
    pub(crate) fn pin_routes(&self, table: &Schema) -> Result<Vec<Route>, Error> {
        let mut routes = Vec::new();
        for name in [&self.pin].into_iter().chain(&self.other_pin) {
            if Route::find(table, Role::Pin, name)?.is_some() {
                routes.push(Role::Pin.require(table, name)?);
            }
        }
        Ok(routes)
    }

    /// Checks that a new pin has somewhere to go: a column of its own, or a place in a JSON column.
    pub(crate) fn check_writable(&self, table: &Schema) -> Result<(), Error> {
        match Route::find(table, Role::Pin, &self.pin)? {
            Some(Route { column, path })
                if !path.is_empty() && !marks::is_json(table.field_with_name(&column)?) =>
            {
                Err(Error::PinPath(self.pin.clone()))
            }
            _ => Ok(()),
        }
    }
}

/// What a column is needed for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// [`Columns::id`].
    Id,
    /// [`Columns::vector`].
    Vector,
    /// [`Columns::text`].
    Text,
    /// [`Columns::pin`].
    Pin,
    /// [`Columns::tenant`].
    Tenant,
    /// Another column that pins cover.
    Covered,
}

impl Role {
    /// Where `name` leads in `schema`, which must be to a type that can play this role.
    pub(crate) fn require(self, schema: &Schema, name: &str) -> Result<Route, Error> {
        let route = Route::find(schema, self, name)?.ok_or_else(|| self.missing(schema, name))?;
        let lossy = marks::lossy_reason(schema.field_with_name(&route.column)?);
        if let Some(what) = lossy.filter(|_| self == Self::Vector) {
            return Err(Error::Lossy(what.clone()));
        }
        match route.data_type(schema) {
            Some(data_type) => self.check_type(name, data_type)?,
            None if self == Self::Vector => return Err(self.type_error(name, &DataType::Utf8)),
            None => {}
        }
        Ok(route)
    }

    pub(crate) fn check_type(self, name: &str, data_type: &DataType) -> Result<(), Error> {
        if self.accepts(data_type) { Ok(()) } else { Err(self.type_error(name, data_type)) }
    }

    pub(crate) fn missing(self, schema: &Schema, name: &str) -> Error {
        let names = schema.fields().iter().map(|field| field.name().as_str());
        let named: Vec<_> =
            names.clone().filter_map(|name| name.strip_prefix(NAMED_VECTOR)).collect();
        let present = match self == Self::Vector && !named.is_empty() {
            true => named.into_iter().map(String::from).collect(),
            false => names.map(String::from).collect(),
        };
        match name {
            "" => Error::AmbiguousColumn { role: self, present },
            name => Error::MissingColumn { role: self, name: name.into(), present },
        }
    }

    pub(crate) fn type_error(self, name: &str, found: &DataType) -> Error {
        Error::ColumnType { role: self, name: name.into(), found: found.clone() }
    }

    fn accepts(self, data_type: &DataType) -> bool {
        match self {
            Self::Id | Self::Tenant => cells::is_id(data_type),
            Self::Vector => cells::element_type(data_type).is_some_and(DataType::is_floating),
            Self::Text | Self::Pin => cells::is_text(data_type),
            Self::Covered => true,
        }
    }

    pub(crate) fn types(self) -> &'static str {
        match self {
            Self::Id | Self::Tenant => "text, integers or bytes",
            Self::Vector => "lists of 16, 32 or 64-bit floats",
            Self::Text | Self::Pin => "text",
            Self::Covered => "values",
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Id => "id",
            Self::Vector => "vector",
            Self::Text => "text",
            Self::Pin => "pin",
            Self::Tenant => "tenant",
            Self::Covered => "covered",
        })
    }
}
