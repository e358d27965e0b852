//! The values that a stored row keeps because the input lacks them.
//!
//! The new pin covers them. So an old pin must vouch for them, or an update would sign whatever a writer had
//! planted in the row.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch, StringArray, UInt64Array};
use arrow_cast::cast;
use arrow_schema::{Field, Schema};
use arrow_select::{interleave::interleave, take::take_record_batch};
use futures::TryStreamExt;
use pinproof_core::keys::KeyRing;
use pinproof_core::vector::{FieldPath, Pin, Verifier};

use super::existing::{Place, places, with_members};
use super::job::{Draft, Job, Prepared};
use super::source::Absent;
use crate::adapter::{Numbers, Route, all_columns, columns_of, ids_of, marks};
use crate::cells::{Cells, RawPins, Texts, name_of};
use crate::judge::{Judge, Verdict, hold_to_seal};
use crate::sealed::SealView;
use crate::signing::with_own_key;
use crate::{Error, Fault, Policy, RecordProblem, Role, Snapshot, parallel};

/// Has the pins of `group` cover what its rows keep, and counts the rows that `table` has already.
///
/// `is_unsigned` says that the table has never had a pin, so that there is nothing to hold its values to.
pub(super) async fn cover(
    table: &dyn Snapshot,
    job: &Arc<Job>,
    group: &mut [Prepared],
    is_unsigned: bool,
    sealed: Option<Arc<SealView>>,
) -> Result<u64, Error> {
    let (schema, key_column) = (table.schema(), job.key_column());
    let places = places(group.iter().map(|batch| &batch.sent), key_column)?;
    let columns = match job.layout.can_keep {
        true => all_columns(&schema),
        false => columns_of([&Role::Id.require(&schema, key_column)?]),
    };
    let pages = table.read_back(key_column, places.keys().cloned().collect(), &columns).await?;
    let is_checked = job.layout.can_keep && !is_unsigned && !job.signing.trusts_stored;
    let judge = is_checked.then(|| Judge::new(policy(job)?, &job.table, schema)).transpose()?;
    let given =
        group.iter().map(|batch| (batch.start, batch.held.batch.clone(), batch.absent.clone()));
    let merger = Merger { job: job.clone(), judge, sealed, places, given: given.collect() };

    let mut pages = parallel::map(pages, move |page| merger.page(&page.rows));
    let mut found = HashSet::new();
    while let Some(Merged { places, drafts, patches }) = pages.try_next().await? {
        for (row, draft) in drafts {
            group[places[row].0].drafts[places[row].1] = draft;
        }
        patches.iter().try_for_each(|patch| patch.apply(group, &places))?;
        found.extend(places);
    }
    Ok(found.len() as u64)
}

/// Only the fields count: the text and the vector are about to be replaced.
fn policy(job: &Job) -> Result<Policy, Error> {
    let (signing, pinner) = (&job.signing, &job.signing.pinner);
    let collection = signing.collection.as_deref().unwrap_or(&job.table);
    let own = (pinner.kid(), pinner.public_key());
    let ring = with_own_key(KeyRing::default(), own, collection, None, job.now)?;
    let policy = Policy::new(Verifier::new(ring)).columns(signing.columns.clone());
    Ok(Policy { allows_unbound: true, knows_source: true, ..policy }
        .collection(collection)
        .without_source()
        .without_vector())
}

struct Merger {
    job: Arc<Job>,
    /// `None` if stored values are trusted.
    judge: Option<Judge>,
    /// A row that was put back to an older state has a good pin, and must not lend the new one its values.
    sealed: Option<Arc<SealView>>,
    places: HashMap<String, Place>,
    /// For each batch of the input: the position of its first row, its rows, and what they lack.
    given: Vec<(u64, RecordBatch, Absent)>,
}

/// What one page of stored rows means for the input. Rows are numbered by their position in `places`.
#[derive(Default)]
struct Merged {
    places: Vec<Place>,
    drafts: Vec<(usize, Draft)>,
    patches: Vec<Patch>,
}

/// Cells to send in place of the input's, in one of the written columns.
struct Patch {
    column: usize,
    values: ArrayRef,
    rows: Vec<usize>,
}

impl Merger {
    fn page(&self, page: &RecordBatch) -> Result<Merged, Error> {
        let keys = ids_of(page, self.job.key_column())?.into_iter().zip(0..);
        let matched = keys.filter_map(|(key, row)| Some((row, *self.places.get(&key?)?)));
        let (rows, places): (Vec<u64>, Vec<_>) = matched.unzip();
        if places.is_empty() || !self.job.layout.can_keep {
            return Ok(Merged { places, ..Merged::default() });
        }
        let stored = take_record_batch(page, &UInt64Array::from(rows))?;
        let given = self.given_at(&places)?;
        let (merged, patches) = self.merge(&given, &stored, &places)?;
        let drafts = self.draft([given, merged, stored], &places)?;
        Ok(Merged { places, drafts, patches })
    }

    fn given_at(&self, places: &[Place]) -> Result<RecordBatch, Error> {
        let schema = self.given[0].1.schema();
        let column = |index| {
            let parts = self.given.iter().map(|(_, rows, _)| rows.column(index).as_ref());
            interleave(&Vec::from_iter(parts), places)
        };
        let columns = (0..schema.fields().len()).map(column).collect::<Result<_, _>>()?;
        Ok(RecordBatch::try_new(schema, columns)?)
    }

    /// The rows as they will be once they are written, and what must be sent for that to be so.
    fn merge(
        &self,
        given: &RecordBatch,
        stored: &RecordBatch,
        places: &[Place],
    ) -> Result<(RecordBatch, Vec<Patch>), Error> {
        let (layout, all) = (&self.job.layout, 0..places.len());
        let rest = marks::rest_column(&layout.table).map(|rest| Route::top(rest.name()));
        let mut merged = given.clone();
        for route in layout.shared.iter().chain(&rest) {
            merged = with_members(&merged, route, stored, all.clone().map(|row| (row, row)))?;
        }
        let (schema, mut columns, _) = merged.into_parts();
        let (mut fields, mut patches) = (schema.fields().to_vec(), Vec::new());
        for (column, field) in fields.iter().enumerate() {
            let lacks = |row: &usize| {
                let (batch, row) = places[*row];
                layout
                    .input_of(column)
                    .is_some_and(|input| self.given[batch].2.contains(row, input))
            };
            let mut rows: Vec<_> = all.clone().filter(lacks).collect();
            if let Some(old) = stored.column_by_name(field.name()).filter(|_| !rows.is_empty()) {
                let picks = Vec::from_iter(all.clone().map(|row| (usize::from(lacks(&row)), row)));
                let old = cast(old, field.data_type())?;
                columns[column] = interleave(&[&columns[column], &old], &picks)?;
            }
            if marks::is_json(field) {
                columns[column] = settled(&columns[column], layout.numbers(), &mut rows)?;
            }
            patches.push(Patch { column, values: columns[column].clone(), rows });
        }
        for (field, values) in stored.schema_ref().fields().iter().zip(stored.columns()) {
            if schema.column_with_name(field.name()).is_none() {
                fields.push(Field::clone(field).into());
                columns.push(values.clone());
            }
        }
        Ok((RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?, patches))
    }

    fn verdicts(&self, judge: &Judge, stored: &RecordBatch) -> Result<Vec<Verdict>, Error> {
        let mut verdicts = judge.judge(stored.clone())?.verdicts;
        if let Some(view) = &self.sealed {
            let (columns, with_text) = (&self.job.signing.columns, view.covers_text());
            let cells = Cells::read(stored.clone(), stored.schema_ref(), columns, with_text)?;
            // Going by the pin for the vector lets a job repair a row that it had half written.
            hold_to_seal(view, &cells, &mut verdicts, |row, pin| {
                cells.hash_matching(row, pin, with_text)
            })?;
        }
        Ok(verdicts)
    }

    /// A new draft for each row that keeps a value, or the lack of one.
    fn draft(
        &self,
        [given, merged, stored]: [RecordBatch; 3],
        places: &[Place],
    ) -> Result<Vec<(usize, Draft)>, Error> {
        let (given, merged) = (self.job.cells(given)?, self.job.cells(merged)?);
        let (before, after) = (self.job.drafter(&given), self.job.drafter(&merged));
        let table = stored.schema_ref();
        let pins = RawPins::read(&stored, table, &self.job.signing.columns.pin_routes(table)?)?;
        let (mut drafts, mut judged) = (Vec::new(), None);
        for (row, &(batch, number)) in places.iter().enumerate() {
            let refuse = |problem| Error::Record {
                number: self.given[batch].0 + number as u64 + 1,
                id: given.ids.get(row).map(String::from),
                problem,
            };
            let [before, whole] = [&before, &after].map(|drafter| drafter.records.to_sign(row));
            let own: BTreeMap<_, _> = before.iter().collect();
            // NaN is not equal to itself, so the digests come first.
            let differs = before.digest() != whole.digest();
            let kept = whole.iter().filter(|(path, value)| differs && own.get(path) != Some(value));
            let kept = Vec::from_iter(kept.map(|(path, _)| path));
            let is_left_over = |path: &&FieldPath| !self.job.unpredictable.contains(path);
            if let Some(path) =
                kept.iter().find(is_left_over).filter(|_| self.job.signing.keeps_nothing)
            {
                return Err(refuse(RecordProblem::LeftOver(name_of(path))));
            }
            let pin = pins.get(row).and_then(|pin| Pin::parse(pin).ok());
            // A field that is gone may have been removed by a writer, and the new pin would accept that.
            let gone = pin.as_ref().and_then(|pin| whole.first_lacking(pin.extra()));
            let Some(first) = kept.first().or(gone.as_ref()) else { continue };
            let draft = self.job.draft(&after, row).map_err(refuse)?;
            if let Some(judge) = &self.judge {
                let old = match &mut judged {
                    Some(old) => old,
                    none => none.insert(self.verdicts(judge, &stored)?),
                };
                let fault = vouches(&old[row], pin.as_ref(), &kept, &draft).err();
                if let Some(fault) = fault.filter(|fault| !kept.is_empty() || fault.is_of_record())
                {
                    return Err(refuse(RecordProblem::Unvouched {
                        field: name_of(first),
                        fault: fault.into(),
                    }));
                }
            }
            drafts.push((row, draft));
        }
        Ok(drafts)
    }
}

/// Whether the old `pin`, whose row has `verdict`, signed the values of the fields that are `kept`.
fn vouches(
    verdict: &Verdict,
    pin: Option<&Pin>,
    kept: &[FieldPath],
    draft: &Draft,
) -> Result<(), Fault> {
    let signed = pin.map(Pin::extra);
    if let Err(fault) = verdict {
        // The input may put right the one that was changed.
        let is_restored = fault.is_of_record()
            && signed.and_then(|extra| extra.record_digest()) == draft.extra.record_digest();
        return if is_restored { Ok(()) } else { Err(fault.clone()) };
    }
    let [then, now] = [signed, Some(&draft.extra)]
        .map(|extra| extra.and_then(|extra| extra.coverage()).unwrap_or_default());
    if now.lacks_source && !then.lacks_source {
        return Err(Fault::SourceUnchecked);
    }
    let is_newly_covered = |path: &&FieldPath| {
        then.container != now.container
            || (now.excluded.iter().all(|still| !still.contains(path))
                && kept.iter().any(|kept| kept.overlaps(path)))
    };
    then.excluded
        .iter()
        .find(is_newly_covered)
        .map_or(Ok(()), |path| Err(Fault::FieldNotCovered(name_of(path))))
}

/// A column of JSON with numbers that the store will keep. The rows that changed are added to `changed`.
fn settled(
    column: &ArrayRef,
    numbers: Numbers,
    changed: &mut Vec<usize>,
) -> Result<ArrayRef, Error> {
    let texts = Texts::read(column)?;
    let settle = |row| {
        let cell = texts.get(row)?;
        let settled = numbers.settle(cell).unwrap_or(cell.into());
        changed.extend((settled != cell).then_some(row));
        Some(settled)
    };
    Ok(Arc::new((0..column.len()).map(settle).collect::<StringArray>()))
}

impl Patch {
    fn apply(&self, group: &mut [Prepared], places: &[Place]) -> Result<(), Error> {
        let mut picks: BTreeMap<usize, Vec<Place>> = BTreeMap::new();
        for &row in &self.rows {
            let (batch, number) = places[row];
            let unchanged = || (0..group[batch].sent.num_rows()).map(|own| (0, own)).collect();
            picks.entry(batch).or_insert_with(unchanged)[number] = (1, row);
        }
        for (batch, picks) in picks {
            let sent = &mut group[batch].sent;
            let mut columns = sent.columns().to_vec();
            columns[self.column] = interleave(&[&columns[self.column], &self.values], &picks)?;
            *sent = RecordBatch::try_new(sent.schema(), columns)?;
        }
        Ok(())
    }
}
