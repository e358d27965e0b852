//! The verified records of a table, in a form that any store can take.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Field, Schema};
use pinproof_core::seal::Prefix;
use pinproof_core::vector::{Extra, FieldPath, Scope, Side};

use crate::adapter::json::{self, Editable};
use crate::adapter::{ID, Route, join_path, marks};
use crate::audit::{Comparison, Summary, TableInfo, Tally};
use crate::cells;
use crate::judge::{Judge, JudgedBatch};
use crate::walk::Walk;
use crate::{
    AuditReport, BoxError, Columns, Error, Fault, Metric, Observer, Policy, Role, Stage, Store,
    parallel,
};

/// What [`export`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use = "the rows are to be used only if `audit.is_intact()`"]
pub struct Exported {
    /// The verdict on the rows.
    pub audit: AuditReport,
    /// The fields that any of the pins lets change. Nothing vouches for their values, so new pins must not.
    pub excluded: Vec<String>,
    /// Whether any of the pins is bound to a tenant.
    pub has_tenants: bool,
    /// The metric of the table.
    pub metric: Metric,
}

/// Some rows of an export.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ExportedRows {
    /// The columns `id`, `vector` and `text`, and the table's other columns but for the pins.
    pub columns: RecordBatch,
    /// For a table that keeps fields in JSON or in a framework's metadata: each row's, as a JSON object.
    pub fields: Option<Vec<String>>,
}

/// Audits the table, and hands `sink` the very rows that were judged. Once a row has failed, it gets no more.
pub async fn export(
    store: &dyn Store,
    policy: &Policy,
    observer: &mut dyn Observer,
    mut sink: impl FnMut(ExportedRows) -> Result<(), BoxError>,
) -> Result<Exported, Error> {
    if policy.columns.node().is_some() {
        return Err(Error::unsupported(
            "LlamaIndex's nodes differ from store to store; move them with LlamaIndex, and sign them there",
        ));
    }
    let (own, name) = (policy.clone(), store.name().to_owned());
    let seal = parallel::run(move || Comparison::new(&own, &name, Prefix::ALL)).await?;
    let snapshot = store.snapshot().await?;
    let judge = Judge::new(policy.clone(), store.name(), snapshot.schema())?;
    let judge = Arc::new(match &seal {
        Some(Ok(seal)) => judge.hashing(seal.view.covers_text()),
        _ => judge,
    });
    let table = TableInfo::of(store.name(), &*snapshot).await?;
    let (total, mut tally) = (table.total, Tally::new(policy.clone(), table, seal)?);
    tally.reserve(total);
    observer.stage(Stage::Auditing, Some(total));
    let own = judge.clone();
    let work = move |judged: JudgedBatch, _| {
        let extras = || judged.verdicts.iter().flatten().map(|pin| pin.extra());
        let excluded = extras().filter_map(|extra| extra.coverage()).flat_map(|of| of.excluded);
        let excluded = BTreeSet::from_iter(excluded);
        let has_tenants = extras().any(|extra| extra.binding(Scope::Tenant).is_some());
        let has_source = |extra: &Extra| extra.coverage().is_none_or(|of| !of.lacks_source);
        if !own.policy.checks_source && extras().any(has_source) {
            return Err(Error::unsupported(Fault::SourceUnchecked));
        }
        let is_sound = judged.verdicts.iter().all(Result::is_ok);
        let rows = is_sound.then(|| neutral(&own, &judged.cells.batch)).transpose()?;
        Ok((Summary::of(judged, &own), rows, excluded, has_tenants))
    };
    let mut walk = Walk::start(&snapshot, total, judge, work).await?;
    let (mut excluded, mut has_tenants, mut is_sound) = (BTreeSet::new(), false, true);
    while let Some((start, (summary, rows, more, more_tenants))) = walk.next().await? {
        tally.add(summary, start.., observer)?;
        excluded.extend(more);
        has_tenants |= more_tenants;
        is_sound &= rows.is_some();
        rows.filter(|_| is_sound).map(&mut sink).transpose().map_err(Error::Store)?;
    }
    tally.end_shard(observer)?;
    let excluded = excluded.iter().map(as_given).collect::<Result<_, _>>()?;
    Ok(Exported { audit: tally.finish(observer), excluded, has_tenants, metric: snapshot.metric() })
}

/// `path` as [`Signing::exclude`](crate::Signing::exclude) takes it for the exported rows.
fn as_given(path: &FieldPath) -> Result<String, Error> {
    match (path.side, &path.names[..]) {
        (Side::Inside, []) => {
            Err(Error::unsupported("the pins exclude every field, so none can be vouched for"))
        }
        (_, names) => Ok(join_path(names)),
    }
}

fn neutral(judge: &Judge, rows: &RecordBatch) -> Result<ExportedRows, Error> {
    let (table, own, plain) = (&judge.table, &judge.policy.columns, Columns::default());
    let text = judge.policy.checks_source.then_some((Role::Text, &own.text, &plain.text));
    let roles = [(Role::Id, &own.id, &plain.id), (Role::Vector, &own.vector, &plain.vector)];
    let (mut columns, mut taken) = (Vec::<(Field, ArrayRef)>::new(), own.pin_routes(table)?);
    for (role, name, plain) in roles.into_iter().chain(text) {
        let values = cells::column(rows, table, role, name)?;
        columns.push((Field::new(plain, values.data_type().clone(), true), values));
        taken.push(role.require(table, name)?);
    }
    let rest = marks::rest_column(table).map(|rest| Route::top(rest.name()));
    taken.extend(rest.as_ref().map(|_| Route::top(ID)));
    let container =
        own.metadata.as_ref().map(|name| Role::Covered.require(table, name)).transpose()?;
    let objects = Vec::from_iter(container.into_iter().chain(rest));

    let mut fields: Option<Vec<_>> = None;
    for (field, values) in
        table.fields().iter().filter_map(|field| Some((field, rows.column_by_name(field.name())?)))
    {
        let route = Route::top(field.name());
        if objects.iter().any(|object| object.column == route.column) {
            let all = fields.get_or_insert_with(|| vec![Vec::new(); rows.num_rows()]);
            for (members, cell) in all.iter_mut().zip(json::cells(field, values)?) {
                gather(members, &cell, &route, (&objects, &taken));
            }
        } else if !taken.contains(&route) {
            columns.push((
                field
                    .as_ref()
                    .clone()
                    .with_data_type(values.data_type().clone())
                    .with_nullable(true),
                values.clone(),
            ));
        }
    }
    let (schema, columns): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
    Ok(ExportedRows {
        columns: RecordBatch::try_new(Arc::new(Schema::new(schema)), columns)?,
        fields: fields.map(|all| {
            all.into_iter().map(|members| Editable::Object(members).to_string()).collect()
        }),
    })
}

/// Adds to `members` those of the JSON at `route`, but for the ones that are `taken`, and with those of any
/// of the `objects` in its place.
fn gather(
    members: &mut Vec<(String, Editable)>,
    json: &str,
    route: &Route,
    (objects, taken): (&[Route], &[Route]),
) {
    // Of a repeated name only the last member was verified.
    let (all, mut seen) = (json::members(json).into_iter().flatten(), BTreeSet::new());
    let last = Vec::from_iter(all.rev().filter(|(name, _)| seen.insert(name.clone())));
    for (name, value) in last.into_iter().rev() {
        let inner = route.within(&name);
        if objects.contains(&inner) {
            gather(members, value, &inner, (objects, taken));
        } else if !taken.contains(&inner) && value != "null" {
            members.push((name, Editable::Raw(value.into())));
        }
    }
}
