use std::collections::BTreeSet;
use std::slice;

use arrow_schema::Schema;
use futures::TryStreamExt;
use pinproof_core::UnixTime;
use pinproof_core::vector::{Extra, Field, Pin, PinError, Pinner, Scope, SignError, Vector};

use crate::cells::{Cells, RawPins};
use crate::{Columns, Error, Precision, Role, Snapshot};

/// Something that pins in the table bind, and the new ones do not.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Omitted {
    /// A tenant.
    Tenant,
    /// This covered column.
    Column(String),
}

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

    /// What the table's first pins bind and new ones would not. Those pins are not verified, so this
    /// is fit only for a warning.
    pub(crate) async fn omitted(&self, table: &dyn Snapshot) -> Result<Vec<Omitted>, Error> {
        let column = &self.columns.pin;
        if table.schema().column_with_name(column).is_none() {
            return Ok(Vec::new());
        }
        let Some(page) = table.scan(slice::from_ref(column)).await?.try_next().await? else {
            return Ok(Vec::new());
        };
        let stored = RawPins::read(&page.rows, column)?;
        let stored: Vec<_> = (0..page.rows.num_rows()).filter_map(|row| stored.get(row)).collect();
        let pins: Vec<_> = stored.iter().filter_map(|pin| Pin::parse(pin).ok()).collect();
        // The default name says what a column is for, even if its pins are all broken.
        if pins.is_empty() && !stored.is_empty() && *column != Columns::default().pin {
            return Err(Error::NotPins(column.clone()));
        }
        let mut omitted = BTreeSet::new();
        for extra in pins.iter().map(Pin::extra) {
            omitted.extend(
                extra
                    .binding(Scope::Tenant)
                    .filter(|_| self.tenant.is_none())
                    .map(|_| Omitted::Tenant),
            );
            let uncovered = extra.covered().filter(|name| self.cover.iter().all(|own| own != name));
            omitted.extend(uncovered.map(|name| Omitted::Column(name.into())));
        }
        Ok(omitted.into_iter().collect())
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
