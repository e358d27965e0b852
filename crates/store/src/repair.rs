//! What an operator does after a finding: takes the failing rows out, and puts good copies back.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, RecordBatch};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{FieldRef, Schema};
use arrow_select::filter::{filter, filter_record_batch};
use futures::TryStreamExt;
use futures::stream::BoxStream;

use crate::adapter::{all_columns, ids_of, marks};
use crate::finding::SeenIds;
use crate::judge::Judge;
use crate::lookup::{Wanted, rows_with_ids};
use crate::sealed::files::Lock;
use crate::{AuditReport, BoxError, Error, Fault, Finding, Observer, Page, Policy, Snapshot};
use crate::{Stage, Store, Write, audit, parallel};

/// Some rows that fail.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Failing {
    /// With all their columns.
    pub rows: RecordBatch,
    /// One for each row.
    pub findings: Vec<Finding>,
}

/// The failing rows of a table, which are still in it. Other writers wait until this is dropped.
#[must_use = "nothing is deleted until `remove` is called"]
pub struct Quarantine {
    /// The audit that found them.
    pub audit: AuditReport,
    table: Arc<dyn Snapshot>,
    addresses: Vec<ArrayRef>,
    _locks: Locks,
}

impl Quarantine {
    /// How many rows there are.
    pub fn count(&self) -> u64 {
        self.addresses.iter().map(|page| page.len() as u64).sum()
    }

    /// Deletes them from the table. A seal still has those that it had, so they are then missing.
    pub async fn remove(self) -> Result<(), Error> {
        if self.count() == 0 { Ok(()) } else { self.table.delete(self.addresses).await }
    }
}

/// Audits the table, and hands `sink` each row that fails. Of good rows that share an id, the first stays.
///
/// It is an error if the seal is refused, or if no row verifies, since the fault then hardly lies with the rows.
pub async fn quarantine(
    store: &dyn Store,
    policy: &Policy,
    observer: &mut dyn Observer,
    mut sink: impl FnMut(Failing) -> Result<(), BoxError>,
) -> Result<Quarantine, Error> {
    let (audit, wanted) = failing_ids(store, policy, observer).await?;
    if audit.verified == 0 && audit.total > 0 {
        return Err(Error::NothingVerifies);
    }
    let locks = Locks::take(store, policy).await?;
    let (table, mut addresses) = (store.snapshot().await?, Vec::new());
    let mut pages = judged(&*table, store.name(), policy, wanted).await?;
    while let Some(page) = pages.try_next().await? {
        let Page { rows, addresses: failing } = page.select(|fault| fault.is_some())?;
        addresses.push(failing);
        let finding =
            |(id, fault): (Option<String>, Option<_>)| Some(Finding::new(0, id.as_deref(), fault?));
        let findings = page.verdicts.into_iter().filter_map(finding).collect();
        sink(Failing { rows, findings }).map_err(Error::Store)?;
    }
    Ok(Quarantine { audit, table, addresses, _locks: locks })
}

/// Which rows [`restore`] puts back, beside those that fail or that a seal misses.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Restoring {
    ids: Vec<String>,
    is_dry_run: bool,
}

impl Restoring {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Also these rows, if the table lacks them. With no seal, nothing else says that a row is missing.
    pub fn ids(mut self, ids: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.ids.extend(ids.into_iter().map(Into::into));
        self
    }

    /// Reports what would be restored, and writes nothing.
    pub fn dry_run(self) -> Self {
        Self { is_dry_run: true, ..self }
    }
}

/// What [`restore`] did, or in a dry run would do. Escape its ids before showing them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "rows may be left failing: see `unrestored`"]
pub struct RestoreReport {
    /// The rows that were put back.
    pub restored: Vec<String>,
    /// The rows that still fail or are missing, each with the reason. `None` stands for those with no id.
    pub unrestored: BTreeMap<Option<String>, String>,
}

/// Audits the table, and replaces each row that fails or is missing with the one in `copy`, if that verifies.
///
/// `copy` is a table of the same kind of store. Its rows are held to the policy as if they were this table's, seal
/// included, and are written as they are, so no private key is needed.
pub async fn restore(
    store: &dyn Store,
    copy: &dyn Store,
    policy: &Policy,
    restoring: &Restoring,
    observer: &mut dyn Observer,
) -> Result<RestoreReport, Error> {
    let (_, mut wanted) = failing_ids(store, policy, observer).await?;
    wanted.0.extend(restoring.ids.iter().cloned().map(Some));
    let _locks = Locks::take(store, policy).await?;
    let (name, table, copy) = (store.name(), store.snapshot().await?, copy.snapshot().await?);
    let columns = all_columns(&table.schema());
    if let Some(other) = all_columns(&copy.schema()).iter().find(|name| !columns.contains(name)) {
        return Err(Error::unsupported(format!(
            "the copy has the column {other:?}, and the table does not; it must be of the same kind of store"
        )));
    }
    let Verdicts { mut failing, with_good_row } = verdicts(&*table, name, policy, wanted).await?;
    let reason = |id: &Option<String>| match with_good_row.contains(id) {
        // The copy's may be older.
        true => (id.clone(), "one of its rows verifies; quarantine removes the others".into()),
        false => (id.clone(), "the copy does not have it".into()),
    };
    let mut report =
        RestoreReport { unrestored: failing.0.iter().map(reason).collect(), restored: Vec::new() };
    failing.0.retain(|id| !with_good_row.contains(id));
    let (mut pages, mut good) = (judged(&*copy, name, policy, failing).await?, Vec::new());
    while let Some(page) = pages.try_next().await? {
        good.push(as_stored(&page.select(Option::is_none)?.rows, &table.schema())?);
        for (id, fault) in page.verdicts {
            match (fault, report.unrestored.get_mut(&id)) {
                (Some(fault), Some(why)) => {
                    *why = format!("the copy's fails: [{}] {fault}", fault.code())
                }
                (Some(_), None) => {}
                (None, _) => report.restored.extend(report.unrestored.remove(&id).and(id)),
            }
        }
    }
    report.restored.sort_unstable();
    if restoring.is_dry_run || report.restored.is_empty() {
        return Ok(report);
    }
    let restored = Wanted::ids(report.restored.clone());
    make_room(&*table, policy, restored.clone()).await?;
    drop(table);
    good.retain(|rows| rows.num_rows() > 0);
    store.write(Write::Upsert { id_column: &policy.columns.id }, good).await?;
    let failing = verdicts(&*store.snapshot().await?, name, policy, restored).await?.failing.0;
    report.restored.retain(|id| !failing.contains(&Some(id.clone())));
    let changed =
        |id| (id, "the store does not return it as it was written; ingest it again".into());
    report.unrestored.extend(failing.into_iter().map(changed));
    Ok(report)
}

/// Deletes the rows that an upsert would not replace whole: repeated ones, and any that can have other fields.
async fn make_room(table: &dyn Snapshot, policy: &Policy, wanted: Wanted) -> Result<(), Error> {
    let merges = marks::rest_column(&table.schema()).is_some();
    let (mut pages, mut seen) =
        (rows_with_ids(table, &policy.columns, wanted).await?, HashSet::new());
    let mut addresses = Vec::new();
    while let Some(page) = pages.try_next().await? {
        let ids = ids_of(&page.rows, &policy.columns.id)?.into_iter();
        let goes: BooleanArray = ids.map(|id| Some(!seen.insert(id) || merges)).collect();
        addresses.extend(Some(filter(&page.addresses, &goes)?).filter(|page| !page.is_empty()));
    }
    if addresses.is_empty() { Ok(()) } else { table.delete(addresses).await }
}

/// `rows` in the types of `table`, if all that they hold can be written to it.
fn as_stored(rows: &RecordBatch, table: &Schema) -> Result<RecordBatch, Error> {
    let convert = |(own, values): (&FieldRef, &ArrayRef)| {
        let field = table.field_with_name(own.name())?.clone();
        let is_beside_fields =
            marks::rest_column(table).is_some_and(|rest| rest.name() != own.name());
        if is_beside_fields && marks::is_json(&field) && values.null_count() < values.len() {
            return Err(Error::unsupported(format!(
                "a row has a value for {:?}, which only the store's own client can write back",
                own.name()
            )));
        }
        let options = CastOptions { safe: false, ..CastOptions::default() };
        Ok((cast_with_options(values, field.data_type(), &options)?, field))
    };
    let columns = rows.schema_ref().fields().iter().zip(rows.columns()).map(convert);
    let (columns, fields): (_, Vec<_>) = columns.collect::<Result<_, Error>>()?;
    Ok(RecordBatch::try_new(Schema::new(fields).into(), columns)?)
}

/// What a table has under some ids.
struct Verdicts {
    /// The ids with anything but one good row.
    failing: Wanted,
    with_good_row: HashSet<Option<String>>,
}

async fn verdicts(
    table: &dyn Snapshot,
    name: &str,
    policy: &Policy,
    mut wanted: Wanted,
) -> Result<Verdicts, Error> {
    let mut pages = judged(table, name, policy, wanted.clone()).await?;
    let (mut with_good_row, mut with_bad_row) = (HashSet::new(), HashSet::new());
    while let Some(page) = pages.try_next().await? {
        for (id, fault) in page.verdicts {
            if fault.is_some() { &mut with_bad_row } else { &mut with_good_row }.insert(id);
        }
    }
    wanted.0.retain(|id| with_bad_row.contains(id) || !with_good_row.contains(id));
    Ok(Verdicts { failing: wanted, with_good_row })
}

/// An audit, and the id of every row with a finding.
async fn failing_ids(
    store: &dyn Store,
    policy: &Policy,
    observer: &mut dyn Observer,
) -> Result<(AuditReport, Wanted), Error> {
    struct Collector<'a>(&'a mut dyn Observer, Wanted);

    impl Observer for Collector<'_> {
        fn stage(&mut self, stage: Stage, rows: Option<u64>) {
            self.0.stage(stage, rows);
        }

        fn advance(&mut self, rows: u64) {
            self.0.advance(rows);
        }

        fn finding(&mut self, finding: &Finding) {
            self.0.finding(finding);
            self.1.0.extend((!finding.fault.is_of_table()).then(|| finding.id.clone()));
        }
    }

    if policy.seal.as_ref().is_some_and(|sealed| sealed.path().is_none()) {
        return Err(Error::unsupported(
            "a copy of a seal can lag, and honest rows would then fail; give the writer's own file",
        ));
    }
    let mut collector = Collector(observer, Wanted::default());
    let report = audit(store, &policy.clone().allow_empty(), &mut collector).await?;
    match report.findings.first().first().map(|finding| &finding.fault) {
        Some(Fault::Seal(why)) => Err(Error::Seal(why.clone())),
        Some(Fault::SealMismatch { unnamed: Some(why), .. }) => Err(Error::RowList(why.clone())),
        _ => Ok((report, collector.1)),
    }
}

/// Keeps our own writers from changing a row between its verdict and its repair.
struct Locks {
    _table: Box<dyn Send>,
    _seal: Option<Lock>,
}

impl Locks {
    async fn take(store: &dyn Store, policy: &Policy) -> Result<Self, Error> {
        let table = store.lock().await?;
        let seal = match policy.seal.as_ref().and_then(|sealed| sealed.path()) {
            Some(path) => match Lock::take(path).await {
                // A seal in a folder that cannot be written has no writer here.
                Err(Error::File { .. }) => None,
                lock => Some(lock?),
            },
            None => None,
        };
        Ok(Self { _table: table, _seal: seal })
    }
}

/// Some rows, each with its id and its fault.
struct JudgedPage {
    page: Page,
    verdicts: Vec<(Option<String>, Option<Fault>)>,
}

impl JudgedPage {
    fn select(&self, keeps: impl Fn(&Option<Fault>) -> bool) -> Result<Page, Error> {
        let kept: BooleanArray =
            self.verdicts.iter().map(|(_, fault)| Some(keeps(fault))).collect();
        let Page { rows, addresses } = &self.page;
        Ok(Page { rows: filter_record_batch(rows, &kept)?, addresses: filter(addresses, &kept)? })
    }
}

/// The wanted rows of `table`, judged as the hits of one query on the table `name`.
async fn judged(
    table: &dyn Snapshot,
    name: &str,
    policy: &Policy,
    wanted: Wanted,
) -> Result<BoxStream<'static, Result<JudgedPage, Error>>, Error> {
    let (own, name, schema) = (policy.clone(), name.to_owned(), table.schema());
    let judge = parallel::run(move || Judge::for_hits(own, &name, schema)).await?;
    let pages = rows_with_ids(table, &policy.columns, wanted).await?;
    let pages = parallel::map(pages, move |page| Ok((judge.judge(page.rows.clone())?, page)));
    let (policy, mut seen) = (policy.clone(), SeenIds::default());
    Ok(Box::pin(pages.map_ok(move |(judged, page)| {
        let verdict = |(row, verdict): (usize, Result<_, Fault>)| {
            let id = judged.cells.ids.get(row);
            let fault =
                verdict.err().or_else(|| seen.insert(id).filter(|_| !policy.allows_ambiguous_ids));
            (id.map(String::from), fault.filter(|fault| !policy.tolerates(fault)))
        };
        JudgedPage {
            page,
            verdicts: judged.verdicts.into_iter().enumerate().map(verdict).collect(),
        }
    })))
}
