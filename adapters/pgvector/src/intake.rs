//! What PostgreSQL does with the rows that it is given.

use pinproof_store::Precision;
use pinproof_store::adapter::Intake;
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
}

fn as_uuid(text: &str) -> Option<String> {
    Uuid::try_parse(text).ok().map(|uuid| uuid.to_string())
}

impl Intake for PgIntake {
    fn precision(&self, given: Precision) -> Precision {
        if given == Precision::F16 { given } else { Precision::F32 }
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
