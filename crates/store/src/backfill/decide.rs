//! What becomes of each row when a table is signed.

use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::{ArrayRef, BooleanArray, RecordBatch, StringArray};
use arrow_select::filter::filter;
use pinproof_core::UnixTime;
use pinproof_core::vector::Rejection;

use super::Backfill;
use super::rotate::Rotation;
use crate::adapter::json::{self, Editable};
use crate::adapter::{Intake, Route};
use crate::advancing::{RowState, new_state};
use crate::cells::{Cells, Ids, Texts, Value};
use crate::finding::IdKey;
use crate::judge::{JudgedBatch, Verdict};
use crate::sealed::RowIndex;
use crate::signing::{Drafter, pin_json, with_pin};
use crate::{Error, Fault, Pins, RecordProblem, Signing};

pub(super) enum Action {
    Pin,
    Rotate,
    Overwrite(Fault),
    Keep,
    KeepDiffering,
    Skip,
    Refuse(Fault),
}

/// The action for each row of a page, and the pins that were made.
pub(super) struct Decided {
    pub ids: Ids,
    pub actions: Vec<Action>,
    pub pins: Pins,
    /// What a seal that advances is to hold of the rows that got pins.
    pub states: Vec<RowState>,
}

pub(super) struct Decider {
    pub signing: Signing,
    pub backfill: Backfill,
    pub table: String,
    pub now: UnixTime,
    /// For a pin that goes into a JSON column: its place, and the store's limits on that column.
    pub shared: Option<(Route, Option<Arc<dyn Intake>>)>,
    /// The only rows that may be signed, if a seal says so.
    pub sealed: Option<SealedRows>,
}

pub(super) struct SealedRows {
    pub index: RowIndex,
    pub with_text: bool,
}

/// Why a row got no new pin.
enum Refusal {
    /// The row is at fault, and the job goes on.
    Row(Fault),
    /// The job ends.
    Job(Error),
}

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Self {
        Self::Row(fault)
    }
}

impl From<RecordProblem> for Refusal {
    fn from(problem: RecordProblem) -> Self {
        Self::Row(match problem {
            RecordProblem::Unreadable(name) => Fault::FieldUnreadable(name),
            RecordProblem::Pin(problem) => Rejection::from(problem).into(),
            other => Fault::Unsignable(other.into()),
        })
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Job(error)
    }
}

impl Decider {
    pub fn page(
        &self,
        JudgedBatch { cells, verdicts, .. }: JudgedBatch,
        addresses: &ArrayRef,
    ) -> Result<Decided, Error> {
        let (mut actions, mut signed, mut pins) = (Vec::new(), Vec::new(), StringBuilder::new());
        let (settled, mut changes) = self.settle(&cells)?.unzip();
        let (to_sign, coverage) =
            (settled.as_ref().unwrap_or(&cells), self.signing.coverage(cells.table())?);
        let drafter = Drafter::new(&self.signing, &self.table, to_sign, coverage);
        let (mut states, advancing) =
            (Vec::new(), self.signing.seal.as_ref().and(self.sealed.as_ref()));
        for (row, verdict) in verdicts.into_iter().enumerate() {
            let (action, pin) = match self.row([&cells, to_sign], &drafter, row, verdict) {
                Ok(outcome) => outcome,
                Err(Refusal::Row(fault)) => (Action::Refuse(fault), None),
                Err(Refusal::Job(error)) => return Err(error),
            };
            actions.push(action);
            signed.push(pin.is_some());
            if let Some(pin) = pin {
                let state = |sealed: &SealedRows| new_state(to_sign, row, &pin, sealed.with_text);
                states.extend(advancing.map(state).transpose()?);
                pins.append_value(pin);
            }
        }
        let changes = changes.take().into_iter().flatten().zip(&signed);
        let settled =
            changes.filter(|(_, is_signed)| **is_signed).map(|(change, _)| change).collect();
        let addresses = filter(addresses, &BooleanArray::from(signed))?;
        Ok(Decided {
            ids: cells.ids,
            actions,
            states,
            pins: Pins { addresses, pins: pins.finish(), settled },
        })
    }

    /// Where writing a pin would move a row's numbers: the rows with numbers that will stay, and for each row
    /// the fields in which those differ.
    #[allow(clippy::type_complexity, reason = "it has one caller")]
    fn settle(&self, cells: &Cells) -> Result<Option<(Cells, Vec<Option<String>>)>, Error> {
        let Some((route, Some(intake))) = &self.shared else { return Ok(None) };
        if !intake.rewrites_json() {
            return Ok(None);
        }
        let (schema, mut columns, _) = cells.batch.clone().into_parts();
        let index = schema.index_of(&route.column)?;
        let texts = Texts::read(&columns[index])?;
        let settle = |row| {
            let stored = texts.get(row).unwrap_or("{}");
            let moved = json::members(stored).into_iter().flatten().filter_map(|(name, value)| {
                let settled = intake.numbers().settle(value).ok().filter(|new| new != value)?;
                Some((name, Editable::Raw(settled.into())))
            });
            let moved = Some(Vec::from_iter(moved)).filter(|moved| !moved.is_empty());
            let change = moved.map(|moved| Editable::Object(moved).to_string());
            let whole = change.as_ref().and_then(|change| json::merged(stored, change));
            (whole.unwrap_or_else(|| stored.into()), change)
        };
        let (whole, changes): (Vec<_>, _) = (0..cells.len()).map(settle).unzip();
        columns[index] = Arc::new(StringArray::from(whole));
        Ok(Some((
            Cells::read(
                RecordBatch::try_new(schema, columns)?,
                cells.table(),
                &self.signing.columns,
                self.signing.signs_source,
            )?,
            changes,
        )))
    }

    /// `cells` are the rows as they are stored, and `to_sign` as they will be once their pins are written.
    fn row(
        &self,
        [cells, to_sign]: [&Cells; 2],
        drafter: &Drafter<'_>,
        row: usize,
        verdict: Verdict,
    ) -> Result<(Action, Option<String>), Refusal> {
        let backfill = &self.backfill;
        let (action, old) = match verdict {
            Ok(pin) => (Action::Rotate, Some(pin)),
            Err(Fault::Unpinned) if self.may_add(cells.ids.get(row)) => (Action::Pin, None),
            Err(fault) if self.sealed.is_some() => return Err(fault.into()),
            // Whoever has the key could have made any of these rows.
            Err(fault @ Fault::Rejected(Rejection::KeyRevoked { .. })) => return Err(fault.into()),
            Err(Fault::Unpinned) => (Action::Pin, None),
            // Without their keys, nothing says that these rows fail, so they are never signed over.
            Err(fault @ Fault::Rejected(Rejection::UnknownKey { .. }))
                if backfill.old_keys.is_none() =>
            {
                let was_asked = backfill.rotates || backfill.resigns_failing;
                return if was_asked { Err(fault.into()) } else { Ok((Action::Skip, None)) };
            }
            Err(fault) if backfill.resigns_failing => (Action::Overwrite(fault), None),
            Err(fault) => return Err(fault.into()),
        };
        let id = cells.ids.get(row).ok_or(Fault::IdMissing)?;
        let vector = cells.vectors.get(row).ok_or(Fault::VectorMissing)?;
        drafter.text(row).map_err(|_| Fault::SourceMissing)?;
        vector.validate().map_err(RecordProblem::Pin)?;
        let mut extra = drafter.bindings(row)?;
        let (mut pinner, mut drafter) = (&self.signing.pinner, drafter);
        let (with_old_hash, with_old_coverage);
        if let Some(old) = &old {
            let rotation = Rotation { signing: &self.signing, backfill, old };
            let coverage = rotation.coverage(cells.table())?;
            if !rotation.is_due(&extra, &coverage) {
                let is_same = rotation.says_the_same(&extra, &coverage);
                return Ok((if is_same { Action::Keep } else { Action::KeepDiffering }, None));
            }
            if let Some(SealedRows { index, with_text }) = &self.sealed {
                index
                    .fault(Some(IdKey::of(id)), cells.hash(row, old, *with_text))
                    .map_or(Ok(()), Err)?;
            }
            extra = rotation.carry_over(extra, &coverage)?;
            if coverage != drafter.records.coverage {
                with_old_coverage = Drafter::new(&self.signing, &self.table, to_sign, coverage);
                drafter = &with_old_coverage;
            }
            if let (Some(hash), None) = (old.model_hash(), pinner.model_hash()) {
                with_old_hash = pinner.clone().with_model_hash(hash);
                pinner = &with_old_hash;
            }
        }
        let extra = drafter.with_record(extra, &drafter.records.to_sign(row))?;
        if backfill.is_dry_run {
            return Ok((action, None));
        }
        let pin = pin_json(pinner, (drafter.text(row)?, vector), extra, self.now)??;
        self.check_pin_fits(cells, row, &pin).map_err(Fault::NoRoom)?;
        Ok((action, Some(pin)))
    }

    /// Whether a row with no pin may join the seal. One that it has already has had its pin stripped. And a
    /// rotation may be a recovery from a stolen key, in which only the seal is trusted.
    fn may_add(&self, id: Option<&str>) -> bool {
        let is_new =
            |sealed: &SealedRows| id.is_some_and(|id| sealed.index.get(IdKey::of(id)).is_none());
        self.signing.seal.is_some()
            && !self.backfill.rotates
            && self.sealed.as_ref().is_some_and(is_new)
    }

    fn check_pin_fits(&self, cells: &Cells, row: usize, pin: &str) -> Result<(), String> {
        let Some((route, intake)) = &self.shared else { return Ok(()) };
        let column = Route::top(&route.column);
        let cell = match cells.value(&column, row) {
            Some(Value::Json(cell)) => cell,
            _ => "null".into(),
        };
        with_pin(&cell, route, pin, intake.as_deref()).map(drop)
    }
}
