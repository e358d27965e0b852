//! What PostgreSQL does with the rows that it is given.

use arrow_schema::{DataType, FieldRef, Schema};
use pinproof_store::Precision;
use pinproof_store::adapter::{Intake, Numbers, marks};
use uuid::Uuid;

use crate::catalog::{Column, Table};
use crate::kinds::Kind;

pub(crate) struct PgIntake {
    /// `None` for a table that is about to be created.
    pub table: Option<Table>,
}

impl PgIntake {
    fn column(&self, name: &str) -> Option<&Column> {
        self.table.as_ref()?.column(name).ok()
    }

    /// Whether the server can return a value of `field` in another form than it was given.
    fn respells(&self, field: &FieldRef) -> bool {
        match self.column(field.name()) {
            Some(Column { kind: Kind::Text | Kind::Json, type_name, .. }) => {
                !["text", "varchar", "json", "jsonb"].contains(&&**type_name)
            }
            Some(column) => matches!(column.kind, Kind::Uuid | Kind::Decimal | Kind::Timestamp),
            None => {
                use DataType::{Boolean, Float64, LargeUtf8, Utf8};
                let data_type = field.data_type();
                marks::is_arrow_json(field)
                    || !matches!(data_type, Boolean | Float64 | Utf8 | LargeUtf8)
                        && !data_type.is_integer()
            }
        }
    }
}

fn as_uuid(text: &str) -> Option<String> {
    Uuid::try_parse(text).ok().map(|uuid| uuid.to_string())
}

impl Intake for PgIntake {
    fn precision(&self, given: Precision) -> Precision {
        if given == Precision::F16 { given } else { Precision::F32 }
    }

    fn keeps_decimals(&self) -> bool {
        true
    }

    fn numbers(&self) -> Numbers {
        Numbers::Decimal
    }

    fn unpredictable(&self, written: &Schema) -> Vec<String> {
        let respelled = written.fields().iter().filter(|field| self.respells(field));
        let filled = self.table.iter().flat_map(|table| {
            let is_filled = |column: &&Column| table.has_triggers || column.has_default;
            table.columns.iter().filter(is_filled).map(|column| &column.name)
        });
        let filled = filled.filter(|name| written.column_with_name(name).is_none());
        respelled.map(|field| field.name()).chain(filled).cloned().collect()
    }

    fn id(&self, column: &str, given: &str) -> Result<String, String> {
        match self.column(column).map(|column| column.kind) {
            Some(Kind::Uuid) => {
                as_uuid(given).ok_or_else(|| format!("the column {column:?} holds UUIDs"))
            }
            _ => Ok(given.into()),
        }
    }

    fn text(&self, name: &str, value: &str) -> Result<(), String> {
        let column = self.column(name);
        let has_nul = match column.map(|column| column.kind) {
            Some(Kind::Json) => value.replace("\\\\", "").contains("\\u0000"),
            Some(Kind::Uuid) if as_uuid(value).is_none() => {
                return Err(format!("the column {name:?} holds UUIDs"));
            }
            _ => value.contains('\0'),
        };
        if has_nul {
            return Err(format!(
                "its {name:?} has a NUL character (U+0000), which PostgreSQL cannot store"
            ));
        }
        match column.and_then(|column| column.length) {
            Some(max_chars) if value.chars().count() > max_chars => {
                Err(format!("the column {name:?} holds at most {max_chars} characters"))
            }
            _ => Ok(()),
        }
    }
}
