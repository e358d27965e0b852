use std::collections::BTreeSet;

use arrow_schema::Schema;
use futures::TryStreamExt;
use pinproof_core::UnixTime;
use pinproof_core::keys::{KeyRing, PublicKey, TrustedKey};
use pinproof_core::vector::{Extra, Field, Pin, PinError, Pinner, Scope, SignError, Vector};

use crate::adapter::{Intake, Plan, Route, columns_of, json, split_path};
use crate::cells::{Cells, RawPins};
use crate::{Columns, Error, Metric, Precision, Role, Snapshot};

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
    metric: Option<Metric>,
    tenant: Option<String>,
}

impl Signing {
    /// Signs the default columns with `pinner`.
    pub fn new(pinner: Pinner) -> Self {
        let (columns, cover) = (Columns::default(), Vec::new());
        Self {
            pinner,
            columns,
            collection: None,
            cover,
            precision: None,
            metric: None,
            tenant: None,
        }
    }

    /// Uses these columns in place of the default ones. In LlamaIndex's layout, pins then cover the
    /// whole node.
    pub fn columns(self, columns: Columns) -> Self {
        let cover = columns.always_covered();
        Self { columns, ..self }.cover(cover)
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

    /// The metric of a collection that `ingest` creates, in a store that fixes one. Otherwise it is
    /// [`Metric::L2`], which leaves vectors as they are, or cosine in a framework's layout.
    pub fn metric(self, metric: Metric) -> Self {
        Self { metric: Some(metric), ..self }
    }

    pub(crate) fn plan(&self, dimensions: usize, input_precision: Precision) -> Plan {
        let Self { precision, metric, .. } = *self;
        let default_metric = self.columns.framework.map_or(Metric::L2, |_| Metric::Cosine);
        let vector = self.columns.vector.clone();
        Plan { vector, dimensions, input_precision, precision, metric, default_metric }
    }

    /// Checks that rows of `schema` can be signed, so that a job fails before it writes.
    pub(crate) fn check(&self, schema: &Schema, now: UnixTime) -> Result<(), Error> {
        self.columns.check_distinct(schema, &self.cover)?;
        self.columns.check_writable(schema)?;
        Role::Id.require(schema, &self.columns.id)?;
        Role::Vector.require(schema, &self.columns.vector)?;
        Role::Text.require(schema, &self.columns.text)?;
        self.cover.iter().try_for_each(|name| Role::Covered.require(schema, name).map(drop))?;
        let cover = |extra: Extra, name: &String| extra.cover(name, &Field::Null);
        let extra = self.cover.iter().try_fold(self.bindings("table", "id"), cover);
        let extra = extra.map_err(SignError::Input);
        let trial = extra.and_then(|extra| self.pinner.pin("", Vector::F32(&[0.0]), extra, now));
        trial.map(drop).map_err(Error::Sign)
    }

    /// What the table's first pins bind and new ones would not. Those pins are not verified, so this
    /// is fit only for a warning.
    pub(crate) async fn omitted(&self, table: &dyn Snapshot) -> Result<Vec<Omitted>, Error> {
        let (column, schema) = (&self.columns.pin, table.schema());
        let routes = self.columns.pin_routes(&schema)?;
        if routes.is_empty() {
            return Ok(Vec::new());
        }
        let Some(page) = table.scan(&columns_of(&routes)).await?.try_next().await? else {
            return Ok(Vec::new());
        };
        let stored = RawPins::read(&page.rows, &schema, &routes)?;
        let stored: Vec<_> = (0..page.rows.num_rows()).filter_map(|row| stored.get(row)).collect();
        let pins: Vec<_> = stored.iter().filter_map(|pin| Pin::parse(pin).ok()).collect();
        // The default name says what a column is for, even if its pins are all broken.
        if pins.is_empty()
            && !stored.is_empty()
            && split_path(column).last() != Some(&Columns::default().pin)
        {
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
    ) -> Result<Extra, Unsignable> {
        self.cover.iter().try_fold(self.bindings(table, id), |extra, name| {
            let covered = cells.field(name, row, |value| extra.cover(name, value));
            covered.ok_or_else(|| Unsignable::Field(name.clone()))?.map_err(Unsignable::Pin)
        })
    }

    fn bindings(&self, table: &str, id: &str) -> Extra {
        let collection = self.collection.as_deref().unwrap_or(table);
        let extra = Extra::new().bind(Scope::Record, id).bind(Scope::Collection, collection);
        self.tenant.iter().fold(extra, |extra, tenant| extra.bind(Scope::Tenant, tenant))
    }
}

/// `ring` with the signer's own key. If the ring has it already, it must let it sign.
pub(crate) fn with_own_key(
    mut ring: KeyRing,
    (kid, key): (&str, PublicKey),
    collection: &str,
    model: Option<&str>,
    now: UnixTime,
) -> Result<KeyRing, Error> {
    match ring.get(kid) {
        Some(listed) if listed.key != key => return Err(Error::KeyIdTaken(kid.into())),
        Some(listed) => listed.may_sign(now, collection, model).map_err(Error::KeyMayNotSign)?,
        None => ring.add(TrustedKey::new(kid, key)).map_err(|error| Error::Input(error.into()))?,
    }
    Ok(ring)
}

/// Why a row's bindings cannot be made.
pub(crate) enum Unsignable {
    /// The value of this covered field cannot be read.
    Field(String),
    Pin(PinError),
}

/// The JSON `cell` with `pin` at its place, if the store can hold that.
pub(crate) fn with_pin(
    cell: &str,
    route: &Route,
    pin: &str,
    intake: Option<&dyn Intake>,
) -> Result<String, String> {
    let pin =
        if intake.is_none_or(Intake::supports_nested) { pin.into() } else { json::quote(pin) };
    let cell = json::with(cell, &route.path, pin)
        .ok_or("the place for its pin is within something that is not an object")?;
    intake.map_or(Ok(()), |intake| intake.text(&route.column, &cell)).map(|()| cell)
}
