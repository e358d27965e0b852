use std::fmt;

use arrow_schema::{DataType, Schema};

use crate::{Error, cells};

/// The names of the four columns that a pin ties together.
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
}

impl Default for Columns {
    fn default() -> Self {
        let [id, vector, text, pin] = ["id", "vector", "text", "vectorpin"].map(String::from);
        Self { id, vector, text, pin }
    }
}

impl Columns {
    /// Pins written over a column that they sign would destroy it.
    pub(crate) fn check_distinct(&self, cover: &[String]) -> Result<(), Error> {
        let mut signed = [&self.id, &self.vector, &self.text].into_iter().chain(cover);
        match signed.find(|&name| *name == self.pin) {
            Some(name) => Err(Error::PinColumnSigned(name.clone())),
            None => Ok(()),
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
    /// Another column that pins cover.
    Covered,
}

impl Role {
    /// Checks that `schema` has the column `name`, of a type that can play this role.
    pub(crate) fn require(self, schema: &Schema, name: &str) -> Result<(), Error> {
        let Some((_, field)) = schema.column_with_name(name) else {
            return Err(self.missing(schema, name));
        };
        if self.takes(field.data_type()) {
            Ok(())
        } else {
            Err(self.mistyped(name, field.data_type()))
        }
    }

    pub(crate) fn missing(self, schema: &Schema, name: &str) -> Error {
        let present = schema.fields().iter().map(|field| field.name().clone()).collect();
        Error::MissingColumn { role: self, name: name.into(), present }
    }

    pub(crate) fn mistyped(self, name: &str, found: &DataType) -> Error {
        Error::ColumnType { role: self, name: name.into(), found: found.clone() }
    }

    fn takes(self, data_type: &DataType) -> bool {
        match self {
            Self::Id => cells::is_id(data_type),
            Self::Vector => cells::element_type(data_type).is_some_and(DataType::is_floating),
            Self::Text | Self::Pin => cells::is_text(data_type),
            Self::Covered => cells::is_coverable(data_type),
        }
    }

    pub(crate) fn types(self) -> &'static str {
        match self {
            Self::Id => "text, integers or bytes",
            Self::Vector => "lists of 16, 32 or 64-bit floats",
            Self::Text | Self::Pin => "text",
            Self::Covered => {
                "text, bytes, booleans, integers, floats, dates, timestamps, \
                 or lists, maps and structs of those"
            }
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
            Self::Covered => "covered",
        })
    }
}
