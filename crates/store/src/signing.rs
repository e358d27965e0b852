use arrow_schema::Schema;
use pinproof_core::UnixTime;
use pinproof_core::vector::{Extra, Field, PinError, Pinner, Scope, SignError, Vector};

use crate::cells::Cells;
use crate::{Columns, Error, Precision, Role};

/// How [`ingest`](crate::ingest) and [`sign`](crate::sign) make pins.
///
/// Each pin is bound to its row's id and to the table's name.
#[derive(Clone, Debug)]
#[must_use]
pub struct Signing {
    pub(crate) pinner: Pinner,
    pub(crate) columns: Columns,
    pub(crate) collection: Option<String>,
    pub(crate) cover: Vec<String>,
    pub(crate) precision: Option<Precision>,
    tenant: Option<String>,
}

impl Signing {
    /// Signs the default columns with `pinner`.
    pub fn new(pinner: Pinner) -> Self {
        let columns = Columns::default();
        Self { pinner, columns, collection: None, cover: Vec::new(), precision: None, tenant: None }
    }

    /// Uses these columns in place of the default ones.
    pub fn columns(self, columns: Columns) -> Self {
        Self { columns, ..self }
    }

    /// Binds pins to this collection in place of the table's name.
    pub fn collection(self, id: impl Into<String>) -> Self {
        Self { collection: Some(id.into()), ..self }
    }

    /// Also binds pins to this tenant.
    pub fn tenant(self, id: impl Into<String>) -> Self {
        Self { tenant: Some(id.into()), ..self }
    }

    /// Also binds pins to the values of these columns.
    pub fn cover(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.cover.extend(columns.into_iter().map(Into::into));
        self
    }

    /// The precision of the vectors in a table that `ingest` creates. Otherwise it is the input's.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision: Some(precision), ..self }
    }

    /// Checks that rows of `schema` can be signed, so that a job fails before it writes.
    pub(crate) fn check(&self, schema: &Schema, now: UnixTime) -> Result<(), Error> {
        self.columns.check_distinct(&self.cover)?;
        Role::Id.require(schema, &self.columns.id)?;
        Role::Vector.require(schema, &self.columns.vector)?;
        Role::Text.require(schema, &self.columns.text)?;
        self.cover.iter().try_for_each(|name| Role::Covered.require(schema, name))?;
        let extra = self.bindings("table", "id", |_| Field::Null).map_err(SignError::Input);
        let trial = extra.and_then(|extra| self.pinner.pin("", Vector::F32(&[0.0]), extra, now));
        trial.map(drop).map_err(Error::Sign)
    }

    /// What the pin for `row`, whose id is `id`, is bound to.
    pub(crate) fn extra(
        &self,
        table: &str,
        cells: &Cells,
        row: usize,
        id: &str,
    ) -> Result<Extra, PinError> {
        self.bindings(table, id, |name| cells.field(name, row).unwrap_or(Field::Null))
    }

    fn bindings<'a>(
        &self,
        table: &str,
        id: &str,
        value: impl Fn(&str) -> Field<'a>,
    ) -> Result<Extra, PinError> {
        let collection = self.collection.as_deref().unwrap_or(table);
        let mut extra = Extra::new().bind(Scope::Record, id).bind(Scope::Collection, collection);
        if let Some(tenant) = &self.tenant {
            extra = extra.bind(Scope::Tenant, tenant);
        }
        self.cover.iter().try_fold(extra, |extra, name| extra.cover(name, &value(name)))
    }
}
