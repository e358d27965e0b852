mod draft;
mod earlier;

use arrow_schema::Schema;
use pinproof_core::UnixTime;
use pinproof_core::keys::{KeyRing, PublicKey, TrustedKey};
use pinproof_core::vector::{Coverage, Extra, FieldPath, Pinner, Record, Scope, Side, Vector};

pub(crate) use self::draft::{Drafter, pin_json};
pub use self::earlier::Omitted;
use crate::adapter::{Intake, Plan, Route, json, split_path};
use crate::advancing::Turn;
use crate::cells::{name_of, path_of};
use crate::{Advancing, Columns, Error, Exported, Metric, Precision, Role, Store};

/// How [`ingest`](crate::ingest) and [`sign`](crate::sign) make pins.
///
/// Each pin covers every field of its row, and is bound to the row's id and to the table's name.
#[derive(Clone, Debug)]
#[must_use]
pub struct Signing {
    pub(crate) pinner: Pinner,
    pub(crate) columns: Columns,
    pub(crate) collection: Option<String>,
    pub(crate) cover: Vec<String>,
    pub(crate) precision: Option<Precision>,
    pub(crate) signs_source: bool,
    pub(crate) trusts_stored: bool,
    pub(crate) was_signed: bool,
    pub(crate) keeps_nothing: bool,
    pub(crate) seal: Option<Advancing>,
    exclude: Vec<String>,
    source_metric: Option<Metric>,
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
            signs_source: true,
            trusts_stored: false,
            was_signed: false,
            keeps_nothing: false,
            seal: None,
            exclude: Vec::new(),
            source_metric: None,
            metric: None,
            tenant: None,
        }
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

    /// Makes sure that pins cover these fields: it is an error if the rows lack one, or if it is excluded.
    pub fn cover(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.cover.extend(columns.into_iter().map(Into::into));
        self
    }

    /// Lets these fields change, as a count of hits does. Each pin signs the list.
    ///
    /// A name may be a path. In a framework's layout, one that starts with `/` is beside the metadata.
    pub fn exclude(mut self, fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.exclude.extend(fields.into_iter().map(Into::into));
        self
    }

    /// Signs no text, for a table that has none. Its verifiers need [`without_source`](crate::Policy::without_source).
    pub fn without_source(self) -> Self {
        Self { signs_source: false, ..self }
    }

    /// Lets `ingest` sign the values that a stored row keeps, though no pin of this key vouches for them. By
    /// default it does so only in a table that has no pins.
    pub fn trust_stored(self) -> Self {
        Self { trusts_stored: true, ..self }
    }

    /// For the rows of `exported`, which are whole records. What their pins excluded stays excluded, a new
    /// collection gets their metric, and it is an error if a stored row would keep a field that they lack.
    pub fn copying(self, exported: &Exported) -> Self {
        let source_metric = Some(exported.metric);
        Self { keeps_nothing: true, source_metric, ..self }.exclude(&exported.excluded)
    }

    /// Advances this seal with each write. Values that a row keeps, and rows that are rotated, must be in it.
    pub fn advancing(self, seal: Advancing) -> Self {
        Self { seal: Some(seal), ..self }
    }

    /// Waits for a turn at the seal, if there is one.
    pub(crate) async fn take_turn(&self, store: &dyn Store) -> Result<Option<Turn>, Error> {
        let Some(seal) = &self.seal else { return Ok(None) };
        let collection = self.collection.as_deref().unwrap_or(store.name());
        seal.start(collection, self.signs_source).await?;
        let turn = Turn::take(seal, (store, &self.columns), collection, Some(&self.pinner)).await?;
        match turn.covers_text && !self.signs_source {
            true => Err(Error::SealCovers("text")),
            false => Ok(Some(turn)),
        }
    }

    /// Says that the table has had pins. If none is left, they were stripped, and its rows are not trusted.
    pub fn signed_before(self) -> Self {
        Self { was_signed: true, ..self }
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
        let default_metric = self.source_metric.unwrap_or(default_metric);
        let vector = self.columns.vector.clone();
        Plan { vector, dimensions, input_precision, precision, metric, default_metric }
    }

    /// Checks that rows of `schema` can be signed, so that a job fails before it writes.
    pub(crate) fn check(&self, schema: &Schema, now: UnixTime) -> Result<(), Error> {
        self.columns.check_distinct(schema, &self.cover)?;
        self.columns.check_writable(schema)?;
        Role::Id.require(schema, &self.columns.id)?;
        Role::Vector.require(schema, &self.columns.vector)?;
        let text = self.signs_source.then_some((Role::Text, &self.columns.text));
        let tenant = self.columns.tenant.iter().map(|name| (Role::Tenant, name));
        let cover = self.cover.iter().map(|name| (Role::Covered, name));
        let coverage = self.coverage(schema)?;
        for (role, name) in text.into_iter().chain(tenant).chain(cover) {
            let path = path_of(schema, &role.require(schema, name)?, coverage.container.as_deref());
            let excludes = |out: &&FieldPath| match role {
                Role::Text => **out == path,
                _ => out.overlaps(&path),
            };
            if let Some(out) = coverage.excluded.iter().find(excludes) {
                return Err(Error::ExcludedAndSigned(name_of(out)));
            }
        }
        let tenant = self.tenant.as_deref().unwrap_or_default();
        let extra = Extra::new().bind(Scope::Tenant, tenant);
        let extra = extra.with_record(&Record::default(), &coverage).unwrap_or_default();
        self.pinner.pin("", Vector::F32(&[0.0]), extra, now).map(drop).map_err(Error::Sign)
    }

    /// What new pins cover of the rows of `table`.
    pub(crate) fn coverage(&self, table: &Schema) -> Result<Coverage, Error> {
        self.coverage_in(table, self.columns.container())
    }

    /// As [`Self::coverage`], for fields that are in `container`.
    pub(crate) fn coverage_in(
        &self,
        table: &Schema,
        container: Option<String>,
    ) -> Result<Coverage, Error> {
        let path = |name: &String| {
            let names = split_path(name.strip_prefix('/').unwrap_or(name));
            let is_place = |name: &String| {
                table.column_with_name(name).is_some() || Some(name) == container.as_ref()
            };
            let route = Route::find(table, Role::Covered, name)?;
            Ok(
                match route
                    .filter(|_| is_place(name) || (is_place(&names[0]) && !name.starts_with('/')))
                {
                    Some(route) => path_of(table, &route, container.as_deref()),
                    None if name.starts_with('/') => FieldPath { side: Side::Outside, names },
                    // It is one of a record's own fields, wherever the store keeps those.
                    None => FieldPath { side: Side::Inside, names },
                },
            )
        };
        let names = self.exclude.iter().chain(&self.columns.excluded);
        let excluded = names.map(path).collect::<Result<_, Error>>()?;
        Ok(Coverage { excluded, container, lacks_source: !self.signs_source })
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
